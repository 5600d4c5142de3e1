"""What is measured while runs go on. Both engines report every firing and change here."""

import math
from typing import Annotated, Any

from apnn_hw.arithmetic.draws import extend_key
from apnn_hw.arithmetic.elementwise import larger, smaller, where
from apnn_hw.datapath.context import is_firing
from apnn_hw.datapath.jit import inlined, subroutine
from apnn_hw.datapath.layout import Datapath
from apnn_hw.datapath.shared import (
    FloatArray,
    IntArray,
    Record,
    Rows,
    Shared,
    each_run,
    record,
    tail,
    width_of,
)
from apnn_hw.datapath.vectors import Vector, differing_bits, spread

__all__ = [
    "COUNTERS",
    "EVENT",
    "Recorder",
    "apply_slopes",
    "finish_frame",
    "finish_vector",
    "is_watching",
    "note_change",
    "note_firing",
    "note_nodes",
    "note_swings",
    "read_vectors",
    "start_vector",
    "widen_swing",
]

EVENT = record(run=int, time_ps=int, neuron=int, value=float)
"""A change of a register; or, with a NaN value, a firing."""
COUNTERS = ("firings", "changes", "toggles")
_FIRINGS, _CHANGES, _TOGGLES = range(len(COUNTERS))
_COUNTERS = len(COUNTERS)


class Recorder(Shared):
    """What a query asks and its answers. Runs are simulated a vector at a time, side by side."""

    # What is asked, by run.
    runs: int
    neurons: int
    frames: int
    overflow_sites: int
    numbers: IntArray
    horizons_ps: FloatArray
    watch_from_ps: FloatArray
    references: FloatArray
    bands: FloatArray
    slopes_by_run: FloatArray
    has_slopes: int
    settling: int
    tracing: int
    tracing_firings: int
    traced: IntArray
    # What is answered, by run.
    states: FloatArray
    last_changes_ps: FloatArray
    runs_changed_after_horizon: FloatArray
    swings: FloatArray
    node_gaps: FloatArray
    last_node_moves_ps: FloatArray
    settled_times_ps: FloatArray
    counts: FloatArray
    overflow_counts: FloatArray
    traffic: IntArray
    traffic_per_run: int  # 0 unless there are buses or crossings, and they are counted.
    events: Annotated[Any, EVENT]
    event_count: int
    event_room: int  # Past this count, the events must be taken before the next step.
    # The vector under way.
    first_run: int
    vector_runs: int
    earliest_watch_ps: float
    watch_ps: Rows
    last_change_ps: Rows
    changed_after_horizon: Rows  # 1 where something would still change after the horizon.
    node_gap: Rows
    last_node_move_ps: Rows
    slopes: Rows
    reference: Rows
    band: Rows
    settled_ps: Rows
    low: Rows
    high: Rows
    counters: Rows

    def take_events(self) -> Any:
        events, self.event_count = self.events[: self.event_count].copy(), 0
        return events


@subroutine
def read_vectors(r: Recorder, rows: Any, count: int, by_run: Any, stride: int) -> None:
    """Fill rows from each run's `count` values. Spare places repeat the vector's last run."""
    flat, width = each_run(rows, 0), width_of(r)
    for place in range(width):
        values = tail(by_run, (r.first_run + min(place, r.vector_runs - 1)) * stride)
        for row in range(count):
            flat[row * width + place] = values[row]


@subroutine
def _write_vectors(r: Recorder, rows: Any, count: int, by_run: Any, stride: int) -> None:
    flat, width = each_run(rows, 0), width_of(r)
    for place in range(r.vector_runs):
        values = tail(by_run, (r.first_run + place) * stride)
        for row in range(count):
            values[row] = flat[row * width + place] + 0.0  # Adding 0 turns -0.0 into 0.0.


@subroutine
def start_vector(r: Recorder, dp: Datapath, first_run: int) -> None:
    r.first_run, r.vector_runs = first_run, min(width_of(r), r.runs - first_run)
    r.earliest_watch_ps = math.inf
    for place in range(width_of(r)):
        run = first_run + min(place, r.vector_runs - 1)
        dp.keys[place] = extend_key(dp.keys[width_of(r)], r.numbers[run])
        r.earliest_watch_ps = min(r.earliest_watch_ps, r.watch_from_ps[run])
    read_vectors(r, dp.horizon_ps, 1, r.horizons_ps, 1)
    read_vectors(r, r.watch_ps, 1, r.watch_from_ps, 1)
    r.last_change_ps[0] = r.changed_after_horizon[0] = r.node_gap[0] = r.last_node_move_ps[0] = 0.0
    if r.has_slopes:
        read_vectors(r, r.slopes, r.neurons, r.slopes_by_run, r.neurons)
    for neuron in range(r.neurons):
        r.low[neuron], r.high[neuron] = math.inf, -math.inf
    if dp.counting:
        for row in range(r.neurons * _COUNTERS):
            r.counters[row] = 0.0
        for row in range(r.overflow_sites):
            dp.overflows[row] = 0.0
        for place in range(r.traffic_per_run):
            r.traffic[first_run * r.traffic_per_run + place] = 0
    _start_frame(r, 0)


@subroutine
def _start_frame(r: Recorder, frame: int) -> None:
    if r.settling and frame < r.frames:
        references = tail(r.references, frame * r.neurons)
        read_vectors(r, r.reference, r.neurons, references, r.frames * r.neurons)
        read_vectors(r, r.band, 1, tail(r.bands, frame), r.frames)
        r.settled_ps[0] = 0.0


@subroutine
def finish_frame(r: Recorder, frame: int, registers: Any) -> None:
    _write_vectors(r, registers, r.neurons, tail(r.states, frame * r.neurons), r.frames * r.neurons)
    if r.settling:
        _write_vectors(r, r.settled_ps, 1, tail(r.settled_times_ps, frame), r.frames)
    _start_frame(r, frame + 1)


@subroutine
def finish_vector(r: Recorder, dp: Datapath) -> None:
    swing = spread(0.0, r)
    for neuron in range(r.neurons):
        swing = larger(r.high[neuron] - r.low[neuron], swing)
    dp.scratch[0] = swing
    _write_vectors(r, dp.scratch, 1, r.swings, 1)
    _write_vectors(r, r.node_gap, 1, r.node_gaps, 1)
    _write_vectors(r, r.last_node_move_ps, 1, r.last_node_moves_ps, 1)
    _write_vectors(r, r.last_change_ps, 1, r.last_changes_ps, 1)
    _write_vectors(r, r.changed_after_horizon, 1, r.runs_changed_after_horizon, 1)
    if dp.counting:
        _write_vectors(r, r.counters, r.neurons * _COUNTERS, r.counts, r.neurons * _COUNTERS)
        _write_vectors(r, dp.overflows, r.overflow_sites, r.overflow_counts, r.overflow_sites)


@inlined
def note_change(
    r: Recorder, dp: Datapath, layer: Record, neuron: int, old: Vector, new: Vector, changed: Vector
) -> None:
    """A register changes at `dp.now_ps` in some runs, all of them within their horizons."""
    if dp.now_ps > r.earliest_watch_ps:
        watched = changed & (r.watch_ps[0] < dp.now_ps)
        widen_swing(r, neuron, old, new, watched)
        if r.tracing and r.traced[neuron]:
            _trace(r, dp, neuron, where(new == new, new + 0.0, math.inf), watched)
    if r.settling:
        left_outside = changed & (abs(old - r.reference[neuron]) > r.band[0])
        r.settled_ps[0] = where(left_outside, dp.now_ps, r.settled_ps[0])
    if dp.counting:
        r.counters[_CHANGES * r.neurons + neuron] += where(changed, 1.0, 0.0)
        state = layer.state
        if state.step:
            per_step = 1.0 / state.step
            toggles = differing_bits(old * per_step, new * per_step, state.highest - state.lowest)
            r.counters[_TOGGLES * r.neurons + neuron] += where(changed, toggles, 0.0)


@inlined
def widen_swing(r: Recorder, neuron: int, old: Vector, new: Vector, watched: Vector) -> None:
    r.low[neuron] = where(watched, smaller(smaller(old, new), r.low[neuron]), r.low[neuron])
    r.high[neuron] = where(watched, larger(larger(old, new), r.high[neuron]), r.high[neuron])


@inlined
def note_swings(r: Recorder, dp: Datapath, first: int, count: int, olds: Any, news: Any) -> None:
    """All that `note_change` would do for consecutive neurons, when only swings are asked for."""
    watched = r.watch_ps[0] < dp.now_ps
    for index in range(count):
        widen_swing(r, first + index, olds[index], news[index], watched)


@inlined
def note_nodes(r: Recorder, dp: Datapath) -> None:
    """The analog bank that has just fired may have moved a node, whatever its registers show."""
    moved = (dp.node_gap[0] > 0.0) & (dp.horizon_ps[0] >= dp.now_ps)
    r.last_node_move_ps[0] = where(moved, dp.now_ps, r.last_node_move_ps[0])
    watched = moved & (r.watch_ps[0] < dp.now_ps)
    r.node_gap[0] = where(watched, larger(dp.node_gap[0], r.node_gap[0]), r.node_gap[0])


@inlined
def apply_slopes(r: Recorder, dp: Datapath, bank: Record, results: Any) -> None:
    for pe in range(bank.size * r.has_slopes):
        results[pe] *= r.slopes[dp.pes[bank.first_pe + pe].neuron]


@subroutine
def note_firing(r: Recorder, dp: Datapath, bank: Record) -> None:
    layer = dp.layers[bank.layer]
    for pe in range(bank.first_pe, bank.first_pe + bank.size):
        neuron = dp.pes[pe].neuron
        fired = is_firing(dp, layer, neuron) & (dp.horizon_ps[0] >= dp.now_ps)
        if dp.counting:
            r.counters[_FIRINGS * r.neurons + neuron] += where(fired, 1.0, 0.0)
        if r.tracing_firings and r.traced[neuron]:
            _trace(r, dp, neuron, spread(math.nan, r), fired)


@subroutine
def _trace(r: Recorder, dp: Datapath, neuron: int, value: Vector, runs: Vector) -> None:
    dp.scratch[0], dp.scratch[1] = value, where(runs, 1.0, 0.0)
    for place in range(r.vector_runs):
        if each_run(dp.scratch, 1)[place]:
            event = r.events[r.event_count]
            event.run, event.time_ps, event.neuron = r.first_run + place, dp.now_ps, neuron
            event.value = each_run(dp.scratch, 0)[place]
            r.event_count += 1


@inlined
def is_watching(r: Recorder, dp: Datapath) -> bool:
    """Whether `note_change` has anything to do now."""
    return bool(dp.now_ps > r.earliest_watch_ps or r.settling or dp.counting)
