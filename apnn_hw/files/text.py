"""A table in a text file: its separator, its titles and remarks, and its rows of cells."""

import re
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import takewhile
from statistics import mode
from typing import Any
from warnings import catch_warnings

import numpy as np

from apnn_hw import limits
from apnn_hw.errors import InputError, counted, located, quoted
from apnn_hw.files.cells import best_separator, is_value, is_word, looks_numeric, number, split
from apnn_hw.files.grid import Cells, ExpectedShape, Grid
from apnn_hw.files.headers import data_of, with_header

__all__ = ["TextTable"]

_DECLARED_SEPARATOR = re.compile(r'"?sep=([^"\w])"?[,;\t]*', re.IGNORECASE)
# A spreadsheet's #N/A or #DIV/0! starts a row of data, not a comment.
_COMMENT = re.compile(
    r'\s*"?(?:%|@(?i:relation|attribute)\s|#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]\s*[-\d]))'
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}(?![\deE])")
_QUOTED_ROW = re.compile(r'^(?:[^"\n]*+(?<![^,;\t\n"])"[^"]*+"(?![^,;\t\n"]))++[^"\n]*+$', re.M)
_LIBSVM_ROW = re.compile(r"[-+\d.,]+\s+(?:qid|\d+):[-+\d.eE]+\s+\d+:[-+\d.]")


def _lines_of(text: str) -> list[str]:
    """The lines, from index 1. A row with a break inside quotes is joined, and blanks follow."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("−", "-")
    if '"' in text:
        text = _QUOTED_ROW.sub(lambda m: m[0].replace("\n", " ") + "\n" * m[0].count("\n"), text)
    return ["", *map(lru_cache(4096)(str), text.split("\n"))]  # Equal lines share one string.


@lru_cache(maxsize=4096)  # Most tables repeat a few spellings.
def _or_nan(cell: str) -> float:
    value = number(cell.strip(' "') if cell.count('"') == 2 else cell.strip())
    return np.nan if value is None else value


def _is_heading(row: Cells, data: Cells) -> bool:
    """Whether a row is a title or a header. In doubt it is data, where a typo is an error."""
    filled, in_data = ([cell for cell in cells if cell] for cells in (row, data))
    numeric, spans_data = sum(map(looks_numeric, filled)), len(row) == len(data)
    if not numeric or set(filled) == {"-"}:  # Dashes are the units of numbers that have none.
        # A lone letter may be a slip for 0 or 1, or a slip in a row of blanks.
        lone = filled[0] if len(filled) == 1 and spans_data else ""
        return not (lone in ("O", "o", "l") or (lone.isalpha() and len(lone) == 1 and "" in data))
    # Such as "Table 1" or "Temperature,21.5,,", unless rows of data start with a word too.
    if len(filled) == 2 and is_word(filled[0]) and looks_numeric(in_data[0]):
        return not spans_data or len(in_data) > 2
    if is_value(filled[0]) or (spans_data and any(map(is_value, filled))):
        return False
    tokens = re.split(r"[\s,;]+", " ".join(filled))
    is_prose = sum(map(is_word, tokens)) > sum(map(is_value, tokens))
    return 2 * numeric < len(row) if spans_data and all(row) else is_prose


def _is_remark(row: Cells, data: Cells) -> bool:
    """Whether a row below the data is prose, starts where they do, and is shaped unlike them."""
    unlike = len(row) != len(data) or 2 * row.count("") > data.count("") + len(row) - 1
    start = "".join(row[: next((n + 1 for n, cell in enumerate(data) if cell), 0)])
    return unlike and any(map(is_value, data)) and is_word(start) and _is_heading(row, data)


class TextTable:
    """The lines of a file, to be split at `separator`, or else at the one that suits them best."""

    def __init__(self, text: str, source: str, separator: str | None = None) -> None:
        self.source, lines = source, _lines_of(text)
        if declared := _DECLARED_SEPARATOR.fullmatch(lines[1]):
            lines[1], separator = "", declared[1]
        comments = {at for at, line in enumerate(lines) if _COMMENT.match(line)}
        used = array("q", (n for n, s in enumerate(lines) if s.strip(" ") and n not in comments))
        sample = [lines[at][:2000] for at in used[-20:]]
        if sum(bool(_LIBSVM_ROW.match(line)) for line in sample) > len(sample) / 2:
            raise InputError(
                f"{source}: these are LIBSVM's index:value pairs; read them with scikit-learn's "
                "load_svmlight_file, and save a table with a column for each feature"
            )
        self.lines, self.separator = lines, separator or best_separator(sample)
        self._find_body(used)
        # NumPy writes its header as a comment.
        last_comment = lines[max((at for at in comments if at < self.body[0]), default=0)]
        names = split(last_comment.lstrip("#% "), self.separator)
        is_header = len(names) >= len(self.cells(self.body[0])) and not any(map(is_value, names))
        self.headings = [names] * is_header + [*map(self.cells, self.above)]

        # Lines such as `1,5` may be one column of decimals, unless two names stand above them.
        is_settled = separator or any(len(row) == 2 and row[1] for row in self.headings)
        doubt = self.separator == "," and not is_settled and any("," in lines[n] for n in self.body)
        self.has_pairs = doubt and all(is_value(lines[at].strip()) for at in self.body)
        reading = self.as_decimals if self.has_pairs and self.headings else self
        self.header: Cells | None = None if reading.has_pairs else reading.plain.header

    @cached_property
    def as_decimals(self) -> "TextTable":
        return TextTable("\n".join(self.lines[1:]), self.source, ";")

    def cells(self, line: int) -> Cells:
        return split(self.lines[line], self.separator)

    def _find_body(self, used: Sequence[int]) -> None:
        """Sort these lines into headings `above`, the `body`, remarks below, and empty rows."""
        padding = f'{self.separator} \t\xa0"'
        filled = array("q", (at for at in used if self.lines[at].strip(padding)))
        self.empty = [at for at in used if not self.lines[at].strip(padding)]
        last = [*map(self.cells, filled[-20:])]
        data = max(last, key=lambda row: sum(map(is_value, row)), default=())
        end = len(filled) - len([*takewhile(lambda row: _is_remark(row, data), last[::-1])])
        self.notes = tuple(f"left out the remarks from line {at} on" for at in filled[end:][:1])
        self.above = filled[: self._count_headings(filled[:end])] if filled else []
        top = max(self.above, default=0)
        # Files that were joined each bring the header again.
        body = (at for at in filled[len(self.above) : end] if self.lines[at] != self.lines[top])
        self.body: Sequence[int] = array("q", body)  # A list would take five times the memory.
        if not self.body:  # With no row of values, the data can only be rows of blanks.
            self.body, self.empty = [at for at in self.empty if at > top and self.cells(at)], []
        if not self.body:
            what = "row of numbers" if filled else "data"
            raise InputError(f"{self.source}: there is no {what} in this file")

    def _count_headings(self, lines: Sequence[int]) -> int:
        height, first, last = len(lines), self.cells(lines[0]), self.cells(lines[-1])
        # Such as "150,4,setosa,virginica", which gives the size of the table below.
        sizes = [(str(height - 1), str(len(last) - label)) for label in (0, 1)]
        is_size = first[:2] in sizes and not any(map(is_value, first[2:]))
        if is_size and min(height, len(last)) > 2 and all(map(is_value, last)):
            return 1
        count = len([*takewhile(lambda at: _is_heading(self.cells(at), last), lines)])
        if height < 2 or len(last) < 2 or any(map(is_value, last)):
            return count
        if height == 2 and len(first) == len(last) and all(map(is_word, first + last)):
            return 1
        # In a table of words, the data start at the first row that has a word again below it.
        top = [{pair for pair in enumerate(self.cells(at)) if pair[1]} for at in lines[:200]]
        recurring = (n for n, row in enumerate(top) if any(row & later for later in top[n + 1 :]))
        return min(count, next(recurring, count))

    def grid(self, expected: ExpectedShape) -> Grid:
        """The reading that has the expected shape, or else the plainest."""
        fits = expected.allows_width
        column = self.as_decimals.grid(expected) if self.has_pairs and fits(1) else None
        column = column if column and expected.allows(*column.shape) else None
        # Where two columns would do as well, `2` among `1,5` may be a row cut short.
        if column and not fits(2) and any("," not in self.lines[at] for at in self.body):
            return column
        grid = self._with_empty_runs(data_of(self.plain, expected), expected)
        if column and not expected.allows(*grid.shape):
            return column
        # Pairs of bits or signs are patterns: nobody's decimals are all 0,1 and 1,0.
        if column and not np.isin(grid.values, (-1, 0, 1)).all():
            raise InputError(
                f"{self.source}, line {self.body[0]}: the comma could separate two columns, or be "
                "a decimal comma; add a first line 'sep=,' for two columns, or 'sep=;' for one"
            )
        return grid

    def _with_empty_runs(self, grid: Grid, expected: ExpectedShape) -> Grid:
        """Decide whether lines such as `,,` are runs with nothing clamped, or only blank rows."""
        # Empty rows under a title only set it apart.
        top = self.body[0] if self.above and not self.header else max(self.above, default=0)
        width = len(self.cells(self.body[0]))
        lines = [at for at in self.empty if at > top and len(self.cells(at)) >= width]
        if not (lines and grid.blanks and expected.empty_rows) or expected.rows == grid.shape[0]:
            return grid
        if expected.rows == grid.shape[0] + len(lines):
            return data_of(self._read(sorted([*self.body, *lines])), expected)
        # An index column would have labelled a run, and nobody mixes NaN with empty cells.
        if grid.file_columns[0, 0] > 1 or not grid.is_empty.any():
            return grid
        raise InputError(
            f"{self.source}, line {lines[0]}: these {width} empty cells could be a blank row, or a "
            "run with nothing clamped; delete the line, or write nan in one of its cells"
        )

    @cached_property
    def plain(self) -> Grid:
        return self._read(self.body)

    def _read(self, rows: Sequence[int]) -> Grid:
        """These lines under their header, read with no regard to the shape that is expected."""
        grid = Grid.of_array(self.source, self._values(rows), rows)
        text_at = partial(_text_at, self.lines, self.separator)
        is_empty, is_text = np.zeros((2, *grid.shape), bool)
        for row, column in np.argwhere(np.isnan(grid.values)).tolist():
            cell = text_at(rows[row], column + 1)
            (is_text if cell else is_empty)[row, column] = number(cell) is None
        grid = replace(grid, is_empty=is_empty, is_text=is_text, text_at=text_at, row_noun="line")
        first = self.lines[rows[0]].rstrip()
        quoted_index = first.startswith('"') and not first.endswith('"')
        return with_header(replace(grid, notes=self.notes), self.headings, quoted_index)

    def _values(self, rows: Sequence[int]) -> np.ndarray:
        lines, last = [self.lines[at] for at in rows], self.cells(rows[-1])
        with located(self.source):
            limits.VALUES.check(len(lines) * len(split(max(lines, key=len), self.separator)))
        if any("," in line and (self.separator != "," or '"' in line) for line in lines):
            self._refuse_thousands()
        # NumPy is ten times as fast, if only the columns of text need our own reading.
        ours: Any = {column: _or_nan for column, cell in enumerate(last) if not is_value(cell)}
        mark = self.separator.strip(" ") or None
        # Integers parse several times as fast again. NumPy 2.0 only warns if it cuts 1.5 to 1.
        for kind in (np.int32, float) if all(map(str.isdecimal, last)) else (float,):
            with suppress(ValueError, Warning), catch_warnings(action="error"):
                return np.loadtxt(lines, kind, None, mark, ours, ndmin=2).astype(float, copy=False)
        width = self._width()
        cells = (cell for at in rows for cell in (*self.cells(at), *[""] * width)[:width])
        return np.fromiter(map(_or_nan, cells), float).reshape(-1, width)

    def _width(self) -> int:
        """The number of columns. Rows may differ by trailing separators, remarks or extra tabs."""
        lengths = {at: len(self.cells(at)) for at in self.body}
        width, usual = min(lengths.values()), mode(lengths.values())
        extra = [self.cells(at)[width:] for at, length in lengths.items() if length > width]
        if not any(map(any, extra)):
            return width
        if self.separator == "\t":
            lines = [re.sub("\t+", "\t", line.strip("\t")) for line in self.lines]
            if len({lines[at].count("\t") for at in self.body}) == 1:
                self.lines = lines
                return len(self.cells(self.body[0]))
        # Remarks follow a whole row. In a row that lacks a number, the label moves up instead.
        ends = {is_value(cell) for at in self.body if (cell := self.cells(at)[width - 1])}
        is_title = len(extra) == len(lengths) - 1 and lengths[self.body[0]] == width
        rest = (cell for cells in extra for cell in cells[: 1 if width == usual else None])
        if len(ends) == 1 and not is_title and not any(map(is_value, rest)):
            return max(lengths.values())
        odd = next(at for at in lengths if any(self.cells(at)[usual:]) or lengths[at] < usual)
        typical = next(at for at, length in lengths.items() if length == usual)
        raise InputError(
            f"{self.source}, line {odd}: this row has {counted('cell', lengths[odd])}, "
            f"but line {typical} has {usual}; correct it, or start a remark with #"
        )

    def _refuse_thousands(self) -> None:
        """Refuse a cell such as 1,234 or 1.234 whose mark the rest of the file does not explain."""
        cells = dict.fromkeys(cell for at in self.body for cell in self.cells(at))
        points, commas = ([c for c in cells if mark in c and is_value(c)] for mark in ".,")
        unproven = self.separator != ";" and all(map(_THOUSANDS.match, commas))
        if commas and (points or unproven):
            for cell in filter(_THOUSANDS.match, points + commas):
                at = next(at for at in self.body if cell in self.cells(at))
                raise InputError(
                    f"{self.source}, line {at}, column {self.cells(at).index(cell) + 1}: "
                    f"{quoted(cell)} could be a decimal or a number of thousands; use decimal "
                    "points and no thousands separators"
                )


def _text_at(lines: list[str], separator: str, line: int, column: int) -> str:
    return "".join(split(lines[line], separator)[column - 1 : column])
