"""The Poisson and negative binomial likelihoods, under the log link."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table

from ....compiled import vectorised_leaf
from ....numerics.elementary import (
    exp_clipped,
    exp_nonpositive,
    log1p_nonnegative,
    log_rising,
    logistic,
)
from .base import per_row

# NumPy refuses larger means, at which the noise is below a billionth of the count.
_LARGEST_MEAN = 1e18


def _poisson(rng: Generator, mean: Array) -> Array:
    return np.where(mean < _LARGEST_MEAN, rng.poisson(np.fmin(mean, _LARGEST_MEAN)), mean)


class PoissonFamily(NamedTuple):
    """y ~ Poisson(exp η). `log_y` is log y, or zero where y is zero."""

    y: Array
    weights: Array
    log_y: Array
    is_augmented: bool = False

    @classmethod
    def of(cls, table: Table, weights: Any = None) -> "PoissonFamily":
        y = np.array(table.y, float)
        return cls(y, per_row(table, weights), np.log(y.clip(min=1)))

    @vectorised_leaf
    def value(self, eta: Array, parameters: Array) -> Any:
        """Σ weights [y (1 + r) − exp η], where r = η − log y, for (1, row) η.

        Measuring η from log y keeps the terms small, and so precise, however large the counts.
        """
        total = 0.0
        for i in range(len(self.y)):
            y, r = self.y[i], eta[0, i] - self.log_y[i]
            total += self.weights[i] * (y * (1 + r) - max(y, 1.0) * exp_clipped(r))
        return total

    @vectorised_leaf
    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """The terms of `value`, as (row,)."""
        for i in range(len(self.y)):
            y, r = self.y[i], eta[0, i] - self.log_y[i]
            out[i] = self.weights[i] * (y * (1 + r) - max(y, 1.0) * exp_clipped(r))

    @vectorised_leaf
    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights (y − exp η), as (1, row)."""
        for i in range(len(self.y)):
            out[0, i] = self.weights[i] * (self.y[i] - exp_clipped(eta[0, i]))

    def curvature(self, eta: Array, parameters: Array) -> Any:
        return self.weights * np.exp(eta.clip(max=300))[None]

    def pointwise(self, eta: Array, parameters: Array) -> Any:
        each = self.y * eta - np.exp(eta) - special.gammaln(self.y + 1)
        return self.weights * each[..., 0, :]

    def mean(self, eta: Array, parameters: Array) -> Any:
        return np.exp(eta[..., 0, :])

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Array:
        return _poisson(rng, self.mean(eta, parameters))


class NegativeBinomialFamily(NamedTuple):
    """y ~ Poisson(g exp η), where g ~ Gamma(α, rate α) for the dispersion α.

    `counts` are the distinct values of y, and `tallies` the total weight of each.
    """

    y: Array
    weights: Array
    counts: Array
    tallies: Array
    is_augmented: bool = False

    @classmethod
    def of(cls, table: Table, weights: Any = None) -> "NegativeBinomialFamily":
        y, weights = np.array(table.y, float), per_row(table, weights)
        counts, places = np.unique(y, return_inverse=True)
        return cls(y, weights, counts, np.bincount(places, weights))

    @vectorised_leaf
    def value(self, eta: Array, parameters: Array) -> Any:
        """Σ weights [log(Γ(α + y) / (Γ(α) y!)) + y log p + α log(1 − p)], with p = μ / (α + μ).

        The first term is arranged about the larger of α and y, so that its parts do not cancel.
        """
        alpha, total = parameters[0], 0.0
        log_alpha = np.log(alpha)
        for i in range(len(self.y)):
            y, log_odds = self.y[i], eta[0, i] - log_alpha
            shared = log1p_nonnegative(exp_nonpositive(-abs(log_odds))) * (alpha + y)
            total -= self.weights[i] * (shared + max(alpha * log_odds, -y * log_odds))
        for k in range(len(self.counts)):
            y = self.counts[k]
            if y > alpha:
                ways = log_rising(y, alpha) + (alpha - 1) * np.log(y) - math.lgamma(alpha)
            else:
                ways = log_rising(alpha, y) + y * log_alpha - math.lgamma(y + 1)
            total += self.tallies[k] * ways
        return total

    @vectorised_leaf
    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights [y log p + α log(1 − p)], as (row,)."""
        alpha, log_alpha = parameters[0], np.log(parameters[0])
        for i in range(len(self.y)):
            log_odds = eta[0, i] - log_alpha
            linear = self.y[i] * min(log_odds, 0.0) - alpha * max(log_odds, 0.0)
            bend = log1p_nonnegative(exp_nonpositive(-abs(log_odds)))
            out[i] = self.weights[i] * (linear - (alpha + self.y[i]) * bend)

    @vectorised_leaf
    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights [y − (α + y) μ / (α + μ)], where μ = exp η, as (1, row)."""
        alpha, log_alpha = parameters[0], np.log(parameters[0])
        for i in range(len(self.y)):
            log_odds = eta[0, i] - log_alpha
            out[0, i] = self.weights[i] * (
                self.y[i] * logistic(-log_odds) - alpha * logistic(log_odds)
            )

    def curvature(self, eta: Array, parameters: Array) -> Any:
        log_odds = eta[None] - np.log(parameters[0])
        spread = special.expit(log_odds) * special.expit(-log_odds)
        return self.weights * (parameters[0] + self.y) * spread

    def pointwise(self, eta: Array, parameters: Array) -> Any:
        y, alpha = self.y, parameters[0]
        log_odds = eta - np.log(alpha)
        ways = -special.betaln(alpha, y + 1) - np.log(alpha + y)
        each = ways + y * special.log_expit(log_odds) + alpha * special.log_expit(-log_odds)
        return self.weights * each[..., 0, :]

    def mean(self, eta: Array, parameters: Array) -> Any:
        return np.exp(eta[..., 0, :])

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Array:
        return _poisson(rng, rng.gamma(parameters[0], np.exp(eta) / parameters[0])[..., 0, :])
