"""From a path to its bytes or its text."""

import re
from pathlib import Path

from apnn_hw import limits
from apnn_hw.errors import InputError, located

__all__ = ["TABLE_SUFFIXES", "as_text", "is_table_path", "read_bytes", "read_text", "split_name"]

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".dat", ".npy", ".npz", ".mat"})

_NAMED_ARRAY = re.compile(r"(.+\.(?:npz|mat)):([^:/\\]+)", re.IGNORECASE)
_CHUNK_BYTES = 2**24


def split_name(path: str | Path) -> tuple[Path, str | None]:
    """The file and the array that `file.npz:name` names; the array is None for any other path."""
    if named := _NAMED_ARRAY.fullmatch(str(path)):
        return Path(named[1]), named[2]
    return Path(path), None


def is_table_path(text: str) -> bool:
    """Whether a string names a table, judged by its spelling alone.

    >>> [is_table_path(text) for text in ("W.CSV", "net.mat:W", "2.5ns")]
    [True, True, False]
    """
    return split_name(text)[0].suffix.lower() in TABLE_SUFFIXES


def read_bytes(path: Path) -> bytes:
    with located(path):
        try:
            limits.FILE_BYTES.check(path.stat().st_size)
            chunks: list[bytes] = []
            with path.open("rb") as file:
                # A pipe has no size until it has been read.
                while chunk := file.read(_CHUNK_BYTES):
                    chunks.append(chunk)
                    limits.FILE_BYTES.check(sum(map(len, chunks)))
        except FileNotFoundError:
            raise InputError("no such file; check its name and folder") from None
        except IsADirectoryError:
            raise InputError("this is a folder; name a file in it") from None
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror or error}") from None
    return b"".join(chunks)


def as_text(content: bytes, path: Path) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8 (in Excel: CSV UTF-8)")
    return text


def read_text(path: str | Path) -> str:
    """The text of a UTF-8 file, less any byte-order mark."""
    return as_text(read_bytes(Path(path)), Path(path))
