"""Reading a file as text, as TOML, or as a table of patterns, weights, delays or stimuli."""

import hashlib
import math
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.errors import InputError, counted, located
from apnn_hw.files.foreign import MEMORIES, WORKBOOKS, as_text, split_name, unpacked
from apnn_hw.files.grid import ExpectedShape, Grid
from apnn_hw.files.text import TextTable

__all__ = ["Table", "read_table", "read_text", "read_toml"]


def _read_bytes(path: Path) -> bytes:
    try:
        limits.FILE_BYTES.check(size := path.stat().st_size)
        with path.open("rb") as file:
            # A pipe has no size until it has been read.
            content = file.read(size or limits.FILE_BYTES.most + 1)
    except FileNotFoundError:
        raise InputError("no such file; check its name and folder") from None
    except IsADirectoryError:
        raise InputError("this is a folder; name a file in it") from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}") from None
    limits.FILE_BYTES.check(len(content))
    return content


def read_text(path: str | Path) -> str:
    """The text of a UTF-8 file, less any byte-order mark."""
    with located(path):
        return as_text(_read_bytes(Path(path)))


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "arrays are nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(
            f"{path}: not valid TOML: {cause}; check the brackets, and that text such as a time, "
            "a format or a path is in quotes"
        ) from None


def read_table(path: str | Path) -> "Table":
    """Read a table of any kind. `file:name` chooses an array, a sheet or a memory's format."""
    file, name = split_name(path)
    with located(path):
        content, suffix = _read_bytes(file), file.suffix.lower()
        digest = hashlib.sha256(content + (name or "").encode(errors="replace")).hexdigest()
        try:
            data = unpacked(content, file, name)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            # The libraries meet a damaged file with a dozen kinds of exception.
            raise InputError(f"this is damaged, or not a {suffix} file; save it again") from error
    if isinstance(data, str):
        data = TextTable(data, str(path), "," if suffix in WORKBOOKS else None)
    return Table(Path(path), digest, data)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A file's content, held in memory, to be read in the shape that its user expects."""

    path: Path
    digest: str
    content: Any
    """A `TextTable`, an array of doubles, or a sparse one."""

    @property
    def header(self) -> tuple[str, ...] | None:
        """The names of the data columns, if the file plainly has them."""
        return self.content.header if isinstance(self.content, TextTable) else None

    @property
    def sparse(self) -> Any:
        return None if isinstance(self.content, (TextTable, np.ndarray)) else self.content

    def grid(
        self, rows: int | None = None, columns: Collection[int] | None = None, **options: bool
    ) -> Grid:
        """The data, which must have the `ExpectedShape` of these arguments."""
        grid = self.nearest(expected := ExpectedShape(rows, columns, (), **options))
        height, width = grid.shape
        if expected.allows(height, width):
            return grid
        sizes = [] if rows is None else [counted("row", rows)]
        sizes += [] if columns is None else [counted("column", *sorted(set(columns)))]
        found = f"{counted('row', height)} × {counted('column', width)}"
        hint = "; it looks transposed, so swap rows and columns" * expected.allows(width, height)
        raise InputError(f"{self.path}: expected {' × '.join(sizes)}, but found {found}{hint}")

    def vector(self, size: int) -> Grid:
        """One row of `size` values, from a row, a column, or a single value for all."""
        for height, width in (size, 1), (1, size):
            if (grid := self.nearest(ExpectedShape(height, [width]))).shape == (height, width):
                return grid.as_row(size)
        if grid.shape == (1, 1):
            return grid.as_row(size)
        raise InputError(
            f"{self.path}: expected one value, or {size} in a row or a column, "
            f"but found {grid.shape[0]} × {grid.shape[1]}"
        )

    def nearest(self, expected: ExpectedShape) -> Grid:
        """The reading that has the expected shape, or else the plainest."""
        if isinstance(array := self.content, TextTable):
            return array.grid(expected)
        with located(self.path):
            limits.VALUES.check(size := math.prod(array.shape))
        if array.ndim < 2:
            # A list is a row or a column, but the words of a memory may fill rows of any width.
            is_memory = split_name(self.path)[0].suffix.lower() in MEMORIES
            widths = [*(expected.columns or ())] * is_memory + [size, 1]
            fitting = (n for n in widths if size % n == 0 and expected.allows(size // n, n))
            array = array.reshape(-1, next(fitting, size))
        values = array.reshape(len(array), -1) if self.sparse is None else array.toarray()
        return replace(Grid.of_array(str(self.path), values), blanks=expected.blanks)
