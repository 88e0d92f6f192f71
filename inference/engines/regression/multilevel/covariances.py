"""The scales of a multilevel model: their priors, and the precisions that they give the effects.

The samplers hold the scales without bounds: the log of a positive one, and the inverse tanh of a
partial correlation. Under an LKJ prior the partial correlations of a C-vine are independent.

References
----------
- Lewandowski, Kurowicka and Joe (2009). Generating random correlation matrices based on vines and
  extended onion method. Journal of Multivariate Analysis 100(9), 1989-2001.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.models.arrays import Array

from ....compiled import leaf, vectorised_leaf
from ....numerics.scalar_priors import log_prior
from ....numerics.small import invert_triangle

# A set of effects is a factor's, or a smooth's: `levels` independent vectors of `terms` elements.
# They lie term after term from `start`. `sd` is the slot of the first term's sd, and `correlation`
# that of the first partial correlation, or −1. `place` is where a block holds them.
EFFECTS = np.dtype(
    [(name, "i8") for name in ("start", "levels", "terms", "sd", "correlation", "place")]
)


def sd_slots(sets: Array) -> Array:
    return np.array([sd + k for _, _, terms, sd, *_ in sets.tolist() for k in range(terms)], int)


class ScalePriors(NamedTuple):
    """One of the `records` for each slot, of which those in `free` are learned.

    A partial correlation z has a Beta(b, b) prior on (−1, 1), where b is its `concentration`. That
    is zero for the other slots. The first `cutpoints` slots are measured from the intercept, so
    their prior is left to whoever knows it.
    """

    records: Array
    free: Array
    is_positive: Array
    concentration: Array
    cutpoints: int

    @leaf
    def place(self, position: Array, scales: Array) -> float:
        """Fill (slot,) `scales` from their unbounded `position`, and give the log prior of that."""
        total = 0.0
        for k in self.free:
            x = position[k]
            if self.concentration[k]:
                scales[k] = math.tanh(x)
                total += self.concentration[k] * math.log(1 - scales[k] * scales[k])
                continue
            scales[k] = math.exp(x) if self.is_positive[k] else x
            if k >= self.cutpoints:
                total += log_prior(self.records[k], scales[k]) + self.is_positive[k] * x
        return total


@leaf
def set_precisions(sets: Array, scales: Array, roots: Array, precisions: Array) -> None:
    """For each set, put C⁻¹ in `roots` and C⁻ᵀC⁻¹ in `precisions`, where C Cᵀ is its covariance.

    Both are (set, term, term). Row a of C is sd[a] times that of the correlation's Cholesky factor,
    whose entry b is z[a, b] √Π_{m<b} (1 − z[a, m]²).
    """
    for k in range(len(sets)):
        terms, slot = sets[k].terms, sets[k].correlation
        for a in range(roots.shape[1]):
            left = scales[sets[k].sd + a] if a < terms else 1.0
            for b in range(a):
                z = scales[slot + a * (a - 1) // 2 + b] if slot >= 0 and a < terms else 0.0
                roots[k, a, b] = left * z
                left *= math.sqrt(1 - z * z)
            roots[k, a, a] = left
        invert_triangle(roots, k)
        for a in range(terms):
            for b in range(a + 1):
                total = 0.0
                for m in range(a, terms):
                    total += roots[k, m, a] * roots[k, m, b]
                precisions[k, a, b] = precisions[k, b, a] = total


@vectorised_leaf
def effects_prior(sets: Array, precisions: Array, x: Array, gradient: Array) -> float:
    """−½ Σ uᵀΛu over the effects u of the sets, within (coefficient,) x.

    Their elements of `gradient` are set to −Λu.
    """
    total = 0.0
    for k in range(len(sets)):
        start, levels = sets[k].start, sets[k].levels
        for a in range(sets[k].terms):
            out = gradient[start + a * levels : start + (a + 1) * levels]
            for j in range(len(out)):
                out[j] = 0.0
            for b in range(sets[k].terms):
                other, weight = x[start + b * levels :], precisions[k, a, b]
                for j in range(len(out)):
                    out[j] -= weight * other[j]
            own = x[start + a * levels :]
            for j in range(len(out)):
                total += own[j] * out[j]
    return total / 2


def correlation_factor(partials: Array, terms: int) -> Array:
    """The (..., term, term) Cholesky factor, from (..., pair) partial correlations by rows."""
    z = np.zeros((*partials.shape[:-1], terms, terms)) + np.eye(terms)
    z[..., *np.tril_indices(terms, -1)] = partials
    left = np.sqrt(np.cumprod(1 - z[..., :-1] ** 2, axis=-1))
    return np.concatenate([z[..., :1], z[..., 1:] * left], axis=-1)


def partial_correlations(correlation: Array) -> Array:
    """The inverse of `correlation_factor`, from the (..., term, term) matrix itself."""
    factor = np.linalg.cholesky(correlation)
    left = np.sqrt(np.cumsum(factor[..., ::-1] ** 2, axis=-1))[..., ::-1]
    rows, columns = np.tril_indices(factor.shape[-1], -1)
    return np.asarray(factor[..., rows, columns] / left[..., rows, columns])
