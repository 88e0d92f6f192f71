"""SciPy's BLAS and LAPACK routines that Numba does not expose, in a form that it can cache.

Matrices are C-ordered and use their lower triangle, which Fortran sees as the upper.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from bayeszoo.models import Array

from ..compiled import jit, vectorised


def _routine(library: str, name: str, arguments: int) -> Any:
    """Bound by name rather than address, since addresses differ from one process to the next."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(f"bayeszoo_{name}", address)
    return types.ExternalFunction(f"bayeszoo_{name}", types.void(*[types.voidptr] * arguments))


_dsyrk = _routine("blas", "dsyrk", 10)
_dpotrf = _routine("lapack", "dpotrf", 5)
_dsytrd = _routine("lapack", "dsytrd", 10)
_dtrsv = _routine("blas", "dtrsv", 8)

_UPPER, _LOWER, _PLAIN, _TRANSPOSED = np.frombuffer(b"ULNT", np.uint8).reshape(4, 1)
_ZERO, _ONE, _UNIT_STRIDE = np.zeros(1), np.ones(1), np.ones(1, np.int32)


@jit
def _integer(value: int) -> Array:
    return np.full(1, value, np.int32)


@jit
def gram(A: Array, out: Array) -> None:
    """The lower triangle of AᵀA."""
    rows, columns = _integer(A.shape[0]), _integer(A.shape[1])
    _dsyrk(
        _UPPER.ctypes, _PLAIN.ctypes, columns.ctypes, rows.ctypes, _ONE.ctypes,
        A.ctypes, columns.ctypes, _ZERO.ctypes, out.ctypes, columns.ctypes,
    )  # fmt: skip


@jit
def cholesky(A: Array) -> bool:
    """Overwrite the lower triangle with L, and say whether A was positive definite."""
    size, status = _integer(len(A)), _integer(0)
    _dpotrf(_UPPER.ctypes, size.ctypes, A.ctypes, size.ctypes, status.ctypes)
    return bool(status[0] == 0)


@jit
def whiten(A: Array, b: Array) -> bool:
    """From the upper triangle, which OpenBLAS factorises sooner: leave Lᵀ there and L⁻¹b in b."""
    size, status = _integer(len(A)), _integer(0)
    _dpotrf(_LOWER.ctypes, size.ctypes, A.ctypes, size.ctypes, status.ctypes)
    _dtrsv(
        _LOWER.ctypes, _PLAIN.ctypes, _PLAIN.ctypes, size.ctypes,
        A.ctypes, size.ctypes, b.ctypes, _UNIT_STRIDE.ctypes,
    )  # fmt: skip
    return bool(status[0] == 0)


@jit
def solve_lower(L: Array, b: Array, transposed: bool) -> None:
    """Overwrite b with L⁻¹b, or with L⁻ᵀb."""
    size, how = _integer(len(L)), _PLAIN if transposed else _TRANSPOSED
    _dtrsv(
        _UPPER.ctypes, how.ctypes, _PLAIN.ctypes, size.ctypes,
        L.ctypes, size.ctypes, b.ctypes, _UNIT_STRIDE.ctypes,
    )  # fmt: skip


@jit
def tridiagonalise(A: Array, diagonal: Array, beside: Array, factors: Array) -> None:
    """A = QTQᵀ. Q's reflectors overwrite A, and T fills `diagonal` and `beside`."""
    # A narrow block suits the sizes that a sampler can afford at every sweep.
    work = np.empty(8 * len(A))
    size, work_size, status = _integer(len(A)), _integer(len(work)), _integer(0)
    _dsytrd(
        _UPPER.ctypes, size.ctypes, A.ctypes, size.ctypes, diagonal.ctypes, beside.ctypes,
        factors.ctypes, work.ctypes, work_size.ctypes, status.ctypes,
    )  # fmt: skip


@vectorised
def reflect(reflectors: Array, factors: Array, x: Array, transposed: bool) -> None:
    """Overwrite x with Qx, or with Qᵀx, for the Q of `tridiagonalise`."""
    last = len(x) - 2
    for turn in range(last + 1):
        i = last - turn if transposed else turn
        normal, along = reflectors[i + 1], x[i]
        for j in range(i):
            along += normal[j] * x[j]
        along *= factors[i]
        for j in range(i):
            x[j] -= along * normal[j]
        x[i] -= along
