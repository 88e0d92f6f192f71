"""Score statistics for a pattern in the residuals along a column: a curve, or a varying spread."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg, stats

from bayeszoo.models.arrays import Array

from .fitted import Residuals

_LEAST_ROWS_A_FUNCTION = 8


class Pattern(NamedTuple):
    """Orthonormal (row, function) directions in which one outcome's residuals might lean."""

    column: str
    basis: Array
    outcome: int = 0


def uniform_ranks(values: Array) -> Array:
    return np.asarray((stats.rankdata(values) - 0.5) / len(values))


def polynomials(values: Array, degree: int) -> Array:
    """Legendre polynomials of the ranks, on which a far value has no more leverage than another."""
    most = min(degree, len(np.unique(values)) - 1, len(values) // _LEAST_ROWS_A_FUNCTION)
    return legendre.legvander(2 * uniform_ranks(values) - 1, most)[:, 1:]


def cosines(values: Array, count: int) -> Array:
    most = min(count, len(np.unique(values)) - 1, len(values) // _LEAST_ROWS_A_FUNCTION)
    return np.cos(np.pi * uniform_ranks(values)[:, None] * np.arange(1, most + 1))


def span(columns: Array) -> Array:
    """An orthonormal basis of the columns, whatever their units."""
    return np.asarray(linalg.orth(columns / np.linalg.norm(columns, axis=0).clip(1e-300), 1e-10))


def beyond(columns: Array, known: Array) -> Array:
    """An orthonormal basis of what the columns add to the orthonormal `known`."""
    if not columns.shape[1]:
        return columns
    columns = span(columns)
    basis, sizes, _ = np.linalg.svd(columns - known @ (known.T @ columns), full_matrices=False)
    return basis[:, sizes > 1e-4]


def strengths(values: Array, patterns: list[Pattern], inflation: float = 1.0) -> Array:
    """How far (draw, outcome, row) values lean in each pattern, as (draw, pattern) z-scores.

    Each direction's score is divided by its own sandwich variance, so that a spread that varies is
    not taken for a curve. Wilson and Hilferty's cube root makes the sum of squares nearly normal.
    """
    found, squares = np.empty((len(values), len(patterns))), values**2
    for k, (_, basis, outcome) in enumerate(patterns):
        scores, variances = values[:, outcome] @ basis, squares[:, outcome] @ basis**2
        mean_square = np.mean(scores**2 / variances.clip(1e-300), axis=1) / inflation
        variance = 2 / (9 * basis.shape[1])
        found[:, k] = (np.cbrt(mean_square) - 1 + variance) / np.sqrt(variance)
    return found


def without(residuals: Residuals, patterns: list[Pattern]) -> Residuals:
    """The residuals after least squares on these patterns."""
    left = Residuals(*(values.copy() for values in residuals))
    for outcome in {pattern.outcome for pattern in patterns}:
        basis = span(np.hstack([each.basis for each in patterns if each.outcome == outcome]))
        for values in left:
            values[:, outcome] -= values[:, outcome] @ basis @ basis.T
    return left


def bins_of(values: Array, count: int) -> Array:
    """Codes from 0 of at most `count` bins with like numbers of rows. Ties stay together."""
    codes = np.unique(values, return_inverse=True)[1]
    if codes.max() < count:
        return codes
    return np.unique((uniform_ranks(values) * count).astype(int), return_inverse=True)[1]


def bin_means(values: Array, bins: Array) -> Array:
    """(..., bin) means of (..., row) values."""
    members = bins[:, None] == np.arange(bins.max() + 1)
    return np.asarray(values @ (members / members.sum(axis=0)))


def autocorrelation(values: Array, follows: Array, lag: int = 1) -> Array:
    """Along the last axis, within the runs that `follows` joins. Outliers are cut to 3 sds."""
    runs = np.r_[0, np.cumsum(~follows)]
    pairs = runs[lag:] == runs[:-lag]
    values = values - values.mean(axis=-1, keepdims=True)
    limit = 3 * values.std(axis=-1, keepdims=True)
    values = values.clip(-limit, limit)
    products = (values[..., lag:] * values[..., :-lag]) @ (pairs / pairs.sum())
    return np.asarray(products / np.mean(values**2, axis=-1).clip(1e-300))


def kurtosis(values: Array) -> Array:
    """Along the last axis. It is 3 for a normal distribution."""
    squares = (values - values.mean(axis=-1, keepdims=True)) ** 2
    return np.asarray(np.mean(squares**2, axis=-1) / (np.mean(squares, axis=-1) ** 2).clip(1e-300))


def skewness(values: Array) -> Array:
    """Kelly's measure, from the deciles, which heavy tails hardly disturb."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=-1)
    return np.asarray((high + low - 2 * middle) / (high - low).clip(1e-300))
