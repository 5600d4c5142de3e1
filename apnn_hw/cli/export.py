"""`apnn-hw export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import apnn_hw
from apnn_hw.cli.common import Json, NetlistPath, Sets, Stimulus, Until, load_netlist, show

__all__ = ["commands"]

export = typer.Typer(help="Write a netlist for another simulator.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(export, name="export")

Folder = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write into.")]


def _show_written(as_json: bool, written: dict[str, Any]) -> None:
    lines = [f"wrote {file}" for file in written["files"]]
    show(as_json, written, "\n".join([*lines, *(f"note: {n}" for n in written.get("notes", ()))]))


@export.command()
def verilog(
    netlist: NetlistPath,
    out: Folder,
    stimulus: Stimulus = None,
    sets: Sets = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Write Verilog that checks itself, for `iverilog -g2012 *.v && vvp a.out`."""
    loaded = load_netlist(netlist, sets, reads=[stimulus], writes=[out])
    _show_written(as_json, apnn_hw.export_verilog(loaded, out, stimulus, until))


@export.command()
def spice(
    netlist: NetlistPath,
    out: Folder,
    stimulus: Stimulus = None,
    sets: Sets = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Write an analog netlist's continuous-time circuit, for `ngspice -b circuit.cir`."""
    loaded = load_netlist(netlist, sets, reads=[stimulus], writes=[out])
    _show_written(as_json, apnn_hw.export_spice(loaded, out, stimulus, until))
