"""What every chip is put through, and Monte Carlo over many of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from apnn_hw import limits
from apnn_hw.arrays import Floats, Ints, distinct
from apnn_hw.authoring.patterns import Mapped
from apnn_hw.circuit import Circuit, Linearity
from apnn_hw.engines import Result, simulate
from apnn_hw.engines.probe import Fate, probe
from apnn_hw.engines.stimuli import Stimuli, read_stimuli
from apnn_hw.errors import InputError, quoted, require_count, require_number
from apnn_hw.loop.linear import Linearization, fed_states, small_signal_circuit
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.mapping import ColumnMap, column_map
from apnn_hw.progress import Progress
from apnn_hw.studies.chips.calibration import calibrations
from apnn_hw.studies.chips.effects import varies_by_chip
from apnn_hw.studies.chips.lots import Lot
from apnn_hw.studies.measures.scoring import right_classes, share_right, stimuli_or_test
from apnn_hw.theory.measures import rms_error
from apnn_hw.workers.pool import Pool

__all__ = ["ChipTest", "require_between", "require_limits"]

_MOST_OPERATIONS = 4e8
"""In one product of matrices for each set of clamps. Past this, simulating is usually faster."""
_DEFAULT_MAX_ERROR = 0.02
_DEFAULT_ACCURACY_LOSS = 0.02


class ChipScore(NamedTuple):
    rms_error: float
    unstable: bool = False
    accuracy: float = 0.0


_UNSTABLE = ChipScore(math.inf, unstable=True)


def require_between(name: str, value: Any, above: float, below: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not above < float(value) < below:
        upper = f" and below {below}" if below < math.inf else ""
        raise InputError(
            f"{name}: {quoted(value)} is not allowed; use a number above {above}{upper}"
        )


def require_limits(max_error: float | None, min_accuracy: float | None) -> None:
    if max_error is not None:
        require_between("max_error", max_error, 0, math.inf)
    if min_accuracy is not None:
        require_number("min_accuracy", min_accuracy, 0, 1)


@dataclass(frozen=True, eq=False)
class ChipTest:
    """What every chip is put through. The right answers are worked out once, for all of them."""

    stimuli: Stimuli
    until: str | int | None
    clamps: Floats
    """Each neuron's stimulus at the end of each run; NaN where its switch is open."""
    reference: Floats
    max_error: float
    mapping: ColumnMap | None = None
    classes: Ints | None = None
    """A classifier's right answer in each run, if its accuracy counts."""
    min_accuracy: float | None = None

    @classmethod
    def of(
        cls,
        netlist: Netlist,
        stimuli: Any = None,
        until: str | int | None = None,
        max_error: float | None = None,
        test: Any = None,
        min_accuracy: float | None = None,
    ) -> "ChipTest":
        require_limits(max_error, min_accuracy)
        expected: Floats | None
        if isinstance(test, Mapped):
            stimuli, expected = test.stimuli, test.patterns
        else:
            stimuli, expected = stimuli_or_test(netlist, stimuli, test)
        runs = read_stimuli(netlist, stimuli)
        result = simulate(
            netlist, runs, until=f"{runs.last_ps.max()}ps" if until is None else until
        )
        if np.isnan(result.reference).any():
            raise InputError(
                "the ideal network does not settle on these stimuli, so a chip has no right "
                "answer; look at it with `apnn-hw run`"
            )
        basics = (runs, until, result.clamps, result.reference)
        by_accuracy = test is not None or min_accuracy is not None
        if (classes := right_classes(result, expected) if by_accuracy else None) is None:
            if min_accuracy is not None:
                raise InputError(
                    "min_accuracy: there are no classes to compare; it needs a classifier, "
                    "and test patterns that have their labels"
                )
            return cls(*basics, max_error or _DEFAULT_MAX_ERROR)
        mapping = column_map(netlist)
        if min_accuracy is None and max_error is None:
            ideal = share_right(mapping, result.reference[:, result.circuit.visible], classes)
            min_accuracy = max(ideal - _DEFAULT_ACCURACY_LOSS, 0)
        return cls(*basics, max_error or math.inf, mapping, classes, min_accuracy)

    def calibrated(self, netlist: Netlist) -> tuple[Netlist, ChipScore]:
        """The first calibration that is stable, or else the last. Only stability steers this."""
        for trimmed in calibrations(netlist):
            if not (score := self.run(trimmed)).unstable:
                break
        return trimmed, score

    def run(self, netlist: Netlist) -> ChipScore:
        circuit, closed = netlist.circuit, ~np.isnan(self.clamps)
        masks = distinct(closed)
        work = np.sum((circuit.mask("floating") & ~masks).sum(axis=1, dtype=float) ** 3)
        is_matrix = circuit.steps_together and circuit.loop_linearity < Linearity.CURVED
        # Slow nodes and barely stable loops take millions of edges to simulate, and none to solve.
        if is_known := is_matrix and work <= _MOST_OPERATIONS:
            model = Linearization(circuit)
            if not all(model.loop(mask).is_stable for mask in masks):
                return _UNSTABLE
            if self.until is None and _rests_on_its_steady_state(circuit):
                states = model.steady_states(fed_states(circuit, self.clamps), closed)
                return self._score(circuit, states)
        result = simulate(netlist, self.stimuli, until=self.until, threads=1)
        if not is_known and _is_unstable(result):
            return _UNSTABLE
        return self._score(circuit, result.states)

    def simulated_error(self, netlist: Netlist) -> float:
        """The error where the runs end, whether or not the loop is stable."""
        result = simulate(netlist, self.stimuli, until=self.until, threads=1)
        return self._score(netlist.circuit, result.states).rms_error

    def _score(self, circuit: Circuit, states: Floats) -> ChipScore:
        """The error is as `apnn-hw run` gives it: over free neurons, and then over runs."""
        free = np.isnan(self.clamps) & circuit.mask("floating")
        error = rms_error(states, self.reference, free)
        score = ChipScore(math.inf if math.isnan(error) else error)
        if self.mapping is None or self.classes is None:
            return score
        accuracy = share_right(self.mapping, states[:, circuit.visible], self.classes)
        return score._replace(accuracy=accuracy)

    def lots(
        self,
        netlists: Sequence[Netlist],
        chips: int,
        pool: Pool,
        progress: Progress = None,
        *,
        calibrate: bool = False,
    ) -> list[Lot]:
        """The same chip numbers for each netlist, counted up from the first one's `chip`."""
        require_count("chips", chips)
        limits.CHIPS.check(chips * len(netlists))
        numbers = [netlists[0].spec.chip + index for index in range(chips)]
        counts = [chips if varies_by_chip(netlist) else 1 for netlist in netlists]
        tasks = [(index, chip) for index, count in enumerate(counts) for chip in numbers[:count]]
        job = partial(_run_chip, self, list(netlists), calibrate)
        by_netlist = np.split(np.array(pool.map(job, tasks, progress)), np.cumsum(counts)[:-1])
        return [
            self._lot(netlist, numbers, np.resize(scores, (chips, scores.shape[1])))
            for netlist, scores in zip(netlists, by_netlist, strict=True)
        ]

    def _lot(self, netlist: Netlist, numbers: list[int], scores: Floats) -> Lot:
        errors, unstable, accuracy = scores.T
        accuracies = None if self.classes is None else accuracy
        limit = self.max_error
        return Lot(
            netlist, np.array(numbers), errors, unstable > 0, limit, accuracies, self.min_accuracy
        )


def _run_chip(
    test: ChipTest, netlists: list[Netlist], calibrate: bool, task: tuple[int, int]
) -> ChipScore:
    index, number = task
    netlists[index].design  # noqa: B018 (Trained once in each worker, and shared by its chips.)
    chip = netlists[index].set({"chip": number})
    return test.calibrated(chip)[1] if calibrate else test.run(chip)


def _rests_on_its_steady_state(circuit: Circuit) -> bool:
    """Whether nothing rounds, limits or disturbs the loop, or stops its sources short."""
    if circuit.is_noisy or circuit.loop_linearity or any(k.rounds for k in circuit.looped_layers):
        return False
    return not any(
        k.residual_bits or k.timing.send_threshold or k.fires_while_clamped for k in circuit
    )


def _is_unstable(result: Result) -> bool:
    """Converters can hide a growing error for a while, so an unsettled run's loop is probed."""
    circuit, outcome = result.circuit, result.outcome
    if (outcome == "diverged").any():
        return True
    rounds = any(k.state_format.is_fixed for k in circuit.looped_layers)
    if (outcome == "settled").all() or not (rounds and circuit.loop_linearity < Linearity.CURVED):
        return False
    clamped = distinct(~np.isnan(result.clamps[outcome != "settled"]))
    loop = probe(small_signal_circuit(circuit), clamped, threads=1)
    return bool((loop.fate == Fate.UNSTABLE).any())
