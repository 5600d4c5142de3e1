"""The summary that `run` and `demo` print."""

import textwrap
from collections.abc import Iterator
from typing import Any

from apnn_hw.arithmetic import format_time
from apnn_hw.circuit import Layer
from apnn_hw.cli.common import number, table
from apnn_hw.engines import Result
from apnn_hw.errors import counted
from apnn_hw.studies.measures.scoring import predicted_classes
from apnn_hw.studies.measures.summary import OUTCOMES, Summary

__all__ = ["run_text"]

_MOST_RUNS_LISTED = 8
_MOST_VALUES_LISTED = 4


def run_text(result: Result, summary: Summary) -> str:
    circuit, runs = result.circuit, len(result)
    title = f"{summary.netlist}: {circuit.size:,} neurons, {circuit.links:,} links, " + counted(
        "run", runs
    )
    parts = [title, table(_figures(result, summary)), _formats(result)]
    if runs <= _MOST_RUNS_LISTED:
        parts.append(_runs(result, summary))
    notes = [f"note: {note}" for note in summary.notes]
    return "\n\n".join(parts + ["\n".join(notes)] * bool(notes))


def _figures(result: Result, summary: Summary) -> list[tuple[str, str]]:
    counts = {name: summary[f"runs_{name}"] for name in OUTCOMES}
    rows = [("outcome", ", ".join(f"{count:,} {name}" for name, count in counts.items() if count))]
    if counts["timeout"] and (steps := result.netlist.spec.max_steps):
        rows.append(("stopped", f"by max_steps = {steps:,}, unless --until is given"))
    if count := summary.runs_underdetermined:
        rows.append(
            ("underdetermined", f"{count:,}: their clamps fit several patterns; clamp more")
        )
    if counts["limit_cycle"]:
        period, amplitude = (
            result.cycle_period_ps.max(),
            result.cycle_amplitude[result.outcome == "limit_cycle"].max(),
        )
        rows.append(("limit cycle", f"period up to {format_time(period)}, ±{number(amplitude)}"))
    if counts["dithering"]:
        amplitude = result.cycle_amplitude[result.outcome == "dithering"].max()
        rows.append(("dithering", f"up to ±{number(amplitude)}, without repeating"))
    if counts["diverged"] < len(result):
        times_ps = summary.mean_settling_time_ps, summary.worst_settling_time_ps
        band = summary.settling_band
        if counts["diverged"]:
            kept = result.outcome != "diverged"
            times_ps = result.settling_time_ps[kept].mean(), result.settling_time_ps[kept].max()
            band = result.settling_band[kept].max()
        mean, worst = map(_rough_time, times_ps)
        rows.append(("settling time", f"{mean} mean, {worst} worst, to ±{number(band)}"))
    overflows = [
        f"{count:,} in {name}'s {site.replace('_', ' ')}"
        for name, sites in summary.overflows.items()
        for site, count in sites.items()
        if count
    ]
    events = ("firings", "changes", "link_events")
    return [
        *rows,
        (
            "rms error",
            f"{number(summary.rms_error)}, {number(summary.worst_rms_error)} worst, "
            "against the ideal network",
        ),
        *_scores(summary),
        *_masks(result, summary),
        (
            "per run",
            ", ".join(f"{summary[f'mean_{e}']:,.0f} {e.replace('_', ' ')}" for e in events),
        ),
        *_traffic(result),
        ("overflows", ", ".join(overflows) or "none"),
        ("cost", _cost(summary)),
    ]


def _cost(summary: Summary) -> str:
    size = (
        f"{summary['luts']:,} LUTs" if "luts" in summary else f"{number(summary['area_um2'])} µm²"
    )
    done = _rough_time(summary["done_ps"])
    return f"{number(summary['energy_pj'])} pJ a recall, {size}, done in {done}"


def _traffic(result: Result) -> Iterator[tuple[str, str]]:
    traffic = result.traffic
    for name, bus in traffic.buses.items():
        waits = f"{_rough_time(bus.mean_wait_ps)} mean, {_rough_time(bus.longest_wait_ps)} worst"
        yield (
            f"bus {name}",
            f"{bus.load:.0%} busy, {bus.mean_words:,.0f} words a run; waits {waits}",
        )
    if result.circuit.crossing_blocks:
        torn = f"{traffic.torn_words:,} torn words in {traffic.close_reads:,} read as they changed"
        yield "crossings", f"{traffic.handshakes:,} handshakes, {torn}"
        mtbf_s = traffic.synchronizer_mtbf_s
        yield "synchronizers", f"fail every {mtbf_s:.2g} s" if mtbf_s < 1e300 else "never fail"


def _masks(result: Result, summary: Summary) -> Iterator[tuple[str, str]]:
    if family := result.netlist.masks:
        yield "within limit", f"{summary.share_within_limit:.1%} of runs, at {number(family.limit)}"
        lost = textwrap.shorten(summary.worst_mask or "none", 60, placeholder=" ...")
        yield (
            "worst mask",
            f"{number(summary.worst_recall_error)} in run {summary.worst_run}: {lost}",
        )


def _rough_time(time_ps: float) -> str:
    return format_time(float(f"{time_ps:.4g}"))


def _scores(summary: Summary) -> Iterator[tuple[str, str]]:
    tested = "test_rms_error" in summary
    right = "test" if tested else "stored"
    if summary.recall_error is not None:
        yield "recall error", f"{number(summary.recall_error)}, against the {right} patterns"
    if summary.accuracy is not None:
        is_known = tested or summary.recall_error is not None
        against = f"the {right} patterns'" if is_known else "the ideal network's"
        yield "accuracy", f"{summary.accuracy:.1%}, against {against} classes"


def _weights(layer: Layer) -> str:
    formats = layer.formats.get("weight_format", {})
    shown = {s: f if isinstance(f, str) else "by neuron" for s, f in formats.items()}
    return ", ".join(f"{source}: {format}" for source, format in shown.items())


def _formats(result: Result) -> str:
    rows = [("layer", "state", "accumulator", "table", "weights from")]
    for layer in result.circuit:
        accumulator = (
            "analog" if layer.pe.is_analog else layer.formats.get("accumulator_format", "-")
        )
        address = str(layer.table_format or "-")
        rows.append(
            (layer.name, layer.state_format.describe(), accumulator, address, _weights(layer))
        )
    return table(rows)


def _runs(result: Result, summary: Summary) -> str:
    floating = result.circuit.mask("floating").nonzero()[0]
    shown = floating[: _MOST_VALUES_LISTED * (len(floating) <= _MOST_VALUES_LISTED)]
    rows: list[list[Any]] = [
        ["run", "outcome", "settling time", "rms error", *(result.circuit.names[n] for n in shown)]
    ]
    classes = predicted_classes(result) if summary.accuracy is not None else None
    rows[0] += ["class"] * bool(classes)
    for row, run in enumerate(result.stimuli.numbers):
        outcome = result.outcome[row] + ", underdetermined" * bool(result.underdetermined[row])
        times_ps = [time for time in result.settling_times_ps[row] if time == time]
        settling = ", ".join(map(_rough_time, times_ps[:_MOST_RUNS_LISTED]))
        settling += ", ..." * (len(times_ps) > _MOST_RUNS_LISTED)
        settling = "-" if result.outcome[row] == "diverged" else settling
        rows.append([run, outcome, settling, result.rms_error[row], *result.states[row, shown]])
        rows[-1] += [classes[row]] if classes else []
    return table(rows)
