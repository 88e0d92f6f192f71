"""Cubic splines whose roughness, ∫f″², is proportional to the sum of their squared coefficients.

A spline is held as its values at the knots. It is natural, or else it has a `period`.
"""

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline

from ...arrays import Array
from ..row_blocks import gram_root, row_blocks

_TILT = 1e-4


def distinct_points(x: Array, period: float | None) -> Array:
    """The sorted values, modulo the period, less those that differ only by rounding error."""
    error = 8 * np.finfo(float).eps * np.abs(x).max()
    if period is None:
        points = np.unique(x)
        return np.asarray(points[np.diff(points, prepend=-np.inf) > error])
    error = max(error, 1e-9 * period)
    points = np.unique(np.where(x % period > period - error, 0.0, x % period))
    return np.asarray(points[np.diff(points, prepend=-np.inf) > error])


def knots_among(points: Array, count: int, period: float | None) -> Array:
    """At evenly spaced quantiles. Around a cycle, the first point is also the last."""
    points = points if period is None else np.append(points, points[0] + period)
    ranks = np.linspace(0, len(points) - 1, count + (period is not None))[:count]
    return np.asarray(np.interp(ranks, np.arange(len(points)), points))


def evaluate(knots: Array, values: Array, period: float | None, x: Array) -> Array:
    """(x, column). A natural spline goes on as a straight line beyond its end knots."""
    nodes, t = _unit(knots, knots, period), _unit(x, knots, period)
    if period is not None:
        closed = np.vstack([values, values[:1]])
        return np.asarray(CubicSpline(np.append(nodes, 1.0), closed, bc_type="periodic")(t))
    spline, inside = CubicSpline(nodes, values, bc_type="natural"), np.clip(t, 0, 1)
    result, beyond = spline(inside), np.flatnonzero(t != inside)
    result[beyond] += (t - inside)[beyond, None] * spline(inside[beyond], 1)
    return np.asarray(result)


def basis_values(knots: Array, period: float | None, x: Array, weights: Array) -> Array:
    """(knot, column): the basis of Demmler and Reinsch, from the smoothest column to the roughest.

    Over the weighted rows, its columns are orthogonal to one another and to what has no roughness,
    and the mean of their sum of squares is 1.
    """
    points, codes = np.unique(x, return_inverse=True)
    shares, nodes = np.bincount(codes, weights / weights.sum()), _unit(knots, knots, period)
    free = np.vander(nodes, 2 if period is None else 1, increasing=True)
    values, count = np.hstack([free, _unit_roughness(nodes, period is not None)]), free.shape[1]

    def root(values: Array, shares: Array) -> Array:
        return gram_root(
            np.sqrt(shares[i, None]) * evaluate(knots, values, period, points[i])
            for i in row_blocks(len(points))
        )

    R = root(values, shares)
    values = values[:, count:] - free @ np.linalg.solve(R[:count, :count], R[:count, count:])
    R = R[count:, count:]
    values /= np.linalg.norm(R)
    if period is not None:  # On a regular grid, each sine would tie with its cosine.
        R = root(values, shares * (1 + _TILT * (points % period / period)))
    values = values @ np.linalg.svd(R)[2].T
    # Weights with no pattern, so that no symmetry leaves a sign to rounding error.
    signs = np.cos(1.0 + np.arange(len(knots)) ** 2) @ values
    return np.asarray(np.where(signs < 0, -values, values))


def _unit(x: Array, knots: Array, period: float | None) -> Array:
    """x on a scale where the knots, or the cycle, run from 0 to 1."""
    if period is None:
        return np.asarray((x - knots[0]) / (knots[-1] - knots[0]))
    return np.asarray((x % period - knots[0]) % period / period)


def _unit_roughness(nodes: Array, is_cyclic: bool) -> Array:
    """(knot, column): splines whose second derivatives are orthonormal.

    With γ the second derivatives at the knots, the roughness is γᵀRγ, and the chords' slopes change
    by Rγ at the knots (Green and Silverman, 1994, section 2.1). Summing those changes twice stays
    accurate however unevenly the knots lie, as the eigenvectors of the penalty would not.
    """
    gaps = np.diff(nodes, append=1.0)
    beside = np.roll(np.diag(gaps), 1, axis=1) / 6
    R = np.diag(gaps + np.roll(gaps, 1)) / 3 + beside + beside.T
    if is_cyclic:
        changes = np.linalg.cholesky(R)
        slopes = np.cumsum(changes @ linalg.null_space(changes.sum(axis=0)[None]), axis=0)
        slopes -= gaps @ slopes
    else:
        slopes = np.cumsum(np.pad(np.linalg.cholesky(R[1:-1, 1:-1]), [(1, 1), (0, 0)]), axis=0)
    return np.asarray(np.cumsum(np.pad((gaps[:, None] * slopes)[:-1], [(1, 0), (0, 0)]), axis=0))
