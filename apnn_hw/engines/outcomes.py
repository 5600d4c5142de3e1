"""Deciding how each run ends, in the same way for every engine. `docs/outcomes.md` has the rules."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np

from apnn_hw import limits
from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.engines.cycles import common_period_ps, cycle_period_ps
from apnn_hw.engines.loop import ROUND_OFF, Fate, Probe, affordable_cycles, is_linear, probe, slopes
from apnn_hw.engines.query import Answer, Engine, Query
from apnn_hw.engines.stimuli import Stimuli
from apnn_hw.engines.trace import traced_events

__all__ = ["Ending", "Judge", "Outcome"]

_VISIBLY_DIVERGED = 1e3
_TRACED_AT_ONCE = 16


class Outcome(IntEnum):
    TIMEOUT = 0
    SETTLED = 1
    LIMIT_CYCLE = 2
    DIVERGED = 3


@dataclass(frozen=True)
class Ending:
    """How each run ended."""

    horizon_ps: Ints
    states: Floats
    last_change_ps: Ints
    outcome: Ints
    at_rest: Bools
    cycle_period_ps: Ints
    cycle_amplitude: Floats

    def put(self, runs: Ints, part: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[runs] = getattr(part, field.name)


class Judge:
    def __init__(self, engine: Engine, stimuli: Stimuli, tolerance: float) -> None:
        self.engine, self.stimuli, self.tolerance = engine, stimuli, tolerance
        circuit = self.circuit = engine.circuit
        looped = [layer for layer in circuit if not circuit.feed_forward[layer.start]]
        self._inexact = circuit.is_noisy or any(not k.state_format.is_fixed for k in looped)
        self._has_steps = any(
            k.state_format.is_fixed or k.functions.any() or (k.analog and k.analog.dac.is_fixed)
            for k in looped
        )
        self._probed: dict[bytes, tuple[int, float, float]] = {}

    def observe(self, stimuli: Stimuli, horizon_ps: Ints) -> Answer:
        """Simulate, watching the last quarter of the time since the stimulus last changed."""
        elapsed_ps = np.maximum(horizon_ps - self._start_ps(stimuli), 0)
        return self.engine.observe(Query(stimuli, horizon_ps, horizon_ps - elapsed_ps // 4))

    def _start_ps(self, stimuli: Stimuli) -> Ints:
        return np.maximum(stimuli.last_ps, self.circuit.start_ps)

    def run_to_the_end(self) -> Ending:
        """Simulate for longer and longer, until each run's outcome is known or its cap is reached."""
        circuit, runs = self.circuit, np.arange(len(self.stimuli))
        # An exact run stops by itself when it comes to rest, so a long first try costs it nothing.
        cycles, factor = (32, 2) if self._inexact else (1024, 4)
        span_ps = max(cycles * circuit.cycle_ps, 4 * circuit.quiet_ps)
        cap_ps = max(
            affordable_cycles(circuit, 1e10, 4096) * circuit.cycle_ps, 256 * circuit.quiet_ps
        )
        ending = None
        while len(runs):
            stimuli = self.stimuli if ending is None else self.stimuli[runs]
            most_ps = limits.TIME_PS.most
            horizon_ps = np.minimum(self._start_ps(stimuli) + min(span_ps, most_ps), most_ps)
            part, patience_ps = self._judge(self.observe(stimuli, horizon_ps))
            if ending is None:
                ending = part
            else:
                ending.put(runs, part)
            runs = runs[span_ps < np.minimum(patience_ps, min(cap_ps, most_ps))]
            span_ps = min(span_ps * factor, cap_ps)
        assert ending is not None
        return ending

    def ending(self, answer: Answer) -> Ending:
        return self._judge(answer)[0]

    def at_rest(self, answer: Answer) -> Bools:
        """Which runs can never change again."""
        stimulus_is_over = answer.query.horizon_ps >= answer.query.stimuli.last_ps
        return np.asarray((answer.restless == 0) & stimulus_is_over & (not self.circuit.is_noisy))

    def _judge(self, answer: Answer) -> tuple[Ending, Floats]:
        """The ending so far, and for how long it is worth running each run: 0 if it is over."""
        circuit, stimuli, horizon_ps = self.circuit, answer.query.stimuli, answer.query.horizon_ps
        states, runs = answer.states[:, -1], len(stimuli)
        elapsed_ps = horizon_ps - self._start_ps(stimuli)
        stimulus_is_over = horizon_ps >= stimuli.last_ps
        at_rest = self.at_rest(answer)
        clamps = stimuli.clamps_at(horizon_ps, circuit.size)
        at_rails = self._at_rails(states, np.isnan(clamps), answer.swing)
        loop = self._probe(states, ~np.isnan(clamps), ~at_rest | at_rails | self._inexact)
        unstable = (loop.fate == Fate.UNSTABLE) & stimulus_is_over

        if self._inexact:
            given = np.nan_to_num(np.abs(clamps).max(axis=1, where=~np.isnan(clamps), initial=0))
            given = np.maximum(
                given, max(abs(circuit.initial).max(), *(abs(k.bias).max() for k in circuit))
            )
            size = np.nan_to_num(np.abs(states).max(axis=1), nan=np.inf, posinf=np.inf)
            settled = self._is_near_its_end(answer, loop, elapsed_ps, np.maximum(given, size))
            settled |= at_rest & ((loop.fate != Fate.UNKNOWN) | (loop.growth <= 1 + ROUND_OFF))
            blown_up = size > _VISIBLY_DIVERGED * given
            # Where slopes depend on the state, instability counts only where the run has stopped.
            diverged = unstable & (is_linear(circuit) | at_rest | blown_up) | np.isinf(size)
            is_over = (settled & ~diverged) | diverged & (blown_up | at_rest | at_rails)
        else:
            settled, diverged = at_rest, unstable & at_rails
            is_over = settled | diverged

        outcome = np.select([diverged, settled], [Outcome.DIVERGED, Outcome.SETTLED])
        last_change_ps = answer.last_change_ps.astype(np.int64)
        none = np.zeros(runs, np.int64)
        ending = Ending(
            horizon_ps.copy(), answer.states, last_change_ps, outcome, at_rest, none, none * 0.0
        )
        may_cycle = (
            (outcome == Outcome.TIMEOUT) & ~at_rest & (self._has_steps | (loop.fate != Fate.STABLE))
        )
        if may_cycle.any() and not (circuit.is_noisy or circuit.has_random_timing):
            self._find_cycles(ending, stimuli, np.flatnonzero(may_cycle), elapsed_ps)
        is_over |= at_rest | (ending.outcome == Outcome.LIMIT_CYCLE)
        patience_ps = np.maximum(
            16 * loop.forgetting_ps, 4096 * circuit.cycle_ps + self._slewing_ps(states)
        )
        return ending, np.where(is_over, 0, patience_ps)

    def _is_near_its_end(
        self, answer: Answer, loop: Probe, elapsed_ps: Ints, scale: Floats
    ) -> Bools:
        """A small swing shows it only once the loop has had time to forget its start."""
        if self.circuit.is_noisy:
            needed_ps = loop.forgetting_ps / 2 + self._slewing_ps(answer.states[:, -1])
            return np.asarray((elapsed_ps >= needed_ps) & (answer.swing <= 2 * scale))
        round_off = ROUND_OFF * elapsed_ps / self.circuit.cycle_ps / 4
        tolerance = np.where(loop.fate == Fate.STABLE, self.tolerance, round_off)
        needed_ps = np.maximum(loop.forgetting_ps / 2, 4 * self.circuit.quiet_ps)
        return np.asarray((elapsed_ps >= needed_ps) & (answer.swing <= tolerance * scale))

    def _slewing_ps(self, states: Floats) -> Floats:
        """Ample time for the slowest analog node to cross its range; endless while it is on its way."""
        slowest = min((k.analog.slew_per_ps for k in self.circuit if k.analog), default=np.inf)
        return np.asarray(8 * np.nan_to_num(np.abs(states).max(axis=1)) / slowest)

    def _at_rails(self, states: Floats, free: Bools, swing: Floats) -> Bools:
        """Whether a free neuron is at the end of its range, or sweeps across much of it."""
        at_rails = np.zeros(len(states), bool)
        for layer in self.circuit:
            if not self.circuit.feed_forward[layer.start]:
                ranges = [(layer.state_format.lowest, layer.state_format.highest)]
                ranges += [r for r in (layer.box, layer.analog and layer.analog.rails) if r]
                low, high = max(r[0] for r in ranges), min(r[1] for r in ranges)
                margin, values = layer.state_format.step / 2, states[:, layer.span]
                pinned = (values <= low + margin) | (values >= high - margin)
                at_rails |= (pinned & free[:, layer.span]).any(axis=1) | (swing > (high - low) / 2)
        return at_rails

    def _probe(self, states: Floats, clamped: Bools, needed: Bools) -> Probe:
        """The loop's fate for the runs that need it. Runs that are alike share one probe."""
        found = Probe(
            np.zeros(len(states), np.int64), np.full(len(states), np.inf), np.ones(len(states))
        )
        runs = np.flatnonzero(needed)
        linear = is_linear(self.circuit)
        for group in [runs] if linear and len(runs) else runs[:, None]:
            gains = slopes(self.circuit, states[group[:1]])[0]
            keys = [
                mask.tobytes() + (b"" if linear else gains.tobytes())
                for mask in np.packbits(clamped[group], axis=1)
            ]
            new = {
                key: run for key, run in zip(keys, group, strict=True) if key not in self._probed
            }
            if new:
                fresh = probe(self.circuit, gains, clamped[list(new.values())], self.engine.threads)
                self._probed |= zip(
                    new,
                    zip(fresh.fate, fresh.forgetting_ps, fresh.growth, strict=True),
                    strict=True,
                )
            fate, forgetting_ps, growth = zip(*(self._probed[key] for key in keys), strict=True)
            found.fate[group], found.forgetting_ps[group], found.growth[group] = (
                fate,
                forgetting_ps,
                growth,
            )
        return found

    def _find_cycles(self, ending: Ending, stimuli: Stimuli, runs: Ints, elapsed_ps: Ints) -> None:
        circuit, horizon_ps = self.circuit, ending.horizon_ps
        longest_ps = max(circuit.cycle_ps * max(256, 2**18 // circuit.size), 16 * circuit.quiet_ps)
        window_ps = np.minimum(elapsed_ps // 2, min(longest_ps, limits.TIME_PS.most))
        runs = runs[window_ps[runs] >= min(2 * common_period_ps(circuit) + circuit.quiet_ps, 2**62)]
        if not len(runs):
            return
        # Tracing is dear. A cycle swings as widely in half the window as in all of it.
        whole, half = (
            self.engine.observe(
                Query(stimuli[runs], horizon_ps[runs], (horizon_ps - span_ps)[runs])
            ).swing
            for span_ps in (window_ps, window_ps // 2)
        )
        runs, swings = runs[whole == half], whole[whole == half]
        for first in range(0, len(runs), _TRACED_AT_ONCE):
            some = runs[first : first + _TRACED_AT_ONCE]
            everything = np.ones(circuit.size, bool)
            query = Query(
                stimuli[some], horizon_ps[some], (horizon_ps - window_ps)[some], traced=everything
            )
            events = traced_events(self.engine, query)
            starts = np.searchsorted(events["run"], np.arange(1, len(some)))
            for run, own, swing in zip(
                some, np.split(events, starts), swings[first:], strict=False
            ):
                if period_ps := cycle_period_ps(circuit, own, int(horizon_ps[run])):
                    ending.outcome[run] = Outcome.LIMIT_CYCLE
                    ending.cycle_period_ps[run], ending.cycle_amplitude[run] = period_ps, swing / 2
