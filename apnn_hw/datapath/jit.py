"""How functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from apnn_hw.arithmetic import draws, elementwise, functions, rounding
from apnn_hw.datapath.cache import KernelCache
from apnn_hw.datapath.linking import CompilerForLinking, CompilerOfKernels

__all__ = ["entry", "for_single_runs", "for_vectors", "inlined", "subroutine"]

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, and they raise nothing.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_LINKED = _OPTIONS | {"pipeline_class": CompilerForLinking, "forceinline": False}
"""For a function that only compiled code calls. Unless told, it is inlined if its caller is."""


def inlined(function: F) -> F:
    """Compile a small function into its callers."""
    return cast(F, register_jitable(**_LINKED | {"forceinline": True})(function))


def subroutine(function: F) -> F:
    """Compile a function that only compiled code calls."""
    return cast(F, register_jitable(**_LINKED)(function))


def for_single_runs(function: F) -> F:
    """Compile a subroutine that does nothing where its first argument holds vectors of runs."""
    return _only_for(function, vectors=False)


def for_vectors(function: F) -> F:
    """Compile a subroutine that does nothing where its first argument holds a single run."""
    return _only_for(function, vectors=True)


def _only_for(function: F, *, vectors: bool) -> F:
    @overload(function, jit_options=_LINKED, strict=False)
    def choose(*arguments: Any) -> Any:
        return function if (arguments[0].width > 1) == vectors else lambda *arguments: None

    return function


def entry(function: F) -> F:
    """Compile a function that Python calls, cache it on disk, and let threads run it at once."""
    dispatcher = njit(nogil=True, pipeline_class=CompilerOfKernels, **_OPTIONS)(function)
    cache = dispatcher._cache = KernelCache(function)
    load_or_compile = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        with global_compiler_lock, cache.turn_to_compile(signature, dispatcher.targetctx):
            return load_or_compile(signature)

    dispatcher.compile = compile_in_turn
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
