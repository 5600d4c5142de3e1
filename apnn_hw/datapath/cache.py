"""The store of compiled kernels on disk.

Numba's own cache misses an edit to a function in another file, and after a kill or on a full disk
it can pair one key with another's code. Here a file is named by a hash of all that its code depends
on, appears whole or not at all, and is checked before it is loaded.
"""

import inspect
import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context
from functools import cache
from hashlib import sha256
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, serialize
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

from apnn_hw.errors import InputError
from apnn_hw.files import replacing

__all__ = ["KernelCache", "cache_folder", "load_checked", "store_checked"]

_PACKAGE = Path(__file__).parents[1]
_COMPILED_FOLDERS = ("arithmetic", "datapath", "engines/kernel")
_BYTES_KEPT = 500_000_000
"""In each folder."""
_LONGEST_WAIT_S = 300
"""The process that holds a lock may have been suspended, so the others do not wait for ever."""


@cache
def cache_folder(name: str) -> Path | None:
    """A folder of this name in the first of the places for caches that can be written to."""
    for parent in config.CACHE_DIR, user_cache_dir("numba", False), _PACKAGE / "__pycache__":
        if parent:
            with suppress(OSError):
                (folder := Path(parent, name)).mkdir(parents=True, exist_ok=True)
                TemporaryFile(dir=folder).close()
                return folder
    return None


def _digest(*paths: Path) -> str:
    return sha256(b"".join(sha256(path.read_bytes()).digest() for path in paths)).hexdigest()


def _package_digest() -> str:
    folders = (_PACKAGE / folder for folder in _COMPILED_FOLDERS)
    return _digest(*(path for folder in folders for path in sorted(folder.rglob("*.py"))))


_IMPORTED_DIGEST = _package_digest()


@cache
def _announce_compiling() -> None:
    logging.getLogger("apnn_hw").warning(
        "Compiling the simulator for this CPU. This takes under a minute, and is kept."
    )


def _checksum(path: Path, code: bytes) -> bytes:
    return sha256(path.name.encode() + code).digest()


def _store(path: Path, code: bytes) -> None:
    with replacing(path, "wb") as file:
        file.write(_checksum(path, code) + code)


def load_checked(path: Path) -> bytes:
    """What was stored under this name; nothing if the file is missing or damaged."""
    stored = b""
    with suppress(OSError):
        stored = path.read_bytes()
        os.utime(path)  # The files that go first are those unused for longest.
    return stored[32:] if stored[:32] == _checksum(path, stored[32:]) else b""


def store_checked(path: Path, content: bytes) -> None:
    with suppress(OSError, InputError):  # A full disk costs time, not the result.
        # In a context of its own, it is no part of a set of files that a command is writing.
        Context().run(_store, path, content)
        newest = sorted(path.parent.iterdir(), key=os.path.getmtime, reverse=True)
        for old, total in zip(newest, accumulate(map(os.path.getsize, newest)), strict=True):
            if total > _BYTES_KEPT:
                old.unlink()


class KernelCache:
    """The compiled forms of one function, behind the two methods that Numba's dispatcher calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        self._own_digest = _digest(Path(inspect.getfile(function)))

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        """None if there is no folder, or if the source has changed since it was imported."""
        folder = cache_folder("apnn_hw_kernels")
        if folder is None or _package_digest() != _IMPORTED_DIGEST:
            return None
        key = (
            (_IMPORTED_DIGEST, self._own_digest, str(signature), codegen.magic_tuple()),
            (sys.version, numba.__version__, llvmlite.__version__, np.__version__),
            (config.OPT, config.BOUNDSCHECK, config.LOOP_VECTORIZE, config.SLP_VECTORIZE),
        )
        return folder / f"{self._name}-{sha256(repr(key).encode()).hexdigest()[:32]}.nbc"

    @contextmanager
    def turn_to_compile(self, signature: Any, context: Any) -> Iterator[None]:
        """Wait while another process compiles the same kernel, and make later ones wait."""
        path = self._path(signature, context.codegen())
        with ExitStack() as held:
            if path and not path.exists():
                from filelock import FileLock

                _announce_compiling()
                with suppress(OSError):  # Without the lock, work is only done twice.
                    held.enter_context(FileLock(path.with_suffix(".lock"), _LONGEST_WAIT_S))
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache first loads all that its compiler needs, which a kernel does not.
        if (path := self._path(signature, context.codegen())) and (code := load_checked(path)):
            return CompileResult._rebuild(context, *pickle.loads(code))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        if path is None or compiled.library.has_dynamic_globals:
            return
        store_checked(path, serialize.dumps(compiled._reduce()))
