"""Text to a rectangle of cells: the steps that do not depend on the shape a caller expects."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, takewhile

import numpy as np
from numpy.typing import NDArray

from apnn_hw import limits
from apnn_hw.arrays import Floats
from apnn_hw.errors import InputError, located, quoted
from apnn_hw.files.cells import (
    SPACES,
    best_separator,
    is_value,
    looks_numeric,
    number,
    split,
    with_point,
)
from apnn_hw.files.grid import Grid, counted

__all__ = ["Sheet", "read_sheets"]

_DECLARED_SEPARATOR = re.compile(r'"?sep=([^"\w])"?[,;\t]*', re.IGNORECASE)
# A spreadsheet's #N/A or #DIV/0! starts a row of data, not a comment.
_COMMENT = re.compile(r'\s*"?(?:%|#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]\s*[-\d]))')
_WORD = re.compile(r"[^\W\d_]{3}")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}(?![\deE])")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 20, 2000


@dataclass(frozen=True)
class Sheet:
    """What lies below a text file's title and header, index column and margins included."""

    grid: Grid
    names: tuple[str, ...] | None
    """The last line of text above the data that could be a header, as wide as it was written."""
    empty_lines: tuple[int, ...]
    """Lines among the data that have separators enough for a row, but nothing between them."""
    first_rows: tuple[list[str], ...]
    """As spelt: 0 and 0.0 are one number, but different clues."""
    quoted_index: bool
    """Whether only the first cell of a row is in quotes, which is how R writes row names."""


def read_sheets(text: str, source: str) -> tuple[Sheet | InputError, Sheet | None]:
    """The plain reading, and another if lines such as `1,5` could be one column of decimals.

    The plain reading's error is returned only beside another reading; otherwise it is raised.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("−", "-")
    lines = text.split("\n")
    if declared := _DECLARED_SEPARATOR.fullmatch(lines[0]):
        lines[0] = ""
    comments = {}
    if "#" in text or "%" in text:
        comments = {at: line for at, line in enumerate(lines, 1) if _COMMENT.match(line)}
    used = [at for at, line in enumerate(lines, 1) if line.strip(" ") and at not in comments]
    sample = [lines[at - 1][:_SAMPLE_CHARACTERS] for at in used[-_SAMPLE_LINES:]]
    separator = declared[1] if declared else best_separator(sample)

    def read(separator: str) -> Sheet | InputError:
        try:
            return _sheet(source, lines, used, comments, separator)
        except InputError as error:
            return error

    plain, decimals = read(separator), None
    if separator == "," and not declared and is_value(sample[-1].strip()):
        other = read(";")
        two_names = isinstance(plain, Sheet) and len(plain.names or ()) == 2
        if isinstance(other, Sheet) and _only_values(other.grid) and not two_names:
            decimals = other
    if isinstance(plain, InputError) and decimals is None:
        raise plain
    return plain, decimals


def _only_values(grid: Grid) -> bool:
    words = [] if grid.words is None else grid.words.ravel().tolist()
    return all(word is None or is_value(word) for word in words)


def _sheet(
    source: str, lines: list[str], used: list[int], comments: dict[int, str], separator: str
) -> Sheet:
    def cells(at: int) -> list[str]:
        return split(lines[at - 1], separator)

    padding = f'{separator} \t\xa0"'
    filled = [at for at in used if lines[at - 1].strip(padding)]
    last = cells((filled or used)[-1]) if used else []
    if not last:
        raise InputError(f"{source}: there is no data in this file")
    captions = list(takewhile(lambda at: _is_caption(cells(at), last), filled))
    top = captions[-1] if captions else 0
    # With no row of values, the data can only be rows of blanks.
    body = filled[len(captions) :] or [at for at in used if at > top]
    if not body:
        raise InputError(f"{source}: there is no row of numbers in this file")

    values, words = _parse(source, body, [lines[at - 1] for at in body], separator)
    grid = Grid(
        source, values, words, np.array(body)[:, None], np.arange(values.shape[1])[None] + 1
    )

    remarks = [
        split(line.lstrip("#% "), separator) for at, line in comments.items() if at < body[0]
    ]
    names = _names([cells(at) for at in captions], remarks[-1:], grid)
    if captions and names is None:
        top = body[0]  # Empty rows under a title only set it apart.
    spare = sorted(set(used).difference(body)) if len(used) > len(filled) else []
    first_line = lines[body[0] - 1]
    return Sheet(
        grid,
        names,
        empty_lines=tuple(at for at in spare if at > top and len(cells(at)) >= grid.shape[1]),
        first_rows=tuple(cells(at) for at in body[:_SAMPLE_LINES]),
        quoted_index=first_line.startswith('"') and not first_line.rstrip().endswith('"'),
    )


def _is_caption(row: list[str], last_row: list[str]) -> bool:
    """Whether a row is a title or a header. In doubt it is data, where a typo is an error."""
    filled = [cell for cell in row if cell]
    numeric = sum(map(looks_numeric, filled))
    spans_data = len(row) == len(last_row)
    if not numeric:
        # A lone letter may be a slip for 0 or 1, or a slip in a row of blanks.
        lone = filled[0] if len(filled) == 1 and spans_data else ""
        return not (lone in ("O", "o", "l") or (len(lone) == 1 and not all(last_row)))
    if is_value(filled[0]) or (spans_data and any(map(is_value, filled))):
        return False
    if spans_data and all(row):
        return 2 * numeric < len(row)
    tokens = re.split(r"[\s,;]+", " ".join(filled))
    if sum(map(_is_word, tokens)) > sum(map(is_value, tokens)):
        return True
    # Such as "Table 1", unless rows of data start with a word too.
    return len(filled) == 2 and not spans_data and _is_word(row[0]) and is_value(last_row[0])


def _is_word(cell: str) -> bool:
    return _WORD.search(cell) is not None and not looks_numeric(cell)


def _names(
    captions: list[list[str]], remarks: list[list[str]], grid: Grid
) -> tuple[str, ...] | None:
    """The lowest caption that spans the data, or else the comment above them, as NumPy writes."""
    filled = np.flatnonzero(~grid.empty().all(axis=0))
    span = int(filled[-1] - filled[0]) + 1 if filled.size else 0
    for row in reversed(captions):
        named = [name for name in row if name]
        units = all(name[0] in "([-=" for name in named)
        title = len(named) == 1 and (not row[-1] or grid.shape[1] > 2)
        if not units and not title and max(span - 1, 1) <= len(named) <= grid.shape[1]:
            return tuple(row)
    for row in remarks:
        if len(row) == grid.shape[1] and any(row) and not any(map(looks_numeric, row)):
            return tuple(row)
    return None


def _parse(
    source: str, line_numbers: list[int], lines: list[str], separator: str
) -> tuple[Floats, NDArray[np.object_] | None]:
    with located(source):
        limits.VALUES.check(len(lines) * len(split(lines[0], separator)))
    try:
        delimiter = None if separator == SPACES else separator
        return np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2), None
    except ValueError:
        pass  # Not only plain numbers, so go cell by cell.
    rows = [split(line, separator) for line in lines]
    width = _even_out(source, line_numbers, rows)
    cells = list(chain.from_iterable(rows))
    # Each spelling is parsed once, and most tables repeat a few.
    numbers = {cell: number(cell) for cell in dict.fromkeys(cells)}
    if doubtful := _doubtful_thousands(list(numbers), separator):
        row, column = divmod(cells.index(doubtful), width)
        raise InputError(
            f"{source}, line {line_numbers[row]}, column {column + 1}: {quoted(doubtful)} could be "
            "a decimal or a number of thousands; use decimal points and no thousands separators"
        )
    texts = {cell: with_point(cell) for cell, value in numbers.items() if value is None}
    values = np.array([numbers[cell] for cell in cells], dtype=np.float64).reshape(-1, width)
    if not texts:
        return values, None
    return values, np.array(list(map(texts.get, cells)), dtype=object).reshape(-1, width)


def _even_out(source: str, line_numbers: list[int], rows: list[list[str]]) -> int:
    """Cut rows to one width, which is returned. Only trailing separators may differ."""
    lengths = Counter(map(len, rows))
    width, usual = min(lengths), lengths.most_common(1)[0][0]
    if any(any(row[width:]) for row in rows):
        odd = next(i for i, row in enumerate(rows) if any(row[usual:]) or len(row) == width < usual)
        found = counted([len(rows[odd])], "cell")
        typical = next(i for i, row in enumerate(rows) if len(row) == usual)
        raise InputError(
            f"{source}, line {line_numbers[odd]}: this row has {found}, "
            f"but line {line_numbers[typical]} has {usual}; correct it, or start a remark with #"
        )
    for row in rows:
        del row[width:]
    return width


def _doubtful_thousands(cells: list[str], separator: str) -> str | None:
    """A cell such as 1,234 or 1.234 whose mark the rest of the file does not explain."""
    commas = [cell for cell in cells if "," in cell and is_value(cell)]
    if not commas:
        return None
    points = [cell for cell in cells if "." in cell and is_value(cell)]
    if points:
        return next(filter(_THOUSANDS.match, points + commas), None)
    return commas[0] if separator != ";" and all(map(_THOUSANDS.match, commas)) else None
