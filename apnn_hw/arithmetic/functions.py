"""A neuron's functions, and the lookup tables that stand for them in hardware."""

from enum import IntEnum

import numpy as np

from apnn_hw.arithmetic.elementwise import Values
from apnn_hw.arithmetic.formats import Format
from apnn_hw.arrays import Floats, Ints

__all__ = ["Function", "apply_function", "apply_functions", "function_table"]


class Function(IntEnum):
    IDENTITY = 0
    SIGN = 1
    SIGMOID = 2
    TANH = 3
    EXP = 4
    COS_HALF_PI = 5
    SQUARE = 6
    SIN_HALF_PI = 7
    CUBE = 8
    RELU = 9
    ABS = 10
    GAUSSIAN = 11

    @property
    def needs_table(self) -> bool:
        return self > Function.SIGN


def apply_function(function: int, u: Values) -> Values:
    """The function's value in double precision."""
    if function == Function.SIGN:
        return 2.0 * (u >= 0.0) - 1.0
    if function == Function.SIGMOID:
        return 1.0 / (1.0 + np.exp(-u))
    if function == Function.TANH:
        return np.tanh(u)
    if function == Function.EXP:
        return np.exp(u)
    if function == Function.COS_HALF_PI:
        return np.cos(np.pi * u / 2.0)
    if function == Function.SQUARE:
        return u * u
    if function == Function.SIN_HALF_PI:
        return np.sin(np.pi * u / 2.0)
    if function == Function.CUBE:
        return u * u * u
    if function == Function.RELU:
        return np.maximum(u, 0.0)
    if function == Function.ABS:
        return np.abs(u)
    if function == Function.GAUSSIAN:
        return np.exp(-u * u)
    return u


def apply_functions(functions: Ints, sums: Floats) -> Floats:
    """Apply to each column of sums its own function."""
    values = np.empty_like(sums)
    for function in set(functions.tolist()):
        values[:, functions == function] = apply_function(function, sums[:, functions == function])
    return values


def function_table(function: Function, address: Format) -> Floats:
    """The function at every address from the lowest up, before conversion to the state format.

    >>> function_table(Function.SQUARE, Format(True, 2, 1)).tolist()
    [1.0, 0.25, 0.0, 0.25]
    """
    addresses = np.arange(address.lowest_code, address.highest_code + 1) * address.step
    with np.errstate(over="ignore"):
        return np.asarray(apply_function(function, addresses))
