"""Registers and links in the compiled engine: pull, don't push.

A change costs one entry in its register's short history. A PE that fires looks back along each
link by that link's delay, so there is an event for each firing and none for each link.
"""

from typing import Any

from apnn_hw.arithmetic.elementwise import where
from apnn_hw.arithmetic.units import NEVER
from apnn_hw.datapath.jit import inlined, subroutine
from apnn_hw.datapath.shared import Record, tail
from apnn_hw.datapath.vectors import Vector, any_run, spread
from apnn_hw.engines.kernel.clocks import arrival_ps
from apnn_hw.engines.kernel.machine import Machine
from apnn_hw.engines.kernel.recorder import note_change
from apnn_hw.engines.kernel.timers import wake

__all__ = [
    "accepts",
    "change_register",
    "extend_history",
    "last_change",
    "needs_rehoist",
    "read_ports",
    "register",
    "results_in",
    "row_of",
]


@inlined
def row_of(ring: Record, change: int) -> int:
    row: int = ring.first_row + (change & ring.mask)
    return row


@inlined
def register(m: Machine, neuron: int) -> Vector:
    ring = m.rings[neuron]
    return m.datapath.values[row_of(ring, ring.newest)]


@inlined
def results_in(m: Machine, clock: Record, firing: int, size: int) -> Any:
    """The rows that hold the results of a bank's firing while they are under way."""
    return tail(m.results, clock.first_row + (firing & clock.mask) * size)


@inlined
def accepts(m: Machine, neuron: int, fired_ps: int) -> Vector:
    """The runs in which a clamp switch lets a result into its register."""
    if m.rings[neuron].switched:
        return m.accepts_from_ps[neuron] <= fired_ps
    return spread(True, m)


@inlined
def needs_rehoist(m: Machine, clock: Record) -> bool:
    """Whether a static port may have changed since the bank's hoisted sums were made."""
    return bool(clock.hoisted_ps < m.static_changed_ps + clock.static_reach_ps)


@inlined
def change_register(
    m: Machine,
    layer: Record,
    neuron: int,
    old: Vector,
    new: Vector,
    changed: Vector,
    watching: bool,
) -> None:
    """Give a register a new value in the runs that are `changed`."""
    dp, ring = m.datapath, m.rings[neuron]
    if watching:
        note_change(m.recorder, dp, layer, neuron, old, new, changed)
    if not ring.is_followed:
        dp.values[ring.first_row] = where(changed, new, old)
    elif any_run(changed):
        extend_history(m, ring, where(changed, new, old))


@subroutine
def extend_history(m: Machine, ring: Record, value: Vector) -> None:
    """Keep a change, wake the self-timed PEs that hear it, and ask for the neuron's bus."""
    dp, now_ps = m.datapath, m.datapath.now_ps
    ring.newest += 1
    row, oldest = row_of(ring, ring.newest), row_of(ring, ring.newest + 1)
    if ring.newest > ring.mask > 0 and m.change_times_ps[oldest] + ring.reach_ps > now_ps:
        m.history_overflowed = 1  # Some port still shows the value that is being overwritten.
    dp.values[row], m.change_times_ps[row] = value, now_ps
    ring.fourth_ps, ring.third_ps, ring.second_ps = ring.third_ps, ring.second_ps, ring.newest_ps
    ring.newest_ps = now_ps
    for listener in range(ring.first_listener, ring.end_listener):
        index = m.listeners[listener]
        port = m.ports[index]
        # A jittered change that is behind another is found when that one has arrived.
        if port.jitter_ps == 0 or m.cursors[index] == ring.newest - 1:
            wake(m, port.bank, _arrival_ps(m, index, now_ps))
    if ring.bus >= 0 and ring.waiting_since_ps < 0:
        ring.waiting_since_ps = now_ps
        if m.buses[ring.bus].due_ps == NEVER:
            m.buses[ring.bus].due_ps = m.bus_due_ps = now_ps


@inlined
def _arrival_ps(m: Machine, index: int, changed_ps: int) -> int:
    port, delay_ps = m.ports[index], m.port_delays_ps[index]
    return arrival_ps(m.datapath, port.receiver, port.source, delay_ps, port.jitter_ps, changed_ps)


@inlined
def last_change(m: Machine, ring: Record, by_ps: int) -> int:
    """The number of the last change that was made by a time; 0 for the initial value."""
    change: int = ring.newest
    oldest = max(change - ring.mask, 0)
    while change > oldest and m.change_times_ps[row_of(ring, change)] > by_ps:
        change -= 1
    return change


@subroutine
def read_ports(m: Machine, clock: Record, first: int, stop: int) -> int:
    """Point each port at the value that it shows now.

    For a self-timed bank, return when one of them will next change.
    """
    if clock.has_jittered_ports:
        return _read_jittered_ports(m, first, stop)
    if clock.is_self_timed:
        return _read_steady_ports(m, first, stop, True)
    return _read_steady_ports(m, first, stop, False)


@inlined
def _read_steady_ports(m: Machine, first: int, stop: int, looks_ahead: bool) -> int:
    """Whether a change has arrived is a coin toss, so the last three are counted with no branch."""
    rows, now_ps, next_ps = m.datapath.port_rows, m.datapath.now_ps, NEVER
    for index in range(first, stop):
        ring, delay_ps = m.rings[m.port_rings[index]], m.port_delays_ps[index]
        sent_ps = now_ps - delay_ps
        on_the_wire = int(ring.newest_ps > sent_ps) + int(ring.second_ps > sent_ps)
        change = ring.newest - on_the_wire - int(ring.third_ps > sent_ps)
        if ring.fourth_ps > sent_ps:
            change = last_change(m, ring, sent_ps)
        rows[index] = row_of(ring, change)
        if looks_ahead:
            arrives_ps = m.change_times_ps[row_of(ring, change + 1)] + delay_ps
            next_ps = min(next_ps, arrives_ps if change < ring.newest else NEVER)
    return next_ps


@inlined
def _read_jittered_ports(m: Machine, first: int, stop: int) -> int:
    """Changes arrive in order, so each port keeps a cursor on the one that it shows."""
    dp, now_ps, next_ps = m.datapath, m.datapath.now_ps, NEVER
    for index in range(first, stop):
        ring = m.rings[m.port_rings[index]]
        cursor = max(m.cursors[index], ring.newest - ring.mask)
        while cursor < ring.newest:
            arrives_ps = _arrival_ps(m, index, m.change_times_ps[row_of(ring, cursor + 1)])
            if arrives_ps > now_ps:
                next_ps = min(next_ps, arrives_ps)
                break
            cursor += 1
        m.cursors[index], dp.port_rows[index] = cursor, row_of(ring, cursor)
    return next_ps
