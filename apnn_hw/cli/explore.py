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
    Scheduler,
    Sets,
    Stimulus,
    TechnologyPath,
    TestPath,
    Until,
    Workers,
    load_netlist,
    progress_bar,
    show,
    table,
)

if TYPE_CHECKING:
    from apnn_hw.studies.explore import Exploration
    from apnn_hw.studies.sweep.table import Sweep

__all__ = ["commands"]

commands = typer.Typer()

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
    loaded = load_netlist(
        netlist, sets, reads=[stimulus, test, technology], writes=[out], draws=plot
    )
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


@commands.command()
def explore(
    netlist: NetlistPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the front, design and report.")],
    max_error: Annotated[float | None, typer.Option(help="The limit on total error.")] = None,
    input_noise: Annotated[float, typer.Option(help="On every clamped neuron.")] = 0.01,
    min_accuracy: Annotated[float | None, typer.Option(help="Of a classifier: 0 to 1.")] = None,
    max_area: Annotated[float | None, typer.Option(metavar="UM2", help="In µm².")] = None,
    max_latency: Annotated[str | None, typer.Option(metavar="TIME", help="Of any recall.")] = None,
    minimize: Annotated[str, typer.Option(metavar="energy|area|latency")] = "energy",
    analog: Annotated[
        bool | None, typer.Option(help="Allow analog PEs. By default, if the netlist has some.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Try fewer designs.")] = False,
    stimulus: Stimulus = None,
    test: TestPath = None,
    sets: Sets = None,
    technology: TechnologyPath = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Find the cheapest circuit within some limits, and write a report on it."""
    loaded = load_netlist(netlist, sets)
    from apnn_hw.files import refuse_overwrite
    from apnn_hw.studies.explore.exploration import FILES, REPORT, require_folder

    refuse_overwrite([out / name for name in FILES], [*loaded.files, stimulus, test, technology])
    require_folder(out)
    with progress_bar("explore") as progress:
        found = apnn_hw.explore(
            loaded,
            max_error,
            input_noise,
            min_accuracy=min_accuracy,
            max_area_um2=max_area,
            max_latency=max_latency,
            minimize=minimize,
            analog=analog,
            stimuli=stimulus,
            test=test,
            technology=technology,
            quick=quick,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    found.save(out)
    apnn_hw.write_report(found, out / REPORT)
    text = f"{_exploration_text(found)}\nwrote {', '.join(FILES)} in {out}"
    show(as_json, found.summary() | {"out": out}, text)


def _exploration_text(found: "Exploration") -> str:
    from apnn_hw.plots.front import factor

    designs = {"best": found.best, "baseline": found.baseline} | found.rivals
    keys = [
        key
        for key in found.best
        if not key.startswith(("energy_", "area_", "reason")) or key in ("energy_pj", "area_um2")
    ]
    rows = [[key, *(row.get(key) for row in designs.values())] for key in keys]
    lines = [table([["", *designs], *(row for row in rows if set(row[1:]) != {None})]), ""]
    if gain := found.gain(found.baseline, found.best):
        steps = ", ".join(f"{name} {factor(each)}" for name, each in found.gains.items() if each)
        lines.append(f"{factor(gain)} less {found.goal.minimize} than the baseline: {steps}")
    if not found.baseline_recalls:
        lines.append("the baseline misses the limits in every word length")
    lines.append(f"{len(found.trials):,} designs tried, {len(found.front):,} on the front")
    return "\n".join(lines)
