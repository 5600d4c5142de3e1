"""Which pairs of weight and state widths meet a requirement. Every pair is simulated."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from apnn_hw.arrays import Bools, Floats
from apnn_hw.engines import Result
from apnn_hw.loop.linear import loop_of
from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress
from apnn_hw.studies.measures.scoring import accuracy
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.studies.precision.quantize import Quantizer, plainly_rounded
from apnn_hw.studies.precision.widths import MOST_TABLE_BITS, with_state_bits, with_table_bits
from apnn_hw.workers.pool import Pool

__all__ = ["FEWEST_BITS", "Designs", "PassMap", "Requirement", "pass_map"]

FEWEST_BITS = 2
_MAP_BITS = (16, 20, 24, 28, 32)
_BITS_BEYOND = 3
"""The map goes at least this far past its answer, so that the answer is no island."""
_CLEAR_OF_THE_LIMIT = 1.3
"""An error this many times above or below the limit stays there, wherever oscillations stop."""


class Score(NamedTuple):
    error: float
    accuracy: float
    """NaN if there is no way to tell right from wrong."""
    passes: bool
    stable: bool

    @property
    def is_sound(self) -> bool:
        """An unstable loop can give right answers, by running into its rails."""
        return self.passes and self.stable


@dataclass(frozen=True, eq=False)
class Requirement:
    workload: Workload
    max_error: float = math.inf
    min_accuracy: float | None = None
    threshold: float | None = None
    """If given, a run is right when each free neuron is on its target's side of this."""
    labels: Floats | None = None
    """The right answers of a classifier's test patterns."""

    def quick_score(self, netlist: Netlist) -> Score:
        """The same verdict as `score`, with an error that is rough if it is far from the limit.

        With momentum most runs end in small oscillations, and finding their periods takes many
        times as long as letting the loop arrive.
        """
        workload, limit = self.workload, self.max_error
        oscillates = any(layer.momentum for layer in netlist.circuit) and not netlist.spec.max_steps
        if oscillates and self.min_accuracy is None and workload.forgetting_ps(netlist) < math.inf:
            rough = self.score(netlist, until_ps=2 * workload.arrival_ps(netlist))
            if not limit / _CLEAR_OF_THE_LIMIT < rough.error < limit * _CLEAR_OF_THE_LIMIT:
                return rough
        return self.score(netlist)

    def score(self, netlist: Netlist, until_ps: int = 0) -> Score:
        """Only a circuit whose answers pass is given the noisy runs and the probe of its loop."""
        workload = self.workload
        clean = workload.run(netlist, until_ps=until_ps)
        error, share = workload.rms_error(clean.states), self._accuracy(clean)
        if not self._met(error, share):
            loop = loop_of(netlist.circuit, workload.masks[0], workload.targets[0])
            stable = loop.is_stable and not (clean.outcome == "diverged").any()
            return Score(error, share, False, stable)
        errors = workload.measure(netlist, clean)
        error = errors.total_error_bound if errors.stable else error
        return Score(error, share, self._met(error, share), errors.stable)

    def _accuracy(self, clean: Result) -> float:
        workload = self.workload
        if self.threshold is not None:
            wrong = (clean.states > self.threshold) != (workload.targets > self.threshold)
            return float(np.mean(~(wrong & workload.free).any(axis=1)))
        stored = workload.targets[:, clean.circuit.visible]
        share = accuracy(clean, stored if self.labels is None else self.labels)
        return math.nan if share is None else share

    def _met(self, error: float, share: float) -> bool:
        accurate = self.min_accuracy is None or share >= self.min_accuracy
        return accurate and error <= self.max_error

    def __str__(self) -> str:
        parts = [f"an error of {self.max_error:g}"] * math.isfinite(self.max_error)
        if self.min_accuracy is not None:
            parts.append(f"an accuracy of {self.min_accuracy:g}")
        return " and ".join(parts)


class Designs:
    """A netlist at any widths of weights and states, with exact sums and the finest tables."""

    def __init__(self, netlist: Netlist, workload: Workload, compensated: bool) -> None:
        exact = netlist.edit().set(netlist.spec.layers, accumulator_format=None).done()
        self.widest = with_table_bits(exact, workload, MOST_TABLE_BITS)
        self.workload, self.compensated = workload, compensated

    @cached_property
    def _quantizer(self) -> Quantizer:
        return Quantizer(with_state_bits(self.widest, self.workload, 24), self.workload)

    def with_weights(self, bits: int) -> Netlist:
        if self.compensated:
            return self._quantizer.at(bits)[0]
        return plainly_rounded(self.widest, bits)

    def at(self, weight_bits: int, state_bits: int) -> Netlist:
        return with_state_bits(self.with_weights(weight_bits), self.workload, state_bits)


@dataclass(frozen=True, eq=False)
class PassMap:
    """Arrays have a row for each weight width and a column for each state width."""

    requirement: Requirement
    errors: Floats
    accuracies: Floats
    passes: Bools
    stable: Bools

    @property
    def bits(self) -> list[int]:
        return list(range(FEWEST_BITS, FEWEST_BITS + len(self.errors)))

    @cached_property
    def safe(self) -> Bools:
        """Pairs that pass with a stable loop, as does every pair that is no narrower."""
        backwards = np.logical_and.accumulate((self.passes & self.stable)[::-1, ::-1], axis=0)
        return np.logical_and.accumulate(backwards, axis=1)[::-1, ::-1]

    @property
    def islands(self) -> list[tuple[int, int]]:
        """Pairs that pass although their loop is unstable, or a wider pair fails."""
        return _pairs(self.passes & ~self.safe)

    @property
    def corners(self) -> list[tuple[int, int]]:
        """Safe pairs in which neither width can be cut."""
        padded = np.pad(self.safe, ((1, 0), (1, 0)))
        return _pairs(self.safe & ~padded[:-1, 1:] & ~padded[1:, :-1])

    @property
    def best(self) -> tuple[int, int] | None:
        """The corner with the smallest multiplier, of those that the map goes well beyond."""
        last = self.bits[-1] - _BITS_BEYOND * (self.bits[-1] < _MAP_BITS[-1])
        inside = [pair for pair in self.corners if max(pair) <= last]
        return min(inside, key=lambda pair: (math.prod(pair), sum(pair)), default=None)


def _pairs(chosen: Bools) -> list[tuple[int, int]]:
    return [(weight, state) for weight, state in (np.argwhere(chosen) + FEWEST_BITS).tolist()]


def _row(designs: Designs, requirement: Requirement, task: tuple[int, range]) -> list[Score]:
    rounded, workload = designs.with_weights(task[0]), requirement.workload
    return [requirement.quick_score(with_state_bits(rounded, workload, bits)) for bits in task[1]]


def pass_map(
    designs: Designs,
    requirement: Requirement,
    workers: int | None = None,
    progress: Progress = None,
) -> PassMap:
    """The map up to 16 bits, and on up to 32 for as long as wider words would give an answer."""
    scores, done = np.full((_MAP_BITS[-1] + 1,) * 2 + (4,), np.nan), FEWEST_BITS - 1
    with Pool(workers) as pool:
        for top in _MAP_BITS:
            tasks = [
                (bits, range(done + 1 if bits <= done else FEWEST_BITS, top + 1))
                for bits in range(FEWEST_BITS, top + 1)
            ]
            rows = pool.map(partial(_row, designs, requirement), tasks, progress)
            for (bits, columns), row in zip(tasks, rows, strict=True):
                scores[bits, columns] = row
            filled = scores[FEWEST_BITS : top + 1, FEWEST_BITS : top + 1]
            errors, accuracies, passes, stable = filled.transpose(2, 0, 1)
            found, done = PassMap(requirement, errors, accuracies, passes > 0, stable > 0), top
            if found.best or not requirement.score(designs.at(32, 32)).is_sound:
                break
    return found
