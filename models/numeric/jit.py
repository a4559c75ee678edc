"""Decorators that compile a function with numba and cache its machine code on disk."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba

from .source_digest import compute_source_digest

_COMPILER_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered so that they vectorize. NaN keeps its semantics, because it marks a deleted value.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
    # An undocumented option, covered by a contract test, that disables reference counting. Kernels pass tuples of
    # many arrays, and with an atomic increment and decrement for each, edge updates take twice as long.
    "_nrt": False,
}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`, which must neither allocate nor return an array. It runs without the GIL."""
    return _compile_function(function)


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, but inlined into callers. Use it where passing the arguments would cost as much as the body."""
    return _compile_function(function, forceinline=True)


def _compile_function[F: Callable[..., Any]](function: F, **options: Any) -> F:
    # numba validates a cache entry against the function's own file only, although the machine code embeds callees
    # and constants from other files, and it ignores NUMBA_BOUNDSCHECK. It names the cache files after `__qualname__`,
    # so this suffix gives each version its own entry, in whichever directory numba's settings select.
    digest = compute_source_digest(Path(inspect.getfile(function)))
    function.__qualname__ += f"-{digest}{'-boundscheck' if numba.config.BOUNDSCHECK else ''}"
    try:
        return cast(F, numba.njit(cache=True, **_COMPILER_OPTIONS, **options)(function))
    except RuntimeError:  # no cache directory is writable
        return cast(F, numba.njit(**_COMPILER_OPTIONS, **options)(function))
