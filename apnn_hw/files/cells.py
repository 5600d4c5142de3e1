"""How a line of text splits into cells, and what a cell holds."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress

__all__ = ["SPACES", "best_separator", "is_value", "looks_numeric", "number", "split", "with_point"]

SPACES = " "
"""As a separator: any run of white space."""

_UNIT = r"(?:[fpnuµμm]?s)"
_DECIMAL = r"[-+]?(?:\d++(?:[.,]\d++|\.)?|\.\d++)(?:e[-+]?\d++)?"
_VALUE = re.compile(rf"{_DECIMAL}(?:\s*{_UNIT})?|[-+]?(?:nan|inf|infinity)|n/?a", re.IGNORECASE)
# A mistyped number, a letter typed for a digit, a spreadsheet's error or formula, a placeholder.
_NEARLY_A_VALUE = re.compile(
    r"[^\w#]*\d|[-+]?[oli]\.\d|#(?:n/a|[a-z/0]+[!?])|=\w|(?:true|false|null|none|[-?.])$",
    re.IGNORECASE,
)
_SPACED_CELL = re.compile(rf'"([^"]*)"(?!\S)|(\S*\d {_UNIT}(?!\S)|\S+)')


def split(line: str, separator: str) -> list[str]:
    """The stripped cells of a line.

    >>> split('"a b" 2.5 ns 1', SPACES), split('1,"2,5",', ",")
    (['a b', '2.5 ns', '1'], ['1', '2,5', ''])
    """
    if separator == SPACES:
        return [inside.strip() or bare for inside, bare in _SPACED_CELL.findall(line)]
    cells = line.split(separator)
    if '"' in line:
        # A stray quote stays in its cell, and is refused there.
        with suppress(csv.Error):
            cells = next(
                csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
            )
    return [cell.strip() for cell in cells]


def best_separator(lines: Sequence[str]) -> str:
    """The separator that leaves the least of these lines unexplained as values."""

    def unexplained(separator: str) -> float:
        return sum(
            len(cell) / len(line)
            for line in lines
            for cell in split(line, separator)
            if not is_value(cell)
        )

    present = [mark for mark in "\t;|," if any(mark in line for line in lines)]
    # Spaces in a title or a label must not outvote a real separator.
    return min([*present, SPACES], key=lambda mark: unexplained(mark) * (1 + (mark == SPACES) / 2))


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a time or a missing number."""
    return _VALUE.fullmatch(cell) is not None


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a value or a failed attempt at one, and so no column's name."""
    return is_value(cell) or _NEARLY_A_VALUE.match(cell) is not None


def with_point(cell: str) -> str:
    """Turn a value's decimal comma into a point, and leave other text alone."""
    return cell.replace(",", ".") if "," in cell and is_value(cell) else cell


def number(cell: str) -> float | None:
    if not cell or "_" in cell:  # Python would read 1_0 as 10.
        return None
    try:
        return float(with_point(cell))
    except ValueError:
        return float("nan") if cell.upper() in ("NA", "N/A") else None
