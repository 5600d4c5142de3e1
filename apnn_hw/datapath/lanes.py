"""Lanes: one double for each of several runs, held in vector registers.

Compiled code treats lanes as a number. Arithmetic, comparisons and `arithmetic.elementwise` act on
all lanes at once, and a scalar spreads over them. Everything lowers to portable LLVM vector IR, so
it runs on any CPU. Lanes of width 1 are plain doubles, so one kernel serves single runs too.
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
    "Lanes",
    "LanesType",
    "any_lane",
    "differing_bits",
    "every_lane",
    "fused_multiply_add",
    "multiply_add",
    "splat",
    "spread",
    "square_root",
    "vector_of",
]

Lanes: TypeAlias = Any
_DOUBLE, _BIT, _I32 = ir.DoubleType(), ir.IntType(1), ir.IntType(32)


class LanesType(types.Type):
    """Numba's type for `width` doubles, or for the mask that comparing them gives."""

    def __init__(self, width: int, *, mask: bool = False) -> None:
        self.width, self.mask = width, mask
        super().__init__(f"{'Mask' if mask else 'Lanes'}{width}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        scalar = types.Boolean if self.mask else types.Number
        return Conversion.safe if isinstance(other, scalar) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.can_convert_from(context, other) else None


def vector_of(element: Any, width: int) -> Any:
    """The IR type of lanes. One lane is a plain scalar: LLVM miscompiles vectors of one bit."""
    return ir.VectorType(element, width) if width > 1 else element


def _width(value: Any) -> int:
    return int(getattr(value.type, "count", 1))


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, vector_of(_BIT if lanes.mask else _DOUBLE, lanes.width))


def splat(builder: Any, scalar: Any, width: int) -> Any:
    """IR for a vector that repeats a scalar."""
    if width == 1:
        return scalar
    empty = ir.VectorType(scalar.type, width)(ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_I32, width)(None))


@lower_cast(types.Number, LanesType)
@lower_cast(types.Boolean, LanesType)
def _spread_scalar(context: Any, builder: Any, source: Any, lanes: LanesType, value: Any) -> Any:
    element = types.boolean if lanes.mask else types.float64
    return splat(builder, context.cast(builder, value, source, element), lanes.width)


def _define(function: Any, takes: str, gives: str, emit: Callable[..., Any]) -> None:
    """Teach Numba a function of lanes. Types are spelt L for lanes, M for a mask, B for a bool."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            width = next((a.width for a in arguments if isinstance(a, LanesType)), None)
            if width is None or len(arguments) != len(takes):
                return None
            spelt = {"L": LanesType(width), "M": LanesType(width, mask=True), "B": types.boolean}
            return signature(spelt[gives], *(spelt[letter] for letter in takes))

    infer_global(function, types.Function(Template))
    lower_builtin(function, *[LanesType] * len(takes))(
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
    words = vector_of(ir.IntType(64), _width(x))
    a, b, kept = (builder.fptosi(value, words) for value in (x, y, within))
    return builder.sitofp(_llvm("ctpop")(builder, builder.and_(builder.xor(a, b), kept)), x.type)


def multiply_add(x: Lanes, y: Lanes, total: Lanes) -> Lanes:
    """x × y + total, fused where the CPU can."""


def square_root(x: Lanes) -> Lanes:
    """√x."""


def any_lane(mask: Lanes) -> Any:
    """Whether the mask holds in some lane."""


def every_lane(mask: Lanes) -> Any:
    """Whether the mask holds in all lanes."""


def differing_bits(x: Lanes, y: Lanes, within: Lanes) -> Lanes:
    """How many of the bits set in `within` differ between two whole codes."""


@intrinsic
def spread(typing: Any, value: Any, like: Any) -> Any:
    """A scalar in as many lanes as `like` has."""
    lanes = LanesType(like.width, mask=isinstance(value, types.Boolean))
    return lanes(lanes, like), lambda context, builder, _, arguments: arguments[0]


for _name, _spelling in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), "LL", "L", _instruction(_spelling))
    _define(getattr(operator, f"i{_name}"), "LL", "L", _instruction(_spelling))
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), "LL", "M", _compare(_sign))
for _name in ("and_", "or_"):
    _define(getattr(operator, _name), "MM", "M", _instruction(_name))
    _define(getattr(operator, f"i{_name[:-1]}"), "MM", "M", _instruction(_name))
for _name in ("floor", "ceil", "trunc", "rint"):
    _define(getattr(elementwise, _name), "L", "L", _llvm(_name))
_define(operator.invert, "M", "M", _instruction("not_"))
_define(square_root, "L", "L", _llvm("sqrt"))
_define(abs, "L", "L", _llvm("fabs"))
_define(operator.neg, "L", "L", _instruction("fneg"))
_define(elementwise.larger, "LL", "L", _pick(">"))
_define(elementwise.smaller, "LL", "L", _pick("<"))
_define(elementwise.where, "MLL", "L", _instruction("select"))
_define(multiply_add, "LLL", "L", fused_multiply_add)
_define(any_lane, "M", "B", _compare_bits("!=", 0))
_define(every_lane, "M", "B", _compare_bits("==", -1))
_define(differing_bits, "LLL", "L", _count_differing_bits)
