"""A *station* is one layer's PEs, with the memories that feed them.

In each *turn* a PE works on one neuron. In each *slot* of a turn, each of its *lanes* multiplies
one weight by one port. Source neuron n is a port of lane n mod `lanes`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import Format
from apnn_hw.arithmetic.formats import signed_bits_for
from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Block, Circuit, Layer
from apnn_hw.hardware.pes import index_format
from apnn_hw.hardware.pricing import Memory
from apnn_hw.hardware.structure import has_gates

__all__ = ["Source", "Station", "WeightStore", "stations_of"]

_STORED = replace(limits.LINKS, what="weights in a memory", way_out="use smaller layers")


@dataclass(frozen=True, eq=False)
class Source:
    """A layer whose values a station keeps a copy of."""

    layer: Layer
    block: Block
    first_slot: int
    weight_point: int
    shift: int
    """How far its codes are moved up, so that all of a station's products have one binary point."""


@dataclass(frozen=True, eq=False)
class WeightStore:
    """Memories side by side, each with an address of its own. A word has a field for each lane."""

    name: str
    """That of the layer which it is laid out for."""
    codes: Floats
    """By memory, address and field."""
    slots: Ints | None
    """In a sparse store: the slot of the port that each weight is for."""
    weight_bits: int
    slot_bits: int
    is_programmable: bool

    @property
    def field_bits(self) -> int:
        return self.weight_bits + self.slot_bits

    @property
    def memory(self) -> Memory:
        _, words, fields = self.codes.shape
        return Memory(words, fields * self.field_bits, is_rom=not self.is_programmable)

    @property
    def address_bits(self) -> list[int]:
        """At the write port, those that choose a memory, a word and a field."""
        return [(count - 1).bit_length() for count in self.codes.shape]


@dataclass(frozen=True, eq=False)
class Station:
    circuit: Circuit
    layer: Layer
    pes: int
    lanes: int
    float_bits: int
    lender: "Station | None" = None
    """The station of coefficients whose weights this one reads, turned over."""
    lends: bool = False

    @property
    def has_gates(self) -> bool:
        return has_gates(self.circuit, self.layer)

    @property
    def takes_changes(self) -> bool:
        return self.layer.organization.accumulates_changes

    @property
    def turns(self) -> int:
        """The most in a step."""
        return -(-self.layer.size // self.pes)

    @cached_property
    def own_weight(self) -> float | None:
        """If each neuron's only link in the layer is from itself: its weight, which is wired."""
        layer, block = self.layer, self.layer.block(self.layer.name)
        if block is None or layer.accumulator_format:
            return None
        is_diagonal = len(block) in (0, layer.size) and (block.receivers == block.sources).all()
        if not is_diagonal or len(set(block.weights)) > 1 or len(layer.blocks) == 1:
            return None
        return float(block.weights[0]) if len(block) else 0.0

    @cached_property
    def blocks(self) -> list[Block]:
        """Those whose weights are in memory."""
        layer, is_wired = self.layer, self.own_weight is not None
        blocks = [b for b in layer.blocks if not (is_wired and b.source == layer.name)]
        used = [b for b in blocks if len(b) or layer.organization.is_programmable]
        none, unit = np.zeros(0, np.int64), (Format(True, 1, 0),) * layer.size
        empty = Block((layer.size,) * 2, none, none, np.zeros(0), layer.name, unit, none)
        return used or [empty]

    @cached_property
    def _weight_points(self) -> list[int]:
        return [max(format.fraction_bits for format in set(b.formats)) for b in self.blocks]

    @cached_property
    def point(self) -> int:
        """The fraction bits of its products."""
        ports = (self.circuit[block.source].state_format.fraction_bits for block in self.blocks)
        return max(map(sum, zip(ports, self._weight_points, strict=True)))

    @cached_property
    def sources(self) -> list[Source]:
        sources, first_slot = [], 0
        for block, point in zip(self.blocks, self._weight_points, strict=True):
            layer = self.circuit[block.source]
            shift = self.point - point - layer.state_format.fraction_bits
            sources.append(Source(layer, block, first_slot, point, shift))
            first_slot += -(-layer.size // self.lanes)
        return sources

    @cached_property
    def port_slots(self) -> int:
        return sum(-(-source.layer.size // self.lanes) for source in self.sources)

    # Widths. All words are signed.

    @cached_property
    def port_bits(self) -> int:
        if not self.has_gates:
            return self.float_bits
        words = [(source.layer.state_format, source.shift) for source in self.sources]
        return max(f.bits + shift + (self.takes_changes or not f.signed) for f, shift in words)

    def _codes(self, source: Source) -> Floats:
        return np.ldexp(source.block.weights, source.weight_point)

    def _code_range(self, source: Source) -> tuple[float, float]:
        """What a programmable layer's weights may become, or else what they are."""
        if not self.layer.organization.is_programmable:
            return self._codes(source).min(initial=0), self._codes(source).max(initial=0)
        ends = np.ldexp(
            [(f.lowest, f.highest) for f in set(source.block.formats)], source.weight_point
        )
        return ends.min(), ends.max()

    @cached_property
    def weight_bits(self) -> int:
        if self.lender:
            return self.lender.weight_bits
        if not self.has_gates:
            return self.float_bits
        return max(int(signed_bits_for(*self._code_range(source))) for source in self.sources)

    @cached_property
    def total_bits(self) -> int:
        """Of the accumulator. A sum of changes may pass them, and wraps back."""
        if not self.has_gates:
            return self.float_bits
        if word := self.layer.accumulator_format:
            return word.bits + (not word.signed)
        if self.layer.organization.is_programmable:
            reach = sum(
                source.layer.size
                * np.abs(self._code_range(source)).max()
                * np.ldexp(
                    np.abs(source.layer.state_format.lowest_code)
                    or 2**source.layer.state_format.bits,
                    source.shift,
                )
                for source in self.sources
            )
            return int(signed_bits_for(-reach, reach))
        ports = [source.layer.state_format for source in self.sources]
        none = np.zeros(self.layer.size)
        sums = self.layer.pe.sum_range(none, self.layer.state_format, self.blocks, ports)
        assert sums is not None
        return int(signed_bits_for(*np.ldexp([sums.low.min(), sums.high.max()], self.point)))

    # The weights.

    @cached_property
    def _links(self) -> tuple[Ints, Ints, Ints, Floats]:
        """Each link's neuron, lane, slot and code, sorted by neuron, lane and slot."""
        parts = [
            (
                s.block.receivers,
                s.block.sources % self.lanes,
                s.first_slot + s.block.sources // self.lanes,
                self._codes(s),
            )
            for s in self.sources
        ]
        neurons, lanes, slots, codes = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(neurons * self.lanes + lanes, kind="stable")
        return neurons[order], lanes[order], slots[order], codes[order]

    @cached_property
    def sparse_slots(self) -> int | None:
        """The slots of a turn if only the links are stored, where that takes fewer bits in all."""
        is_fixed = not self.layer.organization.is_programmable
        if self.lender or self.lends or self.takes_changes or not is_fixed:
            return None
        neurons, lanes, _, _ = self._links
        longest = int(np.unique(neurons * self.lanes + lanes, return_counts=True)[1].max(initial=1))
        rows, slot_bits = self.turns * self.pes, index_format(self.port_slots).bits
        # Each PE then reads other ports, and so needs its own copy of them.
        copies = (self.pes - 1) * self.port_slots * self.port_bits
        sparse = rows * longest * (self.weight_bits + slot_bits) + copies
        return longest if sparse < rows * self.port_slots * self.weight_bits else None

    @property
    def slots(self) -> int:
        """The words of weights that each neuron has."""
        return self.sparse_slots or self.port_slots

    @cached_property
    def store(self) -> WeightStore:
        """It has a memory for each PE; or, if it is lent, for each of the borrower's."""
        if self.lender:
            return self.lender.store
        neurons, lanes, slots, codes = self._links
        places = slots
        if self.sparse_slots:
            owners = neurons * self.lanes + lanes
            places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        shape = (self.pes, self.turns * self.slots, self.lanes)
        _STORED.check(np.prod(shape, dtype=float))
        cells = (neurons % self.pes, neurons // self.pes * self.slots + places, lanes)
        stored, port_slots = np.zeros(shape), np.zeros(shape, np.int64)
        stored[cells], port_slots[cells] = codes, slots
        return WeightStore(
            self.layer.name,
            stored.T if self.lends else stored,
            port_slots if self.sparse_slots else None,
            self.weight_bits,
            index_format(self.port_slots).bits * bool(self.sparse_slots),
            self.layer.organization.is_programmable,
        )

    @property
    def addressing(self) -> tuple[int, int, int]:
        """A word's address is a × row + b × slot + c, where neuron n is row n // `pes`."""
        if self.lender is None:
            return self.slots, 1, 0
        (own,) = (source for source in self.lender.sources if source.layer is self.layer)
        return 1, self.lender.slots, own.first_slot

    # The other memories.

    @cached_property
    def kept(self) -> dict[str, int]:
        """The fields of each neuron's word of state, from the low bits up, and their widths."""
        layer, bits = self.layer, self.layer.state_format.bits or self.float_bits
        fields = {
            "state": bits,
            "velocity": (bits + 1) * bool(layer.momentum),
            "residual": layer.residual_bits,
            "kept": self.total_bits * self.takes_changes,
        }
        return {name: width for name, width in fields.items() if width}

    def most_changes(self, first_passes: int) -> int:
        """Between two firings. A hidden neuron may change as it is loaded, and in each pass."""
        return sum(
            s.layer.size * (1 + first_passes * (s.layer.kind == "hidden")) for s in self.sources
        )

    def sends_changes(self) -> bool:
        readers = (k for k in self.circuit if k.organization.accumulates_changes)
        return any(layer.block(self.layer.name) is not None for layer in readers)

    def memories(self, first_passes: int) -> Iterator[tuple[str, Memory, int]]:
        """What each kind is for, its size, and how many there are."""
        size, bits = self.layer.size, self.kept["state"]
        if self.lender is None:
            yield "weights", self.store.memory, len(self.store.codes)
        if self.takes_changes:
            width = self.port_bits + index_format(self.port_slots).bits
            yield "ports", Memory(self.most_changes(first_passes), width, "register"), 1
        elif self.sparse_slots:
            yield (
                "ports",
                Memory(self.port_slots, self.port_bits, "register"),
                self.pes * self.lanes,
            )
        else:
            yield "ports", Memory(self.port_slots, self.lanes * self.port_bits, "register"), 1
        yield "states", Memory(size, sum(self.kept.values()), "register"), 1
        width = index_format(size).bits + bits + (bits + 1) * self.sends_changes()
        yield "queue", Memory(size, width, "register"), 1
        if self.layer.kind == "floating":
            yield "rows", Memory(self.turns, index_format(self.turns).bits, "clamp"), self.pes


def stations_of(circuit: Circuit, float_bits: int) -> list[Station]:
    """A layer that does not say otherwise has a PE for each neuron, with one lane."""
    stations = {
        k.name: Station(circuit, k, k.organization.pes or k.size, _lanes(circuit, k), float_bits)
        for k in circuit
        if k.kind != "input"
    }
    for station in list(stations.values()):
        other = stations.get(station.blocks[0].source)
        if other and not other.lends and _is_turned_over(station, other):
            lender = replace(other, pes=station.lanes, lanes=station.pes, lends=True)
            stations[other.layer.name] = lender
            stations[station.layer.name] = replace(station, lender=lender)
    return list(stations.values())


def _lanes(circuit: Circuit, layer: Layer) -> int:
    widest = max((circuit[block.source].size for block in layer.blocks), default=1)
    return min(layer.pe.lanes or 1, widest)


def _is_turned_over(station: Station, other: Station) -> bool:
    """Whether one memory can serve both: they never fire together, and have the same weights."""
    layer, hidden = station.layer, other.layer
    back = hidden.block(layer.name)
    if back is None or len(station.blocks) > 1 or hidden.accumulator_format or other.takes_changes:
        return False
    kinds = [(k.kind, k.timing.trigger) for k in (layer, hidden)]
    (forth,) = station.blocks
    return (
        kinds == [("floating", "clock"), ("hidden", "change")]
        and layer.organization.is_programmable == hidden.organization.is_programmable
        and hidden.organization.pes in (None, min(station.pes, hidden.size), layer.organization.pes)
        and hidden.pe.lanes in (None, layer.pe.lanes)
        and len({*forth.formats, *back.formats}) == 1
        and any(block is back for block in other.blocks)
        and np.array_equal(forth.dense(), back.dense().T)
    )
