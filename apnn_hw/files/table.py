"""The one reader of patterns, weights, delays and stimuli."""

from __future__ import annotations

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from apnn_hw import limits
from apnn_hw.arrays import Floats
from apnn_hw.errors import InputError, located
from apnn_hw.files.binary import BINARY_SUFFIXES, read_array
from apnn_hw.files.grid import Grid, Wanted
from apnn_hw.files.layout import data_of, named_columns
from apnn_hw.files.reading import as_text, read_bytes, split_name
from apnn_hw.files.sheet import Sheet, read_sheets

if TYPE_CHECKING:
    from scipy.sparse import csr_array

__all__ = ["Table", "read_table"]

_WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xls", ".ods", ".numbers"})


def read_table(path: str | Path) -> Table:
    """Read a text table, a `.npy`, `.npz` or `.mat` file, or the one array `file.npz:name`."""
    file, name = split_name(path)
    content = read_bytes(file)
    digest = hashlib.sha256(content)
    if name is not None:
        digest.update(name.encode())
    if file.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path}: a workbook cannot be read; save the sheet as CSV UTF-8")
    if file.suffix.lower() not in BINARY_SUFFIXES:
        return _TextTable(Path(path), digest.hexdigest(), as_text(content, file))
    with located(path):
        return _ArrayTable(Path(path), digest.hexdigest(), read_array(content, file, name))


class Table(ABC):
    """A file's content, held in memory, to be read in the shape that its user expects."""

    header: tuple[str, ...] | None = None
    """The names of the data columns, if the file plainly has them."""
    sparse: csr_array | None = None
    item_shape: tuple[int, ...] | None = None
    """The shape that each row had, if the file is a stack of images or the like."""

    def __init__(self, path: Path, digest: str) -> None:
        self.path = path
        self.digest = digest

    def grid(
        self,
        rows: int | None = None,
        columns: Collection[int] | None = None,
        *,
        blanks: bool = False,
        empty_rows: bool = True,
    ) -> Grid:
        """The data, in `rows` rows and any one of the widths `columns`; None accepts all.

        With `blanks`, an empty cell or NaN is a value, and a row of them too if `empty_rows`.
        """
        wanted = Wanted(rows, columns, empty_rows)
        grid = self._nearest(wanted, blanks=blanks)
        if not wanted.allows(*grid.shape):
            raise wanted.mismatch(str(self.path), *grid.shape)
        return grid

    def vector(self, size: int) -> Grid:
        """One row of `size` values, from a row, a column, or a single value for all."""
        for height, width in (size, 1), (1, size):
            grid = self._nearest(Wanted(height, [width]), blanks=False)
            if grid.shape == (height, width):
                return grid.as_row(size)
        if grid.shape == (1, 1):
            return grid.as_row(size)
        raise InputError(
            f"{self.path}: expected one value, or {size} in a row or a column, "
            f"but found {grid.shape[0]} × {grid.shape[1]}"
        )

    @abstractmethod
    def _nearest(self, wanted: Wanted, *, blanks: bool) -> Grid:
        """The reading that has the wanted shape, or else the plainest."""


class _ArrayTable(Table):
    def __init__(self, path: Path, digest: str, array: Floats | csr_array) -> None:
        super().__init__(path, digest)
        self._array = array
        if not isinstance(array, np.ndarray):
            self.sparse = array
        elif array.ndim > 2:
            self.item_shape = array.shape[1:]

    def _nearest(self, wanted: Wanted, *, blanks: bool) -> Grid:
        array = self._array
        if not isinstance(array, np.ndarray):
            with located(self.path):
                limits.VALUES.check(math.prod(array.shape))
            array = array.toarray()
        if array.ndim > 1:
            height = len(array)
        else:
            as_column = wanted.allows(array.size, 1) and not wanted.allows(1, array.size)
            height = array.size if as_column else 1
        return replace(Grid.of_array(str(self.path), array.reshape(height, -1)), blanks=blanks)


class _TextTable(Table):
    def __init__(self, path: Path, digest: str, text: str) -> None:
        super().__init__(path, digest)
        self._plain, self._decimals = read_sheets(text, str(path))
        sheet = self._decimals or self._plain
        if isinstance(sheet, Sheet):
            self.header = named_columns(sheet).header

    def _nearest(self, wanted: Wanted, *, blanks: bool) -> Grid:
        column = data_of(self._decimals, wanted, blanks=blanks) if self._decimals else None
        if column and not wanted.allows(*column.shape):
            column = None
        if isinstance(self._plain, InputError):
            # Where two columns would do as well, `2` among `1,5` may be a row cut short.
            if column is None or wanted.allows_width(2):
                raise InputError(*self._plain.args)
            return column
        grid = data_of(self._plain, wanted, blanks=blanks)
        if column is None:
            return grid
        if not wanted.allows(*grid.shape):
            return column
        # Pairs of bits or signs are patterns: nobody's decimals are all 0,1 and 1,0.
        if self._plain.quoted_index or np.isin(grid.values, (-1, 0, 1)).all():
            return grid
        raise InputError(
            f"{self.path}, line {grid.file_rows[0, 0]}: the comma could separate two columns, or "
            "be a decimal comma; add a first line 'sep=,' for two columns, or 'sep=;' for one"
        )
