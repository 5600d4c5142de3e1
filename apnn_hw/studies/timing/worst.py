"""The worst delays, skews and periods within stated ranges, and a netlist that replays them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import parse_time
from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Circuit, Linearity
from apnn_hw.errors import InputError, located, quoted, require_count
from apnn_hw.loop.growth import Budget
from apnn_hw.netlist import Netlist, elaborate
from apnn_hw.progress import Progress, report, shows_progress
from apnn_hw.reports import Reported
from apnn_hw.studies.timing.clamping import Clamping, clamping_of
from apnn_hw.studies.timing.failure import with_random_start
from apnn_hw.studies.timing.rules import VERDICT_WORK, Method, judge
from apnn_hw.studies.timing.verdict import TimingVerdict, timing_verdict

__all__ = ["WorstReport", "WorstTiming", "worst_timing"]

Range = str | int | tuple[str | int, str | int] | list[str | int] | None
_SEARCH_WORK = 4 * VERDICT_WORK
_MOST_STALLED = 24


class WorstReport(TimingVerdict):
    """The verdict on the worst timing that was found."""

    period_ps: int
    """That to which `growth_per_period` refers."""
    trials: int
    corners: dict[str, TimingVerdict]
    """With every delay and period at the `slow` end of its range, and at the `fast` end."""


@dataclass(frozen=True, eq=False, repr=False)
class WorstTiming(Reported):
    netlist: Netlist
    """It replays the worst timing. If that diverges, it starts from a random state."""
    report: WorstReport

    def __repr__(self) -> str:
        return f"<WorstTiming of {self.netlist.name!r}: {self.report.timing_verdict}>"


def _range_ps(name: str, given: Range, unit: str | None) -> tuple[int, int] | None:
    """From "1ns:3ns" or a pair. A single time is a range from 0."""
    if given is None:
        return None
    with located(name):
        ends = (
            given.split(":")
            if isinstance(given, str)
            else np.atleast_1d(np.array(given, object)).tolist()
        )
        if len(ends) not in ((2,) if name == "period" else (1, 2)):
            raise InputError(f"{quoted(given)} is not a range; write one such as 9ns:11ns")
        low_ps, high_ps = [0, *(parse_time(end, unit, period=name == "period") for end in ends)][
            -2:
        ]
        return min(low_ps, high_ps), max(low_ps, high_ps)


class _Space:
    """A point has a share from 0 to 1 of its range for each link, each phase and each period."""

    def __init__(self, netlist: Netlist, ranges: dict[str, tuple[int, int]]) -> None:
        self._netlist = netlist.set({"time_unit": netlist.spec.time_unit or "ps"})
        self._ranges, self._unit_ps = ranges, parse_time(1000, self._netlist.spec.time_unit) / 1000
        circuit = self._circuit = netlist.set({"corner": "typical"}).circuit
        self._clocked = [k for k in circuit.looped_layers if k.timing.trigger != "change"]
        if not circuit.feedback_blocks:
            raise InputError(f"{netlist.name} has no loop, so no timing can break it")
        if not self._clocked and "delay" not in ranges:
            raise InputError(f"{netlist.name} has no clocks in its loop; give a range of delays")
        self.weights = np.concatenate([block.weights for _, block in circuit.feedback_blocks])
        keys, self._clock = np.unique(circuit.clock_keys, return_inverse=True)
        sizes = {"delay": len(self.weights), "skew": len(keys), "period": len(keys)}
        self.kinds = np.repeat(list(ranges), [sizes[name] for name in ranges])

    def _times_ps(self, point: Floats, name: str) -> Ints:
        low_ps, high_ps = self._ranges[name]
        return np.asarray(
            np.rint(low_ps + (high_ps - low_ps) * point[self.kinds == name]), np.int64
        )

    def point(self, **shares: Any) -> Floats:
        point = np.zeros(len(self.kinds))
        for name in self._ranges:
            point[self.kinds == name] = shares.get(name, 0)
        return point

    def netlist_at(self, point: Floats) -> Netlist:
        """What has no range is written out as this chip has it, so an automatic period stays."""
        circuit, edit, unit_ps = self._circuit, self._netlist.edit(), self._unit_ps
        period_ps, phase_ps = circuit.period_ps, circuit.edge_phase_ps
        if "period" in self._ranges:
            period_ps = self._times_ps(point, "period")[self._clock]
        if "skew" in self._ranges:
            phase_ps = self._times_ps(point, "skew")[self._clock]
        for layer in self._clocked:
            if self._netlist.spec.layers[layer.name].domain is None:
                times = {"period": period_ps[layer.span], "phase": phase_ps[layer.span]}
                edit.set(
                    layer.name,
                    skew=None,
                    period_spread=None,
                    **{k: t / unit_ps for k, t in times.items()},
                )
        varied = circuit.feedback_blocks if "delay" in self._ranges else []
        delays_ps = self._times_ps(point, "delay") if varied else np.zeros(0, np.int64)
        for layer, block in varied:
            limits.VALUES.check(math.prod(block.shape))
            own_ps, delays_ps = np.split(delays_ps, [len(block)])
            is_local = np.equal(*circuit.ends(layer, block))
            own_ps = np.where(is_local, block.delay_ps - layer.timing.hold_ps, own_ps)
            edit.link(
                layer.name, block.source, delay=replace(block, weights=own_ps / unit_ps).dense()
            )
        clocks = {
            name: {
                "period": f"{period_ps[first]}ps",
                "phase": f"{phase_ps[first]}ps",
                "jitter": f"{jitter_ps}ps",
            }
            for name, first, jitter_ps in (
                (d.name, d.neurons[0], d.jitter_ps) for d in circuit.domains if len(d.neurons)
            )
        }
        return edit.done().set({"domains": clocks}) if clocks else edit.done()

    def circuit_at(self, point: Floats) -> Circuit:
        """Timing changes no weight, so nothing is trained again."""
        netlist = self.netlist_at(point)
        return elaborate.built(self._netlist.design, netlist.spec, netlist.reader())

    def guesses(self, random: np.random.Generator) -> Iterator[Floats]:
        """The corners; and delays by the sign of the weight, which make an error meet |W|."""
        for period in (1, 0):
            for delay in (1, 0, self.weights > 0, self.weights < 0):
                yield self.point(delay=delay, period=period)
        yield from (self.random_ends(random) for _ in range(8))

    def random_ends(self, random: np.random.Generator) -> Floats:
        """Equal periods keep their alignment, so they are all put at one end."""
        ends = random.integers(2, size=len(self.kinds)) * 1.0
        return np.where(self.kinds == "period", random.integers(2), ends)


def _nudged(point: Floats, random: np.random.Generator) -> Floats:
    """A few of the shares move, most often to the other end of their range."""
    moves = random.random(len(point)) < len(point) ** -random.uniform(0.3, 1.5)
    moves[random.integers(len(point))] = True
    return np.where(
        moves, np.abs(point.round() - random.uniform(0, 3, len(point)).clip(max=1)), point
    )


def _growth_per_ps(circuit: Circuit, clamping: Clamping, budget: Budget) -> tuple[float, int]:
    """The logarithm of an error's growth, and the set of clamps that has the most."""
    found = judge(circuit, clamping, budget, Method(growth_only=True))
    return math.log(found.growth or 1e-300) / circuit.cycle_ps, found.case


@shows_progress
def worst_timing(
    netlist: Netlist,
    stimuli: Any = None,
    *,
    delay: Range = None,
    skew: Range = None,
    period: Range = None,
    trials: int = 200,
    progress: Progress = None,
) -> WorstTiming:
    """Search for the timing under which errors grow fastest, or die out most slowly.

    It is a search, so a worse timing may exist. A range is a pair of times, or text such as
    "1ns:3ns"; a single time is a range from 0.

    Args:
        delay: The range of each link between two neurons of a loop.
        skew: The range of each clock's phase.
        period: The range of each clock's period.
        trials: The most timings to judge.
    """
    require_count("trials", trials)
    given = {"delay": delay, "skew": skew, "period": period}
    ranges = {k: r for k, v in given.items() if (r := _range_ps(k, v, netlist.spec.time_unit))}
    if not ranges:
        raise InputError("there is nothing to search; give a range of delay, skew or period")
    space, clamping = _Space(netlist, ranges), clamping_of(netlist, stimuli)
    if not clamping.is_known:
        raise InputError("stability depends on which neurons are clamped; give a stimulus")
    if netlist.circuit.loop_linearity == Linearity.CURVED:
        raise InputError("the loop has a function, so its growth depends on its state; use `sweep`")
    random, budget = np.random.default_rng(0), Budget(_SEARCH_WORK)
    guesses, tried, stalled = space.guesses(random), 0, 0
    worst = current = (-math.inf, space.point())
    while tried < trials and budget.left > VERDICT_WORK:
        trial = next(guesses, None)
        if stalled == _MOST_STALLED:  # A climb that has stopped rising starts again elsewhere.
            current, trial = (-math.inf, current[1]), space.random_ends(random)
        trial = _nudged(current[1], random) if trial is None else trial
        growth, case = _growth_per_ps(space.circuit_at(trial), clamping, budget)
        if not tried:  # The slowest set of clamps stands for all, until the verdict.
            clamping = replace(clamping, runs=[clamping.runs[case]], rows=clamping.rows[[case]])
        stalled = 0 if growth > current[0] else stalled + 1
        current, worst = (
            max((growth, trial), each, key=itemgetter(0)) for each in (current, worst)
        )
        report(progress, tried := tried + 1, trials)

    found = space.netlist_at(worst[1])
    verdict = timing_verdict(found, stimuli)
    corners = {
        name: timing_verdict(space.netlist_at(space.point(delay=end, period=end)), stimuli)
        for name, end in (("slow", 1), ("fast", 0))
    }
    figures = WorstReport(
        **verdict, period_ps=found.circuit.cycle_ps, trials=tried, corners=corners
    )
    return WorstTiming(
        with_random_start(found) if verdict.timing_verdict == "diverges" else found, figures
    )
