"""The energy, area and time of a recall, from its simulated activity and the design's hardware."""

import math
from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Circuit
from apnn_hw.engines import Result, simulate
from apnn_hw.engines.batches import batches
from apnn_hw.hardware.clocking import CLOCKING_PARTS, ClockingCosts, completion_ps
from apnn_hw.hardware.crossbar import CrossbarPrices
from apnn_hw.hardware.design import Hardware, Recall
from apnn_hw.hardware.memories.machine import MemoryMachine
from apnn_hw.hardware.pricing import resources
from apnn_hw.hardware.structure import Structure
from apnn_hw.hardware.technology import TechnologyLike
from apnn_hw.netlist.building import allowed_ps, hardware_of
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Figures
from apnn_hw.studies.measures.power import crossbar_watts

__all__ = ["AREA_PARTS", "ENERGY_PARTS", "CostMeter", "costs", "costs_of", "recall_of"]

_PARTS = (
    *("multiply", "add", "round", "saturate", "table", "weight", "index", "multiplexer"),
    *("register", "clamp", "control", "conversion", "analog"),
    *CLOCKING_PARTS,
)
AREA_PARTS = _PARTS
ENERGY_PARTS = (*_PARTS, "clock", "wire")


@shows_progress
def costs(
    result: Result, technology: TechnologyLike = None, *, progress: Progress = None, **options: Any
) -> Figures:
    """What one recall costs, on average over the runs.

    Args:
        technology: A built-in name, a TOML file, or a mapping of its keys. By default, the
            netlist's own.
        options: `interface`, `stages`, `clock` and `raw_format`, as for `export_verilog`.

    Returns:
        `energy_pj`, `area_um2`, `latency_ps`, `worst_latency_ps`, `critical_path_ps`, `done_ps` and
        `recalls_per_s`; on an FPGA `luts`, `flip_flops`, `dsps` and `brams`; then `energy_PART_pj`
        and `area_PART_um2` for each part. The parts add up to their totals.
    """
    return Figures(costs_of(result, hardware_of(result.netlist, technology, **options)))


def costs_of(result: Result, hardware: Hardware) -> dict[str, float]:
    meter = CostMeter(result, hardware)
    for batch in batches(result):
        meter.add(batch)
    return meter.costs()


class CostMeter:
    """Averages what happens over a result's batches, and prices it once: prices are not linear."""

    def __init__(self, result: Result, hardware: Hardware) -> None:
        self._circuit, self._runs, self._hardware = result.circuit, len(result), hardware
        self._result = result
        self._analog = [layer for layer in result.circuit if layer.pe.is_analog]
        self._means: dict[str, Any] = {}
        self._watts = [0.0] * len(self._analog)
        self._worst_latency_ps = 0.0

    def add(self, batch: Result) -> None:
        recall, times = recall_of(batch, self._hardware, self._result)
        share = len(batch) / self._runs
        figures = vars(recall) | {key: float(np.mean(value)) for key, value in vars(times).items()}
        for key, value in figures.items():
            self._means[key] = self._means.get(key, 0) + share * value
        self._worst_latency_ps = max(self._worst_latency_ps, float(times.latency_ps.max()))
        if self._analog:
            # Power is a mean over time, so a batch counts for as long as its runs last.
            for index, watts in enumerate(crossbar_watts(batch, self._analog, times.stop_ps)):
                self._watts[index] += watts * share * max(figures["stop_ps"], 1)

    def costs(self) -> dict[str, float]:
        hardware, means = self._hardware, self._means
        recall = Recall(**{each.name: means[each.name] for each in fields(Recall)})
        area_um2, energy_pj = Counter(hardware.area_um2), Counter(hardware.energy_pj(recall))
        clocking = ClockingCosts(hardware, recall, means["done_ps"])
        area_um2.update(clocking.area_um2)
        energy_pj.update(clocking.energy_pj)
        more = resources(clocking.bill, hardware.technology) if hardware.resources else {}
        for layer, watts in zip(self._analog, self._watts, strict=True):
            prices = CrossbarPrices(self._circuit, hardware.technology, recall, means["stop_ps"])
            area, energy = prices.of(layer, watts / max(means["stop_ps"], 1))
            area_um2.update(area)
            energy_pj.update(energy)
        return {
            "energy_pj": float(energy_pj.total()),
            "area_um2": float(area_um2.total()),
            "latency_ps": means["latency_ps"],
            "worst_latency_ps": self._worst_latency_ps,
            "critical_path_ps": hardware.critical_path_ps,
            "done_ps": means["done_ps"],
            "recalls_per_s": 1e12 / max(means["interval_ps"], 1),
            **{key: count + more[key] for key, count in hardware.resources.items()},
            **{f"energy_{part}_pj": float(energy_pj[part]) for part in ENERGY_PARTS},
            **{f"area_{part}_um2": float(area_um2[part]) for part in AREA_PARTS},
        }


@dataclass(frozen=True, eq=False)
class RecallTimes:
    latency_ps: Ints
    """For each run, the simulated time until its answer is there."""
    stop_ps: Ints
    """For each run, the simulated time up to which energy is counted."""
    done_ps: float
    interval_ps: float
    """From the start of one recall to the start of the next."""


def recall_of(
    result: Result, hardware: Hardware, whole: Result | None = None
) -> tuple[Recall, RecallTimes]:
    """What the hardware does until it can say that it has finished, and how long that takes.

    `whole` has all the runs, if these are a batch of them.
    """
    circuit, structure, stimuli = result.circuit, hardware.structure, result.stimuli
    schedule = structure.schedule
    asked_ps = stimuli.times_ps[np.arange(len(result)), stimuli.frame_at(result.end_ps)]
    # Hardware can see its registers come to rest. Any other run is stopped by a count of steps.
    is_digital = not any(layer.pe.is_analog for layer in circuit)
    rests = (result.outcome == "settled") & is_digital
    activity = result.activity() if rests.all() else None
    # A register that happens to start near its final value does not make a recall free.
    answered_ps = np.maximum(asked_ps + result.settling_time_ps, _first_results_ps(circuit))
    answered_ps = np.minimum(answered_ps, result.end_ps)
    latency_ps = answered_ps - asked_ps
    if structure.is_bare:
        stages = structure.modules[0].pipeline.output_stage
        interval_ps = hardware.clock_ps if stages else hardware.critical_path_ps
        times = RecallTimes(latency_ps, answered_ps, max(stages, 1) * interval_ps, interval_ps)
        return _back_to_back(result, stages), times

    stopped_ps = result.end_ps if is_digital and result.until_ps is not None else answered_ps
    stop_ps = np.where(rests, np.maximum(result.last_change_ps, asked_ps), stopped_ps)
    counted = result
    if result.until_ps is None and (goes_on := result.outcome != "settled").any():
        allowed = asked_ps + _time_allowed_ps(whole or result, structure)
        stop_ps = np.where(goes_on, np.maximum(stop_ps, allowed), stop_ps)
        if (stop_ps > result.end_ps).any():
            counted = simulate(result.netlist, stimuli, until=f"{stop_ps.max()}ps")
    activity = activity or counted.activity(stop_ps)
    firings = activity.firings.astype(float)
    # A step that changes nothing shows that a loop is at rest; with momentum it takes two.
    has_momentum = any(layer.momentum for layer in circuit)
    for layer in schedule.clocked:
        if not layer.timing.is_random:
            edges = _edges_before(stop_ps[:, None], layer.timing.phase_ps, layer.timing.period_ps)
            firings[:, layer.span] = np.minimum(
                firings[:, layer.span], edges + rests[:, None] * (1 + has_momentum)
            )
    if schedule.is_one_clock or isinstance(hardware, MemoryMachine):
        steps = _edges_before(stop_ps, schedule.phase_ps, schedule.period_ps) + rests
        earlier = _edges_before(asked_ps, schedule.phase_ps, schedule.period_ps)
        steps = np.maximum(steps + rests * has_momentum, earlier + 1)
        if structure.fixed_steps is not None:
            steps = earlier + structure.fixed_steps
        beats = _beats(result, hardware)
        periods = float(steps.mean())
        if any(layer.organization.accumulates_changes for layer in circuit) and not rests.all():
            # No PE adds the changes of the last step.
            heard = counted.activity(np.maximum(stop_ps - schedule.period_ps * ~rests, 0))
            activity = replace(activity, changes=heard.changes)
        cycles = schedule.recall_cycles(periods, result.free, activity.changes.mean(axis=0)) + beats
        idle_cycles = 2 + beats
        writes = 1 + schedule.first_passes + float(steps.mean()) * (1 + schedule.later_passes)
        clock_ps = max(hardware.clock_ps, schedule.period_ps / schedule.period_cycles)
        if isinstance(hardware, MemoryMachine):
            clock_ps = max(clock_ps, *(layer.timing.operation_ps for layer in circuit))
        step_cycles = min(schedule.period_cycles, cycles / periods)
        done_ps = (cycles - float(earlier.mean()) * step_cycles) * clock_ps
    else:
        slowdown = max(
            (hardware.firing_ps(k) / allowed_ps(k) for k in circuit.firing_layers), default=1
        )
        last_ps = np.where(
            rests, stop_ps + _last_firing_ps(circuit) + completion_ps(hardware), stop_ps
        )
        done_ps = float((last_ps - asked_ps).mean()) * max(slowdown, 1)
        periods = float(last_ps.mean()) / schedule.period_ps if schedule.clocked else 1
        cycles, idle_cycles, writes = periods * schedule.step_cycles, 0, math.inf
    if schedule.clocked and all(layer.pe.slowest_tau_ps for layer in schedule.clocked):
        cycles = schedule.overhead_cycles  # A continuous node's period is only how it is sampled.
    changes, toggles = activity.changes.mean(axis=0), activity.toggles.mean(axis=0)
    if structure.wrapping.interface == "stream" and not isinstance(hardware, MemoryMachine):
        cleared = _toggles(circuit, result.states, circuit.initial)
        changes, toggles = changes + (cleared > 0).mean(axis=0), toggles + cleared.mean(axis=0)
    recall = Recall(
        firings.mean(axis=0), changes, toggles, cycles, cycles - idle_cycles, writes, periods
    )
    return recall, RecallTimes(latency_ps, stop_ps, done_ps, done_ps)


def _time_allowed_ps(result: Result, structure: Structure) -> int:
    """When a run that never rests is stopped. One count serves all runs, the slowest included."""
    schedule, slowest_ps = structure.schedule, int(result.settling_time_ps.max())
    if structure.wrapping.interface != "stream" or structure.fixed_steps is not None:
        return slowest_ps
    return schedule.written_ps(structure.steps_to_allow(slowest_ps))


def _toggles(circuit: Circuit, states: Floats, others: Floats) -> Ints:
    """The bits in which each register differs between two states."""
    one, other = ((each / circuit.steps).astype(np.int64) for each in (states, others))
    masks = circuit.per_neuron(lambda layer: (1 << layer.state_format.bits) - 1)
    return np.asarray(np.bitwise_count((one ^ other) & masks), np.int64)


def _back_to_back(result: Result, stages: int) -> Recall:
    """A `bare` design is never reset: each run's inputs follow those of the run before."""
    circuit = result.circuit
    toggles = _toggles(circuit, result.states, np.vstack([circuit.initial, result.states[:-1]]))
    once = np.ones(circuit.size)
    return Recall(
        once, (toggles > 0).mean(axis=0), toggles.mean(axis=0), min(stages, 1), 1, writes=1
    )


def _beats(result: Result, hardware: Hardware) -> float:
    """The cycles in which a stream's samples come in, up to the last one given, and go out."""
    structure = hardware.structure
    if structure.wrapping.interface != "stream":
        return 0
    if isinstance(hardware, MemoryMachine):  # It spends a cycle on each neuron, whatever is given.
        return structure.beats_out + 2
    given = ~np.isnan(result.clamps[:, result.circuit.visible])
    # The last sample shares its cycle with the start.
    return float((given.shape[1] - given[:, ::-1].argmax(axis=1)).mean()) + structure.beats_out - 1


def _edges_before(time_ps: Ints, phase_ps: Ints | int, period_ps: Ints | int) -> Ints:
    return np.asarray(np.maximum(time_ps - 1 - phase_ps, 0) // period_ps)


def _first_results_ps(circuit: Circuit) -> int:
    """When every PE has written once."""
    timings = [layer.timing for layer in circuit.firing_layers]
    firsts = (t.latency_ps + (t.trigger != "change") * (t.phase_ps + t.period_ps) for t in timings)
    return max((int(first.max()) for first in firsts), default=0)


def _last_firing_ps(circuit: Circuit) -> int:
    """After the last change, the time in which every PE hears of it and finds nothing to write."""
    latency_ps = max((int(k.timing.latency_ps.max()) for k in circuit.firing_layers), default=0)
    clocked = any(layer.timing.trigger != "change" for layer in circuit.firing_layers)
    return circuit.longest_delay_ps + circuit.cycle_ps * clocked + latency_ps
