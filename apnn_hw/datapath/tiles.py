"""Step 1 of a firing for a crossbar in parts: each tile, slice and pass is read and converted.

A `TILE` here is one slice of one span of rows, for all of a layer's PEs. Its weights are in units
of its ADC's LSB. Unity links follow the last row, as one more that has no ADC.
"""

from typing import Any

import numpy as np

from apnn_hw.arithmetic.draws import PURPOSES, Purpose
from apnn_hw.arithmetic.elementwise import clip, rint, trunc, where
from apnn_hw.arrays import Floats
from apnn_hw.circuit import Circuit, CrossbarPE, Layer
from apnn_hw.datapath.analog import convert_ports, with_read_noise
from apnn_hw.datapath.context import count_overflows, draw_normal
from apnn_hw.datapath.dense import GROUP, sum_doubles
from apnn_hw.datapath.jit import inlined, subroutine
from apnn_hw.datapath.layout import TILE, Datapath, Site
from apnn_hw.datapath.shared import Record, tail
from apnn_hw.datapath.tables import Tables, by_group, fill
from apnn_hw.datapath.vectors import multiply_add, spread

__all__ = ["SPARE_ROWS", "add_tiles", "has_tiles", "sum_tiles"]

# `dp.tile_rows` holds a group each of zeros, sums and variances; then the ports, and their squares.
_SUMS, _VARIANCES, SPARE_ROWS = GROUP, 2 * GROUP, 3 * GROUP


def has_tiles(layer: Layer) -> bool:
    return isinstance(layer.pe, CrossbarPE) and layer.pe.tile_converters is not None


def add_tiles(tables: Tables, record: Record, circuit: Circuit, layer: Layer) -> None:
    """Add a layer's tiles to the tables, and tell its record where they are."""
    pe = layer.pe
    if not (isinstance(pe, CrossbarPE) and pe.crossbar and pe.tile_converters):
        return
    crossbar, converters, first_tile = pe.crossbar, pe.tile_converters, tables.tiles.size
    sizes = [block.shape[1] for block in layer.blocks]
    is_unity = np.repeat([block.unity for block in layer.blocks], sizes)
    port_of_row = np.argsort(is_unity, kind="stable")
    sources = [circuit[block.source].start for block in layer.blocks]
    is_static = np.repeat(circuit.feed_forward[sources], sizes)

    def add(rows: slice, weights: Floats, variance: Any, factors: Floats, limit: int) -> None:
        tile = fill(
            np.zeros(1, TILE),
            first_row=rows.start,
            rows=rows.stop - rows.start,
            first_weight=tables.weights.add(by_group(weights)),
            first_variance=tables.weights.add(by_group(variance)) if record["read_noise"] else 0,
            first_factor=tables.weights.add(factors),
            highest_code=limit,
            is_hoisted=is_static[port_of_row[rows]].all() and not record["read_noise"],
        )
        tables.tiles.add(tile)

    noise = crossbar.read_variance
    for place in range(crossbar.slices):
        for rows, lsb in zip(crossbar.tiling.row_spans, converters.steps[place], strict=True):
            step = lsb or 1.0
            variance = None if noise is None else noise[place, :, rows] / step**2
            weights = crossbar.pair_weights[place, :, rows] / step
            factors = crossbar.scales[place, :, rows.start] * step
            add(rows, weights, variance, factors, converters.highest_code if lsb else 0)
    if is_unity.any():
        ones = np.ones((layer.size, int(is_unity.sum())))
        add(slice(crossbar.tiling.rows, len(is_unity)), ones, 0 * ones, ones[:, 0], 0)
    fill(
        record,
        first_neuron=layer.start,
        first_tile=first_tile,
        end_tile=tables.tiles.size,
        first_tile_row=tables.link_ports.add(np.argsort(port_of_row)),
        passes=converters.passes,
        pass_base=2.0**converters.input_bits,
    )


@subroutine
def sum_tiles(dp: Datapath, bank: Record, hoisting: bool) -> None:
    """Add to `dp.sums` the converted sums, in each pass, of the hoisted tiles or of the others."""
    layer = dp.layers[bank.layer]
    values, rows = dp.values, tail(dp.port_rows, bank.first_port)
    if layer.has_dac:
        convert_ports(dp, bank)
        values, rows = dp.converted, dp.in_order
    significance, reading = 1.0, 0
    for count in range(layer.passes):
        _drive_rows(dp, bank, values, rows, significance, count == layer.passes - 1)
        for tile in range(layer.first_tile, layer.end_tile):
            reading += 1
            if dp.tiles[tile].is_hoisted == hoisting:
                _read_tile(dp, bank, dp.tiles[tile], significance, reading)
        significance *= layer.pass_base


@inlined
def _drive_rows(
    dp: Datapath, bank: Record, values: Any, rows: Any, significance: float, is_last: bool
) -> None:
    """Put one digit of each port's magnitude, with the port's sign, on its row."""
    layer, drives = dp.layers[bank.layer], tail(dp.tile_rows, SPARE_ROWS)
    for port in range(bank.ports):
        value = values[rows[port]]
        if layer.passes > 1:
            digits = trunc(value * (1.0 / (significance * layer.dac.step)))
            if not is_last:
                digits -= trunc(digits * (1.0 / layer.pass_base)) * layer.pass_base
            value = digits * layer.dac.step
        row = dp.link_ports[layer.first_tile_row + port]
        drives[row] = value
        if layer.read_noise:
            drives[bank.ports + row] = value * value


@subroutine
def _read_tile(dp: Datapath, bank: Record, tile: Record, significance: float, reading: int) -> None:
    layer, work, pes = dp.layers[bank.layer], dp.tile_rows, tail(dp.pes, bank.first_pe)
    drives, limit = tail(work, SPARE_ROWS + tile.first_row), tile.highest_code
    summed = -1
    for pe in range(bank.size):
        index = pes[pe].neuron - layer.first_neuron
        own = index & (GROUP - 1)
        if index - own != summed:
            summed = index - own
            for channel in range(1 + layer.read_noise):
                first = tile.first_variance if channel else tile.first_weight
                weights = tail(dp.weights, first + summed * tile.rows)
                out, ports = tail(work, _SUMS + channel * GROUP), tail(drives, channel * bank.ports)
                sum_doubles(tile.rows, (out, work, weights, ports, dp.in_order))
        code, factor = work[_SUMS + own], dp.weights[tile.first_factor + index] * significance
        if layer.read_noise and limit and not layer.noise_tau_ps:
            draw = draw_normal(dp, pes[pe].neuron, Purpose.READ_NOISE.value + reading * PURPOSES)
            code = with_read_noise(code, work[_VARIANCES + own], draw)
        elif layer.read_noise:
            # A continuous node's noise has no samples for an ADC to see, so it joins at the node.
            dp.sums[bank.rows + pe] += work[_VARIANCES + own] * (factor * factor)
        if limit:
            rounded = rint(code)
            code = clip(rounded, -limit, limit)
            if dp.counting:
                missed = where(code != rounded, spread(1.0, dp), 0.0)
                count_overflows(dp, bank, pe, Site.ACCUMULATORS.value, missed)
        dp.sums[pe] = multiply_add(code, factor, dp.sums[pe])
