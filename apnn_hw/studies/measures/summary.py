"""A result as plain numbers: one row for the batch, and a record for each run."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from apnn_hw.arrays import Floats, Ints
from apnn_hw.engines import Result
from apnn_hw.engines.batches import batches
from apnn_hw.engines.outcomes import Outcome
from apnn_hw.hardware.design import Hardware
from apnn_hw.hardware.technology import TechnologyLike
from apnn_hw.netlist.building import hardware_of, unmet_times
from apnn_hw.progress import Progress, report, shows_progress
from apnn_hw.reports import Report, if_any
from apnn_hw.studies.measures.costs import CostMeter
from apnn_hw.studies.measures.scoring import accuracy, error_against, predicted_classes
from apnn_hw.theory.measures import mean_squared_error

__all__ = ["OUTCOMES", "Metrics", "Summary", "metrics", "run_records", "summarize"]

OUTCOMES = [outcome.name.lower() for outcome in sorted(Outcome, key=lambda o: o == Outcome.TIMEOUT)]
_WORST_FIRST = ("diverged", "timeout", "dithering", "limit_cycle", "settled")


class Metrics(Report):
    """Figures for all runs together."""

    outcome: str
    """`settled` only if every run settled."""
    runs_settled: int
    runs_limit_cycle: int
    runs_diverged: int
    runs_dithering: int
    runs_timeout: int
    runs_underdetermined: int
    rms_error: float
    """Against the ideal network's steady state."""
    worst_rms_error: float
    recall_error: float | None
    """Against the test patterns, or the stored ones if every run recalls one."""
    test_rms_error: float | None = if_any(default=None)
    accuracy: float | None = if_any(default=None)
    share_within_limit: float | None = if_any(default=None)
    """Of the runs of a netlist with `[masks]`, those whose recall error is within its limit."""
    worst_run: int | None = if_any(default=None)
    worst_recall_error: float | None = if_any(default=None)
    worst_mask: str | None = if_any(default=None)
    """The neurons that the worst run lost."""
    mean_settling_time_ps: float
    worst_settling_time_ps: int
    links: int
    overflow_count: int


class Summary(Metrics):
    """What `apnn-hw run --json` prints. It also has every key of `costs`, and with
    buses or crossings of `Result.traffic`."""

    netlist: str
    settling_band: float
    mean_firings: float
    mean_changes: float
    mean_toggles: float
    mean_link_events: float
    formats: dict[str, dict[str, Any]]
    overflows: dict[str, dict[str, int]]
    notes: list[str]
    runs: list[dict[str, Any]] | None = if_any(default=None)


def _rms(errors: Floats) -> float:
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.mean(errors**2)))


def _of_masks(result: Result, expected: Floats | None) -> dict[str, Any]:
    """Runs that are no copies of known patterns are judged against the ideal network."""
    if (family := result.netlist.masks) is None:
        return {}
    errors = np.where(np.isnan(result.stored[:, 0]), result.rms_error, result.recall_error)
    if expected is not None:
        visible = result.circuit.visible
        known = result.free[:, visible] & ~np.isnan(expected)
        errors = np.sqrt(
            mean_squared_error(result.states[:, visible], np.nan_to_num(expected), known)
        )
    worst = int(np.nan_to_num(errors, nan=np.inf).argmax())
    return {
        "share_within_limit": float(np.mean(errors <= family.limit)),
        "worst_run": int(result.stimuli.numbers[worst]),
        "worst_recall_error": float(errors[worst]),
        "worst_mask": " ".join(result.circuit.selectors(result.free[worst])),
    }


def metrics(result: Result, expected: Floats | None = None) -> Metrics:
    """`expected` has the right answers to test patterns, as `map_patterns` gives them."""
    counts: dict[str, Any] = {
        f"runs_{name}": int(np.count_nonzero(result.outcome == name)) for name in OUTCOMES
    }
    # Counting finds the settling times too, which saves simulating again for them.
    overflow_count = sum(sum(sites.values()) for sites in result.overflows.values())
    if expected is not None:
        recall_error = error_against(result, expected)
    else:
        recall_error = None if np.isnan(result.stored).any() else _rms(result.recall_error)
    found = Metrics(
        outcome=next(name for name in _WORST_FIRST if counts[f"runs_{name}"]),
        **counts,
        runs_underdetermined=int(result.underdetermined.sum()),
        rms_error=_rms(result.rms_error),
        worst_rms_error=float(result.rms_error.max()),
        recall_error=recall_error,
        test_rms_error=None if expected is None else recall_error,
        accuracy=accuracy(result, expected),
        **_of_masks(result, expected),
        mean_settling_time_ps=float(result.settling_time_ps.mean()),
        worst_settling_time_ps=int(result.settling_time_ps.max()),
        links=result.circuit.links,
        overflow_count=overflow_count,
    )
    # A figure that was asked for keeps its key, even if the right answers are not known.
    asked = {"test_rms_error": expected, "accuracy": result.netlist.spec.mapping.classes}
    found.update({key: found.get(key) for key, given in asked.items() if given is not None})
    return found


@shows_progress
def summarize(
    result: Result,
    expected: Floats | None = None,
    *,
    technology: TechnologyLike = None,
    each_run: bool = True,
    progress: Progress = None,
) -> Summary:
    """The figures of all runs together, and with `each_run` a record of each."""
    hardware = hardware_of(result.netlist, technology)
    # Right answers are chosen by looking at all the runs, so they cannot be scored in batches.
    is_scored = expected is not None or result.netlist.spec.mapping.classes is not None
    parts, sizes, meter = [], [], CostMeter(result, hardware)
    for batch in [result] if is_scored else batches(result):
        parts.append(_summary(batch, expected, hardware, each_run))
        sizes.append(len(batch))
        meter.add(batch)
        report(progress, sum(sizes), len(result))
    summary = parts[0] if len(parts) == 1 else _merged(parts, sizes)
    summary.update(meter.costs())
    if result.circuit.is_routed:
        summary.update(result.traffic)
    return summary


def _merged(parts: list[Summary], sizes: list[int]) -> Summary:
    """The summary of several batches of runs. A figure that is not named here is a mean."""

    def merged(key: str, values: list[Any]) -> Any:
        if key == "runs":
            return [run for runs in values for run in runs]
        if key.startswith("runs_"):
            return sum(values)
        if key == "outcome":
            return min(values, key=_WORST_FIRST.index)
        if key in ("worst_run", "worst_mask"):
            return values[int(np.argmax([part.worst_recall_error or 0 for part in parts]))]
        if None in values:
            return None
        if key == "overflows" or all(value == values[0] for value in values):
            return values[0]
        if key.startswith("worst_") or key == "settling_band":
            return np.max(values).item()
        power = 2 if key in ("rms_error", "recall_error") else 1
        with np.errstate(over="ignore"):
            return float(np.average(np.array(values, float) ** power, weights=sizes) ** (1 / power))

    figures = {key: merged(key, [part[key] for part in parts]) for key in parts[0]}
    for layer, sites in figures["overflows"].items():
        for site in sites.keys() - {"constants", "weights"}:  # Those belong to the circuit.
            sites[site] = sum(part.overflows[layer][site] for part in parts)
    figures["overflow_count"] = sum(sum(k.values()) for k in figures["overflows"].values())
    summary = Summary(**{k.name: figures.get(k.name) for k in fields(Summary)})  # type: ignore[arg-type]
    summary.update(figures)
    return summary


def _summary(
    result: Result, expected: Floats | None, hardware: Hardware, each_run: bool
) -> Summary:
    means: dict[str, Any] = {f"mean_{key}": float(n.mean()) for key, n in _events(result).items()}
    summary = Summary(
        netlist=result.netlist.name,
        **(figures := metrics(result, expected)),
        settling_band=float(result.settling_band.max()),
        **means,
        formats=result.formats,
        overflows=result.overflows,
        notes=[*result.circuit.notes, *unmet_times(result.netlist, hardware)],
        runs=_records(result) if each_run else None,
    )
    summary.update(figures)
    return summary


def _events(result: Result) -> dict[str, Ints]:
    return {name: counts.sum(axis=1) for name, counts in vars(result.activity()).items()}


def run_records(result: Result) -> Iterator[dict[str, Any]]:
    """The `runs` of a summary, one after another, for more of them than are worth holding."""
    return (record for batch in batches(result) for record in _records(batch))


def _records(result: Result) -> list[dict[str, Any]]:
    columns = {
        "run": result.stimuli.numbers,
        "outcome": result.outcome,
        "underdetermined": result.underdetermined,
        "last_change_ps": result.last_change_ps,
        "end_ps": result.end_ps,
        "settling_time_ps": result.settling_time_ps,
        "rms_error": result.rms_error,
        "recall_error": result.recall_error,
        "cycle_period_ps": result.cycle_period_ps,
        "cycle_amplitude": result.cycle_amplitude,
        **_events(result),
    }
    if result.frame_states.shape[1] > 1:
        columns["settling_times_ps"] = result.settling_times_ps
    if result.netlist.spec.mapping.classes is not None:
        columns["class"] = np.array(predicted_classes(result), object)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    runs = [dict(zip(columns, row, strict=True)) for row in rows]
    for row, run in enumerate(runs):
        run["state"] = {name: values[row].tolist() for name, values in result.state.items()}
    return runs
