"""How soon a loop can be stopped. Its hardware cannot tell that a limit cycle has begun."""

import math
from dataclasses import dataclass
from functools import cache

from apnn_hw.hardware.schedule import Schedule
from apnn_hw.netlist import Netlist
from apnn_hw.studies.explore.families import has_loop
from apnn_hw.studies.measures.total_error import STANDARD_ERRORS, Workload
from apnn_hw.theory.search import first_passing

__all__ = ["Stop", "awaits_a_stop", "earliest_stop"]

_TESTED_MASKS, _TESTED_RUNS = 64, 1024
"""The margin is that of a test of this many masks, or of so many runs if all masks are known."""


@dataclass(frozen=True)
class Stop:
    """A count of steps, and the mean squared error that stopping there adds."""

    steps: int
    added: float
    added_bound: float


def awaits_a_stop(netlist: Netlist) -> bool:
    """Whether this is a digital loop on one clock, whose `max_steps` is still to be chosen."""
    circuit = netlist.circuit
    is_digital = not any(layer.pe.is_analog for layer in circuit)
    can_stop = is_digital and Schedule(circuit).is_one_clock and has_loop(circuit)
    return can_stop and not netlist.spec.max_steps


def earliest_stop(netlist: Netlist, workload: Workload, rest_ps: int, spare: float | None) -> Stop:
    """The fewest steps that add at most a `spare` mean squared error to that at `rest_ps`.

    With None, they are those in which the slowest run settles.
    """
    workload, schedule = workload.on(netlist), Schedule(netlist.circuit)
    most = schedule.steps_by(rest_ps) + 1
    ended = workload.run(netlist, workload.noisy_clamps, schedule.written_ps(most))
    final = workload.squared_errors(ended.states)

    @cache
    def after(steps: int) -> Stop:
        stopped = workload.run(netlist, workload.noisy_clamps, schedule.written_ps(steps))
        added = workload.squared_errors(stopped.states) - final
        spread = added.std() / math.sqrt(_TESTED_RUNS)
        if workload.is_sample:
            spread = added.mean(axis=0).std() / math.sqrt(_TESTED_MASKS)
        return Stop(steps, float(added.mean()), float(added.mean() + STANDARD_ERRORS * spread))

    if spare is None:
        return after(schedule.steps_by(int(ended.settling_time_ps.max())) + 1)
    low, high = 0, 1
    while high < most and after(high).added_bound > spare:
        low, high = high, min(2 * high, most)
    return after(first_passing(low, high, lambda steps: after(steps).added_bound <= spare))
