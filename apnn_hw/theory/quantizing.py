"""Rounding weights so that their errors cancel on the states that the circuit really holds.

Each error is pushed onto the weights that are still to be rounded, as in GPTQ (Frantar and
others, 2022). The loop's weights go first. The others can cancel their errors exactly, and so
come out as T3 = (I − T4q) W.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from apnn_hw.arithmetic.formats import MOST_FRACTION_BITS
from apnn_hw.arithmetic.rounding import round_constant
from apnn_hw.arrays import Floats, Ints

__all__ = ["CodePrice", "Rounded", "Rounder"]

CodePrice = Callable[[Ints], Floats]
"""For each code, the mean squared error of a sum that is worth as much as its hardware."""

_COLUMNS_AT_ONCE = 32
_SHIFTS = np.array([0, -1, 1])
"""Binary points to try: the finest that fits, one with room to compensate, and one that clips."""


@dataclass(frozen=True)
class Rounded:
    weights: Floats
    fraction_bits: Ints
    """By receiver and block."""


class Rounder:
    """Rounds one matrix to any width, with a binary point for each receiver and block.

    Args:
        weights: A row for each receiver. Zeros stay zeros.
        hessian: The mean product of each pair of sources; positive definite.
        block_of: Each source's block. Blocks are rounded in the order of their numbers.
    """

    def __init__(self, weights: Floats, hessian: Floats, block_of: Ints) -> None:
        self.weights, self.hessian, self.block_of = weights, hessian, block_of
        order = _rounding_order(hessian, block_of)
        alike: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(weights.any(axis=1)).tolist():
            alike.setdefault(np.packbits(weights[row] != 0).tobytes(), []).append(row)
        self._groups = [(rows, order[weights[rows[0], order] != 0]) for rows in alike.values()]

    def rounded(self, bits: int, scales: Floats, price: CodePrice | None = None) -> Rounded:
        """Signed codes. Each block is first multiplied by its scale, and later ones make up.

        With a `price`, a weight takes a cheaper code than the nearest wherever that pays.
        """
        points = np.full((len(self.weights), len(scales)), bits - 1)
        rounded = Rounded(np.zeros(self.weights.shape), points)
        for rows, sources in self._groups:
            # With H = U Uᵀ and U upper triangular, an error e in the weights costs ‖e U‖².
            backwards = self.hessian[np.ix_(sources[::-1], sources[::-1])]
            upper = np.linalg.cholesky(backwards)[::-1, ::-1]
            wanted = self.weights[np.ix_(rows, sources)]
            values, own = np.zeros_like(wanted), self.block_of[sources]
            for block in np.unique(own).tolist():
                start, stop = np.searchsorted(own, [block, block + 1])
                inner = upper[start:stop, start:stop]
                owed = (wanted - values)[:, :start] @ upper[:start, start:stop]
                best = wanted[:, start:stop]
                if start:
                    best = best + np.linalg.solve(inner.T, owed.T).T
                values[:, start:stop], points[rows, block] = _block(
                    best * scales[block], inner, bits, price
                )
            rounded.weights[np.ix_(rows, sources)] = values
        return rounded


def _rounding_order(hessian: Floats, block_of: Ints) -> Ints:
    """Block by block, chosen from the back: nothing makes up for the last source's error."""
    left, order = np.diag(hessian).copy(), np.empty(len(hessian), np.int64)
    factors, waiting = np.empty_like(hessian), block_of.copy()
    for step in range(len(order)):
        chosen = order[-1 - step] = np.where(waiting == waiting.max(), left, np.inf).argmin()
        waiting[chosen] = -1
        column = hessian[chosen] - factors[:step, chosen] @ factors[:step]
        factors[step] = column / np.sqrt(left[chosen])
        left = np.maximum(left - factors[step] ** 2, 1e-14 * left)
    return order


def _cheapest(aims: Floats, stiffness: Floats, bits: int, price: CodePrice) -> Floats:
    """The codes with the least price and error, among the nearest multiples of each power of 2."""
    units = 2.0 ** np.arange(bits)[:, None]
    codes = np.r_[np.floor(aims / units) * units, np.ceil(aims / units) * units]
    codes = codes.clip(-(2.0 ** (bits - 1)), 2.0 ** (bits - 1) - 1)
    costs = (stiffness * (aims - codes)) ** 2 + price(codes.astype(np.int64))
    return np.asarray(codes[costs.argmin(axis=0), np.arange(len(aims))])


def _block(
    weights: Floats, upper: Floats, bits: int, price: CodePrice | None
) -> tuple[Floats, Ints]:
    """Round at each binary point, and keep each receiver's best."""
    highest = 2.0 ** (bits - 1) - 1
    peaks = np.abs(weights).max(axis=1)
    finest = np.floor(np.log2((highest + 0.5) / np.where(peaks > 1e-12, peaks, 1.0)))
    points = np.clip(finest + _SHIFTS[:, None], -MOST_FRACTION_BITS, MOST_FRACTION_BITS)
    steps = 2.0 ** -points.ravel()
    wanted = np.tile(weights.T, len(_SHIFTS))
    values, errors = np.empty_like(wanted), np.empty_like(wanted)
    shares = np.ascontiguousarray((upper / np.diag(upper)).T)
    for first in range(0, len(upper), _COLUMNS_AT_ONCE):
        some = slice(first, first + _COLUMNS_AT_ONCE)
        aims = wanted[some] + shares[some, :first] @ errors[:first]
        for column, aim in enumerate(aims, first):
            aim = aim + shares[column, first:column] @ errors[first:column]
            if price:
                stiffness = upper[column, column] * steps
                values[column] = steps * _cheapest(aim / steps, stiffness, bits, price)
            else:
                values[column] = round_constant(aim, steps, -highest - 1, highest)
            errors[column] = wanted[column] - values[column]
    costs = (upper.T @ errors) ** 2 + (price((values / steps).astype(np.int64)) if price else 0)
    best = costs.sum(axis=0).reshape(points.shape).argmin(axis=0)
    rows = np.arange(len(weights))
    return values.T[best * len(rows) + rows] + 0.0, points[best, rows].astype(np.int64)
