"""The `apnn-hw` command: arguments in, text out. Commands import their work when they run."""

import io
import os
import sys

import typer

from apnn_hw.cli import analog, design, explore, export, plot, run, studies
from apnn_hw.errors import InputError, RequirementError

__all__ = ["app", "main"]

app = typer.Typer(
    help="Simulate alternating projection neural network hardware, to the bit and the picosecond.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _group in (run, design, plot, studies, analog, explore, export):
    app.add_typer(_group.commands)


def main() -> None:
    """Bad input exits with 2, a missed requirement with 1, and Ctrl-C with 130."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="apnn-hw")
    except (InputError, RequirementError) as error:
        print(f"apnn-hw: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print("apnn-hw: out of memory; use fewer runs, neurons or workers", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        # The reader has gone. Python would complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
