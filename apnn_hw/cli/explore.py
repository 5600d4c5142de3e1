"""`apnn-hw sweep` and `apnn-hw explore`."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import apnn_hw
from apnn_hw.cli.common import (
    Json,
    NetlistPath,
    Sets,
    Stimulus,
    Until,
    load_netlist,
    progress_bar,
    show,
    table,
)

if TYPE_CHECKING:
    from apnn_hw.studies.sweep import Sweep

__all__ = ["commands"]

commands = typer.Typer()

Workers = Annotated[int | None, typer.Option(metavar="N", help="By default, one for each core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")
]
TestPath = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Unseen patterns, as given to `new`.")
]
TechnologyPath = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A technology table for the costs.")
]

_MOST_ROWS_SHOWN = 30


@commands.command()
def sweep(
    netlist: NetlistPath,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="Values, or ranges: s4..s16, 0..1:0.1, 1..64:x2."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV table. A broken-off sweep resumes.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Repeat each point with N seeds.")] = 1,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw one column.")] = None,
    column: Annotated[str, typer.Option(metavar="NAME", help="The column to draw.")] = "rms_error",
    stimulus: Stimulus = None,
    test: TestPath = None,
    sets: Sets = None,
    until: Until = None,
    technology: TechnologyPath = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Simulate every combination of some keys' values, into one table."""
    loaded = load_netlist(netlist, sets, reads=[stimulus, test, technology], writes=[out, plot])
    if plot:
        from apnn_hw.plots.style import figure_format

        figure_format(plot)
    with progress_bar("sweep") as progress:
        swept = apnn_hw.sweep(
            loaded,
            vary or (),
            stimulus,
            test=test,
            until=until,
            seeds=seeds,
            technology=technology,
            out=out,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    if plot:
        apnn_hw.save_figure(apnn_hw.plot_sweep(swept, column), plot)
    outcomes = Counter(swept.columns["outcome"])
    summary = {"points": len(swept), "resumed": swept.resumed, "outcomes": outcomes, "out": out}
    show(as_json, summary | {"rows": list(swept) if as_json else []}, _sweep_text(swept, out))


def _sweep_text(swept: "Sweep", out: Path | None) -> str:
    figures = ["outcome", "rms_error", "accuracy", "energy_pj", "area_um2", "latency_ps"]
    names = [*swept.varied, *(name for name in figures if name in swept.columns)]
    shown = list(islice(swept, _MOST_ROWS_SHOWN if out else None))
    lines = [table([names, *([row[name] for name in names] for row in shown)])]
    if len(shown) < len(swept):
        lines.append(f"and {len(swept) - len(shown):,} more")
    counts = ", ".join(f"{n:,} {name}" for name, n in Counter(swept.columns["outcome"]).items())
    resumed = f"; {swept.resumed:,} resumed" if swept.resumed else ""
    lines.append(f"\n{len(swept):,} point{'s' * (len(swept) > 1)}: {counts}{resumed}")
    reasons = dict.fromkeys(filter(None, swept.columns["message"]))
    lines += [f"refused: {reason}" for reason in islice(reasons, 3)]
    return "\n".join([*lines, f"wrote {out}"] if out else lines)
