"""The one call that runs a netlist."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from apnn_hw import limits
from apnn_hw.arithmetic import parse_time
from apnn_hw.engines.batches import BATCH_RUNS, BatchedResult
from apnn_hw.engines.compiled import CompiledEngine
from apnn_hw.engines.query import Engine
from apnn_hw.engines.result import Result
from apnn_hw.engines.stimuli import read_stimuli
from apnn_hw.errors import InputError, choose, located, require_count
from apnn_hw.hardware.schedule import Schedule
from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress, shows_progress

if TYPE_CHECKING:
    from apnn_hw.engines.bench import Bench
    from apnn_hw.engines.links import Process

__all__ = ["simulate"]


@shows_progress
def simulate(
    netlist: Netlist,
    stimuli: Any = None,
    *,
    until: str | int | None = None,
    engine: str = "compiled",
    first_run: int = 0,
    threads: int | None = None,
    attach: "Callable[[Bench], Process] | None" = None,
    progress: Progress = None,
) -> Result:
    """Simulate one run for each row of stimuli.

    Args:
        stimuli: An array or a file with a row for each run, or a mapping from times to arrays.
            NaN leaves a floating neuron's switch open. By default the library is recalled.
        until: A time such as "640ns". By default each run lasts until its outcome is known, or
            for the netlist's `max_steps` after the last stimulus.
        engine: "compiled" or "simpy". They give the same result.
        first_run: The number of the first row, so that a random run can be replayed alone.
        threads: By default, all cores. It never changes a result.
        attach: A SimPy process to start in each run, given a `Bench`. It needs `until`.
        progress: True shows a bar, and False none. By default a terminal has one after 2 s.
    """
    circuit = netlist.circuit
    netlist.require_recall()
    kind = _engine_named(engine)
    if threads is not None:
        require_count("threads", threads)
    with located("until"):
        until_ps = None if until is None else parse_time(until, netlist.spec.time_unit)
        limits.CYCLES.check((until_ps or 0) / circuit.cycle_ps)
    runs = read_stimuli(netlist, stimuli, first_run)
    if attach is not None:
        from apnn_hw.engines.bench import driven

        if until_ps is None:
            raise InputError("an attached process may act at any time; give `until` as well")
        runs = driven(circuit, runs, until_ps, attach)
    if until_ps is None and (steps := netlist.spec.max_steps):
        schedule = Schedule(circuit)
        until_ps = schedule.written_ps(schedule.steps_by(int(runs.last_ps.max(initial=0))) + steps)
        with located("max_steps"):
            limits.CYCLES.check(steps)
            limits.TIME_PS.check(until_ps)
    if len(runs) > BATCH_RUNS and not runs.is_library:
        return BatchedResult(netlist, kind(circuit, runs, threads), runs, until_ps, progress)
    return Result(netlist, kind(circuit, runs, threads), runs, until_ps)


def _engine_named(name: str) -> type[Engine]:
    if choose(name, ["compiled", "simpy"], "engine") == "compiled":
        return CompiledEngine
    from apnn_hw.engines.model import SimpyEngine

    return SimpyEngine
