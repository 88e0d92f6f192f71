"""The Student-t likelihood, as a scale mixture of normals."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table

from ....compiled import leaf, vectorised_leaf
from ....numerics.elementary import (
    log1p_nonnegative,
    log_rising,
)
from ....numerics.variates import standard_gamma
from .base import per_row


class StudentTFamily(NamedTuple):
    """(y − η) / (sigma se) has Student's t distribution. The parameters are (sigma, nu)."""

    y: Array
    weights: Array
    se: Array
    is_augmented: bool
    observes_curvature: bool = False

    @classmethod
    def of(cls, table: Table, weights: Any = None, se: Any = None) -> "StudentTFamily":
        weights = per_row(table, weights)
        return cls(
            np.array(table.y, float), weights, per_row(table, se), bool((weights == 1).all())
        )

    @vectorised_leaf
    def value(self, eta: Array, parameters: Array) -> Any:
        """Σ weights [log(Γ((nu + 1) / 2) / (Γ(nu / 2) √nu sigma)) − ½(nu + 1) log(1 + z² / nu)].

        Here z = (y − η) / (sigma se), for (1, row) η.
        """
        sigma, nu, total, rows = parameters[0], parameters[1], 0.0, 0.0
        unit = 1 / (nu * sigma * sigma)
        for i in range(len(self.y)):
            residual = (self.y[i] - eta[0, i]) / self.se[i]
            total += self.weights[i] * log1p_nonnegative(unit * residual * residual)
            rows += self.weights[i]
        return rows * (log_rising(nu / 2, 0.5) - np.log(sigma)) - 0.5 * (nu + 1) * total

    @vectorised_leaf
    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = −weights ½(nu + 1) log(1 + z² / nu), as (row,)."""
        sigma, nu = parameters[0], parameters[1]
        for i in range(len(self.y)):
            z = (self.y[i] - eta[0, i]) / (sigma * self.se[i])
            out[i] = -0.5 * (nu + 1) * self.weights[i] * log1p_nonnegative(z * z / nu)

    @vectorised_leaf
    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights (nu + 1) r / (nu sigma² se² + r²), where r = y − η, as (1, row)."""
        sigma, nu = parameters[0], parameters[1]
        for i in range(len(self.y)):
            r, scale = self.y[i] - eta[0, i], sigma * self.se[i]
            out[0, i] = self.weights[i] * (nu + 1) * r / (nu * scale * scale + r * r)

    @leaf
    def augment(
        self, rng: Generator, eta: Array, parameters: Array, c: int, weights: Array, working: Array
    ) -> None:
        """A row's precision is Gamma((nu + 1) / 2, rate (nu sigma² se² + (y − η)²) / 2)."""
        sigma, nu = parameters[0], parameters[1]
        for i in range(len(self.y)):
            rate = (nu * (sigma * self.se[i]) ** 2 + (self.y[i] - eta[0, i]) ** 2) / 2
            weights[i], working[i] = standard_gamma(rng, (nu + 1) / 2) / rate, self.y[i]

    def curvature(self, eta: Array, parameters: Array) -> Any:
        # An outlier's observed information is negative, so that is given only on request.
        nu, variance = parameters[1], (parameters[0] * self.se) ** 2
        if not self.observes_curvature:
            return (self.weights * (nu + 1) / (nu + 3) / variance)[None, None]
        share = nu * variance / (nu * variance + (self.y - eta[None]) ** 2)
        return self.weights * (nu + 1) / (nu * variance) * share * (2 * share - 1)

    def pointwise(self, eta: Array, parameters: Array) -> Any:
        each = stats.t.logpdf(self.y, parameters[1], eta, parameters[0] * self.se)
        return self.weights * each[..., 0, :]

    def mean(self, eta: Array, parameters: Array) -> Array:
        """The median, which is the mean wherever that exists."""
        return eta[..., 0, :]

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Any:
        return (eta + parameters[0] * self.se * rng.standard_t(parameters[1], eta.shape))[..., 0, :]
