"""Numba decorators with the options that every kernel shares, and types kept."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


def _decorator(**options: Any) -> Callable[[Function], Function]:
    compile_lazily = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast("Callable[[Function], Function]", compile_lazily)


jit = _decorator(cache=True)
vectorised = _decorator(cache=True, fastmath=_REORDER)
# For scalar helpers of a vectorised loop, which a call would break.
inline = _decorator(fastmath=_REORDER, forceinline=True)

# The rest are for compiled callers only. Leaving out the entry from Python shortens compiling.
_INNER = {"no_cpython_wrapper": True}
# For closures, which Numba cannot cache alone. They are cached inside the kernel that calls them.
nested = _decorator(**_INNER)
# For helpers that allocate nothing. Counting references to their arrays would cost more than their
# arithmetic, so it is turned off.
leaf = _decorator(**_INNER, _nrt=False)
vectorised_leaf = _decorator(**_INNER, _nrt=False, fastmath=_REORDER)
inline_leaf = _decorator(**_INNER, _nrt=False, fastmath=_REORDER, forceinline=True)
