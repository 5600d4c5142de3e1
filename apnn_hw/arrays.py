"""Short names for the array types that the package passes around, and grouping their rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Bools", "Floats", "Ints", "alike"]

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def alike(rows: NDArray[Any]) -> list[Ints]:
    """The indices of the rows that share each distinct value, in order of first appearance."""
    groups: dict[bytes, list[int]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(row.tobytes(), []).append(index)
    return [np.array(indices) for indices in groups.values()]
