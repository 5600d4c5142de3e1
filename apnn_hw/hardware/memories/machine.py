"""A machine with memories in one technology: its area, its clock, and the energy of a recall."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from apnn_hw.arithmetic import Rounding, format_time
from apnn_hw.circuit import Circuit, Layer
from apnn_hw.errors import InputError
from apnn_hw.hardware.adders import digit_counts
from apnn_hw.hardware.design import CLOCK_MARGIN, Hardware, Recall
from apnn_hw.hardware.graph import Graph, GraphPort
from apnn_hw.hardware.memories.logic import graphs_of
from apnn_hw.hardware.memories.stations import Station, stations_of
from apnn_hw.hardware.memories.timetable import Pace, Timetable
from apnn_hw.hardware.pes import index_format
from apnn_hw.hardware.pipeline import Delays, Pipeline
from apnn_hw.hardware.pricing import (
    Bill,
    Memory,
    Switching,
    bill_of,
    by_part,
    new_bill,
    transitions_in,
)
from apnn_hw.hardware.structure import Module, Structure, Wrapping, class_modules
from apnn_hw.hardware.technology import Technology

__all__ = ["MemoryMachine", "build_memory_machine"]

_NEARLY_AS_FAST = 1.2
"""A pipeline is cut no finer than it takes to come this close to the shortest possible clock."""
_FEW_WORDS = 4
_SIGN_EXTENSION = 0.2
"""What Yosys adds to a multiplier in LUTs whose operands are both signed, as a share of it."""
_FLOAT_EDGES = 2
_MOST_STAGES = 12


@dataclass(frozen=True, eq=False)
class MemoryMachine(Hardware):
    """Its structure has one of each module, and a station has one `products` for each PE."""

    timetable: Timetable

    @property
    def stations(self) -> list[Station]:
        return [pace.station for pace in self.timetable.paces.values()]

    def _copies(self, module: Module) -> int:
        if module.layer is None or module.role == "store":
            return 1
        return self.timetable.paces[module.layer].station.pes

    # Area.

    @cached_property
    def bill(self) -> Bill:
        bill = self._control()
        for module in self.structure.modules:
            for item, count in bill_of(module.pipeline).items():
                bill[item] += count * self._copies(module)
        for pace in self.timetable.paces.values():
            bill = new_bill(bill, self._sequencer(pace), self._more_on_an_fpga(pace.station))
            for _, memory, copies in pace.station.memories(self.timetable.first_passes):
                for item, count in self._memory(memory).items():
                    bill[item] += count * copies
        return bill

    def _memory(self, memory: Memory) -> Bill:
        """Synthesis makes a memory of very few words from flip-flops."""
        if memory.words > _FEW_WORDS or self.technology.is_fpga:
            return memory.bill(self.technology)
        bill = new_bill()
        bill[memory.part, "register_bit"] = (memory.words + 1) * memory.bits
        bill[memory.part, "multiplexer_bit"] = memory.words * memory.bits
        return bill

    def _control(self) -> Bill:
        """The controller and the interface. The plain one has a register for every neuron."""
        bill, circuit = new_bill(), self.circuit
        counted = self.structure.step_bits + index_format(circuit.size).bits
        if self.structure.wrapping.interface == "stream":
            counted += index_format(self.structure.beats_out + 1).bits
        else:
            float_bits = int(self.technology["float_bits"])
            bits = sum(k.size * ((k.state_format.bits or float_bits) + 1) for k in circuit)
            bill["register", "register_bit"] = bill["register", "enable_bit"] = bits
            bill["clamp", "switch_bit"] = bill["multiplexer", "multiplexer_bit"] = bits
        bill["control", "controller"] = 1
        bill["control", "counter_bit"], bill["control", "register_bit"] = counted, counted + 10
        return bill

    def _sequencer(self, pace: Pace) -> Bill:
        """A station's counters, its accumulators, and what carries each row beside its sum."""
        station, bill = pace.station, new_bill()
        pes, total_bits, word_bits = station.pes, station.total_bits, sum(station.kept.values())
        row_bits, index_bits = (
            index_format(n + 1).bits for n in (station.turns, station.layer.size)
        )
        lists = pes * (station.layer.kind == "floating")
        counted = (
            index_format(max(station.slots, pes)).bits + (1 + lists) * row_bits + 2 * index_bits
        )
        bill["control", "controller"], bill["control", "counter_bit"] = 1, counted
        carried = (pes * (row_bits + 1) + 3) * (pace.read_edges + pace.product_edges)
        bill["control", "register_bit"] = (
            counted + carried + (index_bits + word_bits) * pace.store_edges
        )
        bill["add", "carry_bit"] = pes * total_bits + station.kept.get("velocity", 0)
        bill["add", "register_bit"] = 2 * pes * total_bits
        bill["multiplexer", "multiplexer_bit"] = pes * total_bits + 2 * (pes - 1) * (
            total_bits + row_bits
        )
        bill["clamp", "switch_bit"] = 2 * word_bits + 3 * index_bits
        bill["control", "compare_bit"] = word_bits + (pes + 1) * row_bits + index_bits
        return bill

    def _more_on_an_fpga(self, station: Station) -> Bill:
        """What each PE takes to find its weights, to extend its signs and to clear its sum."""
        bill, strides = new_bill(), np.array(station.addressing[:2])
        if not (self.technology.is_fpga and station.has_gates):
            return bill
        if (np.bitwise_count(strides) > 1).any():
            adders, words = int(digit_counts(strides).sum()) - 1, station.store.memory.words
            bill["index", "carry_bit"] = station.pes * adders * index_format(words).bits
        products = station.pes * station.lanes * station.port_bits * station.weight_bits
        bill["multiply", "multiplier_bit"] = _SIGN_EXTENSION * products
        bill["multiplexer", "multiplexer_bit"] = station.pes * station.total_bits
        return bill

    @cached_property
    def area_um2(self) -> dict[str, float]:
        area_um2 = by_part(self.bill, self.technology, "um2")
        for station in self.stations:
            self._add_floats(area_um2, station, station.pes * station.lanes, "um2")
        return area_um2

    def _add_floats(
        self, totals: dict[str, float], station: Station, count: float, unit: str
    ) -> None:
        for part in () if station.has_gates else ("multiply", "add"):
            totals[part] += count * self.technology[f"float_{part}_{unit}"]

    # Time.

    def store_ps(self, layer: Layer) -> float:
        return 0.0

    def path_ps(self, layer: Layer) -> float:
        return self.critical_path_ps if layer in self.timetable.paces else 0.0

    @cached_property
    def critical_path_ps(self) -> float:
        technology = self.technology
        paths_ps = [
            _path_ps(each.pipeline, technology) for each in self.structure.modules if each.layer
        ]
        paths_ps += [technology["float_multiply_ps"] for s in self.stations if not s.has_gates]
        return max([*paths_ps, _control_ps(technology)])

    # Energy.

    def energy_pj(self, recall: Recall) -> dict[str, float]:
        technology, table = self.technology, self.timetable
        energy_pj: dict[str, float] = defaultdict(
            float, by_part(self.transitions(recall), technology, "pj")
        )
        for layer, pace in table.paces.items():
            station, (firings, slots) = pace.station, self._work(layer, recall)
            sent = float(recall.changes[layer.span].sum())
            heard = sum(float(recall.changes[each.layer.span].sum()) for each in station.sources)
            accesses = {
                "ports": slots
                / (1 if station.sparse_slots else station.pes)
                * (station.lanes if station.sparse_slots else 1)
                + heard,
                "states": 2 * (firings + layer.size),
                "queue": 2 * (sent + layer.size),
                "rows": slots,
            }
            for use, memory, _ in station.memories(table.first_passes):
                energy_pj[memory.part] += accesses.get(use, 0) * memory.access_pj(technology)
            words_read = slots * station.lanes / station.store.codes.shape[2]
            energy_pj["weight"] += words_read * station.store.memory.access_pj(technology)
            # A port's value goes along one wire to every PE.
            energy_pj["wire"] += (
                slots * station.lanes * station.port_bits / 2 * technology["wire_toggle_pj"]
            )
            self._add_floats(energy_pj, station, slots * station.lanes, "pj")
        energy_pj["clock"] = self.clock_edges(recall) * technology["register_clock_pj"]
        return energy_pj

    def _work(self, layer: Layer, recall: Recall) -> tuple[float, float]:
        """The turns that all of a layer's PEs take in a recall, and their slots."""
        table = self.timetable
        turns = table.firings(layer, recall.steps) * layer.size
        if layer.kind == "floating":
            turns = float(recall.firings[layer.span].sum())
        return turns, turns * table.slots_taken(layer, recall.steps, recall.changes)

    def transitions(self, recall: Recall) -> Bill:
        bill = new_bill()
        for module in self.structure.modules:
            uses = self._work(module.layer, recall)[module.role != "store"] if module.layer else 1

            def switching(bus: GraphPort, uses: float = uses) -> Switching:
                return Switching(uses, uses * bus.bits / 2)

            bill = new_bill(
                bill, transitions_in(module.pipeline, self.technology, [(switching, uses)], uses)
            )
        for layer, pace in self.timetable.paces.items():
            flips = self._work(layer, recall)[1] * pace.station.total_bits / 2
            bill["add", "carry_bit"] += flips
            bill["add", "register_bit"] += flips
            bill["control", "controller"] += recall.cycles
            bill["control", "counter_bit"] += 2 * recall.cycles
        return bill

    def clock_edges(self, recall: Recall) -> float:
        return self.flip_flops * recall.cycles


def _path_ps(pipeline: Pipeline, technology: Technology) -> float:
    """Its first stage starts at a memory."""
    delays = Delays(pipeline.graph, technology)
    first_ps = delays.ready_ps(pipeline)[pipeline.stage_of == 0].max(initial=0)
    longest_ps = max(delays.path_ps(pipeline), first_ps + technology["memory_ps"])
    return float(longest_ps + technology["path_ps"])


def _control_ps(technology: Technology) -> float:
    return technology["path_ps"] + technology["controller_ps"]


def build_memory_machine(
    circuit: Circuit,
    technology: Technology,
    wrapping: Wrapping,
    stages: int | None = None,
    clock_ps: int | None = None,
) -> MemoryMachine:
    """Its logic has so many `stages`, or the fewest that meet a clock, or else as many as pay."""
    if wrapping.scaling:
        raise InputError("raw_format: a machine with memories takes codes; scale them beforehand")
    # Dither costs little beside a multiplier, and this machine has no Verilog for it.
    plain = circuit.with_layers(lambda k: k.noiseless() if k.rounding == Rounding.STOCHASTIC else k)
    float_bits = int(technology["float_bits"])
    stations = stations_of(circuit, float_bits)
    choices: dict[tuple[Any, Layer], list[Pipeline]] = {
        (role, station.layer): _pipelines(graph, role, technology)
        for station, built in zip(stations, stations_of(plain, float_bits), strict=True)
        if station.has_gates
        for role, graph in graphs_of(built, technology.most_rows)
    }
    shortest = (min(_path_ps(each, technology) for each in cuts) for cuts in choices.values())
    fastest_ps = max([*shortest, _control_ps(technology)])
    budget_ps = _NEARLY_AS_FAST * fastest_ps
    if clock_ps is not None:
        budget_ps = clock_ps / CLOCK_MARGIN - technology["register_ps"]
        if budget_ps < fastest_ps:
            least_ps = math.ceil((fastest_ps + technology["register_ps"]) * CLOCK_MARGIN / 10) * 10
            raise InputError(
                f"clock: no pipeline of this design in {technology.name} is sure to meet "
                f"{format_time(clock_ps)}; use {format_time(least_ps)} or more"
            )
    chosen = {
        key: cuts[min(stages, len(cuts)) - 1]
        if stages
        else next(c for c in cuts if _path_ps(c, technology) <= budget_ps)
        for key, cuts in choices.items()
    }
    edges = {key: pipeline.output_stage for key, pipeline in chosen.items()}
    paces = [
        Pace(
            station,
            *(edges.get((role, station.layer), _FLOAT_EDGES) for role in ("products", "store")),
        )
        for station in stations
    ]
    table = Timetable(circuit, paces)
    modules = tuple(Module(role, layer, pipeline) for (role, layer), pipeline in chosen.items())
    if wrapping.interface == "plain":
        modules += class_modules(circuit, wrapping, technology.most_rows)
    return MemoryMachine(Structure(circuit, wrapping, table, modules), technology, table)


def _pipelines(graph: Graph, role: str, technology: Technology) -> list[Pipeline]:
    """With one stage, two, and so on. An accumulator's loop cannot be cut."""
    if role == "accumulator":
        return [Pipeline.single(graph)]
    delays = Delays(graph, technology)
    most = min(max(int(cut.max(initial=0)) for cut in delays.cuts) + 1, _MOST_STAGES)
    return [delays.pipeline(stages, registers_outputs=True) for stages in range(1, most + 1)]
