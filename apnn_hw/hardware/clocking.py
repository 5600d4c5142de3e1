"""What it takes to keep time: clocks, crossings, buses, and knowing that a recall is complete.

These are counted in the technology's own cells, by structures that are assumed and not
synthesized. `docs/reference/costs.md` lists them.
"""

import math

import numpy as np

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Bus
from apnn_hw.hardware.design import Hardware, Recall
from apnn_hw.hardware.pricing import Bill, by_part, new_bill

__all__ = ["CLOCKING_PARTS", "ClockingCosts", "completion_ps"]

CLOCKING_PARTS = ("clock_tree", "synchronizer", "handshake", "arbiter", "bus", "completion")

_LOADS_PER_BUFFER = 16
_MOST_DELAY_GATES = 128
"""A longer time is counted off by a divider."""
_RANDOM_BITS = 16
_FLAG_STAGES = 2


def completion_ps(hardware: Hardware) -> float:
    """With no common clock, every PE's idle flag passes a tree, and any clock's a synchronizer."""
    circuit, schedule = hardware.circuit, hardware.structure.schedule
    tree_ps = hardware.technology["watch_ps"] * math.log2(circuit.size + 1)
    return tree_ps + _FLAG_STAGES * schedule.period_ps * _has_unrelated_clocks(hardware)


def _has_unrelated_clocks(hardware: Hardware) -> bool:
    sources = _oscillators(hardware)
    return len(np.unique(sources[sources >= 0])) > 1


def _oscillators(hardware: Hardware) -> Ints:
    """For each neuron, which oscillator times it; −1 for none.

    Clocks of one period, outside the named domains, are phases of one oscillator.
    """
    circuit = hardware.circuit
    trigger = circuit.per_neuron(lambda k: "change" if k.pe.node.tau_ps else k.timing.trigger)
    is_own = (circuit.clock_keys != np.arange(circuit.size)) | (trigger == "poisson")
    names = np.where(is_own, -1 - circuit.clock_keys, circuit.period_ps)
    return np.where(trigger == "change", -1, np.unique(names, return_inverse=True)[1])


class ClockingCosts:
    """The cells, and their transitions in a recall that lasts `span_ps`."""

    def __init__(self, hardware: Hardware, recall: Recall, span_ps: float) -> None:
        self._hardware, self._recall, self._span_ps = hardware, recall, span_ps
        circuit = self._circuit = hardware.circuit
        float_bits = hardware.technology["float_bits"]
        self._bits = circuit.per_neuron(
            lambda k: k.state_format.bits if k.state_format.is_fixed else float_bits
        )
        self._flips = np.where(circuit.steps > 0, recall.toggles, recall.changes * self._bits / 2)
        self._period_ps = np.maximum(circuit.period_ps, 1)
        self.bill: Bill = new_bill()
        self._transitions: Bill = new_bill()
        self._wires_and_clocks_pj = dict.fromkeys((*CLOCKING_PARTS, "wire"), 0.0)
        if hardware.structure.is_bare:
            return
        self._add_clock_tree()
        if not hardware.structure.schedule.is_one_clock:
            self._oscillators = _oscillators(hardware)
            self._add_oscillators()
            self._add_self_timing()
            self._add_crossings()
            for bus in circuit.buses:
                self._add_bus(bus)

    @property
    def area_um2(self) -> dict[str, float]:
        return by_part(self.bill, self._hardware.technology, "um2")

    @property
    def energy_pj(self) -> dict[str, float]:
        """By part. That of `wire` is the saving of the links that a bus replaces."""
        cells_pj = by_part(self._transitions, self._hardware.technology, "pj")
        return {part: cells_pj[part] + each for part, each in self._wires_and_clocks_pj.items()}

    def _add(self, part: str, cell: str, cells: Floats | float, flips: Floats | float) -> None:
        self.bill[part, cell] += float(np.sum(cells))
        self._transitions[part, cell] += float(np.sum(flips))

    def _add_flip_flops(
        self, part: str, bits: Floats | float, edges: Floats | float, flips: Floats | float
    ) -> None:
        self._add(part, "register_bit", bits, flips)
        edge_pj = self._hardware.technology["register_clock_pj"]
        self._wires_and_clocks_pj[part] += float(np.sum(bits * edges)) * edge_pj

    def _add_wires(self, part: str, flips: Floats | float) -> None:
        flip_pj = self._hardware.technology["wire_toggle_pj"]
        self._wires_and_clocks_pj[part] += float(np.sum(flips)) * flip_pj

    def _add_delay_lines(self, part: str, time_ps: Floats, passes: Floats) -> None:
        wanted = np.ceil(time_ps / max(self._hardware.technology["gate_ps"], 1))
        gates = np.minimum(wanted, _MOST_DELAY_GATES)
        rounds = passes * wanted / gates
        self._add(part, "gate", gates, gates * rounds)
        self._add_flip_flops(part, np.ceil(np.log2(wanted / gates)), passes, rounds - passes)

    def _add_clock_tree(self) -> None:
        """An FPGA has its trees already, and cells that are measured before layout have none."""
        hardware, gates_per_load = self._hardware, 2 / (_LOADS_PER_BUFFER - 1)
        if not hardware.technology.flow:
            flips = 2 * gates_per_load * hardware.clock_edges(self._recall)
            self._add("clock_tree", "gate", gates_per_load * hardware.flip_flops, flips)

    def _add_oscillators(self) -> None:
        """The first clock comes from outside. A further one is a ring, and a phase a flip-flop."""
        circuit, timed = self._circuit, np.flatnonzero(self._oscillators >= 0)
        rings = timed[np.unique(self._oscillators[timed], return_index=True)[1][1:]]
        edges = self._span_ps / self._period_ps
        self._add_delay_lines("clock_tree", self._period_ps[rings] / 2, 2 * edges[rings])
        phase_ps = circuit.edge_phase_ps
        clocks = np.unique(np.c_[self._oscillators, phase_ps][timed], axis=0, return_index=True)[1]
        phases = timed[clocks][1:][np.diff(self._oscillators[timed[clocks]]) == 0]
        self._add_flip_flops("clock_tree", np.ones(len(phases)), edges[phases], 2 * edges[phases])
        random = edges[circuit.per_neuron(lambda k: k.timing.trigger == "poisson")]
        bits = np.full(len(random), float(_RANDOM_BITS))
        self._add_flip_flops("clock_tree", bits, random, bits * random / 2)
        if _has_unrelated_clocks(self._hardware):
            flags = np.full(len(rings) + 1, float(_FLAG_STAGES))
            self._add_flip_flops("completion", flags, edges[timed].min(), 2 * flags)
        changes = self._recall.changes[~circuit.mask("input")]
        self._add("completion", "gate", len(changes), 2 * changes)

    def _add_self_timing(self) -> None:
        """A delay line matches each PE's logic, and each link has a request wire and its latch."""
        circuit, recall = self._circuit, self._recall
        for layer in self._hardware.structure.schedule.hidden:
            if layer.pe.node.tau_ps:
                continue
            own = layer.span
            self._add_delay_lines(
                "handshake", layer.timing.latency_ps.astype(float), recall.firings[own]
            )
            self._add("completion", "watch_bit", self._bits[own], self._flips[own])
            for block in layer.blocks:
                requests = recall.changes[circuit.ends(layer, block)[1]]
                self._add_flip_flops("handshake", np.ones(len(block)), requests, requests)
                self._add("handshake", "gate", len(block), 2 * requests)
                self._add_wires("handshake", requests)

    def _add_crossings(self) -> None:
        """A word cannot arrive whole from another oscillator without a handshake, so an ideal
        crossing is priced as one. A source has one for each clock that reads it.
        """
        circuit, oscillators = self._circuit, self._oscillators
        for layer, block in ((k, b) for k in circuit for b in k.blocks):
            receivers, sources = circuit.ends(layer, block)
            crosses: Bools = circuit.crosses(receivers, sources)
            to = circuit.clock_of[receivers]
            if block.crossing.kind == "ideal":
                to, of = oscillators[receivers], oscillators[sources]
                crosses = (to != of) & (to >= 0) & (of >= 0)
            if block.crossing.kind != "raw" and crosses.any():
                channels = np.unique((sources * circuit.size + to)[crosses], return_index=True)[1]
                ends = receivers[crosses][channels], sources[crosses][channels]
                self._add_handshakes(*ends, block.crossing.stages, block.crossing.kind == "ideal")

    def _add_handshakes(self, receivers: Ints, sources: Ints, stages: int, keeps_up: bool) -> None:
        """Each end has a synchronizer, a toggle, and a register that is clocked for each word."""
        changes, bits = self._recall.changes[sources], self._bits[sources]
        both_ps = self._period_ps[receivers] + self._period_ps[sources]
        words = (
            changes if keeps_up else np.minimum(changes, self._span_ps / (stages + 0.5) / both_ps)
        )
        flips = self._flips[sources] * words / np.maximum(changes, 1e-9)
        for end in receivers, sources:
            edges, each = self._span_ps / self._period_ps[end], np.ones(len(end))
            self._add_flip_flops("synchronizer", stages * each, edges, stages * words)
            self._add_flip_flops("handshake", each, edges, words)
            self._add_flip_flops("handshake", bits, words, flips)
            self._add("handshake", "gate", 4 * each, 4 * words)
            self._add_wires("handshake", words)

    def _add_bus(self, bus: Bus) -> None:
        """Each word and its sender's number go to every listener, whose port keeps its own."""
        circuit, senders = self._circuit, bus.senders
        receivers, sources, *_ = circuit.link_table()
        carried = np.isin(sources, senders) & (sources != receivers)
        receivers, sources = receivers[carried], sources[carried]
        changes = self._recall.changes
        share = min(self._span_ps / bus.word_ps / max(changes[senders].sum(), 1e-9), 1)
        words, address_bits = share * changes[senders].sum(), (len(senders) - 1).bit_length()
        width = float(self._bits[senders].max()) + address_bits

        self._add_flip_flops("arbiter", 2.0 * len(senders), words, 4 * words)
        self._add("arbiter", "gate", 4 * len(senders), 4 * address_bits * words)
        self._add("bus", "multiplexer_bit", self._bits[senders], address_bits * width * words / 2)
        self._add_flip_flops("bus", width, words, width * words / 2)
        self._add_wires("bus", len(np.unique(receivers)) * width * words / 2)
        self._add_wires("wire", -self._flips[sources])
        kept, flips = share * changes[sources], share * self._flips[sources]
        self._add_flip_flops("bus", self._bits[sources], kept, flips)
        self._add("bus", "gate", len(sources) * address_bits, len(sources) * words / 2)
