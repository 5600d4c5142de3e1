"""From weights to adders: signed digits, sub-sums that neurons share, and trees of small sums."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from apnn_hw.arrays import Floats, Ints
from apnn_hw.hardware.words import Terms, Words, constants_of, places_in, times

__all__ = ["by_digits", "digit_counts", "in_groups", "lowest_spelt", "with_shared_pairs"]

Adder = Callable[[Terms], Ints]

_SHARING_ROUNDS = 2
_MATCHING_PASSES = 6
_MOST_PAIRS = 40_000
_FEW_DIGITS = 3000
"""Past this, a digit pairs only with the next. Long sums have enough of those pairs in common."""
_CARRY_PRICE = 1.2
"""A bit of a carry-propagate adder, in full adders."""


def digit_counts(odd: Ints) -> Ints:
    """The fewest signed powers of two that add up to each number.

    >>> digit_counts(np.array([1, 7, -11, 85])).tolist()
    [1, 2, 3, 4]
    """
    size = np.abs(odd)
    return np.asarray(np.bitwise_count(3 * size ^ size), np.int64)


def by_digits(terms: Terms) -> Terms:
    """The same sums with a term for each digit of each weight, in canonical signed-digit form.

    >>> by_digits(Terms.of(np.array([0]), 14.0)).weights.tolist()
    [-2.0, 16.0]
    """
    odd, shifts = terms.odd_parts
    size = np.abs(odd)
    places = np.arange(int(size.max(initial=0)).bit_length() + 1) + 1
    digits = (3 * size[:, None] >> places & 1) - (size[:, None] >> places & 1)
    term, place = np.nonzero(digits)
    weights = np.ldexp(digits[term, place] * np.sign(odd[term]), shifts[term] + place)
    return Terms(terms.owners[term], terms.words[term], weights, terms.constants)


def lowest_spelt(terms: Terms, table: Words) -> Floats:
    """What each sum's terms add up to when every bit that enters its adders is 0.

    A negative term enters inverted, and so does a sign bit. This constant makes up for that.
    """
    low, high = table.wire_range(terms.words)
    return terms.total(np.minimum(terms.weights * low, terms.weights * high))


def _built_unsigned(terms: Terms, table: Words, add: Adder) -> Terms:
    """Build sums with the offsets at which they need no constant, and take those off again."""
    offsets = constants_of(-lowest_spelt(terms, table))
    return Terms.of(add(replace(terms, constants=offsets))).plus(-offsets)


def in_groups(terms: Terms, table: Words, most: int, add: Adder) -> Terms:
    """The same sums with at most `most` digits each, from a tree of sums that are no larger."""
    terms = by_digits(terms)
    while terms.counts.max(initial=0) > most:
        # Neighbours in a group have one sign and overlap most, which keeps its adder short.
        low_bits = terms.odd_parts[1] + table.zeros[terms.words]
        terms = terms.keeping(np.lexsort((low_bits, terms.weights < 0, terms.owners)))
        places, counts = places_in(terms.owners), terms.counts[terms.owners]
        grouped = (counts > most) & (places - places % most < counts - 1)
        firsts = grouped & (places % most == 0)
        inner, count = terms.keeping(grouped), int(firsts.sum())
        groups = replace(
            inner, owners=firsts.cumsum()[grouped] - 1, constants=np.zeros(count, object)
        )
        parts = _built_unsigned(groups, table, add).gathered(terms.owners[firsts], len(terms))
        terms = terms.keeping(~grouped) + parts
    return terms


def with_shared_pairs(terms: Terms, table: Words, add: Adder) -> Terms:
    """The same sums, in which each pair of digits that recurs often enough is added only once."""
    digits = int(digit_counts(terms.odd_parts[0]).sum()) if len(terms.words) <= _MOST_PAIRS else 0
    if not len(terms) + 2 <= digits <= _MOST_PAIRS:
        return terms
    terms = by_digits(terms)
    for _ in range(_SHARING_ROUNDS):
        low_bits = terms.odd_parts[1] + table.zeros[terms.words]
        terms = terms.keeping(np.lexsort((terms.words, low_bits, terms.owners)))
        one, other, kinds = _worthwhile_pairs(terms, table)
        if not len(kinds):
            break
        _, examples, kinds = np.unique(kinds, return_index=True, return_inverse=True)
        shifts = terms.odd_parts[1]
        scales = np.ldexp(np.sign(terms.weights[one]), np.minimum(shifts[one], shifts[other]))
        left, right = (
            Terms.of(terms.words[side[examples]], (terms.weights[side] / scales)[examples])
            for side in (one, other)
        )
        shared = _built_unsigned(left + right, table, add)
        uses = Terms.of(shared.words[kinds], scales).plus(times(shared.constants[kinds], scales))
        alone = np.ones(len(terms.words), bool)
        alone[one] = alone[other] = False
        terms = terms.keeping(alone) + uses.gathered(terms.owners[one], len(terms))
    return terms


def _worthwhile_pairs(terms: Terms, table: Words) -> tuple[Ints, Ints, Ints]:
    """Disjoint pairs of terms, and a number that pairs have in common if one adder serves them."""
    low = terms.odd_parts[1] + table.zeros[terms.words]
    digits = terms.owners, terms.words, terms.weights < 0, low, low + table.bits[terms.words]
    return _pairs_of(np.array(digits, np.int64).tobytes())


@lru_cache(maxsize=16)
def _pairs_of(digits: bytes) -> tuple[Ints, Ints, Ints]:
    """This is the slowest step in costing, and many designs in a study have the same digits."""
    owners, words, is_negative, low, top = np.frombuffer(digits, np.int64).reshape(5, -1)
    count = len(words)
    later = np.bincount(owners)[owners] - 1 - places_in(owners)
    later = np.minimum(later, _MOST_PAIRS // count if count <= _FEW_DIGITS else 1)
    one = np.repeat(np.arange(count), later)
    other = one + 1 + places_in(one)
    overlaps = np.minimum(top[one], top[other]) - low[other]
    one, other, overlaps = (each[overlaps > 1] for each in (one, other, overlaps))
    apart = low[other] - low[one]
    keys = (words[one] * (words.max() + 1) + words[other]) * (apart.max(initial=0) + 1) + apart
    _, kinds = np.unique(2 * keys + (is_negative[one] ^ is_negative[other]), return_inverse=True)
    # Each use takes these bits off a neuron's heap, and the shared adder is this long.
    saved, price = overlaps - 1, _CARRY_PRICE * (np.maximum(top[one], top[other]) - low[other])

    def gains(pairs: Ints) -> Floats:
        return np.asarray(np.bincount(kinds[pairs])[kinds[pairs]] * saved[pairs] - price[pairs])

    taken, open_ = np.zeros(count, bool), np.arange(len(one))
    chosen = open_[:0]
    for _ in range(_MATCHING_PASSES):
        gain = gains(np.append(open_, chosen))[: len(open_)]
        open_ = open_[gain > 0]
        if not len(open_):
            break
        # A pair is chosen if neither of its terms has a better one.
        rank = np.empty(len(open_), np.int64)
        rank[np.argsort(gain[gain > 0] + kinds[open_] / (2.0 * len(one)), kind="stable")] = (
            np.arange(len(open_))
        )
        best = np.full(count, -1)
        np.maximum.at(best, one[open_], rank)
        np.maximum.at(best, other[open_], rank)
        won = open_[(best[one[open_]] == rank) & (best[other[open_]] == rank)]
        taken[one[won]] = taken[other[won]] = True
        chosen, open_ = np.append(chosen, won), open_[~taken[one[open_]] & ~taken[other[open_]]]
    chosen = np.sort(chosen[gains(chosen) > 0])
    return one[chosen], other[chosen], kinds[chosen]
