"""The cumulative likelihood of ordered classes, under the logit or the probit link."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table

from ....compiled import inline_leaf, jit, vectorised
from ....numerics.elementary import (
    exp_clipped,
    log1p_nonnegative,
    log_normal_pdf,
    log_normal_tails,
    logistic,
    softplus,
)
from .base import differenced_curvature, per_row

_FAR = 1e100  # It stands for the infinite cutpoints at the two ends.


@jit
def _limits(cutpoints: Array, last: int, y: Array, eta: Array) -> tuple[Array, Array]:
    """(row,) arrays of the cutpoints below and above each row's class, less (1, row) η.

    `last` is the highest class. Looking them up apart lets the callers' loops vectorise.
    """
    edges, low, high = np.empty(last + 2), np.empty(len(y)), np.empty(len(y))
    edges[0], edges[last + 1] = -_FAR, _FAR
    for k in range(last):
        edges[k + 1] = cutpoints[k]
    for i in range(len(y)):
        low[i], high[i] = edges[y[i]] - eta[0, i], edges[y[i] + 1] - eta[0, i]
    return low, high


@inline_leaf
def _log_normal_mass(low: float, high: float) -> Any:
    """log[Φ(high) − Φ(low)], from the tail in which the two differ most precisely."""
    upper = log_normal_tails(min(high, -low))[0]
    ratio = exp_clipped(log_normal_tails(min(low, -high))[0] - upper)
    return upper - log1p_nonnegative(ratio / max(1 - ratio, 1e-300))


class OrdinalFamily(NamedTuple):
    """P(y ≤ k) = F(cutpoints[k] − η). The parameters begin with the cutpoints.

    F is the normal cdf if `is_probit`, and else logistic. `tallies` is each class's total weight.
    """

    y: Array
    weights: Array
    tallies: Array
    is_probit: bool
    is_augmented: bool = False

    @classmethod
    def of(cls, table: Table, weights: Any = None, link: str = "logit") -> "OrdinalFamily":
        y, weights = np.array(table.y, np.int64), per_row(table, weights)
        return cls(y, weights, np.bincount(y, weights, len(table.classes)), link == "probit")

    @vectorised
    def value(self, eta: Array, parameters: Array) -> Any:
        """Σ weights log[F(high) − F(low)], for (1, row) η, or −∞ unless the cutpoints increase.

        For the logistic F, that difference is F(high) F(−low) (1 − exp(low − high)).
        """
        last, total = len(self.tallies) - 1, 0.0
        for k in range(1, last):
            if not parameters[k] > parameters[k - 1]:
                return -np.inf
            if not self.is_probit:
                total += self.tallies[k] * np.log(-np.expm1(parameters[k - 1] - parameters[k]))
        low, high = _limits(parameters, last, self.y, eta)
        if self.is_probit:
            for i in range(len(low)):
                total += self.weights[i] * _log_normal_mass(low[i], high[i])
        else:
            for i in range(len(low)):
                total -= self.weights[i] * (softplus(low[i]) + softplus(-high[i]))
        return total

    @vectorised
    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights log[F(high) − F(low)], or for the logit log[F(high) F(−low)], as (row,)."""
        low, high = _limits(parameters, len(self.tallies) - 1, self.y, eta)
        if self.is_probit:
            for i in range(len(low)):
                out[i] = self.weights[i] * _log_normal_mass(low[i], high[i])
        else:
            for i in range(len(low)):
                out[i] = -self.weights[i] * (softplus(low[i]) + softplus(-high[i]))

    @vectorised
    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights [F′(low) − F′(high)] / [F(high) − F(low)], as (1, row)."""
        low, high = _limits(parameters, len(self.tallies) - 1, self.y, eta)
        if self.is_probit:
            for i in range(len(low)):
                mass = _log_normal_mass(low[i], high[i])
                below, above = log_normal_pdf(low[i]) - mass, log_normal_pdf(high[i]) - mass
                out[0, i] = self.weights[i] * (exp_clipped(below) - exp_clipped(above))
        else:
            for i in range(len(low)):
                out[0, i] = self.weights[i] * (logistic(low[i]) - logistic(-high[i]))

    def curvature(self, eta: Array, parameters: Array) -> Array:
        return differenced_curvature(self, eta, parameters)

    def _log_chances(self, eta: Array, parameters: Array) -> Any:
        """As (..., row, class)."""
        inner = np.stack([(c - eta)[..., 0, :] for c in parameters[: len(self.tallies) - 1]], -1)
        far = np.full_like(inner[..., :1], _FAR)
        low, high = np.concatenate([-far, inner], -1), np.concatenate([inner, far], -1)
        low, high = np.minimum(low, -high), np.minimum(high, -low)
        log_cdf = special.log_ndtr if self.is_probit else special.log_expit
        with np.errstate(divide="ignore"):
            return log_cdf(high) + np.log(-np.expm1(log_cdf(low) - log_cdf(high)))

    def pointwise(self, eta: Array, parameters: Array) -> Any:
        return (
            self.weights * self._log_chances(eta, parameters)[..., np.arange(len(self.y)), self.y]
        )

    def mean(self, eta: Array, parameters: Array) -> Any:
        return np.exp(self._log_chances(eta, parameters))

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Any:
        noise = rng.normal(size=eta.shape) if self.is_probit else rng.logistic(size=eta.shape)
        passed = [eta + noise > c for c in parameters[: len(self.tallies) - 1]]
        return np.sum(passed, axis=0)[..., 0, :]
