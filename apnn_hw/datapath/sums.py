"""Step 1 of a firing: the sum."""

from typing import Any

from apnn_hw.arithmetic.draws import PURPOSES, Purpose
from apnn_hw.arithmetic.elementwise import where
from apnn_hw.arithmetic.rounding import fit_code
from apnn_hw.datapath.analog import convert_ports
from apnn_hw.datapath.context import count_overflows, has_usual_modes, modes_of, round_by_mode
from apnn_hw.datapath.dense import (
    GROUP,
    sum_both,
    sum_doubles,
    sum_pairs,
    sum_words,
)
from apnn_hw.datapath.jit import inlined, subroutine
from apnn_hw.datapath.layout import Accumulator, Datapath, Site
from apnn_hw.datapath.shared import Record, integer_rows, tail
from apnn_hw.datapath.tiles import sum_tiles
from apnn_hw.datapath.vectors import Vector, as_integers, in_pairs, multiply_add, spread
from apnn_hw.datapath.wide import (
    correct_estimates,
    join_parts,
    multiply_ports,
    narrow_sum_in_two_parts,
)

__all__ = ["sum_bank"]


@subroutine
def sum_bank(dp: Datapath, bank: Record, rehoist: bool) -> None:
    """Leave each PE's sum in its row of `dp.sums`.

    `rehoist` says that a static port may have changed since the bank last fired.
    """
    layer = dp.layers[bank.layer]
    if layer.passes:
        _sum_crossbar_in_parts(dp, bank, rehoist)
        return
    if bank.hoisted_ports and rehoist:
        hoisted = tail(dp.hoisted, bank.first_hoisted)
        _start_at_bias(dp, bank, hoisted)
        _accumulate(dp, bank, hoisted, hoisted, True)
    if bank.hoisted_ports:
        _accumulate(dp, bank, tail(dp.hoisted, bank.first_hoisted), dp.sums, False)
    else:
        _start_at_bias(dp, bank, dp.sums)
        _accumulate(dp, bank, dp.sums, dp.sums, False)

    if layer.accumulator_word.step:
        for pe in range(bank.size):
            if dp.counting:
                overflows = dp.sums[layer.parts * bank.rows + pe]
                count_overflows(dp, bank, pe, Site.ACCUMULATORS.value, overflows)
            if layer.parts == 2:
                dp.sums[pe] *= layer.low_part_span
                dp.sums[bank.rows + pe] *= layer.accumulator_word.step
            dp.sums[pe] *= layer.accumulator_word.step
    if layer.accumulator == Accumulator.ESTIMATE_AND_LOW_BITS:
        correct_estimates(dp, bank)
    # Joining also drops the bits that no rounding looks at, which leaves room to add momentum.
    if layer.parts > 1 or layer.momentum:
        join_parts(dp, bank)
    if layer.momentum:
        for pe in range(bank.size):
            dp.sums[pe] += layer.momentum * dp.velocities[dp.pes[bank.first_pe + pe].neuron]


@inlined
def _sum_crossbar_in_parts(dp: Datapath, bank: Record, rehoist: bool) -> None:
    hoisted = tail(dp.hoisted, bank.first_hoisted)
    _start_at_bias(dp, bank, dp.sums)
    if rehoist or dp.counting:  # A converter's overflow counts at every reading.
        sum_tiles(dp, bank, True)
        for pe in range(bank.size):
            hoisted[pe] = dp.sums[pe]
    for pe in range(bank.size):
        dp.sums[pe] = hoisted[pe]
    sum_tiles(dp, bank, False)


@inlined
def _start_at_bias(dp: Datapath, bank: Record, sums: Any) -> None:
    for row in range(dp.layers[bank.layer].channels * bank.rows):
        sums[row] = dp.starts[bank.first_start + row]


@subroutine
def _accumulate(dp: Datapath, bank: Record, start: Any, out: Any, hoisting: bool) -> None:
    """out = start + the products of the hoisted links, or of the others."""
    layer = dp.layers[bank.layer]
    values, rows = dp.values, tail(dp.port_rows, bank.first_port)
    if layer.has_dac:
        convert_ports(dp, bank)
        values, rows = dp.converted, dp.in_order
    if bank.dense:
        _accumulate_dense(dp, bank, start, out, hoisting, values, rows)
    elif layer.accumulator == Accumulator.EXACT and bank.size > 1 and not layer.read_noise:
        # The CPU overlaps the short sums of neighbouring PEs, if little stands between them.
        for channel in range(layer.channels):
            weights, first_row = (
                tail(dp.weights, channel * layer.channel_stride),
                channel * bank.rows,
            )
            before, after, pes = (
                tail(start, first_row),
                tail(out, first_row),
                tail(dp.pes, bank.first_pe),
            )
            for pe in range(bank.size):
                links = _links_of(dp, pes[pe], hoisting, values, rows)
                after[pe] = _sum_in_order(
                    before[pe], tail(weights, pes[pe].first_weight), links, False
                )
    else:
        for pe in range(bank.size):
            links = _links_of(dp, dp.pes[bank.first_pe + pe], hoisting, values, rows)
            _accumulate_one(dp, bank, pe, start, out, links)


@inlined
def _links_of(dp: Datapath, pe: Record, hoisting: bool, values: Any, rows: Any) -> Any:
    """Link k, from `first` up to `stop`, reads values[rows[ports[k]]]."""
    first = 0 if hoisting else pe.hoisted_links
    stop = pe.hoisted_links if hoisting else pe.links
    return values, rows, tail(dp.link_ports, pe.first_link), first, stop


@inlined
def _accumulate_dense(
    dp: Datapath, bank: Record, start: Any, out: Any, hoisting: bool, values: Any, rows: Any
) -> None:
    first = bank.first_segment if hoisting else bank.live_segment
    stop = bank.live_segment if hoisting else bank.end_segment
    started = 0  # A bit for each channel whose sums have moved from `start` to `out`.
    for index in range(first, stop):
        segment = dp.segments[index]
        before = out if started >> segment.channel & 1 else start
        _add_segment(dp, bank, segment, before, out, values, rows)
        started |= 3 if segment.has_doubles and segment.codes_per_word else 1 << segment.channel
    for channel in range(dp.layers[bank.layer].channels):
        for pe in range(0 if started >> channel & 1 else bank.rows):
            out[channel * bank.rows + pe] = start[channel * bank.rows + pe]


@inlined
def _accumulate_one(dp: Datapath, bank: Record, pe: int, start: Any, out: Any, links: Any) -> None:
    layer, record = dp.layers[bank.layer], dp.pes[bank.first_pe + pe]
    if layer.accumulator == Accumulator.EXACT:
        for channel in range(layer.channels):
            weights = tail(dp.weights, record.first_weight + channel * layer.channel_stride)
            row = channel * bank.rows + pe
            if layer.any_order:
                out[row] = _sum_in_any_order(dp, start[row], weights, links)
            else:
                squared = layer.read_noise and channel == 1
                out[row] = _sum_in_order(start[row], weights, links, squared)
    elif layer.accumulator == Accumulator.NARROW:
        if has_usual_modes(dp, layer):
            total, overflows = _narrow_sum(dp, layer, record, start[pe], links, True)
        else:
            total, overflows = _narrow_sum(dp, layer, record, start[pe], links, False)
        out[pe], out[bank.rows + pe] = total, start[bank.rows + pe] + overflows
    elif layer.accumulator == Accumulator.NARROW_IN_TWO_PARTS:
        narrow_sum_in_two_parts(dp, bank, pe, start, out, links)
    else:
        multiply_ports(dp, bank, pe, links)


@inlined
def _sum_in_order(total: Vector, weights: Any, links: Any, squared: bool) -> Vector:
    values, rows, ports, first, stop = links
    for link in range(first, stop):
        value = values[rows[ports[link]]]
        total = multiply_add(weights[link], value * value if squared else value, total)
    return total


@inlined
def _sum_in_any_order(dp: Datapath, total: Vector, weights: Any, links: Any) -> Vector:
    """Four running sums, so that no addition waits for the one before it."""
    values, rows, ports, link, stop = links
    second = third = fourth = spread(0.0, dp)
    while link + 4 <= stop:
        total = multiply_add(weights[link], values[rows[ports[link]]], total)
        second = multiply_add(weights[link + 1], values[rows[ports[link + 1]]], second)
        third = multiply_add(weights[link + 2], values[rows[ports[link + 2]]], third)
        fourth = multiply_add(weights[link + 3], values[rows[ports[link + 3]]], fourth)
        link += 4
    total = (total + second) + (third + fourth)
    return _sum_in_order(total, weights, (values, rows, ports, link, stop), False)


@inlined
def _narrow_sum(
    dp: Datapath, layer: Record, pe: Record, bias: Vector, links: Any, is_usual: bool
) -> Any:
    """Round each product and fit each addition. A serial PE deals its links round its lanes."""
    values, rows, ports, first, stop = links
    weights = tail(dp.weights, pe.first_weight)
    lowest, highest = layer.accumulator_word.lowest, layer.accumulator_word.highest
    (rounding, overflow), lanes = modes_of(layer, is_usual), layer.lanes
    total, overflows = bias, spread(0.0, dp)
    for lane in range(min(lanes, stop - first)):
        partial = bias if lane == 0 else spread(0.0, dp)
        link = first + lane
        while link < stop:
            product = weights[link] * values[rows[ports[link]]]
            purpose = Purpose.ROUND_PRODUCT.value + link * PURPOSES
            exact = partial + round_by_mode(dp, product, rounding, pe.neuron, purpose)
            partial = fit_code(exact, lowest, highest, overflow)
            if not is_usual:
                overflows = where(partial != exact, overflows + 1.0, overflows)
            link += lanes
        exact = partial if lane == 0 else total + partial
        total = fit_code(exact, lowest, highest, overflow)
        overflows = where(total != exact, overflows + 1.0, overflows)
    return total, overflows


@subroutine
def _add_segment(
    dp: Datapath, bank: Record, segment: Record, start: Any, out: Any, values: Any, rows: Any
) -> None:
    ports, rows = segment.ports, tail(rows, segment.first_port)
    start, out = tail(start, segment.channel * bank.rows), tail(out, segment.channel * bank.rows)
    words = _pack(dp, segment, values, rows)
    if dp.layers[bank.layer].read_noise and segment.channel == 1:
        for port in range(ports):
            dp.panel[port] = values[rows[port]] * values[rows[port]]
        values, rows = dp.panel, dp.in_order
    for pe in range(0, bank.rows, GROUP):
        weights = tail(dp.weights, segment.first_weight + pe * ports)
        doubles = (tail(out, pe), tail(start, pe), weights, values, rows)
        row = pe + bank.rows * segment.has_doubles
        codes = tail(dp.weight_words, segment.first_word + pe * words)
        scales = tail(dp.weights, segment.first_scale + 2 * pe)
        integers = (tail(out, row), tail(start, row), codes, dp.panel, scales)
        if segment.codes_per_word == 2:
            sum_pairs(words, integers)
        elif not words:
            sum_doubles(ports, doubles)
        elif segment.has_doubles:
            sum_both(ports, doubles, integers)
        else:
            sum_words(words, integers)


@inlined
def _pack(dp: Datapath, segment: Record, values: Any, rows: Any) -> int:
    """Put the ports' codes in the panel if the segment uses them; return how many words."""
    ports: int = segment.ports
    scale, offset, panel = segment.code_scale, segment.code_offset, integer_rows(dp.panel)
    if segment.codes_per_word == 2:
        for word in range((ports + 1) >> 1):
            even, odd = values[rows[2 * word]], values[rows[min(2 * word + 1, ports - 1)]]
            even, odd = multiply_add(even, scale, offset), multiply_add(odd, scale, offset)
            panel[word] = in_pairs(as_integers(even), as_integers(odd))
        return (ports + 1) >> 1
    words = ports if segment.codes_per_word else 0
    for word in range(words):
        panel[word] = as_integers(values[rows[word]] * scale)
    return words
