"""The inner loops of a dense bank, in portable LLVM vector IR.

Each keeps the sums of a `GROUP` of PEs in registers while it passes once over the ports.
"""

from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from apnn_hw.datapath.lanes import fused_multiply_add, splat, vector_of
from apnn_hw.datapath.shared import element_pointer

__all__ = ["GROUP", "add_integer_products", "add_products", "pack_pair", "pack_word"]


def _has_wide_registers() -> bool:
    features = config.CPU_FEATURES
    return "+avx512bw" in (
        binding.get_host_cpu_features().flatten() if features is None else features
    )


GROUP = 8 if _has_wide_registers() else 2
_DOUBLE, _I16, _I32, _I64 = ir.DoubleType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)


def _load(builder: Any, base: Any, element: Any, index: Any, plus: int = 0) -> Any:
    place = element_pointer(builder, base, element, builder.add(index, _I64(plus)))
    return builder.load(place, align=4)


def _store(builder: Any, base: Any, row: int, value: Any) -> None:
    builder.store(value, element_pointer(builder, base, value.type, _I64(row)), align=4)


def _unused(*_: Any) -> None:
    """Integers are never planned for a single lane."""


def _indices(values: Any) -> Any:
    values = list(values)
    return ir.VectorType(_I32, len(values))(values)


@intrinsic
def add_products(
    typing: Any, out: Any, start: Any, weights: Any, values: Any, rows: Any, ports: Any
) -> Any:
    """out[pe] = start[pe] + Σ weights[port, pe] × values[rows[port]], in port order."""
    width = out.width
    lanes = vector_of(_DOUBLE, width)

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        out, start, weights, values, rows, ports = arguments
        sums = [
            cgutils.alloca_once_value(builder, _load(builder, start, lanes, _I64(pe)))
            for pe in range(GROUP)
        ]
        with cgutils.for_range(builder, ports) as loop:
            row = builder.sext(_load(builder, rows, _I32, loop.index), _I64)
            value = _load(builder, values, lanes, row)
            first = builder.mul(loop.index, _I64(GROUP))
            for pe, total in enumerate(sums):
                weight = splat(builder, _load(builder, weights, _DOUBLE, first, pe), width)
                builder.store(
                    fused_multiply_add(builder, weight, value, builder.load(total)), total
                )
        for pe, total in enumerate(sums):
            _store(builder, out, pe, builder.load(total))

    return types.none(out, start, weights, values, rows, types.int64), emit


@intrinsic
def pack_pair(typing: Any, panel: Any, pair: Any, even: Any, odd: Any) -> Any:
    """Store two ports' codes side by side, as 16-bit integers."""
    words = ir.VectorType(_I32, panel.width)

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        panel, pair, even, odd = arguments
        low = builder.and_(builder.fptosi(even, words), words([0xFFFF] * words.count))
        high = builder.shl(builder.fptosi(odd, words), words([16] * words.count))
        builder.store(builder.or_(low, high), element_pointer(builder, panel, words, pair), align=4)

    return types.none(panel, types.int64, even, odd), emit if panel.width > 1 else _unused


@intrinsic
def pack_word(typing: Any, panel: Any, word: Any, code: Any) -> Any:
    """Store one port's codes as 32-bit integers."""
    words = vector_of(_I32, panel.width)

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        place = element_pointer(builder, arguments[0], words, arguments[1])
        builder.store(builder.fptosi(arguments[2], words), place, align=4)

    return types.none(panel, types.int64, code), emit


def _multiply_pairs(builder: Any, codes: Any, weights: Any) -> Any:
    """LLVM turns this widen, multiply and add of neighbours into one instruction where it can."""
    count = 2 * codes.type.count
    halves, widened = ir.VectorType(_I16, count), ir.VectorType(_I32, count)
    x, y = (builder.sext(builder.bitcast(words, halves), widened) for words in (codes, weights))
    products = builder.mul(x, y)
    even, odd = (_indices(range(first, count, 2)) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, half) for half in (even, odd)))


@intrinsic
def add_integer_products(
    typing: Any, out: Any, start: Any, operands: Any, scales: Any, paired: Any
) -> Any:
    """The same sums over packed words, in 32-bit integers that the plan has proved wide enough.

    `operands` are the weights, the panel and its length. `scales` has a factor and an addend for
    each PE, which turn its integer sum into a value.
    """
    width = out.width
    lanes, words = ir.VectorType(_DOUBLE, width), ir.VectorType(_I32, width)

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        out, start, operands, scales, paired = arguments
        weights, panel, length = cgutils.unpack_tuple(builder, operands)
        sums = [cgutils.alloca_once_value(builder, words(None)) for _ in range(GROUP)]

        def add_up(multiply: Any) -> None:
            with cgutils.for_range(builder, length) as loop:
                codes = _load(builder, panel, words, loop.index)
                first = builder.mul(loop.index, _I64(GROUP))
                for pe, total in enumerate(sums):
                    weight = splat(builder, _load(builder, weights, _I32, first, pe), width)
                    builder.store(builder.add(builder.load(total), multiply(codes, weight)), total)

        with builder.if_else(paired) as (in_pairs, singly):
            with in_pairs:
                add_up(partial(_multiply_pairs, builder))
            with singly:
                add_up(builder.mul)
        for pe, total in enumerate(sums):
            factor, addend = (
                splat(builder, _load(builder, scales, _DOUBLE, _I64(2 * pe + k)), width)
                for k in (0, 1)
            )
            before = builder.fadd(_load(builder, start, lanes, _I64(pe)), addend)
            whole = builder.sitofp(builder.load(total), lanes)
            _store(builder, out, pe, fused_multiply_add(builder, whole, factor, before))

    return types.none(out, start, operands, scales, types.boolean), emit if width > 1 else _unused
