"""The inner loops of a dense bank, in portable LLVM vector IR.

Each keeps the sums of a `GROUP` of PEs in registers while it passes once over the ports. Their
operands are tuples, which start with the rows `out` and `start`: out = start + Σ weight × port.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from apnn_hw.datapath.shared import element_pointer
from apnn_hw.datapath.vectors import fused_multiply_add, splat, vector_of

__all__ = [
    "CHANGES_GROUP",
    "GROUP",
    "sum_both",
    "sum_changes",
    "sum_doubles",
    "sum_pairs",
    "sum_scattered_changes",
    "sum_words",
]


def _has_wide_registers() -> bool:
    features = config.CPU_FEATURES
    return "+avx512bw" in (
        binding.get_host_cpu_features().flatten() if features is None else features
    )


GROUP = 8 if _has_wide_registers() else 2
CHANGES_GROUP = max(GROUP, 4)
"""Sums that stay integers take half as many registers."""
_DOUBLE, _I16, _I32, _I64 = ir.DoubleType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)


class _Sums:
    """Emits the running sums of a group."""

    group = GROUP

    def __init__(self, builder: Any, width: int, operands: Any) -> None:
        self.builder, self.width, self.vector = builder, width, vector_of(_DOUBLE, width)
        self.out, self.start, self.weights, *self.rest = cgutils.unpack_tuple(builder, operands)
        self.sums = [cgutils.alloca_once_value(builder, self.first(pe)) for pe in range(self.group)]

    def load(self, base: Any, element: Any, index: Any) -> Any:
        index = _I64(index) if isinstance(index, int) else index
        return self.builder.load(element_pointer(self.builder, base, element, index), align=4)

    def add_port(self, port: Any) -> None:
        b = self.builder
        for pe, total in enumerate(self.sums):
            link = b.add(b.mul(port, _I64(self.group)), _I64(pe))
            value = self.value(port, link)
            weight = self.load(self.weights, getattr(value.type, "element", value.type), link)
            b.store(self.added(b.load(total), splat(b, weight, self.width), value), total)

    def finish(self) -> None:
        b = self.builder
        for pe, total in enumerate(self.sums):
            last = self.last(pe, b.load(total))
            b.store(last, element_pointer(b, self.out, last.type, _I64(pe)), align=4)

    # In doubles, and in port order. The other operands are `values` and each port's row there.

    def first(self, pe: int) -> Any:
        return self.load(self.start, self.vector, pe)

    def value(self, port: Any, link: Any) -> Any:
        values, rows = self.rest
        return self.load(values, self.vector, self.builder.sext(self.load(rows, _I32, port), _I64))

    def added(self, total: Any, weight: Any, value: Any) -> Any:
        return fused_multiply_add(self.builder, weight, value, total)

    def last(self, pe: int, total: Any) -> Any:
        return total


class _WordSums(_Sums):
    """In wrapping 32-bit integers.

    The other operands are the panel of packed codes, and a factor and an addend for each PE,
    which turn its integer sum into a value.
    """

    def first(self, pe: int) -> Any:
        return vector_of(_I32, self.width)(None)

    def value(self, port: Any, link: Any) -> Any:
        return self.load(self.rest[0], vector_of(_I32, self.width), port)

    def added(self, total: Any, weight: Any, value: Any) -> Any:
        return self.builder.add(total, self.builder.mul(weight, value))

    def last(self, pe: int, total: Any) -> Any:
        b, scales = self.builder, self.rest[1]
        factor, addend = (
            splat(b, self.load(scales, _DOUBLE, 2 * pe + k), self.width) for k in (0, 1)
        )
        before = b.fadd(self.load(self.start, self.vector, pe), addend)
        return fused_multiply_add(b, b.sitofp(total, self.vector), factor, before)


class _PairSums(_WordSums):
    """The same, with two ports' 16-bit codes in each word."""

    def added(self, total: Any, weight: Any, value: Any) -> Any:
        # LLVM turns this widen, multiply and add of neighbours into one instruction where it can.
        b, count = self.builder, 2 * self.width
        halves, widened = ir.VectorType(_I16, count), ir.VectorType(_I32, count)
        products = b.mul(*(b.sext(b.bitcast(words, halves), widened) for words in (value, weight)))
        picks = (ir.VectorType(_I32, self.width)(list(range(k, count, 2))) for k in (0, 1))
        even, odd = (b.bitcast(b.shuffle_vector(products, products, p), total.type) for p in picks)
        return b.add(total, b.add(even, odd))


class _ChangeSums(_PairSums):
    """The same, left as `Integers`. They ignore `start`, and the other operand is the panel."""

    group = CHANGES_GROUP

    def last(self, pe: int, total: Any) -> Any:
        return total


class _ScatteredChangeSums(_ChangeSums):
    """The same, with a last operand that says which row of the panel each weight multiplies."""

    def value(self, port: Any, link: Any) -> Any:
        return super().value(self.builder.sext(self.load(self.rest[1], _I32, link), _I64), link)


def _one_pass(operands: list[Any], *kinds: type[_Sums]) -> Any:
    """An intrinsic's signature and code, for some kinds of sums over the same ports."""

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        width = operands[0][0].width
        groups = [kind(builder, width, own) for kind, own in zip(kinds, arguments[1:], strict=True)]
        with cgutils.for_range(builder, arguments[0]) as loop:
            for group in groups:
                group.add_port(loop.index)
        for group in groups:
            group.finish()

    return types.none(types.int64, *operands), emit


@intrinsic
def sum_doubles(typing: Any, ports: Any, doubles: Any) -> Any:
    return _one_pass([doubles], _Sums)


@intrinsic
def sum_words(typing: Any, ports: Any, words: Any) -> Any:
    return _one_pass([words], _WordSums)


@intrinsic
def sum_pairs(typing: Any, pairs: Any, words: Any) -> Any:
    return _one_pass([words], _PairSums)


@intrinsic
def sum_both(typing: Any, ports: Any, doubles: Any, words: Any) -> Any:
    """Doubles and integers use different parts of a CPU, so together they take less time."""
    return _one_pass([doubles, words], _Sums, _WordSums)


@intrinsic
def sum_changes(typing: Any, pairs: Any, integers: Any) -> Any:
    return _one_pass([integers], _ChangeSums)


@intrinsic
def sum_scattered_changes(typing: Any, pairs: Any, integers: Any) -> Any:
    return _one_pass([integers], _ScatteredChangeSums)
