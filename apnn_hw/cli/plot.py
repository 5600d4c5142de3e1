"""`apnn-hw plot`."""

from pathlib import Path
from typing import Annotated

import typer

import apnn_hw
from apnn_hw.cli.common import Json, NetlistPath, Sets, Stimulus, Until, load_netlist, show
from apnn_hw.plots.kinds import KINDS

__all__ = ["commands"]

commands = typer.Typer()


@commands.command()
def plot(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"One of {', '.join(KINDS)}.")],
    netlist: NetlistPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .pdf file.")],
    stimulus: Stimulus = None,
    sets: Sets = None,
    until: Until = None,
    neurons: Annotated[list[str] | None, typer.Option(metavar="y[0:4]", help="Only these.")] = None,
    row: Annotated[int, typer.Option(min=0, help="The run to draw, where only one is.")] = 0,
    max_error: Annotated[float, typer.Option(min=0, help="The error limit to mark.")] = 0.02,
    input_noise: Annotated[float, typer.Option(min=0, help="For total error.")] = 0.01,
    threshold: Annotated[float | None, typer.Option(help="Where regions divide.")] = None,
    as_json: Json = False,
) -> None:
    """Draw a figure of a netlist."""
    apnn_hw.plot(
        kind,
        load_netlist(netlist, sets, reads=[stimulus], writes=[out]),
        out,
        stimuli=stimulus,
        until=until,
        neurons=neurons,
        row=row,
        max_error=max_error,
        input_noise=input_noise,
        threshold=threshold,
    )
    show(as_json, {"kind": kind, "out": out}, f"wrote {out}")
