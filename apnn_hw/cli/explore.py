"""`apnn-hw sweep` and `apnn-hw explore`."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import apnn_hw
from apnn_hw.cli.command import Forwarded, Json, Loaded, Reply, Sets, command
from apnn_hw.cli.common import number, table
from apnn_hw.cli.options import (
    Clock,
    Folder,
    MaxError,
    Scheduler,
    Stimulus,
    TechnologyPath,
    TestPath,
    Until,
    Workers,
    option,
)

if TYPE_CHECKING:
    from apnn_hw.studies.explore import Exploration
    from apnn_hw.studies.sweep.table import Sweep

__all__ = ["commands"]

commands = typer.Typer()

_MOST_ROWS_SHOWN = 30


@command(commands, column="plot")
def sweep(
    netlist: Loaded,
    options: Forwarded,
    vary: Annotated[
        list[str] | None,
        option("KEY=A,B,C", "Values, or ranges: s4..s16, 0..1:0.1, 1..64:x2."),
    ] = None,
    plot: Annotated[Path | None, option("FILE", "Draw one column."), "figure"] = None,
    column: Annotated[str, option("NAME", "The column to draw.")] = "rms_error",
    as_json: Json = False,
    *,
    out: Annotated[Path | None, option("F.csv", "A broken-off sweep resumes."), "table"] = None,
    seeds: Annotated[int, option("N", "Repeat each point with N seeds.")] = 1,
    chips: Annotated[int | None, option("N", "Add each point's yield over N chips.")] = None,
    max_error: Annotated[float | None, option("E", "The rms error that a chip may have.")] = None,
    min_accuracy: Annotated[float | None, option("A", "The accuracy that a chip needs.")] = None,
    calibrate: Annotated[bool, option(None, "Calibrate each chip first.", "--calibrate")] = False,
    stimuli: Stimulus = None,
    test: TestPath = None,
    until: Until = None,
    technology: TechnologyPath = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> Reply:
    """Simulate every combination of some keys' values, into one table."""
    from apnn_hw.files import together

    with together():
        swept = apnn_hw.sweep(netlist, vary or (), **options)
        if plot:
            apnn_hw.save_figure(apnn_hw.plot_sweep(swept, column), plot)
    outcomes = Counter(swept.columns["outcome"])
    summary = {"points": len(swept), "resumed": swept.resumed, "outcomes": outcomes, "out": out}
    return Reply(summary | {"rows": list(swept) if as_json else []}, _sweep_text(swept, out))


def _sweep_text(swept: "Sweep", out: Path | None) -> str:
    figures = ["outcome", "rms_error", "accuracy", "yield", "energy_pj", "area_um2", "latency_ps"]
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


@command(commands)
def explore(
    netlist: Loaded,
    out: Folder,
    options: Forwarded,
    sets: Sets = None,
    keep: Annotated[list[str] | None, option("KEY", "Leave this key as it is written.")] = None,
    *,
    max_error: MaxError = None,
    input_noise: Annotated[
        float | None, option("S", "By default that of [masks], or 0.01.")
    ] = None,
    min_accuracy: Annotated[float | None, option(None, "Of a classifier: 0 to 1.")] = None,
    min_yield: Annotated[float | None, option(None, "Of an analog design: 0 to 1.")] = None,
    chips: Annotated[int | None, option("N", "Analog chips to confirm a design on.")] = None,
    max_area_um2: Annotated[float | None, option("UM2", "In µm².", "--max-area")] = None,
    part: Annotated[str | None, option("hx8k|ecp5-25f|45f|85f", "An FPGA to fit.")] = None,
    max_luts: Annotated[int | None, option("N", "On an FPGA.")] = None,
    max_dsps: Annotated[int | None, option("N", "On an FPGA.")] = None,
    max_brams: Annotated[int | None, option("N", "On an FPGA.")] = None,
    max_latency: Annotated[str | None, option("TIME", "Of any recall.")] = None,
    min_throughput: Annotated[float | None, option("N", "In recalls a second.")] = None,
    clock: Clock = None,
    programmable: Annotated[
        bool, option(None, "Weights can be rewritten.", "--programmable")
    ] = False,
    minimize: Annotated[str, typer.Option(metavar="energy|area|latency")] = "energy",
    interface: Annotated[str | None, option("plain|stream|bare", "The export to price.")] = None,
    rtl: Annotated[bool, option(None, "Try only designs on one clock.")] = True,
    analog: Annotated[
        bool | None, option(None, "Allow analog PEs. By default, if the netlist has some.")
    ] = None,
    quick: Annotated[bool, option(None, "Try fewer designs.", "--quick")] = False,
    synth: Annotated[bool, option(None, "Confirm the design in real gates.", "--synth")] = False,
    stimuli: Stimulus = None,
    test: TestPath = None,
    technology: TechnologyPath = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> Reply:
    """Find the cheapest circuit within some limits, and write a report on it."""
    from apnn_hw.files import refuse_overwrite, together
    from apnn_hw.studies.explore.exploration import FILES, REPORT, require_folder
    from apnn_hw.studies.explore.kept import replaced_by_search

    refuse_overwrite([out / name for name in FILES], [*netlist.files, stimuli, test, technology])
    require_folder(out)
    kept = [*(keep or ()), *replaced_by_search(sets or ())]
    found = apnn_hw.explore(netlist, keep=kept, resume_in=out, **options)
    with together():
        found.save(out)
        apnn_hw.write_report(found, out / REPORT)
    text = f"{_exploration_text(found)}\nwrote {', '.join(FILES)} and front/ in {out}"
    return Reply(found.summary() | {"out": out}, text, found.require_promises)


def _cell(value: object) -> object:
    return " to ".join(map(number, value)) if isinstance(value, (tuple, list)) else value


def _exploration_text(found: "Exploration") -> str:
    from apnn_hw.plots.front import factor, saving

    designs = {"best": found.best, "baseline": found.baseline} | found.rivals
    keys = [
        key
        for key in found.best
        if not key.startswith(("energy_", "area_", "export", "reason"))
        or key in ("energy_pj", "area_um2")
    ]
    rows = [[key, *(_cell(row.get(key)) for row in designs.values())] for key in keys]
    lines = [table([["", *designs], *(row for row in rows if set(row[1:]) != {None})]), ""]
    if gain := found.gain(found.baseline, found.best):
        steps = ", ".join(f"{name} {factor(each)}" for name, each in found.gains.items() if each)
        lines.append(f"{saving(gain)} {found.goal.minimize} than the baseline: {steps}")
    if not found.baseline_recalls:
        lines.append("the baseline misses the limits in every word length")
    elif found.baseline.status != "met":
        lines.append("the baseline misses a limit on size or time")
    if gates := found.synthesis:
        both = ([key, value, gates.predicted[key]] for key, value in gates.found.items())
        lines += ["", table([[gates.part or gates.technology, "real gates", "model"], *both])]
        lines += [*(f"note: {note}" for note in gates.notes), ""]
    resumed = f" ({found.resumed:,} before an interruption)" * bool(found.resumed)
    lines.append(f"{len(found.trials):,} designs tried{resumed}, {len(found.front):,} on the front")
    lines.append(f"priced as `export verilog {found.best.export}`")
    return "\n".join(lines)
