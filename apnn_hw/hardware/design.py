"""A structure in one technology: its area, its clock, and the energy of a recall."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import format_time
from apnn_hw.arrays import Floats
from apnn_hw.circuit import Circuit, Layer
from apnn_hw.errors import InputError
from apnn_hw.hardware.floats import float_path_ps, float_prices
from apnn_hw.hardware.graph import GraphPort
from apnn_hw.hardware.pipeline import Delays
from apnn_hw.hardware.pricing import (
    Bill,
    Phase,
    Switching,
    bill_of,
    by_part,
    new_bill,
    resources,
    transitions_in,
)
from apnn_hw.hardware.structure import Module, Structure, Wrapping, has_gates
from apnn_hw.hardware.technology import Technology

__all__ = ["CLOCK_MARGIN", "Hardware", "Recall", "build_wired_machine"]

_STILL = Switching(0.0, 0.0)
CLOCK_MARGIN = 1.15
"""Pipelining aims this far inside a wanted clock, since synthesis may be slower than the model."""
_PIPELINED_ROWS = (None, 9, 4, 2)
_WORTH_MORE_ADDERS = 0.9


@dataclass(frozen=True, eq=False)
class Recall:
    """What happens in one recall, on average. Arrays have an entry for each neuron."""

    firings: Floats
    changes: Floats
    toggles: Floats
    cycles: float
    """Of the hardware's clock."""
    busy_cycles: float
    """Those in which the PEs work."""
    writes: float
    """The moments at which any register may change; infinite if there is more than one clock."""
    steps: float = 1.0
    """The periods of the netlist's clock."""


@dataclass(frozen=True, eq=False)
class Hardware:
    """The digital part of a design. A crossbar and its converters are priced apart."""

    structure: Structure
    technology: Technology

    @property
    def circuit(self) -> Circuit:
        return self.structure.circuit

    @cached_property
    def _float_layers(self) -> list[Layer]:
        digital = (k for k in self.circuit if k.kind != "input" and not k.pe.is_analog)
        return [layer for layer in digital if not has_gates(self.circuit, layer)]

    @cached_property
    def _register_bits(self) -> dict[Layer, Floats]:
        # A continuous node has no register, however often the simulation samples it.
        layers = (k for k in self.circuit if not (self.structure.is_bare or k.pe.slowest_tau_ps))
        return {k: self.structure.register_bits(k, self.technology["float_bits"]) for k in layers}

    # Area.

    @cached_property
    def bill(self) -> Bill:
        structure = self.structure
        bill = new_bill(structure.control, *(bill_of(each.pipeline) for each in structure.modules))
        for layer, bits in self._register_bits.items():
            for item in structure.register_cells(layer):
                bill[item] += float(bits.sum())
        return bill

    @cached_property
    def area_um2(self) -> dict[str, float]:
        """By part."""
        area_um2 = by_part(self.bill, self.technology, "um2")
        for layer in self._float_layers:
            for part, each in float_prices(layer, self.technology, "um2").items():
                area_um2[part] += float(each.sum())
        return area_um2

    @property
    def flip_flops(self) -> float:
        return sum(count for (_, cell), count in self.bill.items() if cell == "register_bit")

    @property
    def resources(self) -> dict[str, float]:
        """`luts`, `flip_flops`, `dsps` and `brams` on an FPGA, and otherwise nothing."""
        if not self.technology.is_fpga:
            return {}
        luts = round(sum(self.area_um2.values()) / self.technology["lut_um2"])
        counted = resources(self.bill, self.technology)
        return counted | {"luts": luts} if self._float_layers else counted

    # Time.

    def _logic_ps(self, module: Module) -> float:
        """The longest path of a module, with the switch in front of any register that it feeds."""
        tail_ps = self.store_ps(module.layer) if module.layer else 0.0
        delays = Delays(module.graph, self.technology, tail_ps)
        return delays.path_ps(module.pipeline) + self.technology["path_ps"]

    def store_ps(self, layer: Layer) -> float:
        """A result passes the clamp switch, and a tree that tells whether any register moves."""
        watched = (
            bits.sum()
            for each, bits in self._register_bits.items()
            if ("control", "watch_bit") in self.structure.register_cells(each)
        )
        is_watched = ("control", "watch_bit") in self.structure.register_cells(layer)
        levels = math.log2(sum(watched) + 1) * is_watched
        return self.technology["store_ps"] + self.technology["watch_ps"] * levels

    @cached_property
    def _paths_ps(self) -> dict[Module, float]:
        return {module: self._logic_ps(module) for module in self.structure.modules}

    def path_ps(self, layer: Layer) -> float:
        """The logic of a layer's PEs, from register to register; 0 if they have none."""
        if layer in self._float_layers:
            return float_path_ps(layer, self.technology)
        own = (
            ps for each, ps in self._paths_ps.items() if (each.role, each.layer) == ("pe", layer)
        )
        return next(own, 0.0)

    @cached_property
    def critical_path_ps(self) -> float:
        paths_ps = [*self._paths_ps.values(), *map(self.path_ps, self._float_layers)]
        if not self.structure.is_bare:
            share = (1 + math.log2(self.structure.step_bits)) / 6
            paths_ps.append(self.technology["path_ps"] + share * self.technology["controller_ps"])
        return max(paths_ps)

    @property
    def clock_ps(self) -> float:
        """The shortest period of the hardware's clock."""
        return self.critical_path_ps + self.technology["register_ps"]

    def firing_ps(self, layer: Layer) -> float:
        """The least time from a firing to its result: a serial PE's cycles, or one path."""
        if not (path_ps := self.path_ps(layer)):
            return 0.0
        cycles = self.structure.schedule.cycles_of(layer)
        return cycles * (self.clock_ps if cycles > 1 else path_ps + self.technology["register_ps"])

    # Energy.

    def energy_pj(self, recall: Recall) -> dict[str, float]:
        """By part."""
        technology, fan_out = self.technology, self.circuit.fan_out
        energy_pj = by_part(self.transitions(recall), technology, "pj")
        wire_toggles = sum(self._toggles(k, recall) @ fan_out[k.span] for k in self._register_bits)
        energy_pj["wire"] = float(wire_toggles) * technology["wire_toggle_pj"]
        energy_pj["clock"] = self.clock_edges(recall) * technology["register_clock_pj"]
        for layer in self._float_layers:
            for part, each in float_prices(layer, technology, "pj").items():
                energy_pj[part] += float(each @ recall.firings[layer.span])
        return energy_pj

    def firing_pj(self, layer: Layer) -> float:
        """The logic's energy in one firing of a layer, if a quarter of its sources' bits flip."""
        once = np.ones(self.circuit.size)
        bits = self.circuit.per_neuron(lambda each: each.state_format.bits)
        cycles = self.structure.schedule.cycles_of(layer)
        recall = Recall(once, once, bits / 4, cycles, cycles, writes=1)
        own = (self._transitions(m, recall) for m in self.structure.modules if m.layer is layer)
        return sum(by_part(new_bill(*own), self.technology, "pj").values())

    def transitions(self, recall: Recall) -> Bill:
        structure = self.structure
        bill = new_bill(*(self._most_transitions(module, recall) for module in structure.modules))
        for layer in self._register_bits:
            carried = recall.firings[layer.span].sum() * layer.residual_bits / 2
            carried += self._toggles(layer, recall).sum() * bool(layer.momentum)
            for item in structure.register_cells(layer):
                bill[item] += float(self._toggles(layer, recall).sum() + carried)
        if not structure.is_bare:
            bill["control", "controller"] += recall.cycles
            bill["control", "counter_bit"] += 2 * structure.step_bits
        return bill

    def _toggles(self, layer: Layer, recall: Recall) -> Floats:
        """A float register's toggles are not counted, so half of its bits flip at each change."""
        if layer.state_format.is_fixed:
            return recall.toggles[layer.span]
        return recall.changes[layer.span] * self._register_bits[layer] / 2

    def clock_edges(self, recall: Recall) -> float:
        """Summed over the flip-flops. No clock is gated, but a self-timed design has none."""
        flip_flops = self.flip_flops
        if math.isfinite(recall.writes):
            return flip_flops * recall.cycles
        edges = 0.0
        for layer in self.structure.schedule.hidden:
            bits = self._register_bits.get(layer, np.zeros(layer.size))
            flip_flops -= bits.sum()
            edges += float(bits @ recall.firings[layer.span])
        return edges + flip_flops * recall.cycles

    def _most_transitions(self, module: Module, recall: Recall) -> Bill:
        """Changes that come together can only cancel, so those that come apart cost no less."""
        apart = self._transitions(module, recall)
        if math.isfinite(recall.writes):
            return apart
        together = self._transitions(module, recall, are_together=True)
        return max(apart, together, key=lambda bill: sum(bill.values()))

    def _transitions(self, module: Module, recall: Recall, *, are_together: bool = False) -> Bill:
        layer, schedule = module.layer, self.structure.schedule
        firings = float(recall.firings[layer.span].mean()) if layer else 1.0
        is_serial = layer is not None and schedule.slots_of(layer) > 1
        cycles = recall.busy_cycles
        if layer and is_serial and not math.isfinite(recall.writes):
            cycles = firings * schedule.slots_of(layer)

        def switching(bus: GraphPort) -> Switching:
            if bus.role in ("state", "value", "latest", "earlier") and bus.layer is not None:
                span = self.circuit[bus.layer].span
                return Switching(recall.changes[span], recall.toggles[span])
            if bus.role in ("slot", "now_ps"):
                ticks = cycles if bus.role == "slot" else firings
                return Switching(ticks, ticks * min(bus.bits / 2, 8))
            changes = {"residual": firings, "raw": 1.0}.get(bus.role, 0.0)
            return Switching(changes, changes * bus.bits / 2)

        is_together = are_together or math.isfinite(recall.writes)

        def phase(buses: list[GraphPort], more_moments: float) -> Phase:
            """On one clock, the words of a bus change at the same moments."""
            moments = sum(float(np.max(switching(bus).changes)) for bus in buses)
            most = min(moments, recall.writes) if is_together else math.inf
            return (lambda bus: switching(bus) if bus in buses else _STILL), most + more_moments

        phases: list[Phase] = [(switching, cycles)]
        if not is_serial:
            # The stimulus flips many bits once, and the steps after it flip few. A stream's samples
            # come one in a cycle, and the logic follows each.
            inputs = module.graph.inputs
            loaded = [
                bus for bus in inputs if bus.layer and self.circuit[bus.layer].kind == "input"
            ]
            beats = max(recall.cycles - cycles - 2, 0)
            phases = [phase(loaded, beats), phase([bus for bus in inputs if bus not in loaded], 0)]
        return transitions_in(module.pipeline, self.technology, phases, cycles)


def build_wired_machine(
    circuit: Circuit,
    technology: Technology,
    wrapping: Wrapping,
    stages: int | None,
    clock_ps: int | None,
) -> Hardware:
    """The machine with a PE for each neuron, whose weights are wired in."""
    whole = Hardware(Structure.of(circuit, wrapping, technology.most_rows), technology)
    if not stages and clock_ps is None:
        return whole
    others = (rows for rows in _PIPELINED_ROWS[1:] if not technology.is_fpga)
    structures = [whole.structure, *(Structure.of(circuit, wrapping, rows) for rows in others)]
    delays = {
        module: Delays(
            module.graph, technology, whole.store_ps(module.layer) if module.layer else 0
        )
        for structure in structures
        for module in structure.modules
        if module.role in ("pe", "bare")
    }

    def choices(count: int) -> list[Hardware]:
        """Smaller adders can be cut finer, and there are more of them."""
        made = []
        for structure in structures:
            own = (module for module in structure.modules if module in delays)
            pipelines = {
                m: delays[m].pipeline(count, registers_outputs=structure.is_bare) for m in own
            }
            made.append(Hardware(structure.cut(pipelines, count), technology))
        return made

    if clock_ps is None:
        best, *rest = choices(stages or 1)
        for each in rest:
            best = each if each.clock_ps < _WORTH_MORE_ADDERS * best.clock_ps else best
        return best
    fastest_ps = math.inf
    most = 1 + max((int(d.cuts[-1].max(initial=0)) for d in delays.values()), default=0)
    for count in range(1, min(most + 1, limits.STAGES.most) + 1):
        for each in choices(count):
            if each.clock_ps * CLOCK_MARGIN <= clock_ps:
                return each
            fastest_ps = min(fastest_ps, each.clock_ps * CLOCK_MARGIN)
    raise InputError(
        f"clock: no pipeline of this design in {technology.name} is sure to meet "
        f"{format_time(clock_ps)}; use {format_time(math.ceil(fastest_ps / 10) * 10)} or more"
    )
