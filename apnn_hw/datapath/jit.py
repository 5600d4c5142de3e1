"""How functions are compiled and cached."""

import contextlib
import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from apnn_hw.arithmetic import draws, elementwise, functions, rounding

__all__ = ["entry", "inlined", "subroutine"]

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, and they raise nothing.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_log = logging.getLogger("apnn_hw")


def inlined(function: F) -> F:
    """Compile a small function into its callers."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def subroutine(function: F) -> F:
    """Compile a function that only compiled code calls."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def _source_digest() -> str:
    package = Path(__file__).parents[1]
    folders = ("arithmetic", "datapath", "engines/kernel")
    sources = [path for folder in folders for path in sorted((package / folder).glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@functools.cache
def _announce_compiling() -> None:
    _log.warning("Compiling the simulator for this CPU. This takes under a minute, and is kept.")


class _Cache(FunctionCache):
    """Numba's cache, which alone would miss an edit to a function in another file."""

    digest = _source_digest()

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(str(signature), codegen), self.digest)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        compiled = super().load_overload(signature, target_context)
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs time, not the result.
            super().save_overload(signature, compiled)


def entry(function: F) -> F:
    """Compile a function that Python calls, cache it on disk, and let threads run it at once."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Raised where no folder is writable.
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


for _function in (
    elementwise.clip,
    rounding.round_code,
    rounding.round_stochastic,
    rounding.round_constant,
    rounding.fit_code,
    draws.extend_key,
    draws.uniform,
    draws.normal,
):
    inlined(_function)
subroutine(functions.apply_function)
