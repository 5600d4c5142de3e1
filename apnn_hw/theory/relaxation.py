"""The θ and β with which e ← (I − θA) e + β (e − e_before) dies out soonest, where A = I − T4.

The classical choice, from the two ends of A's spectrum, is the fastest only in the long run. A
recall is over in a few tens of steps, so here the steps are counted, mode by mode.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from apnn_hw.arrays import Floats

__all__ = ["ErrorModes", "fastest_relaxation"]

_GRID = 16
"""θ and β are multiples of one part in this many, so that few adders multiply by them."""
_STEPS = 128
_BIN = 0.03
"""Modes whose gaps differ by less than this share are counted as one."""
_NO_GAP = 1e-9


@dataclass(frozen=True, eq=False)
class ErrorModes:
    """The starting error under one mask, as modes of A."""

    gaps: Floats
    """Each mode's eigenvalue, 1 − λ."""
    powers: Floats
    """Its share of the mean squared error."""

    @staticmethod
    def of(eigenvalues: Floats, directions: Floats, errors: Floats) -> "ErrorModes":
        """From T4's eigenvectors, a row each. What they leave of the errors has λ = 0."""
        powers = np.mean((errors @ directions.T) ** 2, axis=0) / errors.shape[1]
        rest = max(float(np.mean(errors**2) - powers.sum()), 0.0)
        if len(directions) == errors.shape[1]:
            return ErrorModes(1 - eigenvalues, powers)
        return ErrorModes(np.r_[1 - eigenvalues, 1.0], np.r_[powers, rest])


def fastest_relaxation(
    masks: Sequence[ErrorModes], band: float, largest_gap: float, momentum: float | None
) -> tuple[float, float]:
    """θ and β for the fewest steps, on average, until the rms error stays within the band.

    They are stable for every gap up to the largest. A `momentum` that is given is kept.
    """
    gaps, powers = _binned(masks, largest_gap)
    return _fastest(gaps.tobytes(), powers.tobytes(), band, largest_gap, momentum)


@lru_cache(maxsize=64)  # A precision study goes round up to 31 widths of state.
def _fastest(
    gap_bytes: bytes, power_bytes: bytes, band: float, largest_gap: float, momentum: float | None
) -> tuple[float, float]:
    """A study builds one network in many formats, and this takes longer than all else in that."""
    gaps = np.frombuffer(gap_bytes)
    powers = np.frombuffer(power_bytes).reshape(len(gaps), -1).copy()
    betas = np.arange(_GRID) / _GRID if momentum is None else np.array([momentum])
    limits = 2 * (1 + betas[:, None]) / largest_gap
    thetas = np.floor(limits * np.linspace(0.25, 0.99, 38) * _GRID) / _GRID
    beta, theta = np.unique([np.repeat(betas, thetas.shape[1]), thetas.ravel()], axis=1)[..., None]
    # Noise and rounding stir the fastest mode too, which overshoots most. It must not ring on.
    powers[-1] += (2 * band) ** 2
    error, before = np.ones((2, len(theta), len(gaps)))
    squares = np.empty((_STEPS, len(theta), powers.shape[1]))
    for step in range(_STEPS):
        squares[step] = error**2 @ powers
        error, before = (1 + beta - theta * gaps) * error - beta * before, error
    # In octaves above the band, the largest error that is still to come.
    octaves = np.log2(np.maximum.accumulate(squares[::-1])[::-1] / band**2 + 1e-30) / 2
    rate = np.maximum(octaves[_STEPS // 2] - octaves[-1], 1e-12) / (_STEPS // 2)
    steps = np.clip(2 * octaves + 0.5, 0, 1).sum(axis=0) + np.maximum(octaves[-1], 0) / rate
    # Nearly singular masks take for ever whatever is chosen, and must not outweigh the rest.
    most = np.maximum(4 * _STEPS, 4 * np.median(steps, axis=1, keepdims=True))
    best = np.minimum(steps, most).mean(axis=1).argmin()
    return float(theta[best, 0]), float(beta[best, 0])


def _binned(masks: Sequence[ErrorModes], largest_gap: float) -> tuple[Floats, Floats]:
    """Gaps in rising order, and the power of each under each mask. A mode with none never moves."""
    owners = np.repeat(np.arange(len(masks)), [len(modes.gaps) for modes in masks])
    gaps = np.concatenate([modes.gaps for modes in masks]).clip(_NO_GAP, largest_gap)
    bins, which = np.unique(
        np.r_[np.rint(np.log(gaps / largest_gap) / _BIN), 0], return_inverse=True
    )
    powers = np.zeros((len(bins), len(masks)))
    moving = np.concatenate([modes.powers for modes in masks]) * (gaps > _NO_GAP)
    np.add.at(powers, (which[:-1], owners), moving)
    return largest_gap * np.exp(bins * _BIN), powers
