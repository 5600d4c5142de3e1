"""The inner loops of a dense bank, in portable LLVM vector IR.

Each keeps the sums of a `GROUP` of PEs in registers while it passes once over the ports.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from apnn_hw.datapath.lanes import fused_multiply_add, splat, vector_of
from apnn_hw.datapath.shared import element_pointer

__all__ = ["GROUP", "add_paired_products", "add_products", "pack_pair"]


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
    """Pairs are never planned for a single lane."""


def _indices(values: Any) -> Any:
    values = list(values)
    return ir.VectorType(_I32, len(values))(values)


@intrinsic  # type: ignore[untyped-decorator]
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


@intrinsic  # type: ignore[untyped-decorator]
def pack_pair(typing: Any, panel: Any, pair: Any, even: Any, odd: Any) -> Any:
    """Store two ports' codes side by side, as 16-bit integers."""
    words = ir.VectorType(_I32, panel.width)

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        panel, pair, even, odd = arguments
        low = builder.and_(builder.fptosi(even, words), words([0xFFFF] * words.count))
        high = builder.shl(builder.fptosi(odd, words), words([16] * words.count))
        builder.store(builder.or_(low, high), element_pointer(builder, panel, words, pair), align=4)

    return types.none(panel, types.int64, even, odd), emit if panel.width > 1 else _unused


@intrinsic  # type: ignore[untyped-decorator]
def add_paired_products(
    typing: Any, out: Any, start: Any, weights: Any, panel: Any, pairs: Any, scales: Any
) -> Any:
    """The same sums over packed pairs, in 32-bit integers that the plan has proved wide enough.

    LLVM turns the widen, multiply and add of neighbours into one instruction where there is one.
    `scales` has a factor and an addend for each PE, which turn its integer sum into a value.
    """
    width = out.width
    lanes, words = ir.VectorType(_DOUBLE, width), ir.VectorType(_I32, width)
    halves, widened = ir.VectorType(_I16, 2 * width), ir.VectorType(_I32, 2 * width)
    evens, odds = _indices(range(0, 2 * width, 2)), _indices(range(1, 2 * width, 2))

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        out, start, weights, panel, pairs, scales = arguments
        sums = [cgutils.alloca_once_value(builder, words(None)) for _ in range(GROUP)]
        with cgutils.for_range(builder, pairs) as loop:
            codes = builder.sext(_load(builder, panel, halves, loop.index), widened)
            first = builder.mul(loop.index, _I64(GROUP))
            for pe, total in enumerate(sums):
                pair = splat(builder, _load(builder, weights, _I32, first, pe), width)
                products = builder.mul(codes, builder.sext(builder.bitcast(pair, halves), widened))
                even, odd = (builder.shuffle_vector(products, products, m) for m in (evens, odds))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        for pe, total in enumerate(sums):
            factor, addend = (
                splat(builder, _load(builder, scales, _DOUBLE, _I64(2 * pe + k)), width)
                for k in (0, 1)
            )
            before = builder.fadd(_load(builder, start, lanes, _I64(pe)), addend)
            whole = builder.sitofp(builder.load(total), lanes)
            _store(builder, out, pe, fused_multiply_add(builder, whole, factor, before))

    return types.none(
        out, start, weights, panel, types.int64, scales
    ), emit if width > 1 else _unused
