"""Which rows and columns of a sheet are data, judged with the help of the expected shape."""

import re
from dataclasses import replace

import numpy as np

from apnn_hw.errors import InputError
from apnn_hw.files.cells import looks_numeric
from apnn_hw.files.grid import Grid, Wanted
from apnn_hw.files.sheet import Sheet

__all__ = ["data_of", "named_columns"]

_INDEX_NAME = re.compile(r"|#|id|idx|index|unnamed: 0|row(\.?names?)?", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"no\.?|nr\.?|run|pattern|sample|neuron", re.IGNORECASE)
_CONVINCING_COUNT = 4
"""Data may well run 0, 1 or 1, 2, 3 down a column. A longer count is hardly chance."""
_AFTER_FIRST = slice(1, None)


def data_of(sheet: Sheet, wanted: Wanted, *, blanks: bool) -> Grid:
    """The reading that comes nearest to `wanted`. The caller checks whether it is near enough."""
    grid = replace(named_columns(sheet), blanks=blanks)
    if grid.header is None:
        if not blanks:
            grid = _without_margins(grid)
        if _has_pandas_corner(grid, wanted):
            return grid.part(_AFTER_FIRST, _AFTER_FIRST)
    while grid.header is None and _has_trailing_separator(grid, wanted):
        grid = grid.part(columns=slice(-1))
    if not wanted.allows_width(grid.shape[1]) and _may_be_index(grid):
        rest = grid.part(columns=_AFTER_FIRST)
        if wanted.allows_width(rest.shape[1]):
            grid = rest
    if grid.header is None and _has_counting_header(grid, sheet, wanted):
        grid = grid.part(rows=_AFTER_FIRST)
    return _with_empty_runs(grid, sheet.empty_lines, wanted) if blanks else grid


def named_columns(sheet: Sheet) -> Grid:
    """The sheet with its header, if it has one, and without what that shows to be no data."""
    grid, names = sheet.grid, sheet.names
    if names is None:
        return grid
    width = grid.shape[1]
    if len(names) == width - 1 and (width == 2 or not grid.empty()[:, -1].all()):
        # R leaves out the name of the row names. Without them, the line was a title.
        counted = _counts(grid) and grid.shape[0] >= _CONVINCING_COUNT and len(names) > 1
        if not (sheet.quoted_index or counted or _has_labels(grid)):
            return grid
        names = ("", *names)
    names = (*names, *[""] * width)[:width]
    grid = _without_margins(replace(grid, header=names))
    while grid.header and grid.shape[1] > 1 and _is_named_as_index(grid, grid.header[0]):
        grid = grid.part(columns=_AFTER_FIRST)
    return grid if grid.header and all(grid.header) else replace(grid, header=None)


def _without_margins(grid: Grid) -> Grid:
    kept = ~grid.empty().all(axis=0)
    if grid.header:
        kept |= np.array([bool(name) for name in grid.header])
    used = np.flatnonzero(kept)
    return grid.part(columns=slice(used[0], used[-1] + 1)) if used.size else grid


def _has_trailing_separator(grid: Grid, wanted: Wanted) -> bool:
    width = grid.shape[1]
    if width == 1 or wanted.allows_width(width):
        return False
    return bool(grid.part(columns=slice(-1, None)).empty().all())


def _is_named_as_index(grid: Grid, name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name) or (_COUNTER_NAME.fullmatch(name) and _counts(grid)))


def _counts(grid: Grid) -> bool:
    """Whether the first column counts the rows, from 0 or from 1."""
    column = grid.values[:, 0]
    return column[0] in (0, 1) and bool((np.diff(column) == 1).all())


def _has_labels(grid: Grid) -> bool:
    """Whether the first column gives each row a name of its own."""
    if grid.words is None:
        return False
    labels = grid.words[:, 0].tolist()
    return all(labels) and len(set(labels)) == len(labels) and not any(map(looks_numeric, labels))


def _may_be_index(grid: Grid) -> bool:
    height, width = grid.shape
    return width > 1 and (_has_labels(grid) or (height >= _CONVINCING_COUNT and _counts(grid)))


def _has_pandas_corner(grid: Grid, wanted: Wanted) -> bool:
    """Whether the first row is `,0,1,2`, over an index column."""
    height, width = grid.shape
    if min(height, width) < 2 or not grid.part(slice(1), slice(1)).empty().all():
        return False
    if not np.array_equal(grid.values[0, 1:], np.arange(width - 1)):
        return False
    below = grid.part(rows=_AFTER_FIRST)
    if not (grid.blanks and wanted.allows(height, width)):
        return not below.empty()[:, 0].any()
    # In a stimulus, that row could also be a run whose first neuron floats.
    if not (_counts(below) or _has_labels(below)):
        return False
    if _may_be_index(below):
        return True
    if wanted.allows(height - 1, width - 1):
        raise _header_or_data(grid)
    return False


def _has_counting_header(grid: Grid, sheet: Sheet, wanted: Wanted) -> bool:
    """Whether the first row is the 0, 1, 2 that pandas writes for columns with no names."""
    height, width = grid.shape
    columns = slice(grid.file_columns[0, 0] - 1, grid.file_columns[0, -1])
    first, *below = (row[columns] for row in sheet.first_rows)
    # A named column of class labels may follow the numbered ones.
    labelled = grid.words is not None and list(grid.words[:, -1]).count(first[-1]) == 1
    numbered = width - (labelled and bool(first[-1]) and not looks_numeric(first[-1]))
    if not numbered or first[:numbered] != [str(column) for column in range(numbered)]:
        return False
    if not below or not wanted.allows(height - 1, width):
        return False
    # pandas gives every float a decimal mark, so bare integers above them stand out.
    spellings = [cell for row in below for cell in row[:numbered] if cell]
    stands_out = all("." in cell or "," in cell for cell in spellings)
    if not stands_out and numbered < 3:
        return False
    if wanted.rows is not None or (stands_out and numbered >= 3 and height >= 3):
        return True
    raise _header_or_data(grid)


def _header_or_data(grid: Grid) -> InputError:
    return InputError(
        f"{grid.source}, line {grid.file_rows[0, 0]}: this row could be data, or column numbers "
        "from pandas; put a row of column names above it if it is data, or in its place if not"
    )


def _with_empty_runs(grid: Grid, lines: tuple[int, ...], wanted: Wanted) -> Grid:
    """Decide whether lines such as `,,` are runs with nothing clamped, or only blank rows."""
    height, width = grid.shape
    if not (lines and wanted.empty_rows) or wanted.rows == height:
        return grid
    if wanted.rows == height + len(lines):
        before = np.searchsorted(grid.file_rows[:, 0], lines)
        return replace(
            grid,
            values=np.insert(grid.values, before, np.nan, axis=0),
            words=None if grid.words is None else np.insert(grid.words, before, "", axis=0),
            file_rows=np.insert(grid.file_rows, before, np.array(lines)[:, None], axis=0),
        )
    # An index column would have labelled a run, and nobody mixes NaN with empty cells.
    if grid.file_columns[0, 0] > 1 or not grid.empty().any():
        return grid
    raise InputError(
        f"{grid.source}, line {lines[0]}: these {width} empty cells could be a blank row, or a run "
        "with nothing clamped; delete the line, or write nan in one of its cells"
    )
