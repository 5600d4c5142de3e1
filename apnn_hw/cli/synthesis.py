"""`apnn-hw synth` and `apnn-hw calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

import apnn_hw
from apnn_hw.cli.command import Forwarded, Json, Loaded, Reply, command
from apnn_hw.cli.common import print_json, table
from apnn_hw.cli.options import (
    Clock,
    Interface,
    RawFormat,
    Stages,
    Stimulus,
    TechnologyPath,
    Until,
    option,
)

__all__ = ["commands"]

commands = typer.Typer()

Cache = Annotated[Path | None, option("DIR", "Keep what the tools find, and use it again.")]


@command(commands)
def synth(
    netlist: Loaded,
    options: Forwarded,
    *,
    technology: TechnologyPath = None,
    interface: Interface = "plain",
    stages: Stages = None,
    clock: Clock = None,
    raw_format: RawFormat = None,
    energy: Annotated[bool, option(None, "Simulate the gates too.", "--energy")] = False,
    stimuli: Stimulus = None,
    until: Until = None,
    out: Annotated[Path | None, option("DIR", "Keep the RTL, gates and logs."), "folder"] = None,
    cache: Cache = None,
) -> Reply:
    """Synthesize the Verilog export, and print what the tools find beside the prediction."""
    report = apnn_hw.synthesize(netlist, **options)
    rows: list[tuple[object, ...]] = [("", "found", "predicted", "")]
    for key, found in report.found.items():
        predicted = report.predicted[key]
        rows.append((key, found, predicted, f"{predicted / found - 1:+.0%}" if found else ""))
    if report.part and (path_ps := report.found["critical_path_ps"]):
        rows.append(("clock in MHz", 1e6 / path_ps, 1e6 / report.predicted["critical_path_ps"]))
    title = (
        f"{netlist.name}: the {report.interface} interface on {report.part or report.technology}"
    )
    return Reply(report, "\n".join([title, "", table(rows), *(f"note: {n}" for n in report.notes)]))


@commands.command()
def calibrate(
    liberty: Annotated[
        Path, typer.Argument(metavar="LIBERTY", help="A library of standard cells.")
    ],
    out: Annotated[Path, option("FILE", "The technology to write, as .toml.")],
    cell_models: Annotated[
        Path | None, option("FILE", "The cells in Verilog, with delays.")
    ] = None,
    designs: Annotated[int, option("N", "How many designs to fit to.")] = 80,
    cache: Cache = None,
    as_json: Json = False,
) -> None:
    """Fit a technology to your own standard cells, by synthesizing small designs."""
    report = apnn_hw.calibrate(liberty, out, cell_models=cell_models, designs=designs, cache=cache)
    rows = [(key, f"{e['median']:.0%}", f"{e['worst']:.0%}") for key, e in report.errors.items()]
    heading = ("error on other designs", "median", "worst")
    if as_json:
        print_json(report)
    else:
        print(f"{table([heading, *rows])}\nwrote {out}")
