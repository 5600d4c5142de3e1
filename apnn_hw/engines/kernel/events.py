"""The compiled engine's event loop. Within a picosecond: switches, writes, buses, firings."""

import math
from enum import IntEnum
from typing import Any

from apnn_hw.arithmetic.elementwise import where
from apnn_hw.arithmetic.units import NEVER
from apnn_hw.datapath.context import is_firing
from apnn_hw.datapath.firing import fire, move_switch, reset_neuron
from apnn_hw.datapath.jit import entry, inlined, subroutine
from apnn_hw.datapath.shared import Record, claim, each_run, tail, width_of
from apnn_hw.datapath.vectors import Vector, any_run, every_run, spread
from apnn_hw.engines.kernel.clocks import due_ps, edge_ps
from apnn_hw.engines.kernel.free_run import run_free
from apnn_hw.engines.kernel.history import (
    accepts,
    change_register,
    needs_rehoist,
    read_ports,
    register,
    results_in,
)
from apnn_hw.engines.kernel.machine import Machine
from apnn_hw.engines.kernel.recorder import (
    apply_slopes,
    finish_frame,
    finish_vector,
    is_watching,
    note_firing,
    note_nodes,
    note_swings,
    read_vectors,
    start_vector,
)
from apnn_hw.engines.kernel.routing import read_crossings, reset_routes, serve_buses
from apnn_hw.engines.kernel.timers import next_frame_ps, reschedule, wake

__all__ = ["Status", "advance"]

_WORK_PER_CALL = 20_000_000
"""In links. Returning this often lets Ctrl-C through."""
_WORK_PER_PE = 32


class Status(IntEnum):
    DONE = 0
    PAUSED = 1
    HISTORY_OVERFLOWED = 2
    """A ring was too short for this run, and the answers are void."""


@entry
def advance(m: Machine) -> int:
    """Simulate vectors of runs until none is left, or it is time to give Python a turn."""
    r = m.recorder
    m.work_left = _WORK_PER_CALL
    while True:
        if not m.is_running:
            first_run = claim(m.unclaimed_run, width_of(m))
            if first_run >= r.runs:
                return Status.DONE.value
            start_vector(r, m.datapath, first_run)
            _power_up(m)
        while _step(m):
            if m.history_overflowed:
                return Status.HISTORY_OVERFLOWED.value
            if m.work_left < 0 or r.event_count > r.event_room:
                return Status.PAUSED.value
        while m.frame <= r.frames:
            _finish_frame(m)
        finish_vector(r, m.datapath)
        m.is_running = 0


@subroutine
def _power_up(m: Machine) -> None:
    """Put every register, ring and timer in its state before time 0."""
    dp = m.datapath
    m.is_running, m.frame, m.active_ps, m.static_changed_ps = 1, 0, m.start_ps, 0
    m.last_horizon_ps = 0
    for place in range(width_of(m)):
        m.last_horizon_ps = max(m.last_horizon_ps, int(each_run(dp.horizon_ps, 0)[place]))
    for line in range(m.ring_count):
        ring = m.rings[line]
        ring.newest, ring.waiting_since_ps = 0, -1
        ring.newest_ps = ring.second_ps = ring.third_ps = ring.fourth_ps = -NEVER
        dp.values[ring.first_row] = m.initial[line]
    age_ps = m.clock_ages_ps[m.recorder.first_run] if m.has_clock_ages else 0
    for neuron in range(m.recorder.neurons):
        ring, initial, oscillator = (
            m.rings[neuron],
            spread(m.initial[neuron], m),
            m.oscillators[neuron],
        )
        dp.clamps[neuron], oscillator.phase_ps = math.nan, m.phases_ps[neuron]
        if age_ps and oscillator.period_ps:
            oscillator.phase_ps = -((age_ps - oscillator.phase_ps) % oscillator.period_ps)
        if ring.switched:
            m.accepts_from_ps[neuron] = 0.0
        reset_neuron(dp, dp.layers[ring.layer], neuron, initial, spread(True, m))
    m.bus_due_ps = NEVER
    reset_routes(m)
    for port in range(m.cursor_count):
        m.cursors[port] = 0
    for node in range(2 * m.leaves):
        m.timer_keys[node] = 2 * NEVER
    for index in range(m.banks):
        clock = m.clocks[index]
        clock.oldest = clock.next = clock.due_ps = clock.fired_ps = clock.wake_ps = 0
        clock.edge, clock.hoisted_ps = 1, -1
        bank = dp.banks[index]
        if clock.is_self_timed:
            clock.fire_ps = clock.due_ps = -age_ps % bank.latency_ps
        else:
            clock.fire_ps = edge_ps(
                dp, m.oscillators[dp.pes[bank.first_pe].neuron], clock.edge, clock.fired_ps
            )
        reschedule(m, index)


@inlined
def _step(m: Machine) -> bool:
    """Do the next thing that happens, unless these runs have nothing more to show."""
    dp, r, key = m.datapath, m.recorder, m.timer_keys[1]
    now_ps = min(key >> 1, m.bus_due_ps)
    frame_ps = next_frame_ps(m)
    if m.stops_when_quiet and now_ps > m.active_ps + m.quiet_ps and frame_ps == NEVER:
        return False
    if frame_ps <= now_ps and frame_ps < NEVER:
        dp.now_ps = frame_ps
        _start_frame(m)
        return True
    # Past its horizon a run is frozen, and goes on only to show whether it would change again.
    if now_ps > m.last_horizon_ps and (
        not m.stops_when_quiet or every_run(r.changed_after_horizon[0] > 0.0)
    ):
        return False
    dp.now_ps, bank = now_ps, m.timer_banks[1]
    if 2 * m.bus_due_ps < key:
        serve_buses(m)
        return True
    if key & 1:
        _fire(m, bank)
        if m.clocks[bank].may_run_free:
            run_free(m, bank)
    else:
        _write(m, bank)
    reschedule(m, bank)
    return True


@subroutine
def _finish_frame(m: Machine) -> None:
    if m.frame > 0:
        for neuron in range(m.recorder.neurons):
            m.staging[neuron] = register(m, neuron)
        finish_frame(m.recorder, m.frame - 1, m.staging)
    m.frame += 1


@subroutine
def _start_frame(m: Machine) -> None:
    """Move the clamp switches to the stimulus's next row."""
    dp, r = m.datapath, m.recorder
    stimuli = tail(m.stimuli, m.frame * m.columns)
    _finish_frame(m)
    read_vectors(r, m.staging, m.columns, stimuli, r.frames * m.columns)
    m.work_left -= r.neurons * _WORK_PER_PE
    live, watching = dp.horizon_ps[0] >= dp.now_ps, is_watching(r, dp)
    any_changed = spread(False, m)
    for column in range(m.columns):
        neuron = m.column_neurons[column]
        ring = m.rings[neuron]
        layer = dp.layers[ring.layer]
        closing, opening = move_switch(dp, layer, neuron, m.staging[column])
        if not any_run(closing | opening):
            continue
        m.active_ps = max(m.active_ps, dp.now_ps)
        if ring.static:
            m.static_changed_ps = dp.now_ps
        if layer.clamp_loads_register:
            old, new = register(m, neuron), dp.clamps[neuron]
            changed = closing & live & (new != old)
            change_register(m, layer, neuron, old, new, changed, watching)
            any_changed |= changed
        if ring.switched:
            _switch_pe(m, neuron, closing, opening)
    r.last_change_ps[0] = where(any_changed, dp.now_ps, r.last_change_ps[0])


@subroutine
def _switch_pe(m: Machine, neuron: int, closing: Vector, opening: Vector) -> None:
    """Closing a switch discards the results under way, and opening it wakes a self-timed PE."""
    dp, ring = m.datapath, m.rings[neuron]
    layer, clock = dp.layers[ring.layer], m.clocks[ring.bank]
    accepts_ps = m.accepts_from_ps[neuron]
    if not layer.fires_while_clamped:
        accepts_ps = where(closing, math.inf, where(opening, dp.now_ps, accepts_ps))
    elif layer.clamp_loads_register:
        accepts_ps = where(closing, dp.now_ps, accepts_ps)
    m.accepts_from_ps[neuron] = accepts_ps
    if clock.is_self_timed:
        if layer.clamp_loads_register and any_run(closing):
            clock.oldest, clock.due_ps = clock.next, 0
        clock.fired_ps, clock.wake_ps, clock.fire_ps = dp.now_ps, NEVER, NEVER
        wake(m, ring.bank, dp.now_ps)


@inlined
def _fire(m: Machine, index: int) -> None:
    dp, r, bank, clock = m.datapath, m.recorder, m.datapath.banks[index], m.clocks[index]
    layer, now_ps = dp.layers[bank.layer], dp.now_ps
    elapsed_ps, clock.fired_ps = now_ps - clock.fired_ps, now_ps
    m.work_left -= bank.size * _WORK_PER_PE + bank.links
    next_change_ps, neuron = NEVER, dp.pes[bank.first_pe].neuron
    rehoist = needs_rehoist(m, clock)
    fires = bank.size > 1 or any_run(is_firing(dp, layer, neuron))
    if not fires and not clock.is_self_timed and next_frame_ps(m) == NEVER:
        clock.fire_ps = NEVER  # Its switch will never open again.
        return
    if fires and clock.reads_history:
        first = bank.first_port + (0 if rehoist else bank.hoisted_ports)
        next_change_ps = read_ports(m, clock, first, bank.first_port + bank.ports)
    if clock.first_crossing < clock.end_crossing:
        read_crossings(m, clock)  # Handshakes go on while the PE is clamped.
    if fires:
        if rehoist:
            clock.hoisted_ps = now_ps
        results = _new_slot(m, index)
        fire(dp, bank, elapsed_ps, rehoist, results)
        apply_slopes(r, dp, bank, results)
        if dp.counting or r.tracing_firings:
            note_firing(r, dp, bank)
        if layer.analog and any_run(dp.node_gap[0] > 0.0):
            note_nodes(r, dp)
            _note_activity(m, dp.node_gap[0] > 0.0)
            next_change_ps = now_ps
    if clock.is_self_timed:
        clock.wake_ps, clock.fire_ps = next_change_ps, max(next_change_ps, clock.due_ps)
    else:
        clock.edge += 1
        clock.fire_ps = edge_ps(dp, m.oscillators[neuron], clock.edge, now_ps)


@inlined
def _new_slot(m: Machine, index: int) -> Any:
    """Note when this firing's results are due, and return their rows."""
    dp, size, clock = m.datapath, m.datapath.banks[index].size, m.clocks[index]
    if clock.next - clock.oldest > clock.mask:
        m.history_overflowed = 1
    slot = clock.next & clock.mask
    clock.next += 1
    clock.due_ps = due_ps(dp, index, dp.now_ps, clock.due_ps)
    m.slot_due_ps[clock.first_slot + slot] = clock.due_ps
    m.slot_fired_ps[clock.first_slot + slot] = dp.now_ps
    return results_in(m, clock, slot, size)


@inlined
def _write(m: Machine, index: int) -> None:
    dp, r, bank, clock = m.datapath, m.recorder, m.datapath.banks[index], m.clocks[index]
    slot, first_neuron = clock.oldest & clock.mask, dp.pes[bank.first_pe].neuron
    clock.oldest += 1
    results = results_in(m, clock, slot, bank.size)
    live = dp.horizon_ps[0] >= dp.now_ps
    if clock.writes_by_copy and every_run(live) and not (r.settling or r.tracing or dp.counting):
        differs = _copy_results(m, first_neuron, bank.size, results)
    else:
        differs = _write_each(m, bank, results, m.slot_fired_ps[clock.first_slot + slot])
    if any_run(differs):
        r.last_change_ps[0] = where(differs & live, dp.now_ps, r.last_change_ps[0])
        _note_activity(m, differs)
        if m.rings[first_neuron].static:
            m.static_changed_ps = dp.now_ps


@inlined
def _copy_results(m: Machine, first_neuron: int, size: int, results: Any) -> Vector:
    """Write consecutive registers that have no history, no switch and nobody to wake."""
    dp, differs = m.datapath, spread(False, m)
    registers = tail(dp.values, m.rings[first_neuron].first_row)
    if is_watching(m.recorder, dp):
        note_swings(m.recorder, dp, first_neuron, size, registers, results)
    for pe in range(size):
        differs |= results[pe] != registers[pe]
        registers[pe] = results[pe]
    return differs


@inlined
def _write_each(m: Machine, bank: Record, results: Any, fired_ps: int) -> Vector:
    dp, layer = m.datapath, m.datapath.layers[bank.layer]
    live, watching = dp.horizon_ps[0] >= dp.now_ps, is_watching(m.recorder, dp)
    any_differs = spread(False, m)
    for pe in range(bank.size):
        neuron = dp.pes[bank.first_pe + pe].neuron
        old, new = register(m, neuron), results[pe]
        differs = (new != old) & accepts(m, neuron, fired_ps)
        if layer.send_threshold:
            differs &= abs(new - old) >= layer.send_threshold
        change_register(m, layer, neuron, old, new, differs & live, watching)
        any_differs |= differs
    return any_differs


@inlined
def _note_activity(m: Machine, runs: Vector) -> None:
    dp, r = m.datapath, m.recorder
    live = dp.horizon_ps[0] >= dp.now_ps
    r.changed_after_horizon[0] = where(runs & ~live, 1.0, r.changed_after_horizon[0])
    if any_run(runs & live):
        m.active_ps = max(m.active_ps, dp.now_ps)
