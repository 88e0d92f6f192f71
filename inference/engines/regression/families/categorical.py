"""The Bernoulli and categorical likelihoods, under the logit link.

References
----------
- Polson, Scott and Windle (2013). Bayesian inference for logistic models using Pólya-Gamma latent
  variables. arXiv:1205.0310.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table

from ....compiled import leaf, vectorised, vectorised_leaf
from ....numerics.elementary import exp_nonpositive, log1p_nonnegative
from ....numerics.polya_gamma import polya_gamma
from ....numerics.small import inner
from .base import per_row

# A product of this many factors in [1, 2] cannot overflow, so one logarithm serves them all.
_FACTORS = 512


@vectorised_leaf
def _softplus_sum(logits: Array) -> Any:
    """Σ log(1 + exp(logits)), over a vector."""
    total = 0.0
    for start in range(0, len(logits), _FACTORS):
        tile, product = logits[start : start + _FACTORS], 1.0
        for i in range(len(tile)):
            total += max(tile[i], 0.0)
            product *= 1 + exp_nonpositive(-abs(tile[i]))
        total += np.log(product)
    return total


@vectorised
def _shifted_sums(logits: Array) -> tuple[Array, Array]:
    """(row,) arrays `top` and `sums`, such that 1 + Σ_c exp(logits[c]) = exp(top) sums."""
    outcomes, rows = logits.shape
    top, sums = np.zeros(rows), np.empty(rows)
    for c in range(outcomes):
        for i in range(rows):
            top[i] = max(top[i], logits[c, i])
    for i in range(rows):
        sums[i] = exp_nonpositive(-top[i])
    for c in range(outcomes):
        for i in range(rows):
            sums[i] += exp_nonpositive(logits[c, i] - top[i])
    return top, sums


@vectorised
def log_normaliser(logits: Array) -> Any:
    """Σ_i log(1 + Σ_c exp(logits[c, i])), for (outcome, row) logits."""
    if len(logits) == 1:
        return _softplus_sum(logits[0])
    top, sums = _shifted_sums(logits)
    total, product = 0.0, 1.0
    for i in range(len(top)):
        total += top[i]
        product *= sums[i]
        if product > 1e200:
            total, product = total + np.log(product), 1.0
    return total + np.log(product)


@vectorised
def _weighted_log_normaliser(logits: Array, weights: Array) -> Any:
    """Σ_i weights[i] log(1 + Σ_c exp(logits[c, i])), for (outcome, row) logits."""
    (top, sums), total = _shifted_sums(logits), 0.0
    for i in range(len(top)):
        total += weights[i] * (top[i] + log1p_nonnegative(max(sums[i] - 1, 0.0)))
    return total


def _with_reference(eta: Array) -> Array:
    """The logits of all classes: zero for the first, and then (..., outcome, row) η."""
    return np.concatenate([np.zeros_like(eta[..., :1, :]), eta], axis=-2)


class CategoricalFamily(NamedTuple):
    """η[c] is the log odds of class c + 1 against class 0, and `indicators[c]` marks its rows.

    The indicators are multiplied by the weights. Pólya-Gamma draws serve only where all are 1.
    """

    indicators: Array
    weights: Array
    is_augmented: bool

    @classmethod
    def of(cls, table: Table, weights: Any = None) -> "CategoricalFamily":
        weights, is_member = (
            per_row(table, weights),
            np.arange(1, len(table.classes))[:, None] == table.y,
        )
        return cls(is_member * weights, weights, bool((weights == 1).all()))

    @leaf
    def value(self, eta: Array, parameters: Array) -> Any:
        """Σ indicators η − Σ_i weights[i] log(1 + Σ_c exp η[c, i]), for (outcome, row) η."""
        if self.is_augmented:
            return inner(self.indicators, eta) - log_normaliser(eta)
        return inner(self.indicators, eta) - _weighted_log_normaliser(eta, self.weights)

    @vectorised
    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """The terms of `value`, as (row,)."""
        top, sums = _shifted_sums(eta)
        for i in range(len(out)):
            out[i] = -self.weights[i] * (top[i] + log1p_nonnegative(max(sums[i] - 1, 0.0)))
        for c in range(len(eta)):
            for i in range(len(out)):
                out[i] += self.indicators[c, i] * eta[c, i]

    @vectorised
    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """out = the indicators less their weighted probabilities, as (outcome, row)."""
        top, sums = _shifted_sums(eta)
        for c in range(len(eta)):
            for i in range(len(top)):
                chance = exp_nonpositive(eta[c, i] - top[i]) / sums[i]
                out[c, i] = self.indicators[c, i] - self.weights[i] * chance

    @leaf
    def augment(
        self, rng: Generator, eta: Array, parameters: Array, c: int, weights: Array, working: Array
    ) -> None:
        """Outcome c against the rest is binary, with log odds η[c] − r, r = log Σ_rest exp η.

        A row's weight is ω ~ PG(1, η[c] − r), and its working response is r + (indicator − ½) / ω.
        """
        for i in range(eta.shape[1]):
            rest = 0.0
            for other in range(len(eta)):
                if other != c:
                    rest = np.logaddexp(rest, eta[other, i])
            weights[i] = polya_gamma(rng, eta[c, i] - rest)
            working[i] = rest + (self.indicators[c, i] - 0.5) / weights[i]

    def curvature(self, eta: Array, parameters: Array) -> Any:
        p = self.mean(eta, parameters).T[1:]
        return self.weights * p[:, None] * (np.eye(len(p))[..., None] - p)

    def pointwise(self, eta: Array, parameters: Array) -> Any:
        normaliser = special.logsumexp(_with_reference(eta), -2)
        return np.sum(self.indicators * eta, -2) - self.weights * normaliser

    def mean(self, eta: Array, parameters: Array) -> Any:
        return np.swapaxes(special.softmax(_with_reference(eta), axis=-2), -1, -2)

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Any:
        logits = _with_reference(eta)
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=-2)
