"""A row with some values missing: its density without them, and draws of them."""

import numpy as np
from numpy.random import Generator

from bayeszoo.models import Array

from ..compiled import jit
from ..mixtures.conjugate import Gaussians
from ..mixtures.triangles import row_times
from ..numerics.small import cholesky, invert_lower, product, product_t
from .layout import Layout


@jit
def _reduce(
    layout: Layout, rows: Array, t: int, gaussians: Gaussians, k: int
) -> tuple[Array, Array, Array, float]:
    """Shifting the missing values by s gives the log density level − ‖Lᵀs + pull‖² / 2.

    Returns their features, L⁻¹, pull and that level.
    """
    absent, size = np.flatnonzero(layout.is_missing[t]), rows.shape[1]
    slopes, residual = np.empty((len(absent), size)), np.empty((1, size))
    for j in range(size):
        residual[0, j] = row_times(gaussians.factor, k, j, rows, t) - gaussians.offset[k, j]
        for m in range(len(absent)):
            slopes[m, j] = row_times(gaussians.factor, k, j, layout.directions, absent[m])
    inverse = invert_lower(cholesky(product_t(slopes, slopes)))
    pull = product(inverse, product_t(slopes, residual))
    return absent, inverse, pull, gaussians.level[k] + ((pull**2).sum() - (residual**2).sum()) / 2


@jit
def log_marginal(layout: Layout, rows: Array, t: int, gaussians: Gaussians, k: int) -> float:
    absent, inverse, _, level = _reduce(layout, rows, t, gaussians, k)
    for m in range(len(absent)):
        level += np.log(np.sqrt(2 * np.pi) * inverse[m, m])
    return level


@jit
def impute(
    layout: Layout, rows: Array, t: int, gaussians: Gaussians, k: int, rng: Generator
) -> None:
    absent, inverse, pull, _ = _reduce(layout, rows, t, gaussians, k)
    for i in range(len(absent)):
        white = rng.standard_normal() - pull[i, 0]
        for m in range(i + 1):
            for j in range(rows.shape[1]):
                rows[t, j] += white * inverse[i, m] * layout.directions[absent[m], j]
