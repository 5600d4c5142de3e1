"""From the stability tests to a verdict and its grounds."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from apnn_hw.arithmetic import Overflow
from apnn_hw.arrays import Floats
from apnn_hw.circuit import Circuit, Linearity
from apnn_hw.loop import stability
from apnn_hw.loop.growth import Budget, OutOfBudget
from apnn_hw.loop.stability import EDGE, Round, TimedLoop
from apnn_hw.loop.timed import Part, parts_of
from apnn_hw.studies.timing.clamping import Clamping
from apnn_hw.studies.timing.evidence import measured, trial_runs, with_slowest_slopes
from apnn_hw.studies.timing.finding import OVER_BUDGET, VERDICTS, Finding

__all__ = ["VERDICT_WORK", "Method", "judge"]

VERDICT_WORK = 1.5e10


@dataclass(frozen=True)
class Method:
    rough: bool = False
    """Only whether it `converges` matters: nothing is simulated, and growth is an estimate."""
    extra_delay_ps: int = 0
    """Added to each link between two neurons of a loop. It needs `rough`."""
    any_timing: bool = False
    """Whether to accept only a proof for all clocks and delays."""
    growth_only: bool = False
    """Whether only the growth of small errors matters, so that a proof without it is no use."""


def judge(
    circuit: Circuit, clamping: Clamping, budget: Budget, method: Method | None = None
) -> Finding:
    """The worst finding for any loop under any of the clamps."""
    method = method or Method()
    findings = [Finding("converges", "there is no feedback loop", 0.0, slack=np.inf)]
    # Extra delay stands for all up to it, so self-timed PEs must not count as being on a grid.
    tick_ps = 1 if method.extra_delay_ps else clamping.tick_ps
    for case, runs in enumerate(clamping.runs):
        share, first = 1 / (len(clamping.runs) - case), len(findings)
        try:
            for part in parts_of(circuit, ~np.isnan(runs[0]), tick_ps, budget):
                examination = _Examination(circuit, part, runs, clamping.is_known, budget, method)
                findings.append(replace(examination.finding(share), case=case))
        except OutOfBudget:
            findings.append(replace(OVER_BUDGET, case=case))
            break
        if method.rough and not all(found.converges for found in findings[first:]):
            break
    if method.growth_only:
        return max(findings, key=lambda found: -1 if found.growth is None else found.growth)
    worst = _worst(findings)
    if worst.converges and any(found.growth is None for found in findings):
        worst = replace(worst, growth=None)
    if gains := [found.transient_gain for found in findings if found.transient_gain]:
        worst = replace(worst, transient_gain=max(gains))
    if worst.is_favourable and len(findings) > 1 and _wraps(circuit):
        worst = replace(worst, grounds=f"{worst.grounds}; but a word that wraps may keep it going")
    if len(clamping.rows) > 1:
        place = f"row {clamping.rows[worst.case]}, the worst of {len(clamping.rows)} sets of clamps"
        worst = replace(worst, grounds=f"{worst.grounds} ({place})")
    return worst


def _wraps(circuit: Circuit) -> bool:
    looped = circuit.looped_layers
    return any(layer.overflow == Overflow.WRAP for layer in looped)


def _worst(findings: Iterable[Finding]) -> Finding:
    return max(findings, key=lambda f: (VERDICTS.index(f.verdict), -f.slack, f.growth or 0))


@dataclass(frozen=True)
class _Examination:
    """One part under one set of clamps, put to each test in turn until one decides."""

    circuit: Circuit
    part: Part
    runs: Floats
    clamps_are_known: bool
    budget: Budget
    method: Method

    def finding(self, share: float) -> Finding:
        """Simulation may take about this share of the work that is left."""
        loop = self.part.loop.delayed(self.method.extra_delay_ps)
        schedule, exact = None, None
        with suppress(OutOfBudget):
            schedule = None if self.method.any_timing else stability.round_of(loop, self.budget)
            if schedule and loop.linearity < Linearity.CURVED and self.clamps_are_known:
                exact = self._exact(schedule)
        if self.method.growth_only:
            return exact or measured(self.circuit, self.part.neurons, self.budget, share / 100)
        if exact and (not exact.converges or loop.linearity == Linearity.LINEAR):
            found = exact
        elif proof := self._proof(loop, schedule):
            found = replace(proof, growth=exact.growth if exact else None)
        else:
            found = self._without_proof(loop, schedule, exact, share)
        if found.is_favourable and self.part.read_variance >= found.slack:
            return Finding("unknown", "read noise may feed errors faster than the loop damps them")
        return found

    def _exact(self, schedule: Round) -> Finding:
        in_round = schedule.growth(self.budget, rough=self.method.rough)
        with np.errstate(over="ignore"):
            growth = float(np.power(in_round, self.circuit.cycle_ps / schedule.round_ps))
        if abs(in_round - 1) <= EDGE:
            grounds = "the loop's gain is 1, so that some errors neither grow nor die out"
            return Finding("unknown", grounds, growth)
        digits = max(4, 2 - int(np.log10(min(abs(growth - 1), 1) or EDGE)))
        grounds = f"exact for these clocks and delays: errors go ×{growth:.{digits}f} each period"
        return Finding(
            "converges" if in_round < 1 else "diverges", grounds, growth, slack=1 - growth
        )

    def _proof(self, loop: TimedLoop, schedule: Round | None) -> Finding | None:
        """Each of these also holds with more switches closed, and needs no steady state."""
        if not np.isfinite(loop.slopes).all() or (self.part.has_raw_links and not schedule):
            return None
        if (gain := stability.any_schedule_gain(loop, self.budget)) < 1 - EDGE:
            grounds = f"so would any clocks and delays, since the radius of |T4| is {gain:.4g}"
            return Finding("converges", grounds, slack=1 - gain)
        if self.method.any_timing:
            return None
        in_lockstep = schedule and schedule.is_lockstep and not loop.slews
        if in_lockstep and (gain := stability.lockstep_gain(loop, self.budget)) < 1 - EDGE:
            grounds = f"all neurons step together, and the norm of T4 is {gain:.4g}"
            return Finding("converges", grounds, slack=1 - gain)
        if slack := stability.descent_slack(loop, self.budget):
            grounds = "writes lower the network's energy by more than stale ports can raise it"
            return Finding("converges", grounds, slack=slack)
        return None

    def _without_proof(
        self, loop: TimedLoop, schedule: Round | None, exact: Finding | None, share: float
    ) -> Finding:
        circuit, runs, budget = self.circuit, self.runs, self.budget
        if not self.clamps_are_known:
            return Finding("unknown", "it depends on which neurons are clamped; give a stimulus")
        if self.method.rough:
            is_too_large = bool(schedule and not exact and loop.linearity < Linearity.CURVED)
            return OVER_BUDGET if is_too_large else Finding("unknown", "nothing is proved")
        sloped = (
            with_slowest_slopes(circuit, runs, budget, share / 4) if loop.linearity else circuit
        )
        if sloped is None and loop.linearity == Linearity.CURVED:
            return Finding("unknown", "the loop is not linear, and some of its runs do not settle")
        found = measured(sloped or circuit, self.part.neurons, budget, share)
        if found.verdict == "diverges" and loop.linearity == Linearity.CURVED:
            return replace(found, verdict="unknown")  # Its slopes change as an error grows.
        if not found.is_favourable:
            return found
        if sloped is None:
            doubt = "a box, rails or a slew limit keeps some runs from settling"
        elif self.part.has_raw_links and trial_runs(circuit, runs, budget, share / 2) is None:
            doubt = "words can tear, and some runs do not settle"
        else:
            return found
        return replace(found, verdict="unknown", grounds=f"small errors die out, but {doubt}")
