"""A rectangle of cells, each of which knows where in its file it came from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.errors import InputError, quoted

__all__ = ["Grid", "Wanted", "counted"]


@dataclass(frozen=True, eq=False)
class Grid:
    """The data of a table, without its title, header or index column."""

    source: str
    values: Floats
    """NaN where a cell is not a number."""
    words: NDArray[np.object_] | None
    """The text of each cell that is not a number, and None elsewhere; None if there is no text."""
    file_rows: Ints
    file_columns: Ints
    """Both count from 1, and broadcast to the grid's shape."""
    row_noun: str = "line"
    header: tuple[str, ...] | None = None
    blanks: bool = False

    @classmethod
    def of_array(cls, source: str, values: Floats) -> Self:
        rows, columns = (np.arange(1, size + 1) for size in values.shape)
        return cls(source, values, None, rows[:, None], columns[None], row_noun="row")

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def place(self, row: int, column: int) -> str:
        """Where the cell at these indices (from 0) is in the file (from 1)."""
        file_row = np.broadcast_to(self.file_rows, self.shape)[row, column]
        file_column = np.broadcast_to(self.file_columns, self.shape)[row, column]
        return f"{self.source}, {self.row_noun} {file_row}, column {file_column}"

    def numbers(self, columns: Sequence[int] | None = None) -> Floats:
        """A copy of these columns, or of all. Each value is finite, or NaN for an allowed blank."""
        chosen = np.arange(self.shape[1]) if columns is None else np.array(columns, dtype=np.int64)
        values = self.values.take(chosen, axis=1)
        bad = np.isinf(values) if self.blanks else ~np.isfinite(values)
        if self.words is not None:
            bad |= self.words.take(chosen, axis=1).astype(bool)
        if bad.any():
            row, column = np.unravel_index(bad.argmax(), bad.shape)
            raise self._not_a_number(int(row), int(chosen[column]))
        return values

    def cells(self) -> NDArray[np.object_]:
        """A float for each number, NaN for each allowed blank, and the text of any other cell."""
        cells = self.values.astype(object)
        if self.words is not None:
            shown = self.words.astype(bool)
            if not self.blanks:
                shown |= self.empty()
            cells[shown] = self.words[shown]
        return cells

    def empty(self) -> Bools:
        if self.words is None:
            return np.zeros(self.shape, dtype=bool)
        return np.asarray(self.words == "")

    def part(self, rows: slice = slice(None), columns: slice = slice(None)) -> Self:
        return replace(
            self,
            values=self.values[rows, columns],
            words=None if self.words is None else self.words[rows, columns],
            file_rows=self.file_rows[rows],
            file_columns=self.file_columns[:, columns],
            header=self.header and self.header[columns],
        )

    def as_row(self, size: int) -> Self:
        """This row, column or single value as one row of `size` cells."""
        return replace(
            self,
            values=np.broadcast_to(self.values.reshape(1, -1), (1, size)),
            words=None if self.words is None else np.broadcast_to(self.words.ravel(), (1, size)),
            file_rows=self.file_rows.reshape(1, -1),
            file_columns=self.file_columns.reshape(1, -1),
            header=self.header if self.shape[1] == size else None,
        )

    def _not_a_number(self, row: int, column: int) -> InputError:
        word = None if self.words is None else self.words[row, column]
        if word is None:
            cause = f"{self.values[row, column]} is not a finite number; replace it"
        elif word:
            cause = f"{quoted(word)} is not a number; correct it"
        else:
            cause = "the cell is empty; fill it in"
        return InputError(f"{self.place(row, column)}: {cause}")


@dataclass(frozen=True)
class Wanted:
    """The shapes that a caller can use. None stands for any number."""

    rows: int | None = None
    columns: Collection[int] | None = None
    empty_rows: bool = True
    """Whether a row with no value in it could mean anything."""

    def allows_width(self, width: int) -> bool:
        return self.columns is None or width in self.columns

    def allows(self, height: int, width: int) -> bool:
        return self.rows in (None, height) and self.allows_width(width)

    def mismatch(self, source: str, height: int, width: int) -> InputError:
        sizes = [] if self.rows is None else [counted([self.rows], "row")]
        sizes += [] if self.columns is None else [counted(self.columns, "column")]
        found = f"{counted([height], 'row')} × {counted([width], 'column')}"
        hint = "; it looks transposed, so swap rows and columns" * self.allows(width, height)
        return InputError(f"{source}: expected {' × '.join(sizes)}, but found {found}{hint}")


def counted(counts: Collection[int], noun: str) -> str:
    listed = sorted(set(counts))
    shown = " or ".join(map(str, listed)) if len(listed) < 5 else f"{listed[0]} to {listed[-1]}"
    return f"{shown} {noun}{'s' * (listed != [1])}"
