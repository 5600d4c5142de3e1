"""Which bank acts next. A key is 2 × time for a write, and 1 more for a firing."""

from apnn_hw.arithmetic.units import NEVER
from apnn_hw.datapath.jit import inlined, subroutine
from apnn_hw.engines.kernel.machine import Machine

__all__ = ["next_frame_ps", "next_of_others_ps", "reschedule", "wake"]


@subroutine
def reschedule(m: Machine, bank: int) -> None:
    clock, keys, banks = m.clocks[bank], m.timer_keys, m.timer_banks
    key = 2 * clock.fire_ps + 1
    if clock.oldest < clock.next:
        key = min(key, 2 * m.slot_due_ps[clock.first_slot + (clock.oldest & clock.mask)])
    node = m.leaves + bank
    keys[node], banks[node] = key, bank
    while node > 1:
        # Who wins is a coin toss, so the winner is looked up with no branch.
        rival_key = keys[node ^ 1]
        bank, key = banks[node ^ int(rival_key < key)], min(key, rival_key)
        node >>= 1
        keys[node], banks[node] = key, bank


@inlined
def wake(m: Machine, bank: int, time_ps: int) -> None:
    """Have a self-timed bank fire at this time, or as soon after it as it is free."""
    clock = m.clocks[bank]
    if time_ps < clock.wake_ps:
        clock.wake_ps = time_ps
        fire_ps = max(time_ps, clock.due_ps)
        if fire_ps != clock.fire_ps:
            clock.fire_ps = fire_ps
            reschedule(m, bank)


@inlined
def next_of_others_ps(m: Machine, bank: int) -> int:
    """When any other bank next acts."""
    node, key = m.leaves + bank, 2 * NEVER
    while node > 1:
        key = min(key, m.timer_keys[node ^ 1])
        node >>= 1
    return key >> 1


@inlined
def next_frame_ps(m: Machine) -> int:
    """When the stimulus next changes, if that is before the last run's horizon."""
    r = m.recorder
    frame_ps = m.frame_times_ps[r.first_run * r.frames + m.frame] if m.frame < r.frames else NEVER
    return frame_ps if frame_ps <= m.last_horizon_ps else NEVER
