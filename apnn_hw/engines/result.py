"""What a simulation gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arrays import Bools, Floats, Ints, alike, evenly
from apnn_hw.circuit import Circuit
from apnn_hw.datapath.layout import Site
from apnn_hw.engines.compiled import CompiledEngine
from apnn_hw.engines.outcomes import Ending, Outcome, OutcomeDetector
from apnn_hw.engines.query import Answer, Engine, Query
from apnn_hw.engines.reference import ideal_answers, recalls_library_exactly, stored_patterns
from apnn_hw.engines.stimuli import Stimuli
from apnn_hw.engines.trace import Trace, streamed_events, traced_events
from apnn_hw.engines.traffic import Traffic, totalled, traffic_of
from apnn_hw.errors import InputError
from apnn_hw.netlist import Netlist
from apnn_hw.reports import Columns, Tabular
from apnn_hw.theory.measures import mean_squared_error

__all__ = ["Activity", "Result"]

_BAND_SHARE = 0.01
_BAND_LSB = 2
_BAND_SIGMAS = 2
_NOISE_RUNS, _NOISE_SAMPLES = 32, 16

Neurons = str | list[str] | None
ChosenRuns = int | Sequence[int] | Ints | None


@dataclass(frozen=True, repr=False)
class Activity(Tabular):
    """Counts with a row for each run and a column for each neuron."""

    firings: Ints
    changes: Ints
    toggles: Ints
    """Bits that flipped in the register; 0 for a float one."""
    link_events: Ints
    """Changes sent along the neuron's outgoing links."""

    def __repr__(self) -> str:
        return "<Activity of {:,} runs and {:,} neurons>".format(*self.firings.shape)

    def _columns(self) -> Columns:
        row, neuron = np.indices(self.firings.shape)
        counts = {"row": row, "neuron": neuron} | vars(self)
        return {name: each.ravel() for name, each in counts.items()}


class Result(Tabular):
    """The runs of one simulation. Arrays have a row for each run.

    Only the final states are kept. Everything else is worked out when first asked for, by
    simulating again if need be.
    """

    def __init__(
        self, netlist: Netlist, engine: Engine, stimuli: Stimuli, until_ps: int | None
    ) -> None:
        self.netlist, self.stimuli, self.until_ps = netlist, stimuli, until_ps
        self.circuit: Circuit = engine.circuit
        self._engine = engine
        self._detector = OutcomeDetector(engine, netlist.spec.tolerance)
        self._first: Answer | Ending
        if until_ps is None:
            self._first = self._detector.run_to_the_end(stimuli)
        else:
            self._first = self._detector.observe(stimuli, np.full(len(stimuli), until_ps))
        self.frame_states: Floats = self._first.states
        """The registers at the end of each frame of the stimuli, by run, frame and neuron."""
        self.states: Floats = self.frame_states[:, -1]
        """The final value of every neuron."""
        self.state: dict[str, Floats] = {k.name: self.states[:, k.span] for k in self.circuit}
        """The same, by layer."""

    def __len__(self) -> int:
        return len(self.stimuli)

    def __repr__(self) -> str:
        return f"<Result of {len(self)} runs of {self.netlist.name!r}>"

    def _columns(self) -> Columns:
        figures = ("outcome", "rms_error", "recall_error", "settling_time_ps")
        return {
            "run": self.stimuli.numbers,
            **{name: getattr(self, name) for name in figures},
            **dict(zip(self.circuit.names, self.states.T, strict=True)),
        }

    # How the runs ended.

    @cached_property
    def _ending(self) -> Ending:
        return (
            self._first if isinstance(self._first, Ending) else self._detector.ending(self._first)
        )

    @cached_property
    def outcome(self) -> Any:
        """`settled`, `limit_cycle`, `dithering`, `diverged` or `timeout`."""
        return np.array([outcome.name.lower() for outcome in Outcome])[self._ending.outcome]

    @property
    def last_change_ps(self) -> Ints:
        return self._first.last_change_ps.astype(np.int64)

    @cached_property
    def end_ps(self) -> Ints:
        """`until` if it was given, and otherwise when the outcome was known."""
        if self.until_ps is not None:
            return np.full(len(self), self.until_ps)
        return self._active_until_ps

    @cached_property
    def _active_until_ps(self) -> Ints:
        """The horizon; or, for a run at rest, when every PE had fired on its final ports."""
        first, circuit = self._first, self.circuit
        if isinstance(first, Ending):
            horizon_ps, at_rest = first.horizon_ps, first.at_rest
        else:
            horizon_ps, at_rest = first.query.horizon_ps, self._detector.at_rest(first)
        moved_ps = np.maximum(self.last_change_ps, first.last_node_move_ps.astype(np.int64))
        active_ps = np.maximum(np.maximum(moved_ps, self.stimuli.last_ps), circuit.start_ps)
        quiet_ps = active_ps + min(circuit.quiet_ps, limits.TIME_PS.most)
        return np.where(at_rest, np.minimum(quiet_ps, horizon_ps), horizon_ps)

    @property
    def cycle_period_ps(self) -> Ints:
        """The period of a limit cycle, and 0 for other outcomes."""
        return self._ending.cycle_period_ps

    @property
    def cycle_amplitude(self) -> Floats:
        """Half the widest swing of one register in a limit cycle or in dithering; else 0."""
        return self._ending.cycle_amplitude

    # How right they are.

    @cached_property
    def clamps(self) -> Floats:
        """Each neuron's stimulus at the end; NaN where its switch is open."""
        return self.stimuli.clamps_at(self.end_ps, self.circuit.size)

    @cached_property
    def free(self) -> Bools:
        """The floating neurons whose switches are open at the end."""
        return np.asarray(np.isnan(self.clamps) & self.circuit.mask("floating"))

    @cached_property
    def reference(self) -> Floats:
        """The ideal network's steady state for each run's clamps."""
        if self.stimuli.is_library and recalls_library_exactly(self.netlist):
            return self.netlist.library.ideal
        return ideal_answers(self.netlist, self.clamps)

    @cached_property
    def stored(self) -> Floats:
        """The stored pattern that each run recalls; NaN if its clamps single out none."""
        if self.stimuli.is_library:
            return self.netlist.library.ideal
        if self.stimuli.patterns is not None:
            return self.netlist.library.ideal_rows(self.stimuli.patterns)
        return stored_patterns(self.netlist, self.clamps)

    def error_of(self, states: Floats) -> Floats:
        """The rms error against `reference`, for states by run, (time,) and neuron."""
        shape = (len(self), *[1] * (states.ndim - 2), -1)
        reference, free = self.reference.reshape(shape), self.free.reshape(shape)
        return np.sqrt(mean_squared_error(states, reference, free))

    @cached_property
    def rms_error(self) -> Floats:
        """What the hardware adds: the free neurons' rms error against the ideal network."""
        return self.error_of(self.states)

    @cached_property
    def recall_error(self) -> Floats:
        """The free neurons' rms error against `stored`."""
        errors = np.sqrt(mean_squared_error(self.states, self.stored, self.free))
        return np.where(np.isnan(self.stored[:, 0]), np.nan, errors)

    @cached_property
    def underdetermined(self) -> Bools:
        """Runs of a homogeneous network whose clamps do not single out one pattern."""
        marks, closed = np.zeros(len(self), bool), ~np.isnan(self.clamps)
        if self.netlist.is_homogeneous:
            for runs in alike(closed):
                marks[runs] = self.netlist.underdetermined(closed[runs[0]])
        return marks

    # How long they took.

    @cached_property
    def settling_band(self) -> Floats:
        """The half-width of the band around the final values, by run and frame."""
        band = np.empty(self.frame_states.shape[:2])
        watched = self._watched
        library, visible = self.netlist.library, self.circuit.visible
        stored = library.ideal if watched[~visible].any() else library.patterns[:, watched[visible]]
        scale = np.abs(stored).max(initial=0)
        band[:] = scale or np.nan_to_num(np.abs(self.frame_states[:, :, watched]).max(axis=2))
        band[:] = np.maximum(_BAND_SHARE * band, _BAND_LSB * self.circuit.steps[watched].max())
        if asked := self.netlist.spec.settling_band:
            return np.full_like(band, asked)
        return np.maximum(band, _BAND_SIGMAS * self._noise_rms())

    @cached_property
    def _without_noise(self) -> "Result | None":
        """The same runs on the same chip with no analog noise; None if it has none."""
        if not any(layer.pe.is_analog and layer.is_noisy for layer in self.circuit):
            return None
        calm = self.circuit.with_layers(lambda k: k.noiseless() if k.pe.is_analog else k)
        engine = CompiledEngine(calm, self.stimuli, self._engine.threads)
        return Result(self.netlist, engine, self.stimuli, self.until_ps)

    def _noise_rms(self) -> float:
        """What analog noise adds to the typical run's registers, in the later half of the time."""
        if (calm := self._without_noise) is None:
            return 0.0
        rows = evenly(len(self), _NOISE_RUNS)
        end_ps = int(self.end_ps[rows].max())
        times_ps = np.linspace(end_ps // 2, end_ps, _NOISE_SAMPLES).astype(np.int64)
        noisy, free = self.sample(times_ps, rows), (self.free | ~self.free.any())[rows, None]
        squares = mean_squared_error(noisy, calm.sample(times_ps, rows), free & self._watched)
        return float(np.sqrt(np.nan_to_num(np.median(squares.mean(axis=1)), posinf=0)))

    @cached_property
    def _watched(self) -> Bools:
        floating = self.circuit.mask("floating")
        return floating if floating.any() else ~floating

    @cached_property
    def settling_times_ps(self) -> Floats:
        """For each frame, from its start to the last entry into the band; NaN if it never began.

        Noise leaves any band sooner or later, so this is timed without the analog noise.
        """
        if (calm := self._without_noise) is not None:
            answer = calm._replay(self.settling_band, counting=False)
        else:
            answer = vars(self).get("_counted") or self._replay(self.settling_band, counting=False)
        times_ps = self.stimuli.times_ps
        settling_ps = np.maximum(answer.settled_ps - times_ps, 0)
        return np.where(times_ps <= self.end_ps[:, None], settling_ps, np.nan)

    @cached_property
    def settling_time_ps(self) -> Ints:
        """The settling time after the last change of the stimulus."""
        frames = self.stimuli.frame_at(self.end_ps)
        return self.settling_times_ps[np.arange(len(self)), frames].astype(np.int64)

    # What they did on the way.

    def _replay(self, bands: Floats, *, counting: bool) -> Answer:
        """Run again, now that the final values are known."""
        finals = np.where(self._watched, self.frame_states, np.nan)
        query = Query(self.stimuli, self._active_until_ps, references=finals, bands=bands)
        return self._engine.observe(replace(query, counting=counting))

    @cached_property
    def _counted(self) -> Answer:
        return self._replay(self.settling_band, counting=True)

    def activity(self, until_ps: Ints | int | None = None) -> Activity:
        """Counts up to a time for each run: by default its end, or until it came to rest."""
        if until_ps is None:
            answer = self._counted
        else:
            horizon_ps = np.minimum(until_ps, self.end_ps)
            answer = self._engine.observe(Query(self.stimuli, horizon_ps, counting=True))
        firings, changes, toggles = answer.counts.astype(np.int64).transpose(1, 0, 2)
        return Activity(firings, changes, toggles, changes * self.circuit.fan_out)

    @cached_property
    def traffic(self) -> Traffic:
        """What the buses and the crossings carried, in all runs together."""
        if not self.circuit.is_routed:
            return Traffic(buses={})
        return traffic_of(self.circuit, self._traffic_counts, self._active_until_ps)

    @property
    def _traffic_counts(self) -> Ints:
        return totalled(self._counted.traffic)

    @cached_property
    def overflows(self) -> dict[str, dict[str, int]]:
        """For each layer, how many values did not fit, by where. Runs are added together."""
        counted, stimuli = self._counted.overflows.sum(axis=0), self.stimuli
        applied = stimuli.values[stimuli.times_ps <= self.end_ps[:, None]]
        layer_of = self.circuit.layer_of[stimuli.neurons]
        return {
            layer.name: {
                "stimuli": int(layer.state_format.overflows(applied[:, layer_of == index]).sum()),
                "constants": layer.saturated_constants.get("constants", 0),
                "weights": layer.saturated_constants.get("weights", 0),
                **{site.name.lower(): int(counted[index, site]) for site in Site},
            }
            for index, layer in enumerate(self.circuit)
        }

    @property
    def formats(self) -> dict[str, dict[str, Any]]:
        """Each layer's formats, as resolved."""
        return {layer.name: layer.formats for layer in self.circuit}

    def sample(self, times_ps: Sequence[int] | Ints, rows: ChosenRuns = None) -> Floats:
        """The registers after all that happens at each time, by run, time and neuron."""
        times_ps = np.asarray(times_ps, np.int64)
        if times_ps.ndim != 1 or not len(times_ps) or times_ps.min() < 0:
            raise InputError("times_ps: give a list of whole picoseconds, each 0 or more")
        limits.TIME_PS.check(int(times_ps.max()))
        chosen = self._chosen(rows)
        limits.VALUES.check(len(chosen) * len(times_ps) * self.circuit.size)
        stimuli = self.stimuli[chosen].with_frames_at(np.unique(times_ps) + 1)
        states = self._engine.observe(Query(stimuli, np.full(len(chosen), times_ps.max()))).states
        frames = np.array([np.searchsorted(own, times_ps, "right") - 1 for own in stimuli.times_ps])
        return np.take_along_axis(states, frames[:, :, None], axis=1)

    def _chosen(self, rows: ChosenRuns) -> Ints:
        chosen = np.arange(len(self)) if rows is None else np.unique(rows)
        if not len(chosen) or chosen[0] < 0 or chosen[-1] >= len(self):
            raise InputError(f"there is no such run; use rows from 0 to {len(self) - 1}")
        return chosen

    def _trace_query(self, neurons: Neurons, rows: ChosenRuns, firings: bool) -> Query:
        chosen, traced = self._chosen(rows), self.circuit.select(neurons)
        return Query(
            self.stimuli[chosen], self.end_ps[chosen], -1, traced=traced, trace_firings=firings
        )

    def trace(
        self, neurons: Neurons = None, rows: ChosenRuns = None, *, firings: bool = False
    ) -> Trace:
        """Every change of the chosen neurons (`"y"`, `"y[3]"`, `"y[0:4]"`) in the chosen runs."""
        query = self._trace_query(neurons, rows, firings)
        return Trace.of(traced_events(self._engine, query), query.stimuli.numbers)

    def stream(
        self, neurons: Neurons = None, rows: ChosenRuns = None, *, firings: bool = False
    ) -> Iterator[Trace]:
        """The same trace in pieces, for one that is too long to hold."""
        query = self._trace_query(neurons, rows, firings)
        return (Trace.of(e, query.stimuli.numbers) for e in streamed_events(self._engine, query))
