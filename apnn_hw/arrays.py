"""Short names for the array types that the package passes around, and grouping their rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Bools", "Floats", "Ints", "alike", "distinct", "evenly", "extremes", "row_blocks"]

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def row_blocks(height: int, width: int) -> list[slice]:
    """Slices of a table's rows that take about 16 MB each. A table with no rows has one too."""
    step = max(2**21 // max(width, 1), 1)
    return [slice(first, first + step) for first in range(0, max(height, 1), step)]


def extremes(values: ArrayLike) -> Floats:
    """The least and the greatest of the values and 0, found without a copy. NaN makes both NaN."""
    return np.array([np.min(values, initial=0.0), np.max(values, initial=0.0)])


def alike(rows: NDArray[Any]) -> list[Ints]:
    """The indices of the rows that share each distinct value, in order of first appearance."""
    groups: dict[bytes, list[int]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(row.tobytes(), []).append(index)
    return [np.array(indices) for indices in groups.values()]


def distinct(rows: NDArray[Any]) -> NDArray[Any]:
    """Each different row once, in order of first appearance."""
    return rows[[indices[0] for indices in alike(rows)]]


def evenly(count: int, most: int) -> Ints:
    """Up to `most` of the indices below `count`, evenly spread from the first to the last.

    >>> evenly(10, 4).tolist(), evenly(2, 4).tolist()
    ([0, 3, 6, 9], [0, 1])
    """
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)
