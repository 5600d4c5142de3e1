"""Many firings on end of a bank that hears only itself, by accumulating changes in integers.

A sum changes by Σ weight × the change of each port. Changes soon fit 16 bits whatever the state's
width, and their products need no more than 32. So each exact sum is kept as two integers: a *whole*
number of the state's LSBs, and the *rest* below that. The rest's last bit is 1 if the sum has
anything finer still, which no change can alter, and which rounding needs only to break a tie.
"""

from typing import Any, NamedTuple

import numpy as np

from apnn_hw.arithmetic.elementwise import clip, floor, larger, smaller, where
from apnn_hw.arithmetic.rounding import Overflow, Rounding, fit_code
from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Layer, SumRange
from apnn_hw.datapath.dense import CHANGES_GROUP, sum_changes, sum_scattered_changes
from apnn_hw.datapath.jit import inlined, subroutine
from apnn_hw.datapath.layout import CHANGE_PE, Datapath
from apnn_hw.datapath.segments import fit_16_bits
from apnn_hw.datapath.shared import Record, integer_rows, tail
from apnn_hw.datapath.tables import Tables, fill, firsts, padded
from apnn_hw.datapath.vectors import Integers, Vector, as_doubles, as_integers, in_pairs, spread

__all__ = [
    "CODE",
    "LEAST",
    "MOST",
    "OwnLinks",
    "add_changes",
    "clear_padding",
    "fire_on_changes",
    "rows_for_changes",
    "start_changes",
    "value_of",
]

# The rows of one PE. It may hold codes from _LOW to _HIGH, and has held those from LEAST to MOST.
_WHOLE, _REST, CODE, _LOW, _HIGH, LEAST, MOST = range(_PE_ROWS := 7)
_LARGEST_CODE = 2**29
_SCATTERED_LINK_COST = 2.0
"""How much longer a pair of weights takes if its port must be looked up."""

_ROUNDS_UP_PAST = {
    Rounding.HALF_EVEN: (0.5, 0),
    Rounding.HALF_DOWN: (0.5, 0),
    Rounding.HALF_UP: (0.5, -1),
    Rounding.FLOOR: (1.0, 0),
    Rounding.CEIL: (0.0, 0),
}
"""For the modes that ignore the sign: a share of an LSB, and so many of the rest's own units."""


class OwnLinks(NamedTuple):
    """The links among a bank's PEs, in order of receiver and then of sender."""

    members: Ints
    """Each PE's place in its layer."""
    receivers: Ints
    senders: Ints
    weights: Floats


def add_changes(
    tables: Tables, bank: Record, layer: Layer, reach: SumRange | None, links: OwnLinks
) -> None:
    """Add a bank's tables.

    The bank's `largest_change` stays 0 unless its PEs only add, round and saturate, in short words.
    """
    if reach is None or not _is_plain(layer):
        return
    state, (members, receivers, senders, weights) = layer.state_format, links
    block = next(block for block in layer.blocks if block.source == layer.name)
    steps = np.full(padded(len(members), CHANGES_GROUP), 0.5)
    steps[: len(members)] = np.minimum(block.steps[members], 0.5)
    codes, rest_spans = weights / steps[receivers], 2 / steps
    largest = max(state.highest, -state.lowest, reach.high.max(), -reach.low.min())
    if max(largest / state.step, rest_spans.max()) > _LARGEST_CODE or not fit_16_bits(codes):
        return
    gain = 2 * np.bincount(receivers, np.abs(codes)).max()
    bank["largest_change"] = min((2**31 - 1 - rest_spans.max()) // max(gain, 1), 2**15 - 1)
    share, units = _ROUNDS_UP_PAST[layer.rounding]
    pes = fill(
        np.zeros(len(steps), CHANGE_PE),
        rest_bits=np.log2(rest_spans),
        rest_mask=rest_spans - 1,
        rounds_up_past=share * rest_spans + units,
    )
    bank["has_scattered_changes"] = _add_weights(tables, pes, receivers, senders, codes)
    bank["first_change_pe"] = tables.change_pes.add(pes)


def _is_plain(layer: Layer) -> bool:
    return bool(
        layer.activations.is_identity.all()
        and not (layer.momentum or layer.residual_bits or layer.fires_while_clamped)
        and layer.box_relaxation == 1
        and layer.rounding in _ROUNDS_UP_PAST
        and layer.overflow != Overflow.WRAP
    )


def _add_weights(tables: Tables, pes: Any, receivers: Ints, senders: Ints, codes: Floats) -> bool:
    """Store the weights two to a word. Return whether words that are 0 were left out."""
    all_pairs = len(pes) // 2
    is_first = np.diff(receivers * all_pairs + senders // 2, prepend=-1) != 0
    pairs = np.bincount(receivers[is_first], minlength=len(pes))
    longest = pairs.reshape(-1, CHANGES_GROUP).max(axis=1)
    is_scattered = bool(longest.mean() * _SCATTERED_LINK_COST < all_pairs)
    if is_scattered:
        columns = np.cumsum(is_first) - 1 - firsts(pairs)[receivers]
    else:
        columns, longest[:] = senders // 2, all_pairs
    groups, starts = receivers // CHANGES_GROUP, firsts(longest * CHANGES_GROUP)
    words = starts[groups] + columns * CHANGES_GROUP + receivers % CHANGES_GROUP
    halves = np.zeros((longest.sum() * CHANGES_GROUP, 2), np.int16)
    halves[words, senders % 2] = codes
    leaders = pes[::CHANGES_GROUP]
    fill(leaders, pairs=longest, first_word=starts + tables.weight_words.add(halves.view(np.int32)))
    if is_scattered:
        rows = np.zeros(len(halves), np.int32)
        rows[words] = senders // 2
        leaders["first_row"] = starts + tables.link_ports.add(rows)
    return is_scattered


def rows_for_changes(banks: Any) -> int:
    """The size of `Datapath.changes`: a group's sums, two panels, and the rows of each PE."""
    pes = padded(int(banks["size"][banks["largest_change"] > 0].max(initial=0)), CHANGES_GROUP)
    return (CHANGES_GROUP + pes * (1 + _PE_ROWS)) // 2


@inlined
def _padded_size(bank: Record) -> int:
    size: int = (bank.size + CHANGES_GROUP - 1) & -CHANGES_GROUP
    return size


@inlined
def _panel(dp: Datapath, bank: Record, firing: int) -> Any:
    """The changes that a firing made, two PEs to a row. The next reads them as it makes its own."""
    return tail(integer_rows(dp.changes), CHANGES_GROUP + (firing & 1) * (_padded_size(bank) >> 1))


@inlined
def _rows_of(dp: Datapath, bank: Record, pe: int) -> Any:
    return tail(integer_rows(dp.changes), CHANGES_GROUP + _padded_size(bank) + pe * _PE_ROWS)


@inlined
def value_of(dp: Datapath, bank: Record, pe: int, row: int) -> Vector:
    return as_doubles(_rows_of(dp, bank, pe)[row]) * dp.layers[bank.layer].state.step


@inlined
def clear_padding(dp: Datapath, bank: Record) -> None:
    """The PEs that only fill the last group must never change."""
    for row in range((_padded_size(bank) - bank.size) * _PE_ROWS):
        _rows_of(dp, bank, bank.size)[row] = 0


@subroutine
def start_changes(dp: Datapath, bank: Record, pe: int, register: Vector, is_free: Vector) -> None:
    """Take over from an ordinary firing, whose sum is in `dp.sums` and is not yet written."""
    layer, record = dp.layers[bank.layer], dp.pes[bank.first_pe + pe]
    state, per_step, rows = layer.state, 1.0 / layer.state.step, _rows_of(dp, bank, pe)
    span = 0.5 * (dp.change_pes[bank.first_change_pe + pe].rest_mask + 1)
    exact = dp.sums[pe] * (per_step * span)
    whole = floor(floor(exact) * (1.0 / span))
    rows[_WHOLE] = as_integers(whole)
    has_more = where(exact != floor(exact), 1.0, 0.0)
    rows[_REST] = as_integers(2.0 * (floor(exact) - whole * span) + has_more)
    code = register * per_step
    rows[CODE] = rows[LEAST] = rows[MOST] = as_integers(code)
    for row, end in (_LOW, record.box_low), (_HIGH, record.box_high):
        limit = fit_code(spread(end * per_step, dp), state.lowest, state.highest, layer.overflow)
        rows[row] = as_integers(where(is_free, limit, code))


@subroutine
def fire_on_changes(dp: Datapath, bank: Record, firing: int, is_watched: bool) -> Vector:
    """Fire and write. Return how far a code moved in each run, which must not pass the bank's
    `largest_change` if another firing is to follow. Firing 0 writes the sums that were taken over.
    """
    sums, pes = integer_rows(dp.changes), tail(dp.change_pes, bank.first_change_pe)
    heard, made = _panel(dp, bank, firing - 1), _panel(dp, bank, firing)
    to_even = int(dp.layers[bank.layer].rounding == Rounding.HALF_EVEN)
    furthest = as_integers(spread(0.0, dp))
    for first in range(0, bank.size, CHANGES_GROUP):
        weights = tail(dp.weight_words, pes[first].first_word)
        pairs = pes[first].pairs if firing else 0
        if bank.has_scattered_changes:
            rows = tail(dp.link_ports, pes[first].first_row)
            sum_scattered_changes(pairs, (sums, sums, weights, heard, rows))
        else:
            sum_changes(pairs, (sums, sums, weights, heard))
        for own in range(0, CHANGES_GROUP, 2):
            pe = first + own
            two = _rows_of(dp, bank, pe)
            even = _write(two, pes[pe], sums[own], to_even, is_watched)
            odd = _write(tail(two, _PE_ROWS), pes[pe + 1], sums[own + 1], to_even, is_watched)
            made[pe >> 1] = in_pairs(even, odd)
            furthest = larger(furthest, larger(abs(even), abs(odd)))
    return as_doubles(furthest)


@inlined
def _write(rows: Any, pe: Record, products: Integers, to_even: int, is_watched: bool) -> Integers:
    """Add to a PE's sum, round and saturate it, and return the change of its code."""
    rest = rows[_REST] + products + products
    whole = rows[_WHOLE] + (rest >> pe.rest_bits)
    rest = rest & pe.rest_mask
    rounded = where(rest + (whole & to_even) > pe.rounds_up_past, whole + 1, whole)
    code, before = clip(rounded, rows[_LOW], rows[_HIGH]), rows[CODE]
    rows[_WHOLE], rows[_REST], rows[CODE] = whole, rest, code
    if is_watched:
        rows[LEAST], rows[MOST] = smaller(rows[LEAST], code), larger(rows[MOST], code)
    return code - before
