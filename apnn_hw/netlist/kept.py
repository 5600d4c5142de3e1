"""Results of long computations on a library, kept on disk so that later commands need not wait.

A result is filed under a hash of the function, of all of its arguments and of the package's source,
so a change to any of them computes it afresh.
"""

import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

__all__ = ["fingerprint", "kept", "source_digest"]

T = TypeVar("T")

_IMPORTED_AT = time.time()
_PACKAGE = Path(__file__).parents[1]


def kept(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, which must depend on nothing else."""
    from apnn_hw.datapath.cache import cache_folder, load_checked, store_checked

    if (folder := cache_folder("apnn_hw_training")) is None or _source_has_changed():
        return function(*arguments)
    key = fingerprint((source_digest(), np.__version__, function.__qualname__, arguments))
    path = folder / f"{function.__name__}-{key[:32]}.pickle"
    if stored := load_checked(path):
        return cast(T, pickle.loads(stored))
    result = function(*arguments)
    store_checked(path, pickle.dumps(result))
    return result


@cache
def source_digest() -> str:
    return fingerprint([path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))])


@cache
def _source_has_changed() -> bool:
    """Whether the source on disk may not be the source that is running."""
    return any(_IMPORTED_AT < path.stat().st_mtime < time.time() for path in _PACKAGE.rglob("*.py"))


def fingerprint(value: Any) -> str:
    """A hash of a value's content, which is the same in every process."""
    hashed = sha256()
    for piece in _pieces(value):
        hashed.update(piece)
    return hashed.hexdigest()


def _pieces(value: Any) -> Iterator[Any]:
    yield f"<{type(value).__name__}>".encode()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).data
    elif hasattr(value, "content_key"):
        yield from _pieces(value.content_key)
    elif is_dataclass(value):
        yield from _pieces([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, (list, tuple, Mapping)):
        yield str(len(value)).encode()
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _pieces(item)
    else:
        yield pickle.dumps(value)
