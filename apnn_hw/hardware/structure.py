"""The one description of a digital design, from which its cost, timing and Verilog are read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Circuit, Layer
from apnn_hw.hardware.ends import Readout, Scaling
from apnn_hw.hardware.graph import Graph
from apnn_hw.hardware.pes import PEs, index_format, links_of
from apnn_hw.hardware.pipeline import Pipeline
from apnn_hw.hardware.pricing import Bill, new_bill
from apnn_hw.hardware.schedule import Schedule, depths
from apnn_hw.hardware.words import Ranges, Words, low_zeros

__all__ = [
    "INTERFACES",
    "Interface",
    "Module",
    "Structure",
    "Wrapping",
    "class_modules",
    "feeding",
    "has_gates",
    "output_layers",
]

Interface = Literal["plain", "bare", "stream"]
INTERFACES: tuple[Interface, ...] = ("plain", "bare", "stream")

_PLAIN_STEP_BITS = 32


@dataclass(frozen=True)
class Wrapping:
    """What stands around a circuit's arithmetic."""

    interface: Interface = "plain"
    readout: Readout | None = None
    scaling: Scaling | None = None
    max_steps: int = 1023
    """When a `stream` design stops a recall that is still moving."""


@dataclass(frozen=True, eq=False)
class Module:
    """A graph that is one Verilog module: a layer's PEs, a `bare` design, or an end."""

    role: Literal["pe", "bare", "scale", "class", "products", "accumulator", "store"]
    layer: Layer | None
    pipeline: Pipeline

    @property
    def graph(self) -> Graph:
        return self.pipeline.graph


def has_gates(circuit: Circuit, layer: Layer) -> bool:
    """Whether a layer's PEs are fixed-point logic. Others are priced, but have no structure."""
    fixed = all(
        b.is_fixed and circuit[b.source].state_format.is_fixed for b in layer.blocks if len(b)
    )
    has_tables = layer.table_format is not None or not layer.activations.tabled
    return fixed and has_tables and layer.state_format.is_fixed and not layer.pe.is_analog


@dataclass(frozen=True, eq=False)
class Structure:
    """A circuit as hardware: modules of logic, the registers between them, and their schedule."""

    circuit: Circuit
    wrapping: Wrapping
    schedule: Schedule
    modules: tuple[Module, ...]
    ranges: dict[str, Ranges] = field(default_factory=dict)
    """What the registers of each fixed-point layer can hold."""

    @staticmethod
    def of(circuit: Circuit, wrapping: Wrapping, most_rows: int | None = None) -> "Structure":
        """With no pipelining. `most_rows` is the most digits that one adder takes."""
        schedule = Schedule(circuit)
        if wrapping.interface == "bare":
            graph = _bare(circuit, wrapping, Graph(most_rows))
            return Structure(
                circuit, wrapping, schedule, (Module("bare", None, Pipeline.single(graph)),)
            )
        ranges = {
            k.name: Ranges.of(k.state_format, k.size) for k in circuit if k.state_format.is_fixed
        }
        modules = []
        for layer in circuit:
            graph = Graph(most_rows)
            if layer.kind == "input" and wrapping.scaling:
                graph.output(
                    "value",
                    layer.name,
                    wrapping.scaling.build(graph, layer),
                    layer.state_format.bits,
                )
                modules.append(Module("scale", layer, Pipeline.single(graph)))
            elif layer.kind != "input" and has_gates(circuit, layer):
                sources = [circuit[block.source] for block in layer.blocks if len(block)]
                states = _registers(graph, circuit, sources, ranges)
                pes = PEs(graph, layer, np.arange(layer.size))
                results = pes.with_ports(links_of(circuit, layer, states), schedule.slots_of(layer))
                modules.append(Module("pe", layer, Pipeline.single(graph)))
                if layer.kind == "hidden":
                    ranges[layer.name] = _reachable(layer, graph.words, results)
        modules += class_modules(circuit, wrapping, most_rows)
        return Structure(circuit, wrapping, schedule, tuple(modules), ranges)

    def cut(self, pipelines: dict[Module, Pipeline], stages: int) -> "Structure":
        """With some modules pipelined, all in this many stages."""
        modules = (
            replace(each, pipeline=pipelines.get(each, each.pipeline)) for each in self.modules
        )
        return replace(self, schedule=Schedule(self.circuit, stages), modules=tuple(modules))

    @property
    def is_bare(self) -> bool:
        return self.wrapping.interface == "bare"

    @cached_property
    def fixed_steps(self) -> int | None:
        """The steps after which a `stream` design with no loop stops, without watching for them."""
        if self.wrapping.interface != "stream" or any(k.has_memory for k in self.circuit):
            return None
        steps = depths(self.circuit, self.circuit.per_neuron(lambda k: k in self.schedule.clocked))
        return None if steps is None else int(steps.max())

    @property
    def step_bits(self) -> int:
        """The width of the controller's count of steps."""
        if self.wrapping.interface == "plain":
            return _PLAIN_STEP_BITS
        return index_format(self.max_steps + 1).bits

    @property
    def max_steps(self) -> int:
        """When a `stream` design stops at the latest."""
        most = self.wrapping.max_steps
        return most if self.fixed_steps is None else min(most, self.fixed_steps)

    def steps_to_allow(self, slowest_ps: int) -> int:
        """The `max_steps` of a `stream` design whose slowest run takes this long to settle."""
        return max(self.wrapping.max_steps, 2 * self.schedule.steps_by(slowest_ps))

    @property
    def stages(self) -> int:
        """The stages of logic that each end in registers. A `bare` design may have none."""
        return self.modules[0].pipeline.output_stage if self.is_bare else self.schedule.stages

    @property
    def outputs(self) -> list[Layer]:
        return output_layers(self.circuit)

    @property
    def beats_out(self) -> int:
        """The length of a stream's packet of results."""
        return sum(layer.size for layer in self.outputs) + bool(self.wrapping.readout)

    @property
    def stream_bits(self) -> tuple[int, int]:
        """The widths of a stream's data in and out, which are whole bytes."""
        scaling, readout = self.wrapping.scaling, self.wrapping.readout
        taken = (
            scaling.bits if scaling and layer.kind == "input" else layer.state_format.bits
            for layer in self.circuit
            if layer.kind != "hidden"
        )
        given = [layer.state_format.bits for layer in self.outputs]
        given += [readout.bits + 1] if readout else []
        return -(-max(taken, default=1) // 8) * 8, -(-max(given) // 8) * 8

    def register_bits(self, layer: Layer, float_bits: float) -> Floats:
        """The flip-flops of each neuron's state, its residual, and its state before."""
        copies = 1 + bool(layer.momentum)
        if (ranges := self.ranges.get(layer.name)) is None:
            return np.full(layer.size, copies * float_bits)
        table = Words()
        table.new(ranges.low, ranges.high, ranges.zeros, ranges.bits)
        residual_bits = layer.residual_bits * layer.activations.is_identity
        return np.asarray(copies * table.bits + residual_bits, float)

    def register_cells(self, layer: Layer) -> Iterator[tuple[str, str]]:
        """The part and the kind of each cell that one bit of a layer's registers has."""
        yield "register", "register_bit"
        yield "register", "enable_bit"
        if layer.kind == "floating":
            yield "clamp", "switch_bit"
        if layer in self.schedule.clocked and self.fixed_steps is None:
            yield "control", "watch_bit"

    @cached_property
    def control(self) -> Bill:
        """The controller, the bits that say which switches are closed, and a stream's two ends."""
        bill = new_bill()
        if self.is_bare:
            return bill
        circuit, schedule = self.circuit, self.schedule
        counts = (max(schedule.step_cycles, schedule.pass_cycles), schedule.first_passes + 1)
        counted = self.step_bits + sum((count - 1).bit_length() for count in counts)
        switches = int(circuit.mask("floating").sum())
        bill["control", "controller"] = 1
        bill["clamp", "register_bit"] = bill["clamp", "enable_bit"] = switches
        if self.wrapping.interface == "stream":
            counted += index_format(int(circuit.visible.sum()) + 1).bits + 2
            sent = sum(k.size * k.state_format.bits for k in circuit if k.kind == "floating")
            bill["control", "multiplexer_bit"] = sent
            bill["control", "gate"] = 3 * int(circuit.visible.sum())
        bill["control", "counter_bit"] = counted
        bill["control", "register_bit"] = counted + 3
        return bill


def class_modules(
    circuit: Circuit, wrapping: Wrapping, most_rows: int | None
) -> tuple[Module, ...]:
    """The logic that finds a classifier's class from its registers, if it is one."""
    if not (readout := wrapping.readout) or not circuit.steps[readout.neurons].all():
        return ()
    graph = Graph(most_rows)
    read = [circuit.layers[index] for index in np.unique(circuit.layer_of[readout.neurons])]
    ranges = {layer.name: Ranges.of(layer.state_format, layer.size) for layer in read}
    readout.build(graph, circuit, _registers(graph, circuit, read, ranges))
    return (Module("class", None, Pipeline.single(graph)),)


def _registers(
    graph: Graph, circuit: Circuit, layers: list[Layer], ranges: dict[str, Ranges]
) -> Ints:
    """Make some layers' registers the graph's inputs, and give a word for each of their neurons."""
    states = np.full(circuit.size, -1)
    for layer in layers:
        states[layer.span] = graph.input("state", layer.name, ranges[layer.name], is_steady=True)
    return states


def _reachable(layer: Layer, table: Words, results: Ints) -> Ranges:
    """A hidden register holds only its initial value and its PE's results."""
    state = layer.state_format
    initial = layer.initial / state.step
    low, high = np.minimum(table.low[results], initial), np.maximum(table.high[results], initial)
    return Ranges(low, high, np.minimum(table.zeros[results], low_zeros(initial)), state.bits)


def output_layers(circuit: Circuit) -> list[Layer]:
    """The floating layers; or, if there are none, the last layer."""
    return [layer for layer in circuit if layer.kind == "floating"] or [circuit.layers[-1]]


def _bare(circuit: Circuit, wrapping: Wrapping, graph: Graph) -> Graph:
    """All the arithmetic of a circuit with no loop, in order of depth, with no registers."""
    levels, states = depths(circuit, ~circuit.mask("input")), np.full(circuit.size, -1)
    assert levels is not None
    for layer in circuit:
        if layer.kind == "input" and wrapping.scaling:
            states[layer.span] = wrapping.scaling.build(graph, layer)
        elif layer.kind == "input":
            states[layer.span] = graph.input(
                "value", layer.name, Ranges.of(layer.state_format, layer.size)
            )
    needed = feeding(circuit, output_layers(circuit))
    for level in range(1, int(levels.max()) + 1):
        for layer in circuit:
            if (chosen := (needed & (levels == level))[layer.span]).any():
                pes = PEs(graph, layer, np.flatnonzero(chosen))
                states[layer.span][chosen] = pes.fire(links_of(circuit, layer, states)[chosen])[0]
    for layer in output_layers(circuit):
        graph.output("state", layer.name, states[layer.span], layer.state_format.bits)
    if wrapping.readout:
        wrapping.readout.build(graph, circuit, states)
    return graph


def feeding(circuit: Circuit, layers: list[Layer]) -> Bools:
    """These layers' neurons, and all that they depend on."""
    receivers, sources, _, _ = circuit.link_table()
    needed: Bools = circuit.per_neuron(lambda layer: layer in layers)
    while not needed[more := sources[needed[receivers]]].all():
        needed[more] = True
    return needed
