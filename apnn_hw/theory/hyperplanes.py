"""The geometry of hidden neurons f(w·x + b), after Reed and Marks, Neural Smithing (1999), §3.1.

Such a neuron is constant on hyperplanes normal to w, and its boundary is the one where w·x + b = 0.
"""

from dataclasses import dataclass

import numpy as np

from apnn_hw.arrays import Floats

__all__ = ["Hyperplanes", "through_the_data"]

_SCATTER = 0.3
"""Few patterns have few pairs, so each direction is also turned at random by about this share."""


@dataclass(frozen=True, eq=False)
class Hyperplanes:
    """A row of weights and a bias for each neuron. A neuron with no weights has NaN for all."""

    weights: Floats
    bias: Floats

    @property
    def steepness(self) -> Floats:
        """‖w‖: the slope across the boundary is this times the function's own."""
        lengths = np.linalg.norm(self.weights, axis=1)
        return np.where(lengths > 0, lengths, np.nan)

    @property
    def normals(self) -> Floats:
        return self.weights / self.steepness[:, None]

    def distances(self, point: Floats) -> Floats:
        """How far each boundary lies from a point, along its normal."""
        return -(self.weights @ point + self.bias) / self.steepness

    def angles_degrees(self, other: "Hyperplanes") -> Floats:
        chords = np.linalg.norm(self.normals - other.normals, axis=1)
        return np.asarray(np.degrees(2 * np.arcsin(np.minimum(chords / 2, 1))))


def through_the_data(points: Floats, count: int, steepness: float, seed: int) -> Hyperplanes:
    """Random boundaries that each cut the points. A larger `count` keeps the earlier ones.

    Each is oriented along the line between two different points, and crosses the middle half of
    that line. Its sum has the standard deviation `steepness` over the points, not all alike.
    """
    distinct = np.unique(points, axis=0)
    choices, turns = np.random.default_rng(seed).spawn(2)
    first, other, along = choices.random((count, 3)).T
    starts = (first * len(distinct)).astype(int)
    ends = (starts + 1 + (other * (len(distinct) - 1)).astype(int)) % len(distinct)
    lines = distinct[ends] - distinct[starts]
    scatter = turns.standard_normal(lines.shape) * points.std(axis=0)
    weights = _unit(lines) + _SCATTER * _unit(scatter)
    weights *= steepness / (points @ weights.T).std(axis=0)[:, None]
    crossings = distinct[starts] + lines * (0.25 + along[:, None] / 2)
    return Hyperplanes(weights, -np.sum(weights * crossings, axis=1))


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
