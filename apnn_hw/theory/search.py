"""Searching whole numbers for the first that passes a dear test."""

from collections.abc import Callable

__all__ = ["first_passing"]


def first_passing(low: int, high: int, passes: Callable[[int], bool], resolution: float = 0) -> int:
    """A size that passes just above one that fails, given that `low` fails and `high` passes."""
    while high - low > max(1, resolution * high):
        middle = (low + high) // 2
        low, high = (low, middle) if passes(middle) else (middle, high)
    return high
