"""The binomial likelihood, under the logit or the probit link."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table

from ....compiled import vectorised_leaf
from ....numerics.elementary import (
    exp_clipped,
    log_normal_pdf,
    log_normal_tails,
    logistic,
    softplus,
)
from .base import differenced_curvature, per_row


class BinomialFamily(NamedTuple):
    """y ~ Binomial(trials, F(η)), where F is the normal cdf if `is_probit`, and else logistic."""

    y: Array
    trials: Array
    weights: Array
    is_probit: bool
    is_augmented: bool = False

    @classmethod
    def of(
        cls, table: Table, weights: Any = None, trials: Any = None, link: str = "logit"
    ) -> "BinomialFamily":
        y = np.array(table.y, float)
        return cls(y, per_row(table, trials), per_row(table, weights), link == "probit")

    @vectorised_leaf
    def value(self, eta: Array, parameters: Array) -> Any:
        """Σ weights [y log F(η) + (trials − y) log F(−η)], for (1, row) η."""
        total = 0.0
        if not self.is_probit:
            for i in range(len(self.y)):
                x = eta[0, i]
                total += self.weights[i] * (self.y[i] * x - self.trials[i] * softplus(x))
            return total
        for i in range(len(self.y)):
            success, failure = log_normal_tails(eta[0, i])
            total += self.weights[i] * (
                self.y[i] * success + (self.trials[i] - self.y[i]) * failure
            )
        return total

    @vectorised_leaf
    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """The terms of `value`, as (row,)."""
        if not self.is_probit:
            for i in range(len(self.y)):
                x = eta[0, i]
                out[i] = self.weights[i] * (self.y[i] * x - self.trials[i] * softplus(x))
            return
        for i in range(len(self.y)):
            success, failure = log_normal_tails(eta[0, i])
            out[i] = self.weights[i] * (
                self.y[i] * success + (self.trials[i] - self.y[i]) * failure
            )

    @vectorised_leaf
    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights [y F′(η) / F(η) − (trials − y) F′(η) / F(−η)], as (1, row)."""
        if not self.is_probit:
            for i in range(len(self.y)):
                out[0, i] = self.weights[i] * (self.y[i] - self.trials[i] * logistic(eta[0, i]))
            return
        for i in range(len(self.y)):
            (success, failure), density = log_normal_tails(eta[0, i]), log_normal_pdf(eta[0, i])
            up = self.y[i] * exp_clipped(density - success)
            down = (self.trials[i] - self.y[i]) * exp_clipped(density - failure)
            out[0, i] = self.weights[i] * (up - down)

    def curvature(self, eta: Array, parameters: Array) -> Array:
        return differenced_curvature(self, eta, parameters)

    def pointwise(self, eta: Array, parameters: Array) -> Any:
        log_cdf, failures = (
            special.log_ndtr if self.is_probit else special.log_expit,
            self.trials - self.y,
        )
        ways = -special.betaln(self.y + 1, failures + 1) - np.log(self.trials + 1)
        return self.weights * (ways + self.y * log_cdf(eta) + failures * log_cdf(-eta))[..., 0, :]

    def chance(self, eta: Array) -> Any:
        return (special.ndtr if self.is_probit else special.expit)(eta[..., 0, :])

    def mean(self, eta: Array, parameters: Array) -> Any:
        return self.trials * self.chance(eta)

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Any:
        return rng.binomial(self.trials.astype(np.int64), self.chance(eta))
