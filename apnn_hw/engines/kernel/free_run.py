"""A bank *runs free* while nothing happens but its own clock edges.

That is most of the life of a loop on one clock. Those edges need no events, and are left to
`datapath.changes`.
"""

from apnn_hw.arithmetic.elementwise import where
from apnn_hw.datapath.changes import (
    CODE,
    LEAST,
    MOST,
    clear_padding,
    fire_on_changes,
    start_changes,
    value_of,
)
from apnn_hw.datapath.jit import for_vectors, inlined
from apnn_hw.datapath.shared import Record, each_run, width_of
from apnn_hw.datapath.vectors import any_run, spread
from apnn_hw.engines.kernel.history import (
    accepts,
    change_register,
    needs_rehoist,
    register,
    results_in,
)
from apnn_hw.engines.kernel.machine import Machine
from apnn_hw.engines.kernel.recorder import widen_swing
from apnn_hw.engines.kernel.timers import next_frame_ps, next_of_others_ps

__all__ = ["run_free"]

_FEWEST_EDGES = 3
"""Fewer do not repay the change of form."""


@for_vectors
def run_free(m: Machine, index: int) -> None:
    """Write the results of a bank that has just fired, and go on for as many edges as it can."""
    dp, r, bank, clock = m.datapath, m.recorder, m.datapath.banks[index], m.clocks[index]
    written_ps = clock.due_ps
    watched, most_edges = r.watch_ps[0] < written_ps, _edges_alone(m, index)
    if most_edges < _FEWEST_EDGES or (r.tracing and any_run(watched)):
        return
    if not _take_over(m, bank, clock):
        return

    edges, last_change_ps = 0, r.last_change_ps[0]
    while edges < most_edges:
        written_ps = clock.due_ps + edges * bank.period_ps
        furthest = fire_on_changes(dp, bank, edges, any_run(watched))
        edges += 1
        if not any_run(furthest > 0.0):
            break
        last_change_ps = where(furthest > 0.0, written_ps, last_change_ps)
        m.active_ps = max(m.active_ps, written_ps)
        if any_run(furthest > bank.largest_change):
            break

    dp.now_ps, r.last_change_ps[0] = written_ps, last_change_ps
    for pe in range(bank.size):
        neuron = dp.pes[bank.first_pe + pe].neuron
        old, new = register(m, neuron), value_of(dp, bank, pe, CODE)
        change_register(m, dp.layers[bank.layer], neuron, old, new, new != old, False)
        if any_run(watched):
            least, most = value_of(dp, bank, pe, LEAST), value_of(dp, bank, pe, MOST)
            widen_swing(r, neuron, least, most, watched)
    skipped_ps = written_ps - clock.due_ps
    clock.oldest, clock.due_ps = clock.next, written_ps
    clock.fired_ps += skipped_ps
    clock.fire_ps += skipped_ps
    clock.edge += edges - 1
    m.work_left -= (edges - 1) * _work_of_an_edge(bank)


@inlined
def _work_of_an_edge(bank: Record) -> int:
    work: int = 1 + (bank.links + 32 * bank.size >> 2)
    return work


@inlined
def _edges_alone(m: Machine, index: int) -> int:
    """How many writes, from the one that is due, come before anything else can matter."""
    dp, r, bank, clock = m.datapath, m.recorder, m.datapath.banks[index], m.clocks[index]
    if dp.counting or r.settling or r.tracing_firings or r.has_slopes or needs_rehoist(m, clock):
        return 0
    # A write must have reached every port before another part acts, and it has by the next edge.
    others_ps = min(next_of_others_ps(m, index), next_frame_ps(m), m.bus_due_ps)
    last_write_ps = others_ps - 1 - (bank.period_ps - bank.latency_ps)
    for place in range(width_of(m)):
        last_write_ps = min(last_write_ps, int(each_run(dp.horizon_ps, 0)[place]))
        watch_ps = each_run(r.watch_ps, 0)[place]
        if clock.due_ps <= watch_ps < last_write_ps:
            last_write_ps = int(watch_ps)
    edges: int = (last_write_ps - clock.due_ps) // bank.period_ps + 1
    return min(edges, max(m.work_left // _work_of_an_edge(bank), 16))


@inlined
def _take_over(m: Machine, bank: Record, clock: Record) -> bool:
    """Start the sums of changes, unless nothing has changed or some change is too large."""
    dp, results = m.datapath, results_in(m, clock, clock.oldest, bank.size)
    largest = bank.largest_change * dp.layers[bank.layer].state.step
    has_changed = spread(False, m)
    for pe in range(bank.size):
        neuron = dp.pes[bank.first_pe + pe].neuron
        old, is_free = register(m, neuron), accepts(m, neuron, clock.fired_ps)
        ring = m.rings[neuron]
        if ring.newest_ps + ring.reach_ps > dp.now_ps:
            return False  # A clamp has just moved this register, and the sums have not heard.
        if any_run(is_free & (abs(results[pe] - old) > largest)):
            return False
        has_changed |= is_free & (results[pe] != old)
        start_changes(dp, bank, pe, old, is_free)
    clear_padding(dp, bank)
    return bool(any_run(has_changed))
