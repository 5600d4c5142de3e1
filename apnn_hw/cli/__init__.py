"""The `apnn-hw` command: arguments in, text out. Commands import their work when they run."""

import atexit
import gc
import io
import os
import signal
import socket
import sys
import threading
import time

import typer

from apnn_hw.cli import analog, demo, design, explore, export, plot, run, studies, synthesis, timing
from apnn_hw.errors import InputError, RequirementError

__all__ = ["app", "main", "run_command"]

_GRACE_S = 1.5
"""How long a command may take to tidy up after Ctrl-C."""
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Simulate alternating projection neural network hardware, to the bit and the picosecond.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _group in (demo, run, design, timing, plot, studies, analog, explore, export, synthesis):
    app.add_typer(_group.commands)


def _leave_soon_after_interrupt() -> None:
    """Python sees Ctrl-C only between calls, and one LAPACK or LLVM call may take minutes."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.fileno())

    def watch() -> None:
        with receiver, sender:
            while signal.SIGINT not in receiver.recv(64):
                pass
            time.sleep(_GRACE_S)
            os._exit(130)

    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    """The installed command."""
    _leave_soon_after_interrupt()
    # The libraries make very many objects that live for ever, which Python would keep inspecting.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    run_command()


def run_command() -> None:
    """Bad input exits with 2, a missed requirement with 1, and Ctrl-C with 130."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="apnn-hw")
        finally:
            print(end="", flush=True)
    except (InputError, RequirementError) as error:
        print(f"apnn-hw: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print("apnn-hw: out of memory; use fewer runs, neurons or workers", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        sys.stdout = None  # Python would complain again while flushing it at exit.
        if isinstance(error, BrokenPipeError):  # The reader has seen enough.
            sys.exit(141)
        place = error.filename or "cannot write the output"
        print(f"apnn-hw: {place}: {error.strerror or error}", file=sys.stderr)
        sys.exit(2)
