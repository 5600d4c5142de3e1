"""The one question that an engine answers, and its answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from apnn_hw.arithmetic.units import NEVER
from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Circuit
from apnn_hw.datapath.layout import Site
from apnn_hw.datapath.shared import vector_rows
from apnn_hw.engines.effort import Effort
from apnn_hw.engines.kernel.recorder import COUNTERS, EVENT, Recorder
from apnn_hw.engines.kernel.traffic import Count
from apnn_hw.engines.stimuli import Stimuli

__all__ = ["Answer", "Engine", "Query"]

_EVENTS_AT_A_TIME = 2**16


@dataclass(frozen=True, eq=False)
class Query:
    """What do these runs do, up to and including their horizons?"""

    stimuli: Stimuli
    horizon_ps: Ints
    watch_from_ps: Ints | int = NEVER
    """Swings and traces cover the changes after this time."""
    counting: bool = False
    references: Floats | None = None
    """By run, frame and neuron: the values that settling is judged by. NaN leaves a neuron out."""
    bands: Floats | None = None
    traced: Bools | None = None
    trace_firings: bool = False
    slopes: Floats | None = None
    """By run and neuron: a factor on each result, so that one circuit probes many loops at once."""
    clock_ages_ps: Ints | None = None
    """By run: the clocks start as they would stand after this long. Probes ask for it, and so only
    the compiled engine serves it."""

    @property
    def every_firing_counts(self) -> bool:
        return self.counting or self.trace_firings


class Answer:
    """Arrays with a row for each run, which an engine fills in through recorders."""

    def __init__(self, circuit: Circuit, query: Query) -> None:
        self.query = query
        runs, frames = query.stimuli.times_ps.shape
        counted = runs * query.counting
        self.states: Floats = np.empty((runs, frames, circuit.size))
        """The registers at the end of each frame, or at the horizon if that comes first."""
        self.last_change_ps: Floats = np.empty(runs)
        self.changed_after_horizon: Floats = np.empty(runs)
        """Not 0 if, with no more frames and no noise, something would change after the horizon."""
        self.swing: Floats = np.empty(runs)
        """The widest range that one register covered while it was watched."""
        self.node_gap: Floats = np.empty(runs)
        """The furthest that an analog node was from where it was going, while it was watched."""
        self.last_node_move_ps: Floats = np.empty(runs)
        self.settled_ps: Floats = np.empty((runs, frames))
        """When a register last came from outside its band; 0 if none did."""
        self.counts: Floats = np.empty((counted, len(COUNTERS), circuit.size))
        self.overflows: Floats = np.empty((counted, len(circuit.layers), len(Site)))
        self.traffic: Ints = np.zeros(
            (counted * circuit.is_routed, circuit.size, len(Count)), np.int64
        )

    @property
    def movement(self) -> Floats:
        """How far from rest the run was seen to be. A flat activation can hide a moving node."""
        return np.maximum(self.swing, self.node_gap)

    def recorder(self, width: int) -> Recorder:
        query, (runs, frames, neurons) = self.query, self.states.shape
        settling, tracing = query.references is not None, query.traced is not None
        rows = dict.fromkeys(
            ("watch_ps", "last_change_ps", "changed_after_horizon", "band", "settled_ps"), 1
        )
        rows |= {"node_gap": 1, "last_node_move_ps": 1}
        rows["slopes"] = neurons * (query.slopes is not None)
        rows |= {"low": neurons, "high": neurons, "reference": neurons * settling}
        rows["counters"] = neurons * len(COUNTERS) * query.counting
        return Recorder(
            width,
            runs=runs,
            neurons=neurons,
            frames=frames,
            overflow_sites=self.overflows.shape[1] * len(Site),
            numbers=query.stimuli.numbers,
            horizons_ps=query.horizon_ps,
            watch_from_ps=np.full(runs, query.watch_from_ps, float),
            **({"references": query.references, "bands": query.bands} if settling else {}),
            slopes_by_run=() if query.slopes is None else query.slopes,
            has_slopes=query.slopes is not None,
            settling=settling,
            tracing=tracing,
            tracing_firings=query.trace_firings,
            traced=query.traced if tracing else (),
            states=self.states,
            last_changes_ps=self.last_change_ps,
            runs_changed_after_horizon=self.changed_after_horizon,
            swings=self.swing,
            node_gaps=self.node_gap,
            last_node_moves_ps=self.last_node_move_ps,
            settled_times_ps=self.settled_ps,
            counts=self.counts,
            overflow_counts=self.overflows,
            traffic=self.traffic,
            traffic_per_run=self.traffic[:1].size,
            events=np.empty((_EVENTS_AT_A_TIME + neurons * width) * tracing, EVENT),
            event_room=_EVENTS_AT_A_TIME,
            **vector_rows(width, rows),
        )


class Engine(ABC):
    """Simulates a circuit for the runs of `stimuli`, or any part of them."""

    slow_work = 1e10
    """About as many link operations as take it seconds."""

    def __init__(self, circuit: Circuit, stimuli: Stimuli, threads: int | None = None) -> None:
        self.circuit, self.stimuli = circuit, stimuli
        self.threads, self.effort = threads, Effort(circuit)
        self.firing = np.zeros(circuit.size, bool)
        """The neurons that are not held by their clamp switches throughout every run."""
        for layer in circuit.firing_layers:
            self.firing[layer.span] = True
        soft = circuit.per_neuron(lambda layer: layer.fires_while_clamped)
        columns = np.flatnonzero((self.firing & ~soft)[stimuli.neurons])
        if len(columns):
            opened = np.isnan(stimuli.values[:, :, columns]).any(axis=(0, 1))
            self.firing[stimuli.neurons[columns]] = opened

    def stops_when_quiet(self, query: Query) -> bool:
        """Whether runs end when they come to rest, and look past their horizons to see if so."""
        steady = not (self.circuit.is_noisy or query.every_firing_counts)
        return steady and self.effort.can_wait_for_rest

    @abstractmethod
    def events(self, answer: Answer) -> Iterator[Any]:
        """Fill in an answer, yielding arrays of traced `EVENT`s, in time order for each run."""

    def observe(self, query: Query) -> Answer:
        answer = Answer(self.circuit, query)
        for _ in self.events(answer):
            pass
        return answer
