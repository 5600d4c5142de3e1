"""What a sweep varies: `KEY=A,B,C`, with ranges such as `s4..s16` among the values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from apnn_hw import limits
from apnn_hw.errors import InputError, located, quoted
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.document import canonical, digest, is_sparse
from apnn_hw.netlist.overrides import parse_value, split_outside_brackets

__all__ = ["Axis", "Vary", "expanded", "read_axes"]

Vary: TypeAlias = Mapping[str, Any] | Iterable[str]
"""`KEY=A,B,C` texts; or by key, a list of values or the text after the `=`."""

_QUOTED = r""""[^"]*"|'[^']*'"""
_ASSIGNMENT = re.compile(rf"""((?:{_QUOTED}|[^="'])+)=(.*)""", re.DOTALL)
_ONE_KEY = re.compile(rf"""(?:{_QUOTED}|[^,"'])+""")
_NUMBER = re.compile(r"([+-]?(?:\d{1,18}(?:\.\d{1,18})?|\.\d{1,18})(?:[eE][+-]?\d{1,2})?)")
_RANGE = re.compile(r"([\w.+\- ]{1,80}?)\.\.([\w.+\- ]{1,80})(?::\s*([xX]?)([^:]*))?")


@dataclass(frozen=True)
class Axis:
    keys: tuple[str, ...]
    """All of them take the same value."""
    values: list[Any]
    """Named files are already read, so that a worker needs no disk."""
    labels: list[Any]
    """Each value as its cell in the table shows it."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def digest(self) -> str:
        values = {str(index): value for index, value in enumerate(self.values)}
        return digest({"keys": self.keys, "labels": self.labels, "values": values})


def read_axes(netlist: Netlist, vary: Vary) -> list[Axis]:
    axes: list[Axis] = []
    points, folders = 1, netlist.folders
    for text, given in _pairs(vary):
        with located(f"cannot vary {quoted(text)}"):
            keys = tuple(key.strip() for key in _ONE_KEY.findall(str(text)))
            values, labels = _from_text(given) if isinstance(given, str) else _from_list(given)
            if not (keys and values):
                raise InputError("a key and its values are needed, as in seed=1,2,3")
            if {key.lower() for key in keys} & {k.lower() for axis in axes for k in axis.keys}:
                raise InputError("it is varied twice; give all its values in one list")
            points *= len(values)
            limits.SWEEP_POINTS.check(points)
            axes.append(Axis(keys, [_read_in(value, folders, keys) for value in values], labels))
    return axes


def _pairs(vary: Vary) -> Iterable[tuple[str, Any]]:
    if isinstance(vary, Mapping):
        yield from vary.items()
        return
    for text in [vary] if isinstance(vary, str) else vary:
        if not (match := _ASSIGNMENT.fullmatch(str(text))):
            raise InputError(
                f"{quoted(text)} is not KEY=A,B,C; write one such as defaults.state_format=s8,s12"
            )
        yield match[1], match[2]


def _from_text(text: str) -> tuple[list[Any], list[Any]]:
    items: list[str] = []
    for item in split_outside_brackets(text):
        if not item:
            raise InputError("a value is empty; remove the comma, or write none to unset the key")
        items += expanded(item)
        limits.SWEEP_POINTS.check(len(items))
    values = list(map(parse_value, items))
    plain = (bool, int, float, str)
    return values, [v if isinstance(v, plain) else i for v, i in zip(values, items, strict=True)]


def _from_list(given: Any) -> tuple[list[Any], list[Any]]:
    if not hasattr(given, "__len__") or isinstance(given, Mapping):
        raise InputError(f"{quoted(given)} is not a list of values; put it in one")
    limits.SWEEP_POINTS.check(len(given))
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    return values, [_label(value, index) for index, value in enumerate(values)]


def _label(value: Any, index: int) -> Any:
    if isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, np.ndarray) or is_sparse(value):
        return f"array {index}"
    return "none" if value is None else str(value)


def _read_in(value: Any, folders: list[Path], keys: tuple[str, ...]) -> Any:
    if isinstance(value, Mapping):
        return {key: _read_in(inner, folders, (key,)) for key, inner in value.items()}
    return canonical(value, folders, keys=keys[:1])


def expanded(item: str) -> list[str]:
    """The values of `FIRST..LAST`, `FIRST..LAST:STEP` or `FIRST..LAST:xFACTOR`; else the item.

    >>> expanded("s16f8..s16f10"), expanded("s8f4..s12f8:4")
    (['s16f8', 's16f9', 's16f10'], ['s8f4', 's12f8'])
    >>> expanded("0.3ns..0.1ns:0.1"), expanded("1e-3..0.1:x10")
    (['0.3ns', '0.2ns', '0.1ns'], ['0.001', '0.01', '0.1'])
    """
    if not (match := _RANGE.fullmatch(item)):
        return [item]
    first, last = (_NUMBER.split(end.strip()) for end in match.group(1, 2))
    if len(first) == 1 or first[::2] != last[::2]:
        raise InputError(
            f"the ends of {quoted(item)} must differ only in their numbers, as in 1ns..5ns"
        )
    step = _NUMBER.fullmatch((match[4] or "1").strip().removesuffix(first[-1]).strip())
    if not step or Decimal(step[1]) <= bool(match[3]):
        raise InputError(
            f"{quoted(item)} has a bad step; end it with a step above 0 in the same unit, "
            "as in :0.5, or a factor above 1, as in :x2"
        )
    moving = {
        place: _series(Decimal(first[place]), Decimal(last[place]), Decimal(step[1]), match[3])
        for place in range(1, len(first), 2)
        if Decimal(first[place]) != Decimal(last[place])
    }
    counts = {len(series) for series in moving.values()}
    if len(counts) > 1:
        raise InputError(f"the numbers of {quoted(item)} do not move together; list the values")
    if counts == {1} and not match[4]:
        raise InputError(f"{quoted(item)} spans less than 1; add a step, as in 0..0.1:0.02")
    return [
        "".join(moving[place][n] if place in moving else part for place, part in enumerate(first))
        for n in range(max(counts, default=1))
    ]


def _series(first: Decimal, last: Decimal, step: Decimal, is_factor: object) -> list[str]:
    """In decimal, so that 0.1 three times is 0.3 and the last value is not lost to round-off."""
    if is_factor and min(first, last) <= 0:
        raise InputError("a range with a factor needs ends above 0; list 0 beside it")
    steps = abs((last / first).ln() / step.ln() if is_factor else (last - first) / step)
    count, sign = int(steps + Decimal("1e-20")) + 1, 1 if last > first else -1
    limits.SWEEP_POINTS.check(count)
    numbers = (
        first * step ** (sign * n) if is_factor else first + sign * n * step for n in range(count)
    )
    return [f"{number.normalize():f}" for number in numbers]
