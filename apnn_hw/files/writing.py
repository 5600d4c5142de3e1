"""Writing results so that a failure never damages what was there."""

import csv
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from apnn_hw.errors import InputError
from apnn_hw.files.cells import is_value
from apnn_hw.files.foreign import split_name

__all__ = [
    "SUFFIXES",
    "csv_text",
    "faults_named",
    "refuse_overwrite",
    "remove",
    "replacing",
    "require_suffix",
    "together",
    "write_csv",
    "write_text",
]

SUFFIXES = {
    "figure": (".png", ".svg", ".pdf"),
    "folder": None,
    "netlist": (".toml", ""),
    "states": (".csv", ".npy", ".txt", ""),
    "table": (".csv", ".txt", ""),
    "trace": (".csv", ".vcd", ".txt", ""),
}
"""What each kind of output may be called. A name with no suffix may be a device or a pipe."""
_OTHER_SEPARATORS = re.compile(r"[;\t\r]")
"""In some locales these would start a new cell, and so a formula, unless they are quoted."""
_DRAFTS: ContextVar[list[tuple[Path, Path | None]]] = ContextVar("drafts")
"""The files of the `together` block that is open, each with its draft, or None if it is to go."""


@contextmanager
def together() -> Iterator[None]:
    """All the files that are written or removed in this block change at its end, or none does.

    Until then, reading one gives its old content. An inner block belongs to the outer one. As a
    decorator, `@together()` makes a whole function such a block.
    """
    if _DRAFTS.get(None) is not None:
        yield
        return
    drafts: list[tuple[Path, Path | None]] = []
    token = _DRAFTS.set(drafts)
    try:
        yield
        # All the data is on the disk by now, and renaming needs no more room.
        for target, draft in drafts:
            with faults_named(target):
                if draft:
                    draft.replace(target)
                else:
                    target.unlink(missing_ok=True)
    finally:
        _DRAFTS.reset(token)
        for _, draft in drafts:
            _discard(draft)


def remove(path: Path) -> None:
    """Delete a file, along with the other changes of the `together` block that is open."""
    with together():
        _DRAFTS.get().append((path, None))


@contextmanager
def faults_named(path: object) -> Iterator[None]:
    """Report a failure to write as an `InputError` that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has seen enough, as `head` does: nothing is wrong with the input.
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None


@contextmanager
def replacing(path: str | Path, mode: Literal["w", "wb"] = "w") -> Iterator[IO[Any]]:
    """A file that takes the place of `path` only once the block has succeeded.

    Devices and pipes are written directly. A link is kept, and its target replaced.
    """
    path = Path(path)
    with faults_named(path):
        if (stream := _standard_stream(path)) is not None:
            sys.stdout.flush()
            # Opening it by name would empty a file that the shell is appending to.
            with _opened(os.dup(stream), mode) as file:
                yield file
        elif path.exists() and not path.is_file():
            with _opened(os.open(path, os.O_WRONLY), mode) as file:
                yield file
        else:
            with together(), _draft_of(Path(os.path.realpath(path)), mode) as file:
                yield file


def _standard_stream(path: Path) -> int | None:
    for descriptor in 1, 2:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _opened(descriptor: int, mode: str) -> IO[Any]:
    if "b" in mode:
        return os.fdopen(descriptor, mode)
    return os.fdopen(descriptor, mode, encoding="utf-8", newline="")


@contextmanager
def _draft_of(target: Path, mode: str) -> Iterator[IO[Any]]:
    if target.exists():
        # Renaming would get round a file's write protection.
        os.close(os.open(target, os.O_WRONLY))
    elif not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        with _opened(os.open(draft, flags, 0o666), mode) as file:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        _DRAFTS.get().append((target, draft))
    except BaseException:
        _discard(draft)
        raise


def _discard(draft: Path | None) -> None:
    if draft:
        with suppress(OSError):
            draft.unlink()


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def require_suffix(path: str | os.PathLike[str], kind: str) -> str:
    """The suffix of an output. Another kind's is refused: it may be that of a file of data."""
    suffix, allowed = Path(path).suffix.lower(), SUFFIXES[kind]
    if allowed and suffix not in allowed:
        choices = " or ".join(filter(None, allowed))
        raise InputError(f"{path}: the {kind} cannot be written in this form; use {choices}")
    return suffix


def refuse_overwrite(outputs: Iterable[Path | None], inputs: Iterable[object]) -> None:
    """Refuse an output that is an input or another output, under any name.

    Inputs that are not paths, such as arrays, are passed over.
    """
    paths = [Path(given) for given in inputs if isinstance(given, (str, os.PathLike))]
    taken = {_identity(split_name(path)[0]): f"the input {path}" for path in paths}
    for path in filter(None, outputs):
        identity = _identity(path)
        if identity is not None and identity in taken:
            raise InputError(f"{path}: this would overwrite {taken[identity]}; choose another name")
        taken[identity] = f"the output {path}"


def _identity(path: Path) -> tuple[int, int] | str | None:
    """What all names of a file share; None for a device or a pipe, which cannot be overwritten."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def csv_text(text: str) -> str:
    """Text that a spreadsheet will show, and not run as a formula. It is not yet quoted.

    >>> [csv_text(text) for text in ("=1+1", "-2.5", "y[0]")]
    ["'=1+1", '-2.5', 'y[0]']
    """
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky and not is_value(text) else text


def write_csv(path: str | Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table whose floats read back exactly. None becomes an empty cell."""
    with replacing(path) as file:
        plain = csv.writer(file, lineterminator="\n")
        quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        for row in chain([header], rows):
            if isinstance(row, np.ndarray) and row.dtype.kind in "iuf":
                plain.writerow(row.tolist())
                continue
            cells = list(map(_csv_cell, row))
            is_risky = any(type(cell) is str and _OTHER_SEPARATORS.search(cell) for cell in cells)
            (quoting if is_risky else plain).writerow(cells)


def _csv_cell(value: object) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, int | float) else csv_text(str(value))
