"""Turn a `Circuit` into the datapath's tables.

Links from *static* neurons (inputs, what hangs on them, and neurons clamped in every run) come
first in each sum where the order is free, so that their share can be hoisted: computed once.
"""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from apnn_hw.arithmetic import Rounding
from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Circuit, CrossbarPE, Curve, Layer, ProductPE
from apnn_hw.datapath.changes import OwnLinks, add_changes, rows_for_changes
from apnn_hw.datapath.channels import Channels, split_into_channels
from apnn_hw.datapath.layout import (
    BANK,
    LAYER,
    PE,
    Accumulator,
    Datapath,
    Site,
)
from apnn_hw.datapath.segments import add_doubles, add_integers, add_with_low_bits
from apnn_hw.datapath.shared import vector_rows
from apnn_hw.datapath.tables import GrowingArray, Tables, describe_layer, fill, firsts, padded
from apnn_hw.datapath.tiles import SPARE_ROWS, add_tiles, has_tiles

__all__ = ["Banking", "Plan"]

_DENSE_FROM, _DENSE_IN_PAIRS_FROM = 0.3, 0.12
"""The share of possible links from which multiplying by all the zeros as well is faster."""


class Banking(Enum):
    """Which PEs of a layer may share a bank."""

    NONE = 0
    CLOCKED = 1
    """Those on one clock whose delays depend on the source alone."""
    SELF_TIMED_TOO = 2
    """Also self-timed ones, where firing when only a neighbour's port changed does no harm."""
    ALL = 3
    """All, for a caller that ignores time."""


@dataclass(frozen=True)
class _Links:
    """A layer's links in written order. `rows` counts the layer's firing neurons."""

    rows: Ints
    sources: Ints
    blocks: Ints
    delay_ps: Ints
    weights: Floats = field(default_factory=lambda: np.zeros((1, 0)))


class Plan:
    """The tables for the `firing` neurons, and the ports that an engine must serve.

    Attributes:
        port_sources, port_delay_ps, port_jitter_ps, port_banks: an entry for each port.
        static: which neurons may feed a hoisted sum.
    """

    def __init__(self, circuit: Circuit, firing: Bools, banking: Banking, width: int) -> None:
        self.circuit, self.width, self._banking = circuit, width, banking
        self.static = circuit.feed_forward | ~firing
        self._growing = Tables()
        self._ports = [GrowingArray(np.int64) for _ in range(3)]
        self.layers = np.zeros(len(circuit.layers), LAYER)
        self._hoisted_rows = self._sum_rows = 0
        for index, layer in enumerate(circuit):
            describe_layer(self.layers[index], layer)
            if firing[layer.span].any():
                self._add_layer(index, layer, firing[layer.span])
                add_tiles(self._growing, self.layers[index], circuit, layer)
        self.port_sources, self.port_delay_ps, self.port_jitter_ps = map(
            GrowingArray.joined, self._ports
        )
        tables = self._growing.joined()
        self._neurons, self._chip_key = circuit.size, circuit.chip.key
        self._initial = circuit.initial
        del self._growing, self._ports, self.circuit
        self.banks, self.pes = tables["banks"], tables["pes"]
        self.port_banks = np.repeat(np.arange(len(self.banks)), self.banks["ports"])
        self._most_ports = int(self.banks["ports"].max(initial=0))
        self._tables = Datapath(
            width, layers=self.layers, in_order=np.arange(self._most_ports), **tables
        )

    def datapath(self, value_rows: int, port_rows: Ints) -> Datapath:
        """Working memory for one thread."""
        neurons, layers = self._neurons, self.layers
        rows: dict[str, Any] = {
            "values": value_rows,
            "clamps": neurons,
            "nodes": neurons * layers["analog"].any(),
            "leads": neurons * layers["has_slow_amplifiers"].any(),
            "residuals": neurons * layers["residual_levels"].any(),
            "latest": neurons * layers["momentum"].any(),
            "velocities": neurons * layers["momentum"].any(),
            "sums": self._sum_rows,
            "converted": self._most_ports * layers["has_dac"].any(),
            "panel": self._most_ports,
            "tile_rows": (SPARE_ROWS + 2 * self._most_ports) * layers["passes"].any(),
            "changes": rows_for_changes(self.banks),
            "scratch": 2,
            "node_gap": 1,
            "hoisted": self._hoisted_rows,
            "horizon_ps": 1,
            "overflows": len(layers) * len(Site),
        }
        datapath = self._tables.sharing(
            port_rows=port_rows.astype(np.int32),
            keys=np.full(self.width + 1, self._chip_key, np.uint64),
            **vector_rows(self.width, rows),
        )
        datapath.latest[:] = self._initial[: rows["latest"], None]
        return datapath

    def _add_layer(self, index: int, layer: Layer, firing: Bools) -> None:
        blocks, none = layer.blocks, np.zeros(0, np.int64)
        receivers = np.concatenate([none, *(block.receivers for block in blocks)])
        kept = slice(None) if firing.all() else firing[receivers]
        sources = [self.circuit[block.source].start + block.sources for block in blocks]
        links = _Links(
            rows=(np.cumsum(firing) - 1)[receivers[kept]],
            sources=np.concatenate([none, *sources])[kept],
            blocks=np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])[kept],
            delay_ps=np.concatenate([none, *(block.delay_ps for block in blocks)])[kept],
        )
        members = np.flatnonzero(firing)
        source_delay_ps = np.full(self.circuit.size, -1)
        source_delay_ps[links.sources] = links.delay_ps
        together = self._fire_together(layer, members, links, source_delay_ps)
        cells = padded(len(members)) * np.count_nonzero(source_delay_ps >= 0)
        plain_sum = layer.accumulator_format is None and not isinstance(layer.pe, ProductPE)
        words = [
            word for b in blocks for word in (b.formats[0], self.circuit[b.source].state_format)
        ]
        in_pairs = (
            self.width > 1 and not layer.pe.is_analog and all(0 < word.bits <= 16 for word in words)
        )
        fewest_links = cells * (_DENSE_IN_PAIRS_FROM if in_pairs else _DENSE_FROM)
        dense = bool(together and plain_sum and len(links.rows) > fewest_links)

        has_integers = dense and self.width > 1
        channels = split_into_channels(self.circuit, layer, receivers, has_integers=has_integers)
        links = replace(links, weights=channels.weights[:, kept])
        fill(
            self.layers[index],
            accumulator=channels.accumulator,
            any_order=channels.any_order,
            parts=channels.parts,
            channels=len(channels.starts),
            channel_stride=len(links.rows),
            low_part_span=channels.low_part_span,
        )
        pes = self._describe_pes(layer, channels)[members]
        starts = channels.starts[:, members]
        if together:
            banks = self._one_bank(layer, pes, links, starts, source_delay_ps, dense)
            if self.width > 1 and channels.any_order and channels.parts == 1:
                self._add_changes(banks[0], layer, members, links)
        else:
            banks = self._a_bank_each(layer, pes, links, starts)
        banks["layer"] = index
        banks["links"] = np.add.reduceat(layer.fan_in[members], firsts(banks["size"]))
        banks["first_pe"] = self._growing.pes.add(pes) + firsts(banks["size"])
        for name in ("period_ps", "latency_ps"):
            banks[name] = getattr(layer.timing, name)[members[: len(banks)]]
        sum_rows = banks["rows"] * len(starts)
        hoisted_rows = sum_rows * ((banks["hoisted_ports"] > 0) | has_tiles(layer))
        banks["first_hoisted"] = self._hoisted_rows + firsts(hoisted_rows)
        self._hoisted_rows += int(hoisted_rows.sum())
        self._sum_rows = max(self._sum_rows, int(sum_rows.max()))
        self._growing.banks.add(banks)

    def _add_changes(self, bank: Any, layer: Layer, members: Ints, links: _Links) -> None:
        """Let a bank accumulate changes if all its links that are not hoisted come from itself."""
        pe_of = np.full(self.circuit.size, -1)
        pe_of[layer.start + members] = np.arange(len(members))
        is_live = ~self._hoistable(layer, links)[links.sources]
        senders = pe_of[links.sources[is_live]]
        if len(members) > 1 and len(senders) and senders.min() >= 0:
            loop = OwnLinks(members, links.rows[is_live], senders, links.weights[0, is_live])
            add_changes(self._growing, bank, layer, self.circuit.sum_range(layer), loop)

    def _describe_pes(self, layer: Layer, channels: Channels) -> Any:
        pes = np.zeros(layer.size, PE)
        pes["neuron"] = layer.start + np.arange(layer.size)
        pes["function"], pes["sum_step"] = layer.activations.functions, channels.sum_steps
        pes["box_low"], pes["box_high"] = layer.box or (-np.inf, np.inf)
        pes["target_step"] = layer.state_format.step * ~layer.activations.needs_table
        for activation, neurons in layer.activations.groups():
            if (address := layer.table_format) and activation.needs_table:
                origin = self._growing.entries.add(activation.table(address))
                pes["table_origin"][neurons] = origin - address.lowest_code
                pes["target_step"][neurons] = address.step
            elif isinstance(activation, Curve):
                points = np.r_[len(activation.sums), activation.sums, activation.values]
                pes["table_origin"][neurons] = self._growing.entries.add(points)
        if isinstance(layer.pe, CrossbarPE):
            pes["gain"], pes["offset"] = layer.pe.amplifier_gain, layer.pe.amplifier_offset
            pes["amplifier_tau_ps"] = layer.pe.amplifier_tau_ps
        return pes

    def _fire_together(self, layer: Layer, members: Ints, links: _Links, delay_ps: Ints) -> bool:
        timing = layer.timing
        needed = Banking.SELF_TIMED_TOO if timing.trigger == "change" else Banking.CLOCKED
        times = (timing.period_ps, timing.phase_ps, timing.latency_ps)
        return self._banking == Banking.ALL or (
            self._banking.value >= needed.value
            and not timing.is_random
            and not any(block.delay_jitter_ps or block.is_routed for block in layer.blocks)
            and not any(np.ptp(time[members]) for time in times)
            and np.array_equal(delay_ps[links.sources], links.delay_ps)
        )

    def _hoistable(self, layer: Layer, links: _Links) -> Bools:
        """Which neurons' links into this layer are hoisted."""
        narrow = layer.accumulator_format is not None
        if (
            self.circuit.feed_forward[layer.start]
            or has_tiles(layer)
            or isinstance(layer.pe, ProductPE)
            or (narrow and ((layer.pe.lanes or 1) > 1 or layer.rounding == Rounding.STOCHASTIC))
        ):
            return np.zeros(self.circuit.size, bool)
        if not narrow:
            return self.static
        # A narrow accumulator's order is fixed, so only what is written first can be hoisted.
        written = [self.circuit[block.source].span for block in layer.blocks]
        order = np.concatenate([np.arange(0), *(np.arange(s.start, s.stop) for s in written)])
        hoistable = np.zeros(self.circuit.size, bool)
        hoistable[order] = np.logical_and.accumulate(self.static[order])
        return hoistable

    def _add_ports(self, layer: Layer, sources: Ints, delay_ps: Ints, blocks: Ints) -> int:
        jitter_ps = np.array([block.delay_jitter_ps for block in layer.blocks], np.int64)[blocks]
        self._ports[1].add(delay_ps)
        self._ports[2].add(jitter_ps)
        return self._ports[0].add(sources)

    def _add_links(self, pes: Any, links: _Links, hoisted: Bools) -> Ints:
        """Store the weights a PE at a time, hoisted ones first; return the links' new order."""
        order = np.argsort(2 * links.rows + ~hoisted, kind="stable")
        pes["links"] = np.bincount(links.rows, minlength=len(pes))
        pes["hoisted_links"] = np.bincount(links.rows[hoisted], minlength=len(pes))
        starts_at = firsts(pes["links"])
        pes["first_link"] = self._growing.link_ports.size + starts_at
        pes["first_weight"] = self._growing.weights.add(links.weights[:, order]) + starts_at
        return order

    def _a_bank_each(self, layer: Layer, pes: Any, links: _Links, starts: Floats) -> Any:
        order = self._add_links(pes, links, self._hoistable(layer, links)[links.sources])
        starts_at = firsts(pes["links"])
        self._growing.link_ports.add(np.arange(len(order)) - starts_at[links.rows[order]])
        banks = np.zeros(len(pes), BANK)
        banks["size"] = banks["rows"] = 1
        banks["ports"], banks["hoisted_ports"] = pes["links"], pes["hoisted_links"]
        banks["first_port"] = starts_at + self._add_ports(
            layer, links.sources[order], links.delay_ps[order], links.blocks[order]
        )
        banks["first_start"] = self._growing.starts.add(starts.T) + firsts(
            banks["size"] * len(starts)
        )
        return banks

    def _one_bank(
        self, layer: Layer, pes: Any, links: _Links, starts: Floats, delay_ps: Ints, dense: bool
    ) -> Any:
        block_of = np.full(self.circuit.size, -1)
        block_of[links.sources] = links.blocks
        hoistable = self._hoistable(layer, links)
        sources = np.flatnonzero(block_of >= 0)
        sources = sources[np.lexsort((block_of[sources], ~hoistable[sources]))]
        port_of = np.zeros(self.circuit.size, np.int64)
        port_of[sources] = np.arange(len(sources))

        banks = np.zeros(1, BANK)
        bank = banks[0]
        bank["size"] = bank["rows"] = len(pes)
        bank["ports"], bank["hoisted_ports"] = len(sources), hoistable[sources].sum()
        bank["first_port"] = self._add_ports(layer, sources, delay_ps[sources], block_of[sources])
        if dense:
            rows = padded(len(pes))
            bank["dense"], bank["rows"] = True, rows
            matrix = np.zeros((len(links.weights), rows, len(sources)))
            matrix[:, links.rows, port_of[links.sources]] = links.weights
            starts = np.pad(starts, ((0, 0), (0, rows - len(pes))))
            hoisted_ports = int(bank["hoisted_ports"])
            bank["first_segment"] = self._growing.segments.size
            for name, ports in (
                ("live_segment", np.arange(hoisted_ports)),
                ("end_segment", np.arange(hoisted_ports, len(sources))),
            ):
                for block in dict.fromkeys(block_of[sources[ports]].tolist()):
                    its_ports = ports[block_of[sources[ports]] == block]
                    self._add_segments(layer, block, pes, matrix, its_ports)
                bank[name] = self._growing.segments.size
        else:
            order = self._add_links(pes, links, hoistable[links.sources])
            self._growing.link_ports.add(port_of[links.sources[order]])
        bank["first_start"] = self._growing.starts.add(starts)
        return banks

    def _add_segments(
        self, layer: Layer, block_index: int, pes: Any, matrix: Floats, ports: Ints
    ) -> None:
        """Add a run of ports from one block to a dense bank."""
        block, weights = layer.blocks[block_index], matrix[:, :, ports[0] : ports[-1] + 1]
        record = self.layers[self.circuit.layer_of[layer.start]]
        source, steps = self.circuit[block.source].state_format, np.ones(matrix.shape[1])
        if record["accumulator"] == Accumulator.ESTIMATE_AND_LOW_BITS:
            steps[: len(pes)] = pes["sum_step"]
            add_with_low_bits(self._growing, weights[0], steps, source, ports[0])
            return
        if record["any_order"] and len(matrix) == 1 and self.width > 1:
            steps[: len(pes)] = block.steps[pes["neuron"] - layer.start]
            if add_integers(self._growing, weights[0], steps, source, ports[0]):
                return
        add_doubles(self._growing, weights, ports[0])
