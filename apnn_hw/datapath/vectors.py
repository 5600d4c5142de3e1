"""Vectors: one double for each of several runs, held in vector registers.

Compiled code treats a vector as a number. Arithmetic, comparisons and `arithmetic.elementwise` act
on all runs at once, and a scalar spreads over them. Everything lowers to portable LLVM IR, so it
works on any CPU. A vector of width 1 is a plain double, so one kernel serves single runs too.
`Integers` are the same with a wrapping 32-bit integer for each run.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from apnn_hw.arithmetic import elementwise

__all__ = [
    "Integers",
    "IntegersType",
    "Vector",
    "VectorType",
    "any_run",
    "as_doubles",
    "as_integers",
    "differing_bits",
    "every_run",
    "fused_multiply_add",
    "in_pairs",
    "multiply_add",
    "splat",
    "spread",
    "square_root",
    "vector_of",
]

Vector: TypeAlias = Any
Integers: TypeAlias = Any
_DOUBLE, _BIT, _I32 = ir.DoubleType(), ir.IntType(1), ir.IntType(32)


class VectorType(types.Type):
    """Numba's type for `width` doubles, or for the mask that comparing them gives."""

    def __init__(self, width: int, *, mask: bool = False) -> None:
        self.width, self.mask = width, mask
        super().__init__(f"{'Mask' if mask else 'Vector'}{width}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        scalar = types.Boolean if self.mask else types.Number
        return Conversion.safe if isinstance(other, scalar) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.can_convert_from(context, other) else None


class IntegersType(types.Type):
    """Numba's type for `width` integers of 32 bits."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Integers{width}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Integer) else None


def vector_of(element: Any, width: int) -> Any:
    """The IR type of vectors. One run is a plain scalar: LLVM miscompiles vectors of one bit."""
    return ir.VectorType(element, width) if width > 1 else element


def _width(value: Any) -> int:
    return int(getattr(value.type, "count", 1))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector_of(_BIT if vector.mask else _DOUBLE, vector.width))


@register_model(IntegersType)
class _IntegersModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: IntegersType) -> None:
        super().__init__(manager, vector, vector_of(_I32, vector.width))


def splat(builder: Any, scalar: Any, width: int) -> Any:
    """IR for a vector that repeats a scalar."""
    if width == 1:
        return scalar
    empty = ir.VectorType(scalar.type, width)(ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_I32, width)(None))


@lower_cast(types.Number, VectorType)
@lower_cast(types.Boolean, VectorType)
def _spread_scalar(context: Any, builder: Any, source: Any, vector: VectorType, value: Any) -> Any:
    element = types.boolean if vector.mask else types.float64
    return splat(builder, context.cast(builder, value, source, element), vector.width)


@lower_cast(types.Integer, IntegersType)
def _spread_integer(context: Any, builder: Any, source: Any, vector: Any, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, source, types.int32), vector.width)


def _define(function: Any, takes: str, gives: str, emit: Callable[..., Any]) -> None:
    """Teach Numba a function of vectors.

    In its types, V is a vector, I integers, M a mask and B a bool.
    """
    classes = [IntegersType if letter == "I" else VectorType for letter in takes]

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            width = next((a.width for a in arguments if isinstance(a, classes[-1])), None)
            has_integers = any(isinstance(a, IntegersType) for a in arguments)
            if width is None or len(arguments) != len(takes) or has_integers != ("I" in takes):
                return None
            spelt = {"V": VectorType(width), "M": VectorType(width, mask=True)}
            spelt |= {"I": IntegersType(width), "B": types.boolean}
            return signature(spelt[gives], *(spelt[letter] for letter in takes))

    infer_global(function, types.Function(Template))
    lower_builtin(function, *classes)(
        lambda context, builder, _, arguments: emit(builder, *arguments)
    )


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*operands)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        vector = operands[0].type
        kind = ir.FunctionType(vector, [vector] * len(operands))
        count, element = _width(operands[0]), getattr(vector, "element", vector)
        full_name = f"llvm.{name}.{f'v{count}' * (count > 1)}{element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, kind, full_name)
        return builder.call(function, operands)

    return emit


fused_multiply_add = _llvm("fmuladd")
"""IR for `multiply_add`."""


def _compare(sign: str) -> Callable[..., Any]:
    if sign == "!=":  # As in Python, NaN differs from everything.
        return lambda builder, x, y: builder.fcmp_unordered(sign, x, y)
    return lambda builder, x, y: builder.fcmp_ordered(sign, x, y)


def _pick(sign: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(sign, x, y), x, y)


def _compare_bits(sign: str, bits: int) -> Callable[..., Any]:
    def emit(builder: Any, mask: Any) -> Any:
        word = ir.IntType(_width(mask))
        return builder.icmp_unsigned(sign, builder.bitcast(mask, word), word(bits))

    return emit


def _count_differing_bits(builder: Any, x: Any, y: Any, within: Any) -> Any:
    """Few CPUs convert vectors to 64-bit integers. But from 2⁵² up, a double's low bits are one."""

    def low_bits(value: Any, offset: float) -> Any:
        moved = builder.fadd(value, splat(builder, _DOUBLE(offset), _width(x)))
        return builder.bitcast(moved, vector_of(ir.IntType(64), _width(x)))

    differing = builder.xor(low_bits(x, 1.5 * 2.0**52), low_bits(y, 1.5 * 2.0**52))
    count = _llvm("ctpop")(builder, builder.and_(differing, low_bits(within, 2.0**52)))
    return builder.sitofp(builder.trunc(count, vector_of(_I32, _width(x))), x.type)


def _convert(name: str, element: Any) -> Callable[..., Any]:
    return lambda builder, x: getattr(builder, name)(x, vector_of(element, _width(x)))


def _join_halves(builder: Any, low: Any, high: Any) -> Any:
    mask, shift = (splat(builder, _I32(value), _width(low)) for value in (0xFFFF, 16))
    return builder.or_(builder.and_(low, mask), builder.shl(high, shift))


def multiply_add(x: Vector, y: Vector, total: Vector) -> Vector:
    """x × y + total, fused where the CPU can."""


def square_root(x: Vector) -> Vector:
    """√x."""


def any_run(mask: Vector) -> Any:
    """Whether the mask holds in some run."""


def every_run(mask: Vector) -> Any:
    """Whether the mask holds in all runs."""


def differing_bits(x: Vector, y: Vector, within: Vector) -> Vector:
    """How many of the bits set in `within` differ between two whole codes."""


def as_integers(x: Vector) -> Integers:
    """Whole numbers that fit 32 bits, as integers."""


def as_doubles(x: Integers) -> Vector:
    """Integers as doubles."""


def in_pairs(low: Integers, high: Integers) -> Integers:
    """Two codes of 16 bits side by side in each integer."""


@intrinsic
def spread(typing: Any, value: Any, like: Any) -> Any:
    """A scalar in as many runs as `like` has."""
    vector = VectorType(like.width, mask=isinstance(value, types.Boolean))
    return vector(vector, like), lambda context, builder, _, arguments: arguments[0]


for _name, _spelling in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), "VV", "V", _instruction(_spelling))
    _define(getattr(operator, f"i{_name}"), "VV", "V", _instruction(_spelling))
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), "VV", "M", _compare(_sign))
for _name in ("and_", "or_"):
    _define(getattr(operator, _name), "MM", "M", _instruction(_name))
    _define(getattr(operator, f"i{_name[:-1]}"), "MM", "M", _instruction(_name))
for _name in ("floor", "ceil", "trunc", "rint"):
    _define(getattr(elementwise, _name), "V", "V", _llvm(_name))
_define(operator.invert, "M", "M", _instruction("not_"))
_define(square_root, "V", "V", _llvm("sqrt"))
_define(abs, "V", "V", _llvm("fabs"))
_define(operator.neg, "V", "V", _instruction("fneg"))
_define(elementwise.larger, "VV", "V", _pick(">"))
_define(elementwise.smaller, "VV", "V", _pick("<"))
_define(elementwise.where, "MVV", "V", _instruction("select"))
_define(multiply_add, "VVV", "V", fused_multiply_add)
_define(any_run, "M", "B", _compare_bits("!=", 0))
_define(every_run, "M", "B", _compare_bits("==", -1))
_define(differing_bits, "VVV", "V", _count_differing_bits)

for _name, _spelling in {"add": "add", "sub": "sub", "and_": "and_", "rshift": "ashr"}.items():
    _define(getattr(operator, _name), "II", "I", _instruction(_spelling))
_define(operator.gt, "II", "M", lambda builder, x, y: builder.icmp_signed(">", x, y))
_define(abs, "I", "I", lambda builder, x: _llvm("smax")(builder, x, builder.neg(x)))
_define(elementwise.larger, "II", "I", _llvm("smax"))
_define(elementwise.smaller, "II", "I", _llvm("smin"))
_define(elementwise.where, "MII", "I", _instruction("select"))
_define(as_integers, "V", "I", _convert("fptosi", _I32))
_define(as_doubles, "I", "V", _convert("sitofp", _DOUBLE))
_define(in_pairs, "II", "I", _join_halves)
