"""The smallest safe widths of weights, states, tables and accumulators."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from apnn_hw.engines.stimuli import final_clamps
from apnn_hw.errors import InputError, RequirementError, require_number
from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Reported
from apnn_hw.studies.measures.scoring import stimuli_or_test
from apnn_hw.studies.measures.total_error import Errors, Workload
from apnn_hw.studies.precision.error_split import ErrorSplit, error_split
from apnn_hw.studies.precision.pass_map import FEWEST_BITS, Designs, PassMap, Requirement, pass_map
from apnn_hw.studies.precision.quantize import Quantizer, plainly_rounded
from apnn_hw.studies.precision.widths import (
    MOST_TABLE_BITS,
    accumulator_formats,
    with_accumulator_bits,
    with_state_bits,
    with_table_bits,
)

__all__ = [
    "Precision",
    "PrecisionReport",
    "WidthReport",
    "precision",
    "state_curves",
    "weight_curves",
]

_STATE_ROUNDINGS = {
    "nearest": ("half_even", 0),
    "floor": ("floor", 0),
    "stochastic": ("stochastic", 0),
    "2 residual bits": ("half_even", 2),
}


class PrecisionReport(ErrorSplit):
    """What `apnn-hw precision --json` prints."""

    netlist: str
    formats: dict[str, dict[str, Any]]


class WidthReport(PrecisionReport):
    """The same, after a search for the shortest words."""

    weight_bits: int
    state_bits: int
    table_bits: int | None
    accumulator_bits: int | None
    total_error_bound: float
    accuracy: float
    corners: list[tuple[int, int]]
    islands: list[tuple[int, int]]
    pass_map: dict[str, Any]


@dataclass(frozen=True)
class Precision(Reported):
    netlist: Netlist
    report: PrecisionReport
    pass_map: PassMap | None = field(default=None, repr=False)


@shows_progress
def precision(
    netlist: Netlist,
    max_error: float | None = None,
    *,
    min_accuracy: float | None = None,
    threshold: float | None = None,
    input_noise: float = 0.0,
    compensated: bool = False,
    stimuli: Any = None,
    test: Any = None,
    workers: int | None = None,
    progress: Progress = None,
) -> Precision:
    """Find the shortest words that are safe, and split the error that is left among its causes.

    Widths are safe if they meet the limits, and so do all wider ones. With no limit, the netlist
    is left as it is, and only its error is split.

    Args:
        min_accuracy: The share of runs that must be right, from 0 to 1.
        threshold: A run is right if each output is on its target's side of this. It stands in
            for the classes of `[mapping]`, and makes `min_accuracy` 1 by default.
        compensated: Round weights as `quantize` does.
        stimuli: What to recall, in place of the library; or a family of clamp masks.
        test: The same, as patterns in the form of the user's own table, with their classes.
    """
    requirement = _requirement(netlist, stimuli, test, input_noise)
    if max_error is None and min_accuracy is None and threshold is None:
        split = error_split(netlist, requirement.workload)
        return Precision(netlist, PrecisionReport(**_named(netlist), **split))
    requirement = _limited(requirement, netlist, max_error, min_accuracy, threshold)
    workload = requirement.workload
    designs = Designs(netlist, workload, compensated)
    found = pass_map(designs, requirement, workers, progress)
    if found.best is None:
        widest = requirement.score(designs.at(32, 32))
        reached = f"an error of {widest.error:.4g}"
        reached += f" and an accuracy of {widest.accuracy:.4g}" * math.isfinite(widest.accuracy)
        reached += ", but the loop is not stable" * (not widest.stable)
        raise RequirementError(f"no word length meets {requirement}; 32 bits give {reached}")
    chosen = designs.at(*found.best)
    table_bits = accumulator_bits = None
    if any(layer.table_format for layer in chosen.circuit):
        table_bits, chosen = _shortest(
            requirement, chosen, MOST_TABLE_BITS, lambda n, b: with_table_bits(n, workload, b)
        )
    if formats := accumulator_formats(chosen, workload):
        most = max(format.bits for format in formats.values())
        accumulator_bits, chosen = _shortest(
            requirement, chosen, most, lambda n, b: with_accumulator_bits(n, formats, b)
        )
    score = requirement.score(chosen)
    before = with_state_bits(designs.widest, workload, found.best[1])
    before = with_table_bits(before, workload, table_bits or MOST_TABLE_BITS)
    arrays = ("bits", "errors", "passes", "stable", "safe")
    report = WidthReport(
        **_named(chosen),
        **error_split(chosen, workload, before),
        weight_bits=found.best[0],
        state_bits=found.best[1],
        table_bits=table_bits,
        accumulator_bits=accumulator_bits,
        total_error_bound=score.error,
        accuracy=score.accuracy,
        corners=found.corners,
        islands=found.islands,
        pass_map={key: getattr(found, key) for key in arrays},
    )
    return Precision(chosen.made_from(netlist) if compensated else chosen, report, found)


def _named(netlist: Netlist) -> dict[str, Any]:
    return {"netlist": netlist.name, "formats": {k.name: k.formats for k in netlist.circuit}}


def _requirement(netlist: Netlist, stimuli: Any, test: Any, input_noise: float) -> Requirement:
    stimuli, labels = stimuli_or_test(netlist, stimuli, test)
    if labels is None:
        return Requirement(Workload.of(netlist, stimuli, input_noise, netlist.spec.seed))
    clamps = final_clamps(netlist, stimuli)
    workload = Workload.unseen(netlist, clamps, input_noise, netlist.spec.seed)
    return Requirement(workload, labels=labels)


def _limited(
    requirement: Requirement,
    netlist: Netlist,
    max_error: float | None,
    min_accuracy: float | None,
    threshold: float | None,
) -> Requirement:
    if max_error is not None:
        require_number("max_error", max_error, 0)
        requirement = replace(requirement, max_error=max_error)
    if threshold is not None:
        require_number("threshold", threshold, -1e100)
        requirement = replace(requirement, threshold=threshold, min_accuracy=1.0)
    if min_accuracy is not None:
        require_number("min_accuracy", min_accuracy, 0, 1)
        if threshold is None and netlist.spec.mapping.classes is None:
            raise InputError("min_accuracy: there are no classes in [mapping]; give a threshold")
        requirement = replace(requirement, min_accuracy=min_accuracy)
    return requirement


def _shortest(
    requirement: Requirement, netlist: Netlist, most: int, cut: Callable[[Netlist, int], Netlist]
) -> tuple[int | None, Netlist]:
    """Go down from the widest, and stop before the first failure."""
    safe: tuple[int | None, Netlist] = (None, netlist)
    for bits in range(most, FEWEST_BITS - 1, -1):
        shorter = cut(netlist, bits)
        if not requirement.score(shorter).is_sound:
            break
        safe = (bits, shorter)
    return safe


def weight_curves(
    netlist: Netlist, workload: Workload, widths: range
) -> Iterator[tuple[str, list[Errors]]]:
    """Each way to round weights, and its errors at each width, with float states."""
    floating = (
        netlist.edit().set(netlist.spec.layers, state_format=None, accumulator_format=None).done()
    )
    yield "plain", [workload.measure(plainly_rounded(floating, bits)) for bits in widths]
    quantizer = Quantizer(floating, workload)
    yield "compensated", [workload.measure(quantizer.at(bits)[0]) for bits in widths]


def state_curves(
    netlist: Netlist, workload: Workload, widths: range
) -> Iterator[tuple[str, list[Errors]]]:
    """Each way to round states, and its errors at each width, with 24-bit weights."""
    wide = Designs(netlist, workload, compensated=False).with_weights(24)
    names = [layer.name for layer in netlist.circuit if layer.kind == "floating"]
    for label, (rounding, residual_bits) in _STATE_ROUNDINGS.items():
        changed = wide.edit().set(names, rounding=rounding, residual_bits=residual_bits).done()
        yield label, [workload.measure(with_state_bits(changed, workload, b)) for b in widths]
