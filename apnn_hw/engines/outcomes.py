"""How each run ends, decided alike by every engine. `docs/reference/outcomes.md` has the rules."""

import logging
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import Overflow, format_time
from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Linearity
from apnn_hw.engines.compiled import CompiledEngine
from apnn_hw.engines.cycles import find_cycles
from apnn_hw.engines.probe import ROUND_OFF, Fate, Probe, Prober
from apnn_hw.engines.query import Answer, Engine, Query
from apnn_hw.engines.rails import at_rails, noiseless_twin
from apnn_hw.engines.stimuli import Stimuli

__all__ = ["Ending", "Outcome", "OutcomeDetector"]

_log = logging.getLogger("apnn_hw")
_FEWEST_CYCLES = 1024
_NOISY_TOLERANCE = 1e-3
_VISIBLY_DIVERGED = 1e3
"""Times the largest value that a run was given."""


class Outcome(IntEnum):
    TIMEOUT = 0
    SETTLED = 1
    LIMIT_CYCLE = 2
    DIVERGED = 3
    DITHERING = 4


@dataclass(frozen=True)
class Ending:
    """How each run ended."""

    horizon_ps: Ints
    states: Floats
    last_change_ps: Floats
    last_node_move_ps: Floats
    outcome: Ints
    at_rest: Bools
    cycle_period_ps: Ints
    cycle_amplitude: Floats
    give_up_after_ps: Floats
    """For how long the run is worth simulating; 0 if there is no more to learn."""

    def put(self, runs: Ints, part: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[runs] = getattr(part, field.name)


class OutcomeDetector:
    """Simulates runs on an engine, and says whether each settles, cycles, dithers or diverges."""

    def __init__(self, engine: Engine, tolerance: float) -> None:
        self.engine, self.circuit, self.tolerance = engine, engine.circuit, tolerance
        looped = self.circuit.looped_layers
        self._is_exact = not self.circuit.is_noisy and all(k.state_format.is_fixed for k in looped)
        self._is_curved = self.circuit.loop_linearity == Linearity.CURVED
        self._prober = Prober(self.circuit, engine.threads)

    @cached_property
    def _has_steps(self) -> bool:
        """Whether something in the loop rounds or jumps."""
        return any(k.rounds or np.isinf(k.steepest).any() for k in self.circuit.looped_layers)

    def observe(self, stimuli: Stimuli, horizon_ps: Ints) -> Answer:
        """Simulate, watching the last quarter of the time since the stimulus last changed."""
        watched_ps = self._elapsed_ps(stimuli, horizon_ps) // 4
        return self.engine.observe(Query(stimuli, horizon_ps, horizon_ps - watched_ps))

    def _elapsed_ps(self, stimuli: Stimuli, horizon_ps: Ints) -> Ints:
        return np.maximum(horizon_ps - np.maximum(stimuli.last_ps, self.circuit.start_ps), 0)

    def run_to_the_end(self, stimuli: Stimuli) -> Ending:
        """Simulate for longer and longer, until each run's outcome is known or its cap is met."""
        circuit, effort = self.circuit, self.engine.effort
        # An exact run stops by itself when it comes to rest, so only a cycle pays for a long try.
        cycles, factor = (effort.cheap_cycles, 4) if self._is_exact else (32, 2)
        first_ps = min(max(cycles * circuit.cycle_ps, 4 * circuit.quiet_ps), effort.run_ps)
        spans_ps = np.full(len(stimuli), first_ps)

        def attempt(some: Stimuli, span_ps: Ints) -> Ending:
            start_ps = np.maximum(some.last_ps, circuit.start_ps * effort.can_wait_for_rest)
            horizon_ps = np.minimum(start_ps + span_ps, limits.TIME_PS.most)
            return self.ending(self.observe(some, horizon_ps), can_wait=span_ps < effort.run_ps)

        ending = attempt(stimuli, spans_ps)
        while True:
            caps_ps = np.minimum(ending.give_up_after_ps, effort.run_ps).astype(np.int64)
            if not len(runs := np.flatnonzero(spans_ps < caps_ps)):
                return ending
            if spans_ps[runs].sum() * effort.work_per_ps > self.engine.slow_work:
                so_far = format_time(int(spans_ps[runs].max()))
                _log.info("No outcome yet after %s. Going on; --until would stop sooner.", so_far)
            spans_ps[runs] = np.minimum(factor * spans_ps[runs], caps_ps[runs])
            ending.put(runs, attempt(stimuli[runs], spans_ps[runs]))

    def at_rest(self, answer: Answer) -> Bools:
        """Which runs can never change again."""
        stimulus_is_over = answer.query.horizon_ps >= answer.query.stimuli.last_ps
        looked_ahead = self.engine.stops_when_quiet(answer.query)
        return np.asarray((answer.changed_after_horizon == 0) & stimulus_is_over & looked_ahead)

    def ending(self, answer: Answer, can_wait: Bools | bool = False) -> Ending:
        """Where it `can_wait`, a loop that is still converging is not yet searched for cycles."""
        circuit, stimuli, horizon_ps = self.circuit, answer.query.stimuli, answer.query.horizon_ps
        states, clamps = answer.states[:, -1], stimuli.clamps_at(horizon_ps, circuit.size)
        at_rest, elapsed_ps = self.at_rest(answer), self._elapsed_ps(stimuli, horizon_ps)
        pinned = self._is_exact and at_rails(circuit, states, np.isnan(clamps), answer.swing)
        needs_probe = ~at_rest | pinned | (not self._is_exact)
        loop = self._prober.around(states, ~np.isnan(clamps), needs_probe)
        stable = loop.fate == Fate.STABLE
        unstable = (loop.fate == Fate.UNSTABLE) & (horizon_ps >= stimuli.last_ps)
        size = np.nan_to_num(np.abs(states).max(axis=1), nan=np.inf, posinf=np.inf)

        if self._is_exact:
            settled, diverged = at_rest, unstable & pinned
            is_over = settled | diverged
        else:
            given = np.nan_to_num(np.abs(clamps)).max(axis=1, initial=self._largest_constant())
            # A run that was driven and then left at 0 has only its past to set a scale.
            given[given == 0] = np.nan_to_num(np.abs(stimuli.values[given == 0])).max(
                axis=(1, 2), initial=0
            )
            settled = self._has_arrived(answer, loop, np.maximum(given, size))
            settled |= at_rest & ((loop.fate != Fate.UNKNOWN) | (loop.growth <= 1 + ROUND_OFF))
            blown_up = size > _VISIBLY_DIVERGED * given
            # A run can outlast a probe whose error was still growing.
            unstable |= (loop.growth > 1) & ~stable & (size > _VISIBLY_DIVERGED**2 * given)
            unstable &= horizon_ps >= stimuli.last_ps
            # Where slopes depend on the state, instability counts only where the run has stopped.
            diverged = unstable & ((not self._is_curved) | at_rest | blown_up) | np.isinf(size)
            is_over = np.where(diverged, blown_up, settled) | at_rest

        outcome = np.select([diverged, settled], [Outcome.DIVERGED, Outcome.SETTLED])
        # Only a step, a limit or a curve can keep a stable loop oscillating.
        goes_on = (outcome == Outcome.TIMEOUT) & ~at_rest
        goes_on &= ~stable | self._has_steps | bool(circuit.loop_linearity)
        may_cycle = goes_on & ~(stable & (elapsed_ps < loop.forgetting_ps) & can_wait)
        period_ps, amplitude = find_cycles(self.engine, stimuli, horizon_ps, elapsed_ps * may_cycle)
        outcome[period_ps > 0] = Outcome.LIMIT_CYCLE
        worth_ps = self._give_up_after_ps(loop, np.maximum(size, answer.node_gap))
        # A run that dithers may yet come to rest, so it has all its time where it can.
        needed_ps = np.where(can_wait, worth_ps - 1, worth_ps / 8)
        may_dither = goes_on & stable & (period_ps == 0) & (elapsed_ps >= needed_ps)
        if len(runs := np.flatnonzero(may_dither)):
            amplitude[runs] = self._dither(answer, runs)
            outcome[runs[amplitude[runs] > 0]] = Outcome.DITHERING
        return Ending(
            horizon_ps=horizon_ps.copy(),
            states=answer.states,
            last_change_ps=answer.last_change_ps,
            last_node_move_ps=answer.last_node_move_ps,
            outcome=outcome,
            at_rest=at_rest,
            cycle_period_ps=period_ps,
            cycle_amplitude=amplitude,
            give_up_after_ps=np.where(is_over | (period_ps > 0), 0, worth_ps),
        )

    def _dither(self, answer: Answer, runs: Ints) -> Floats:
        """Half the widest swing in the last half of these runs' time; 0 if they still drift."""
        stimuli, horizon_ps = answer.query.stimuli[runs], answer.query.horizon_ps[runs]
        half_way_ps = horizon_ps - self._elapsed_ps(stimuli, horizon_ps) // 2
        swing = self.engine.observe(Query(stimuli, horizon_ps, half_way_ps)).swing
        drifts = swing > 1.5 * answer.swing[runs] + self.circuit.steps.max()
        if len(wider := np.flatnonzero(drifts)):
            # So would a rare glitch make it, but that leaves the run where it was.
            before = self.engine.observe(Query(stimuli[wider], half_way_ps[wider])).states
            moved = np.abs(answer.states[runs[wider]] - before)[:, -1].max(axis=1)
            drifts[wider] = moved > swing[wider] / 2
        return np.where(drifts, 0.0, swing / 2)

    def _largest_constant(self) -> float:
        return max(float(np.abs([layer.initial, layer.bias]).max()) for layer in self.circuit)

    def _has_arrived(self, answer: Answer, loop: Probe, scale: Floats) -> Bools:
        """Which float or noisy runs have settled without coming to rest.

        Little movement shows that only once the loop has had time to forget its start.
        """
        circuit, query, stable = self.circuit, answer.query, loop.fate == Fate.STABLE
        stimuli, horizon_ps = query.stimuli, query.horizon_ps
        elapsed_ps = self._elapsed_ps(stimuli, horizon_ps)
        arrived = elapsed_ps >= np.maximum(loop.forgetting_ps / 2, 4.0 * circuit.quiet_ps)
        if circuit.is_noisy:
            wraps = any(k.overflow == Overflow.WRAP for k in circuit.looped_layers)
            arrived &= stable & ~(wraps & (answer.swing > scale))
            if len(runs := np.flatnonzero(arrived)):
                allowed = _NOISY_TOLERANCE * scale[runs]
                arrived[runs] = self._would_without_noise(stimuli[runs], horizon_ps[runs], allowed)
            return np.asarray(arrived)
        round_off = ROUND_OFF * elapsed_ps / circuit.cycle_ps / 4
        allowed = np.where(stable, self.tolerance, round_off) * scale
        arrived &= answer.movement <= allowed
        if self._has_steps and len(runs := np.flatnonzero(arrived & ~self.at_rest(answer))):
            # The least movement may yet cross a step, so look on until round-off has ended it.
            later_ps = np.minimum(horizon_ps + 4 * elapsed_ps, limits.TIME_PS.most)
            later = self.engine.observe(Query(stimuli[runs], later_ps[runs], horizon_ps[runs]))
            arrived[runs] = later.movement <= allowed[runs]
        return np.asarray(arrived)

    def _would_without_noise(self, stimuli: Stimuli, horizon_ps: Ints, allowed: Floats) -> Bools:
        """Whether the circuit without its noise and rounding is by now where it will settle."""
        now = self._noiseless.observe(stimuli, horizon_ps)
        arrived = now.movement <= allowed
        if len(runs := np.flatnonzero(arrived)):
            end = self._noiseless.run_to_the_end(stimuli[runs])
            to_go = np.abs(end.states - now.states[runs])[:, -1].max(axis=1)
            arrived[runs] = (end.outcome == Outcome.SETTLED) & (to_go <= allowed[runs])
        return np.asarray(arrived)

    @cached_property
    def _noiseless(self) -> "OutcomeDetector":
        engine = CompiledEngine(
            noiseless_twin(self.circuit), self.engine.stimuli, self.engine.threads
        )
        return OutcomeDetector(engine, _NOISY_TOLERANCE**2)

    def _give_up_after_ps(self, loop: Probe, distance: Floats) -> Floats:
        """Many times what the loop needs, and what a node needs to charge or slew this far."""
        circuit, fewest_ps = self.circuit, _FEWEST_CYCLES * float(self.circuit.cycle_ps)
        nodes = [layer.pe.node for layer in circuit]
        charging_ps = 8.0 * sum(max(node.tau_ps, node.clamp_tau_ps) for node in nodes)
        charging_ps += 8.0 * sum(np.max(layer.pe.amplifier_tau_ps) for layer in circuit)
        slewing_ps = np.minimum(distance, 1e100) * sum(1 / node.slew_per_ps for node in nodes)
        stable_ps = np.maximum(16 * np.maximum(loop.forgetting_ps, circuit.quiet_ps), fewest_ps)
        cases = [loop.fate == Fate.STABLE, loop.fate == Fate.UNSTABLE]
        loop_ps: Floats = np.select(cases, [stable_ps, 4 * fewest_ps], np.inf)
        return loop_ps + 16 * (charging_ps + slewing_ps)
