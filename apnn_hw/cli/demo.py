"""`apnn-hw demo`."""

from pathlib import Path
from typing import Annotated

import typer

import apnn_hw
from apnn_hw.cli.common import Json, Sets, show

__all__ = ["commands"]

commands = typer.Typer()


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The figure.")] = Path("demo.png"),
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Complete handwritten digits in fixed point on skewed clocks, and draw it."""
    from apnn_hw.cli.run_text import run_text

    result = apnn_hw.demo(out, sets or ())
    summary = apnn_hw.summarize(result, each_run=as_json)
    show(as_json, summary | {"figure": out}, f"{run_text(result, summary)}\n\nwrote {out}")
