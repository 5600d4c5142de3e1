"""What the steps of a firing share: who is firing, their random draws, and overflow counts."""

from apnn_hw.arithmetic.draws import extend_key, normal, uniform
from apnn_hw.arithmetic.elementwise import floor, where
from apnn_hw.arithmetic.rounding import (
    DITHER_BITS,
    Overflow,
    Rounding,
    round_code,
    round_stochastic,
)
from apnn_hw.datapath.jit import inlined, subroutine
from apnn_hw.datapath.layout import Datapath, Site
from apnn_hw.datapath.shared import Record, each_run, width_of
from apnn_hw.datapath.vectors import Vector

__all__ = [
    "count_overflows",
    "draw_dither",
    "draw_key",
    "draw_normal",
    "has_usual_modes",
    "is_closed",
    "is_firing",
    "modes_of",
    "round_by_mode",
]

_SITES = len(Site)


@inlined
def is_closed(dp: Datapath, neuron: int) -> Vector:
    return dp.clamps[neuron] == dp.clamps[neuron]


@inlined
def is_firing(dp: Datapath, layer: Record, neuron: int) -> Vector:
    """The runs in which a PE really fires. In the others, its result is thrown away."""
    return ~is_closed(dp, neuron) | layer.fires_while_clamped


@subroutine
def count_overflows(dp: Datapath, bank: Record, pe: int, site: int, counts: Vector) -> None:
    counted = is_firing(dp, dp.layers[bank.layer], dp.pes[bank.first_pe + pe].neuron)
    counted &= dp.horizon_ps[0] >= dp.now_ps
    dp.overflows[bank.layer * _SITES + site] += where(counted, counts, 0.0)


@inlined
def draw_key(dp: Datapath, place: int, element: int, purpose: int, count: int) -> int:
    key: int = extend_key(extend_key(extend_key(dp.keys[place], element), purpose), count)
    return key


@subroutine
def draw_normal(dp: Datapath, neuron: int, purpose: int) -> Vector:
    """A PE fires at most once in a picosecond, so the time serves as the draw's count."""
    draws = each_run(dp.scratch, 0)
    for place in range(width_of(dp)):
        draws[place] = normal(draw_key(dp, place, neuron, purpose, dp.now_ps))
    return dp.scratch[0]


@subroutine
def draw_dither(dp: Datapath, neuron: int, purpose: int) -> Vector:
    draws = each_run(dp.scratch, 0)
    for place in range(width_of(dp)):
        draws[place] = uniform(draw_key(dp, place, neuron, purpose, dp.now_ps))
    return floor(dp.scratch[0] * 2.0**DITHER_BITS) * 2.0**-DITHER_BITS


@inlined
def has_usual_modes(dp: Datapath, layer: Record) -> bool:
    """Whether a layer rounds and overflows as by default, and nobody counts how often.

    Callers pass the answer on as a constant, so that the usual case compiles to a loop of its own.
    """
    is_default = layer.rounding == Rounding.HALF_EVEN and layer.overflow == Overflow.SATURATE
    return is_default and not dp.counting


@inlined
def modes_of(layer: Record, is_usual: bool) -> tuple[int, int]:
    if is_usual:
        return Rounding.HALF_EVEN.value, Overflow.SATURATE.value
    return layer.rounding, layer.overflow


@inlined
def round_by_mode(dp: Datapath, code: Vector, mode: int, neuron: int, purpose: int) -> Vector:
    if mode == Rounding.STOCHASTIC:
        return round_stochastic(code, draw_dither(dp, neuron, purpose))
    return round_code(code, mode)
