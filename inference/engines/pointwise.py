"""Blocks of rows that are small enough to score under every draw at once."""

from collections.abc import Callable, Iterator

import numpy as np
import xarray as xr

from bayeszoo.models.arrays import Array

_MOST_VALUES = 2_000_000


def sample_count(posterior: xr.Dataset) -> int:
    return posterior.sizes["chain"] * posterior.sizes["draw"]


def blocks(rows: int, values_a_row: int) -> Iterator[slice]:
    """Consecutive slices of the rows, where the work on each row takes so many values."""
    size = max(1, _MOST_VALUES // max(1, values_a_row))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def in_blocks(
    evaluate: Callable[[slice, slice], Array], samples: int, rows: int, width: int
) -> Iterator[Array]:
    """(sample, row) blocks of `evaluate(samples, rows)`, which needs `width` values for each."""
    for part in blocks(rows, samples):
        size = (part.stop - part.start) * width
        yield np.vstack([evaluate(which, part) for which in blocks(samples, size)])


def effective_draws(log_likelihood: Array) -> Array:
    """(row,): how many equal terms the mean of a (sample, row) likelihood is worth."""
    with np.errstate(invalid="ignore"):
        terms = np.exp(log_likelihood - log_likelihood.max(axis=0))
    return np.asarray(np.nan_to_num(terms.sum(axis=0) ** 2 / np.square(terms).sum(axis=0)))
