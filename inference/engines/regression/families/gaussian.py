"""The Gaussian likelihood."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table

from ....compiled import leaf, vectorised_leaf
from .base import per_row


class GaussianFamily(NamedTuple):
    """y ~ N(η, sigma² se²). `y` may be rotated into fewer entries than there were `rows`.

    `rows` is the sum of the weights, and `precision` is weights / se².
    """

    y: Array
    rows: float
    precision: Array
    se: Array
    is_augmented: bool = True

    @classmethod
    def of(cls, table: Table, weights: Any = None, se: Any = None) -> "GaussianFamily":
        weights, se = per_row(table, weights), per_row(table, se)
        return cls(np.array(table.y, float), float(weights.sum()), weights / se**2, se)

    @vectorised_leaf
    def value(self, eta: Array, parameters: Array) -> Any:
        """−Σ precision (y − η)² / 2 sigma² − rows log sigma, for (1, row) η."""
        squares, sigma = 0.0, parameters[0]
        for i in range(len(self.y)):
            squares += self.precision[i] * (self.y[i] - eta[0, i]) ** 2
        return -0.5 * squares / sigma**2 - self.rows * np.log(sigma)

    @vectorised_leaf
    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = −precision (y − η)² / 2 sigma², as (row,)."""
        for i in range(len(self.y)):
            out[i] = -0.5 * self.precision[i] * ((self.y[i] - eta[0, i]) / parameters[0]) ** 2

    @leaf
    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = precision (y − η) / sigma², as (1, row)."""
        for i in range(len(self.y)):
            out[0, i] = self.precision[i] * (self.y[i] - eta[0, i]) / parameters[0] ** 2

    @leaf
    def augment(
        self, rng: Generator, eta: Array, parameters: Array, c: int, weights: Array, working: Array
    ) -> None:
        """Nothing is latent: a row's weight is precision / sigma², and its working response y."""
        for i in range(len(self.y)):
            weights[i], working[i] = self.precision[i] / parameters[0] ** 2, self.y[i]

    def curvature(self, eta: Array, parameters: Array) -> Array:
        return np.asarray(self.precision[None, None] / parameters[0] ** 2)

    def pointwise(self, eta: Array, parameters: Array) -> Any:
        each = stats.norm.logpdf(self.y, eta, parameters[0] * self.se)[..., 0, :]
        return self.precision * self.se**2 * each

    def mean(self, eta: Array, parameters: Array) -> Array:
        return eta[..., 0, :]

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Any:
        return (eta + parameters[0] * self.se * rng.standard_normal(eta.shape))[..., 0, :]
