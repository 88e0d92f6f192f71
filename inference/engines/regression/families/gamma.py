"""The gamma likelihood, under the log link."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table

from ....compiled import vectorised_leaf
from ....numerics.elementary import (
    exp_clipped,
)
from .base import per_row


class GammaFamily(NamedTuple):
    """y ~ Gamma(k, rate k / exp η), for the shape k."""

    log_y: Array
    weights: Array
    is_augmented: bool = False

    @classmethod
    def of(cls, table: Table, weights: Any = None) -> "GammaFamily":
        # Simulated data with a tiny shape can underflow to zero.
        return cls(np.log(np.maximum(table.y, np.finfo(float).tiny)), per_row(table, weights))

    @vectorised_leaf
    def value(self, eta: Array, parameters: Array) -> Any:
        """Σ weights [k (1 + r − exp r) + k log k − k − log Γ(k)], where r = log y − η."""
        k, total, rows = parameters[0], 0.0, 0.0
        for i in range(len(self.log_y)):
            r = self.log_y[i] - eta[0, i]
            total += self.weights[i] * (1 + r - exp_clipped(r))
            rows += self.weights[i]
        if k < 1e4:
            return k * total + rows * (k * math.log(k) - k - math.lgamma(k))
        # Stirling's series, where those terms would cancel.
        return k * total + rows * (0.5 * math.log(k / (2 * math.pi)) - 1 / (12 * k))

    @vectorised_leaf
    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights k (1 + r − exp r), as (row,)."""
        for i in range(len(self.log_y)):
            r = self.log_y[i] - eta[0, i]
            out[i] = self.weights[i] * parameters[0] * (1 + r - exp_clipped(r))

    @vectorised_leaf
    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = weights k (y / exp η − 1), as (1, row)."""
        for i in range(len(self.log_y)):
            ratio = exp_clipped(self.log_y[i] - eta[0, i])
            out[0, i] = self.weights[i] * parameters[0] * (ratio - 1)

    def curvature(self, eta: Array, parameters: Array) -> Any:
        return self.weights * parameters[0] * np.exp((self.log_y - eta).clip(max=300))[None]

    def pointwise(self, eta: Array, parameters: Array) -> Any:
        each = stats.loggamma.logpdf(self.log_y - eta + np.log(parameters[0]), parameters[0])
        return self.weights * (each - self.log_y)[..., 0, :]

    def mean(self, eta: Array, parameters: Array) -> Any:
        return np.exp(eta[..., 0, :])

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Any:
        return rng.gamma(parameters[0], np.exp(eta) / parameters[0])[..., 0, :]
