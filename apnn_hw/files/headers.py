"""Which columns of a text table are an index, margins or remarks, and which row names the rest."""

import re
from dataclasses import replace

import numpy as np

from apnn_hw.errors import InputError
from apnn_hw.files.cells import is_value, is_word, looks_numeric
from apnn_hw.files.grid import Cells, ExpectedShape, Grid

__all__ = ["data_of", "with_header"]

_INDEX_NAME = re.compile(r"|#|id|idx|index|unnamed: 0|row(\.?names?)?", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"no\.?|nr\.?|run|pattern|sample|neuron", re.IGNORECASE)
_AFTER_FIRST = slice(1, None)


def with_header(grid: Grid, headings: list[Cells], quoted_index: bool = False) -> Grid:
    """The grid under the heading with the most names, less the margins and index that it reveals.

    R gives its column of row names no name, and puts only those cells of a row in quotes.
    """
    width, headers = grid.shape[1], []
    for row in headings:
        is_short = len(row) == width - 1 and _holds_data(grid, -1)
        if is_short and (quoted_index or _names_rows(grid) or (width > 2 and _may_be_index(grid))):
            row = ("", *row)
        if _is_header(row, grid):
            headers.append((*row, *[""] * width)[:width])
    return _named(grid, min(headers[::-1], key=lambda row: row.count(""))) if headers else grid


def _named(grid: Grid, header: Cells) -> Grid:
    grid = _without_margins(replace(grid, header=header))
    while grid.header and grid.shape[1] > 1 and _is_named_as_index(grid, grid.header[0]):
        grid = grid.part(columns=_AFTER_FIRST)
    return replace(grid, header=tuple(name or f"c{n}" for n, name in enumerate(grid.header or ())))


def _is_header(row: Cells, grid: Grid) -> bool:
    """Whether a heading is no title or row of units. An index and remarks need no name."""
    width, named = grid.shape[1], [name for name in row if name]
    if all(name[0] in "([-=" for name in named) or is_value(named[0]) or any(row[width:]):
        return False
    if len(named) == 1:
        return len(row) == width <= 2 and bool(row[-1])
    unnamed = [n for n in range(width) if not any(row[n : n + 1]) and _holds_data(grid, n)]
    return len(unnamed) < 2 and all(any(row[n:]) for n in unnamed)


def data_of(grid: Grid, expected: ExpectedShape) -> Grid:
    """The reading that comes nearest to `expected`. The caller checks whether it is near enough."""
    grid, fits = replace(grid, blanks=expected.blanks), expected.allows_width
    if grid.header is None:
        trimmed = _without_margins(grid)
        # In a stimulus, an empty column may be a neuron that always floats.
        must_trim = fits(trimmed.shape[1]) and not fits(grid.shape[1]) and not expected.empty_rows
        grid = trimmed if must_trim or not expected.blanks else grid
        if _has_pandas_corner(grid, expected):
            return _under_first_row(grid.part(columns=_AFTER_FIRST))
    while grid.shape[1] > 1 and not fits(grid.shape[1]):
        # Words in every row are labels if the first column may be the spare one.
        is_data = _holds_data(grid, -1, words=_counts(grid) or _names_rows(grid))
        if is_data or (grid.header and grid.is_empty[:, -1].all()):
            break
        grid = grid.part(columns=slice(-1))
    if not fits(grid.shape[1]) and fits(grid.shape[1] - 1) and _may_be_index(grid):
        grid = grid.part(columns=_AFTER_FIRST)
    return _under_first_row(grid) if _has_numeric_header(grid, expected) else grid


def _without_margins(grid: Grid) -> Grid:
    used = np.flatnonzero(~grid.is_empty.all(axis=0) | (np.array(grid.header or "") != ""))
    return grid.part(columns=slice(used[0], used[-1] + 1)) if used.size else grid


def _holds_data(grid: Grid, column: int, *, words: bool = True) -> bool:
    """Whether a column has values or, if `words` count, a word in every row."""
    filled = np.flatnonzero(~grid.is_empty[:, column])[:100].tolist()
    is_full = words and bool(grid.is_text[:, column].all())
    return is_full or any(is_value(grid.text(row, column)) for row in filled)


def _is_named_as_index(grid: Grid, name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name) or (_COUNTER_NAME.fullmatch(name) and _counts(grid)))


def _counts(grid: Grid) -> bool:
    """Whether the first column counts the rows, from 0 or from 1."""
    return grid.values[0, 0] in (0, 1) and bool((np.diff(grid.values[:, 0]) == 1).all())


def _names_rows(grid: Grid) -> bool:
    """Whether the first column gives each row a name of its own."""
    names = {grid.text(row, 0) for row in range(grid.shape[0]) if grid.is_text[row, 0]}
    return len(names) == grid.shape[0] and not any(map(looks_numeric, names))


def _may_be_index(grid: Grid) -> bool:
    """Data may well run 0, 1 or 1, 2, 3 down a column, but a longer count is hardly chance."""
    return grid.shape[1] > 1 and (_names_rows(grid) or (grid.shape[0] > 3 and _counts(grid)))


def _under_first_row(grid: Grid) -> Grid:
    """The grid with its first row as the header, in which 0, 1, 2 alone name nothing."""
    names, below = tuple(grid.text(0, n) for n in range(grid.shape[1])), grid.part(_AFTER_FIRST)
    if names == tuple(map(str, range(len(names)))):
        return below
    note = f"line {grid.file_rows[0, 0]} is unlike the rows below it, so it is taken as the header"
    return _named(replace(below, notes=(*grid.notes, note)), names)


def _numbers_among_names(grid: Grid) -> list[int]:
    """The columns where the first row has a number, if all of its other cells could be names."""
    for column in np.flatnonzero(np.isnan(grid.values[0])).tolist():
        name, rows = grid.text(0, column), range(1, grid.shape[0])
        is_name = is_word(name) or name.lower() in ("id", "y") or (column == 0 and not name)
        if not is_name or any(grid.text(row, column) == name for row in rows):
            return []
    return [int(column) for column in np.flatnonzero(~np.isnan(grid.values[0]))]


def _has_pandas_corner(grid: Grid, expected: ExpectedShape) -> bool:
    """Whether the first row is such as `,0,1,2` or `,0,1,target`, over an index column."""
    (height, width), below = grid.shape, grid.part(rows=_AFTER_FIRST)
    is_corner = height > 1 and _INDEX_NAME.fullmatch(grid.text(0, 0))
    numbers = grid.values[0, _numbers_among_names(grid)].tolist() if is_corner else []
    if not numbers or numbers != list(range(len(numbers))):
        return False
    # In a stimulus, that row could also be a run whose first neuron floats.
    may_float = grid.is_empty[0, 0] and expected.blanks and expected.empty_rows
    is_indexed = _may_be_index(below) or (_counts(below) and expected.allows(height - 1, width - 1))
    return is_indexed or not (may_float and expected.allows(height, width))


def _has_numeric_header(grid: Grid, expected: ExpectedShape) -> bool:
    """Whether the first row's numbers are names: pandas's 0, 1, 2, or such as wavelengths."""
    height, width = grid.shape
    has_room = height > 1 and not grid.header and expected.allows(height - 1, width)
    if not (has_room and (columns := _numbers_among_names(grid))):
        return False
    names, first = [grid.text(0, n) for n in columns], grid.values[0, columns]
    is_row_name = _names_rows(grid) and not _is_named_as_index(grid, grid.text(0, 0))
    has_word = grid.is_text[0].any() and not is_row_name
    counts = names == list(map(str, range(len(names))))
    if (has_word or not counts) and len(set(names) & set(expected.names)) == len(names):
        return True  # These are the names that the caller knows.
    # Programs give every float a decimal mark, so bare integers above them stand out.
    below = (grid.text(row, column) for row in range(1, min(height, 20)) for column in columns)
    stands_out = "".join(names).isdecimal() and all({*cell} & {*".,"} for cell in below if cell)
    low, high = (each.reduce(grid.values[1:200, columns], None) for each in (np.fmin, np.fmax))
    if not counts:
        if height < 5 or len(names) < 2 or not np.isfinite([*first, low, high]).all():
            return False
        is_far = high > low and (np.abs(first - (high + low) / 2) > 4 * (high - low)).all()
        # A stimulus may well start with an outlier, and nobody would be told that it was dropped.
        may_drop = has_word or expected.columns is None or expected.rows is not None
        is_unlike = (is_far and may_drop) or (has_word and (stands_out or len(names) > 4))
        return bool(is_unlike and abs(np.sign(np.diff(first)).sum()) == len(names) - 1)
    if has_word and (len(names) > 2 or (len(names) == 2 and (stands_out or height > 4))):
        return True
    if (not stands_out and len(names) < 3) or grid.is_empty[0, 0] or is_row_name:
        return False
    convincing = (stands_out and len(names) > 2) or (len(names) >= 8 and first[-1] > high)
    if expected.rows is not None or (convincing and height > 2):
        return True
    raise InputError(
        f"{grid.source}, line {grid.file_rows[0, 0]}: this row could be data, or column numbers "
        "from pandas; put a row of column names above it if it is data, or in its place if not"
    )
