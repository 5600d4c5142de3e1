"""The calls that manufacture a lot of chips and test it."""

from dataclasses import replace
from typing import Any

from apnn_hw.errors import InputError, RequirementError, located
from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Rows
from apnn_hw.studies.chips.budget import budget_rows, fixed_point_errors
from apnn_hw.studies.chips.calibration import untrimmed
from apnn_hw.studies.chips.chip_test import ChipTest, require_between
from apnn_hw.studies.chips.lots import Lot
from apnn_hw.workers.pool import Pool

__all__ = ["calibrate_chip", "chip_yield", "error_budget"]

_BUDGET_CHIPS = 25


@shows_progress
def chip_yield(
    netlist: Netlist,
    stimuli: Any = None,
    *,
    test: Any = None,
    chips: int = 100,
    max_error: float | None = None,
    min_accuracy: float | None = None,
    confidence: float = 0.95,
    calibrate: bool = False,
    budget: bool = False,
    until: str | int | None = None,
    workers: int | None = None,
    progress: Progress = None,
) -> Lot:
    """Manufacture chips, numbered up from the netlist's `chip`, and run the stimuli on each.

    A chip passes if it is stable and meets the limits that are given.

    Args:
        test: Unseen patterns, as given to `new`, in place of stimuli.
        max_error: Of the rms error over all runs. It is 0.02 unless accuracy decides.
        min_accuracy: Of a classifier. With `test` and no limit, it is the ideal one less 0.02.
        calibrate: Calibrate each chip first. `before_calibration` is then the lot without that.
        budget: Add an `error_budget` of the first 25 chips, without calibration.
    """
    require_between("confidence", confidence, 0, 1)
    netlist = _to_calibrate(netlist) if calibrate else netlist
    bench = ChipTest.of(netlist, stimuli, until, max_error, test, min_accuracy)
    with Pool(workers) as pool:
        lot = replace(bench.lots([netlist], chips, pool, progress)[0], confidence=confidence)
        if calibrate:
            (after,) = bench.lots([netlist], chips, pool, progress, calibrate=True)
            lot = replace(after, confidence=confidence, before_calibration=lot)
        if budget:
            few, curve = min(chips, _BUDGET_CHIPS), fixed_point_errors(netlist, bench, pool)
            rows = budget_rows(netlist, bench, pool, curve, few, progress)
            lot = replace(lot, budget_chips=few, budget=rows)
    return lot


@shows_progress
def calibrate_chip(netlist: Netlist, stimuli: Any = None, *, progress: Progress = None) -> Netlist:
    """The netlist of its own `chip`, read back and reprogrammed around that chip's errors.

    The fit is to the library. The stimuli say only under which clamps the loop must be stable.
    """
    netlist = _to_calibrate(netlist)
    trimmed, score = ChipTest.of(netlist, stimuli).calibrated(netlist)
    if score.unstable:
        raise RequirementError(
            f"no calibration makes chip {netlist.spec.chip} stable; "
            "reduce the effects, or set analog.mismatch_aware for a loop with less gain"
        )
    return trimmed


def _to_calibrate(netlist: Netlist) -> Netlist:
    if not any(design.layout for design in netlist.design.analog.values()):
        with located(netlist.path):
            raise InputError("there is no crossbar to calibrate; give a layer an analog table")
    return untrimmed(netlist)


@shows_progress
def error_budget(
    netlist: Netlist,
    stimuli: Any = None,
    *,
    chips: int = _BUDGET_CHIPS,
    max_error: float = 0.02,
    until: str | int | None = None,
    workers: int | None = None,
    progress: Progress = None,
) -> Rows:
    """A row for no effect, for each effect alone, and for all together, on the same chips."""
    test = ChipTest.of(netlist, stimuli, until, max_error)
    with Pool(workers) as pool:
        curve = fixed_point_errors(netlist, test, pool)
        return Rows(budget_rows(netlist, test, pool, curve, chips, progress))
