"""Structures that Python and compiled code share by address.

A kernel that took its fifty arrays as arguments would be slow to compile, to call and to read.
A `Shared` structure lists them once, as annotated fields, and passes as a single pointer. Compiled
code indexes each array flat and unchecked, and may assign to `int` and `float` fields.
"""

import operator
from functools import cache
from typing import Annotated, Any, ClassVar, Self, TypeAlias, get_args, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from apnn_hw.datapath.vectors import IntegersType, VectorType

__all__ = [
    "FloatArray",
    "IndexArray",
    "IntArray",
    "Record",
    "Rows",
    "Shared",
    "claim",
    "each_run",
    "element_pointer",
    "integer_rows",
    "record",
    "tail",
    "vector_rows",
    "width_of",
]

Rows: TypeAlias = Annotated[Any, "vector"]
"""Doubles of shape (rows, width), of which compiled code reads and writes a row at a time."""
FloatArray: TypeAlias = Annotated[Any, np.dtype(np.float64)]
IntArray: TypeAlias = Annotated[Any, np.dtype(np.int64)]
IndexArray: TypeAlias = Annotated[Any, np.dtype(np.int32)]
Record: TypeAlias = Any

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_CACHE_LINE_DOUBLES = 8


def record(**fields: type | np.dtype[np.void]) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def vector_rows(width: int, counts: dict[str, int]) -> dict[str, Any]:
    """Zeroed `Rows` by name, cut from one allocation that starts on a cache line."""
    room = np.zeros(sum(counts.values()) * width + _CACHE_LINE_DOUBLES)
    start = -(_address(room) // room.itemsize) % _CACHE_LINE_DOUBLES
    rows = {}
    for name, count in counts.items():
        rows[name] = room[start : start + count * width].reshape(count, width)
        start += count * width
    return rows


def _address(array: Any) -> int:
    return int(array.ctypes.data)


class Shared:
    """Base of the shared structures. `width` is the number of runs in each of its `Rows`."""

    _slots: ClassVar[Any]
    _fields: ClassVar[dict[str, tuple[int, Any]]]
    """Each field's slot, and its dtype, "vector", `int`, `float` or `Shared` class."""

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True).items()
        kinds = [(name, (get_args(hint) or [hint])[-1]) for name, hint in hints if name[0] != "_"]
        cls._fields = {name: (slot, kind) for slot, (name, kind) in enumerate(kinds)}

    def __init__(self, width: int, **values: Any) -> None:
        slots = np.zeros(len(self._fields), np.int64)
        vars(self).update(
            _slots=slots, _address=_address(slots), _numba_type_=_shared_type(type(self), width)
        )
        self.update(**values)

    def update(self, **values: Any) -> None:
        fields, slots, held = self._fields, self._slots, vars(self)
        for name, value in values.items():
            slot, kind = fields[name]
            if kind is int:
                slots[slot] = value
            elif kind is float:
                slots.view(float)[slot] = value
            elif isinstance(value, Shared):
                held[name], slots[slot] = value, vars(value)["_address"]
            else:
                held[name] = np.ascontiguousarray(value, float if isinstance(kind, str) else kind)
                slots[slot] = _address(held[name])

    def release(self, *names: str) -> None:
        """Let go of arrays, which must be set again before compiled code next runs."""
        for name in names:
            del vars(self)[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self.update(**{name: value})

    def __getattr__(self, name: str) -> Any:
        slot, kind = self._fields.get(name, (0, None))
        if kind is int or kind is float:
            return self._slots.view(kind)[slot].item()
        raise AttributeError(name)

    def __reduce__(self) -> Any:
        raise TypeError("a Shared structure holds addresses, and cannot leave its process")

    def sharing(self, **values: Any) -> Self:
        """A copy that shares all arrays but those given."""
        twin = type(self)(vars(self)["_numba_type_"].width)
        twin._slots[:] = self._slots
        vars(twin).update({k: v for k, v in vars(self).items() if not k.startswith("_")})
        twin.update(**values)
        return twin


class _SharedType(types.Type):
    def __init__(self, kind: type[Shared], width: int) -> None:
        self.kind, self.width = kind, width
        super().__init__(f"{kind.__name__}{width}")

    def field(self, name: str) -> tuple[int, Any]:
        slot, kind = self.kind._fields[name]
        if isinstance(kind, str):
            return slot, _PointerType(VectorType(self.width))
        if isinstance(kind, np.dtype):
            return slot, _PointerType(from_dtype(kind))
        if issubclass(kind, Shared):
            return slot, _SharedType(kind, self.width)
        return slot, from_dtype(np.dtype(kind))


_shared_type: Any = cache(_SharedType)


class _PointerType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        self.width = getattr(element, "width", 1)
        super().__init__(f"PointerTo{element}")

    @property
    def mangling_args(self) -> Any:
        return "PointerTo", (self.element,)


register_model(_SharedType)(models.OpaqueModel)
register_model(_PointerType)(models.OpaqueModel)
typeof_impl.register(Shared)(lambda value, context: value._numba_type_)


@unbox(_SharedType)
def _unbox(kind: _SharedType, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _FieldTyping(AttributeTemplate):
    key = _SharedType

    def generic_resolve(self, shared: _SharedType, name: str) -> Any:
        return shared.field(name)[1] if name in shared.kind._fields else None


def element_pointer(builder: Any, base: Any, element: Any, index: Any) -> Any:
    """IR for the address of entry `index`, reading `base` as an array of IR type `element`."""
    return builder.gep(builder.bitcast(base, element.as_pointer()), [index], inbounds=True)


@lower_getattr_generic(_SharedType)
def _get_field(context: Any, builder: Any, shared: _SharedType, base: Any, name: str) -> Any:
    slot, kind = shared.field(name)
    value = builder.load(element_pointer(builder, base, context.get_value_type(kind), _WORD(slot)))
    if not isinstance(kind, types.Number):
        # Kernels never move an array, so LLVM may keep its address in a register.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_setattr_generic(_SharedType)
def _set_field(context: Any, builder: Any, call: Any, arguments: Any, name: str) -> None:
    slot, kind = call.args[0].field(name)
    value = context.cast(builder, arguments[1], call.args[1], kind)
    builder.store(value, element_pointer(builder, arguments[0], value.type, _WORD(slot)))


@infer_global(operator.getitem)
class _ReadTyping(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array = arguments[0]
        return array.element(array, types.int64) if isinstance(array, _PointerType) else None


@infer_global(operator.setitem)
class _WriteTyping(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array = arguments[0]
        is_ours = isinstance(array, _PointerType)
        return types.none(array, types.int64, array.element) if is_ours else None


@lower_builtin(operator.getitem, _PointerType, types.int64)
def _read(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    element = call.return_type
    place = element_pointer(builder, arguments[0], context.get_data_type(element), arguments[1])
    return context.unpack_value(builder, element, place, align=4)


@lower_builtin(operator.setitem, _PointerType, types.int64, types.Any)
def _write(context: Any, builder: Any, call: Any, arguments: Any) -> None:
    base, position, entry = arguments
    builder.store(entry, element_pointer(builder, base, entry.type, position), align=4)


@intrinsic
def tail(typing: Any, array: _PointerType, first: Any) -> Any:
    """array[first:]."""
    return array(array, types.int64), _emit_tail


def _emit_tail(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    stored = context.get_data_type(call.args[0].element)
    place = element_pointer(builder, arguments[0], stored, arguments[1])
    return builder.bitcast(place, _BYTE.as_pointer())


@intrinsic
def each_run(typing: Any, rows: _PointerType, row: Any) -> Any:
    """One row as an array of doubles, for what must be done a run at a time."""
    return _PointerType(types.float64)(rows, types.int64), _emit_tail


@intrinsic
def integer_rows(typing: Any, rows: _PointerType) -> Any:
    """The same memory as twice as many rows of `Integers`."""
    kind = _PointerType(IntegersType(rows.width))
    return kind(rows), lambda context, builder, call, arguments: arguments[0]


@intrinsic
def width_of(typing: Any, shared: Any) -> Any:
    """The number of runs, as a constant that the compiler can see."""
    return types.int64(shared), lambda *_: _WORD(shared.width)


@intrinsic
def claim(typing: Any, counter: _PointerType, amount: Any) -> Any:
    """Add to a counter that threads share, and return what it held before."""

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        place = builder.bitcast(arguments[0], _WORD.as_pointer())
        return builder.atomic_rmw("add", place, arguments[1], "monotonic")

    return types.int64(counter, types.int64), emit
