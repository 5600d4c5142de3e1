"""Rounding and overflow.

Codes travel as doubles, which hold every code of a register exactly. Sums too wide for a double
are first reduced to one that rounds the same way: see `datapath.wide`.
"""

from enum import IntEnum

from apnn_hw.arithmetic.elementwise import Values, ceil, clip, floor, rint, trunc, where
from apnn_hw.errors import InputError, choose, quoted

__all__ = [
    "DITHER_BITS",
    "Overflow",
    "Rounding",
    "fit_code",
    "parse_overflow",
    "parse_rounding",
    "round_code",
    "round_constant",
    "round_stochastic",
]

DITHER_BITS = 16
"""Random bits that one stochastic rounding uses."""


class Rounding(IntEnum):
    HALF_EVEN = 0
    FLOOR = 1
    CEIL = 2
    ZERO = 3
    HALF_UP = 4
    HALF_DOWN = 5
    HALF_AWAY = 6
    HALF_ZERO = 7
    STOCHASTIC = 8


class Overflow(IntEnum):
    SATURATE = 0
    WRAP = 1


def round_code(x: Values, mode: int) -> Values:
    """Round to a whole code by any mode but the stochastic one.

    >>> for mode in list(Rounding)[:8]:
    ...     print(mode.name, [int(round_code(x, mode)) for x in (-3.25, -2.5, 2.5, 3.5)])
    HALF_EVEN [-3, -2, 2, 4]
    FLOOR [-4, -3, 2, 3]
    CEIL [-3, -2, 3, 4]
    ZERO [-3, -2, 2, 3]
    HALF_UP [-3, -2, 3, 4]
    HALF_DOWN [-3, -3, 2, 3]
    HALF_AWAY [-3, -3, 3, 4]
    HALF_ZERO [-3, -2, 2, 3]
    """
    if mode == Rounding.HALF_EVEN:
        return rint(x)
    if mode == Rounding.FLOOR:
        return floor(x)
    if mode == Rounding.CEIL:
        return ceil(x)
    if mode == Rounding.ZERO:
        return trunc(x)
    # Adding a half before cutting would itself round, so ties are found and moved apart.
    above_zero = 0.5 if mode == Rounding.HALF_UP or mode == Rounding.HALF_AWAY else -0.5
    below_zero = 0.5 if mode == Rounding.HALF_UP or mode == Rounding.HALF_ZERO else -0.5
    nearest = rint(x)
    return where(abs(x - nearest) == 0.5, x + where(x < 0.0, below_zero, above_zero), nearest)


def round_stochastic(x: Values, dither: Values) -> Values:
    """floor(x + dither), for a random dither in [0, 1): up with the chance of x's fraction.

    >>> [int(round_stochastic(-1.75, dither)) for dither in (0.0, 0.5, 0.75)]
    [-2, -2, -1]
    """
    nearest = rint(x)
    rest = x - nearest
    return nearest + where(rest >= 1.0 - dither, 1.0, 0.0) - where(rest < -dither, 1.0, 0.0)


def fit_code(code: Values, lowest: float, highest: float, mode: int) -> Values:
    """Bring a whole code into a word's range.

    >>> [int(fit_code(code, -8.0, 7.0, mode)) for mode in Overflow for code in (-9.0, 10.0)]
    [-8, 7, 7, -6]
    """
    if mode == Overflow.SATURATE:
        return clip(code, lowest, highest)
    span = highest - lowest + 1.0
    low_bits = code - span * floor(code * (1.0 / span))
    return where(low_bits > highest, low_bits - span, low_bits)


def round_constant(value: Values, step: Values, lowest: Values, highest: Values) -> Values:
    """Convert a constant to a fixed format's grid and codes: `half_even`, then `saturate`."""
    return clip(rint(value / step), lowest, highest) * step


_VENDOR_ROUNDINGS = {
    "trn": Rounding.FLOOR,
    "trn_zero": Rounding.ZERO,
    "rnd": Rounding.HALF_UP,
    "rnd_zero": Rounding.HALF_ZERO,
    "rnd_min_inf": Rounding.HALF_DOWN,
    "rnd_inf": Rounding.HALF_AWAY,
    "rnd_conv": Rounding.HALF_EVEN,
}
_VENDOR_OVERFLOWS = {"sat": Overflow.SATURATE, "wrap": Overflow.WRAP}
_VENDORS = ("ap", "sc", "ac")  # Vitis HLS, SystemC and Algorithmic C agree on these names.

_ROUNDINGS = {mode.name.lower(): mode for mode in Rounding} | {
    "convergent": Rounding.HALF_EVEN,
    "ceiling": Rounding.CEIL,
    **{f"{v}_{name}": mode for v in _VENDORS for name, mode in _VENDOR_ROUNDINGS.items()},
}
_OVERFLOWS = {mode.name.lower(): mode for mode in Overflow} | {
    f"{v}_{name}": mode for v in _VENDORS for name, mode in _VENDOR_OVERFLOWS.items()
}
_CUTTING = "'floor' (drop the low bits) or 'zero' (toward zero)"
_NEAREST = "'half_even', 'half_up' or 'half_away', by where a tie goes"
_DISPUTED = dict.fromkeys(("trunc", "truncate", "truncation"), _CUTTING) | dict.fromkeys(
    ("nearest", "round", "around"), _NEAREST
)


def parse_rounding(name: object) -> Rounding:
    if isinstance(name, str) and (choices := _DISPUTED.get(name.strip().lower())):
        raise InputError(f"tools disagree on what {quoted(name)} means; use {choices}")
    return _ROUNDINGS[choose(name, _ROUNDINGS, "rounding mode")]


def parse_overflow(name: object) -> Overflow:
    return _OVERFLOWS[choose(name, _OVERFLOWS, "overflow mode")]
