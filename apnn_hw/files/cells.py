"""How a line of text splits into cells, and what a cell holds."""

import csv
import re
from contextlib import suppress
from functools import lru_cache

__all__ = ["best_separator", "is_value", "is_word", "looks_numeric", "number", "split"]

_UNIT = r"(?:[fpnuµμm]?s)"
_DECIMAL = r"[-+]?(?:\d++(?:[.,]\d++|\.)?|\.\d++)(?:e[-+]?\d++)?"
_VALUE = re.compile(rf"{_DECIMAL}(?:\s*{_UNIT})?|[-+]?(?:nan|inf|infinity)|n/?a", re.IGNORECASE)
# A mistyped number, a letter typed for a digit, a spreadsheet's error or formula, a placeholder.
_NEARLY_A_VALUE = re.compile(
    r"[^\w#]*\d|[-+]?[oli]\.\d|#(?:n/a|[a-z/0]+[!?])|=\w|(?:true|false|null|none|[-?.])$",
    re.IGNORECASE,
)
_SPACED_CELL = re.compile(rf'"([^"]*)"(?!\S)|(\S*\d {_UNIT}(?!\S)|\S+)')


@lru_cache(maxsize=1)  # The cells of one line are looked up one after another.
def split(line: str, separator: str) -> tuple[str, ...]:
    """The cells of a line, without the spaces around them. A space separates as any run of them.

    >>> split('"a b" 2.5 ns 1', " "), split('1,"2,5",', ",")
    (('a b', '2.5 ns', '1'), ('1', '2,5', ''))
    """
    if separator == " ":
        return tuple(inside.strip() or bare for inside, bare in _SPACED_CELL.findall(line))
    cells = line.split(separator)
    if '"' in line:
        with suppress(csv.Error):  # A stray quote stays in its cell, and is refused there.
            (cells,) = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
    is_bare = line.isascii() and " " not in line and (separator == "\t" or "\t" not in line)
    return tuple(cells if is_bare else map(str.strip, cells))


def best_separator(lines: list[str]) -> str:
    """The separator that leaves the fewest characters of these lines outside values.

    The sniffers of `csv`, CleverCSV and DuckDB all split `1,5 -2 3` at its decimal comma.
    """

    def unexplained(mark: str) -> float:
        cells = [(cell, line) for line in lines for cell in split(line, mark)]
        share = sum(len(cell) / len(line) for cell, line in cells if not is_value(cell))
        # Spaces in a title or a label must not outvote a real separator.
        return share * (1.5 if mark == " " else 1)

    return min([*(mark for mark in "\t;|," if mark in "".join(lines)), " "], key=unexplained)


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a time or a missing number."""
    return _VALUE.fullmatch(cell) is not None


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a value or a failed attempt at one, and so no column's name."""
    return is_value(cell) or _NEARLY_A_VALUE.match(cell) is not None


def is_word(cell: str) -> bool:
    return re.search(r"[^\W\d_]{3}", cell) is not None and not looks_numeric(cell)


def number(cell: str) -> float | None:
    """The number that a cell spells, with a decimal point or a decimal comma."""
    if "_" not in cell:  # Python would read 1_0 as 10.
        with suppress(ValueError):
            return float(cell.replace(",", ".") if "," in cell and is_value(cell) else cell)
    return float("nan") if cell.upper() in ("NA", "N/A") else None
