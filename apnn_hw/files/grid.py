"""A rectangle of cells, each of which knows where in its file it came from."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.errors import InputError, quoted
from apnn_hw.files.cells import is_value

__all__ = ["NO_REMARKS", "Cells", "ExpectedShape", "Grid"]

Cells = tuple[str, ...]
_Index = slice | Ints | list[int]


@dataclass(frozen=True, eq=False)
class Grid:
    """The data of a table, without its title, header or index column."""

    source: str
    values: Floats
    """NaN where a cell is not a number."""
    is_empty: Bools
    is_text: Bools
    file_rows: Ints
    file_columns: Ints
    """Each cell's row and column in the file, counting from 1."""
    text_at: Callable[[int, int], str] | None = None
    """Gives the text at a row and column of the file, if the file has text."""
    row_noun: str = "row"
    header: Cells | None = None
    blanks: bool = False
    """Whether an empty cell or NaN is a value, as it is in a stimulus."""
    notes: tuple[str, ...] = ()
    """What the reader left out that a user might have taken for data."""

    @classmethod
    def of_array(cls, source: str, values: Floats, rows: Sequence[int] | None = None) -> Self:
        """A grid of numbers alone, from these `rows` of a file or else from its first."""
        down, across = np.c_[rows or 1 + np.arange(len(values))], 1 + np.arange(values.shape[1])
        cells = (np.broadcast_to(each, values.shape) for each in (False, False, down, across))
        return cls(source, values, *cells)  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def place(self, row: int, column: int) -> str:
        """Where the cell at these indices (from 0) is in the file (from 1)."""
        file_row, file_column = self.file_rows[row, column], self.file_columns[row, column]
        return f"{self.source}, {self.row_noun} {file_row}, column {file_column}"

    def text(self, row: int, column: int) -> str:
        """A cell as the file spells it."""
        if self.text_at is None:
            return str(self.values[row, column])
        return self.text_at(self.file_rows.item(row, column), self.file_columns.item(row, column))

    def numbers(self, columns: _Index = slice(None)) -> Floats:
        """A copy of these columns, or of all. Each value is finite, or NaN for an allowed blank."""
        grid = self.part(columns=columns)
        bad = np.isinf(grid.values) | grid.is_text if self.blanks else ~np.isfinite(grid.values)
        if not bad.any():
            return grid.values.copy()
        cell = divmod(int(bad.argmax()), grid.shape[1])
        cause = f"{grid.values[cell]} is not a finite number; replace it"
        if grid.is_text[cell]:
            cause = f"{quoted(grid.text(*cell))} is not a number; correct it"
        elif grid.is_empty[cell]:
            cause = "the cell is empty; fill it in"
        raise InputError(f"{grid.place(*cell)}: {cause}")

    def cells(self) -> np.ndarray:
        """A float for each number, NaN for each allowed blank, and the text of any other cell."""
        cells = self.values.astype(object)
        for row, column in np.argwhere(self.is_text | (self.is_empty & (not self.blanks))).tolist():
            text = self.text(row, column)
            cells[row, column] = text.replace(",", ".") if "," in text and is_value(text) else text
        return cells

    def part(self, rows: _Index = slice(None), columns: _Index = slice(None)) -> Self:
        header = self.header and tuple(np.array(self.header, object)[columns])
        return self._each(lambda cells: cells[rows, columns], header)

    def as_row(self, size: int) -> Self:
        """This row, column or single value as one row of `size` cells."""
        return self._each(lambda cells: np.broadcast_to(cells.ravel(), (1, size)), None)

    def _each(self, change: Callable[[Any], Any], header: Cells | None) -> Self:
        arrays = "values", "is_empty", "is_text", "file_rows", "file_columns"
        return replace(self, header=header, **{key: change(vars(self)[key]) for key in arrays})


@dataclass(frozen=True)
class ExpectedShape:
    """The shapes that a caller can use. None stands for any number."""

    rows: int | None = None
    columns: Collection[int] | None = None
    names: Collection[str] = ()
    blanks: bool = False
    empty_rows: bool = True
    """Whether a row of nothing but blanks could mean anything."""

    def allows_width(self, width: int) -> bool:
        return self.columns is None or width in self.columns

    def allows(self, height: int, width: int) -> bool:
        return self.rows in (None, height) and self.allows_width(width)


NO_REMARKS = ExpectedShape(columns=())
"""No width will do, so the nearest reading drops all the columns of remarks that it can."""
