"""A step in the sd τ of a factor whose levels have one to three binary or ordered outcomes each.

Such an effect's posterior is its prior cut off on one side, which no Gaussian follows as τ changes.
And the data fix the other coefficients only relative to k = √(τ² + the link's variance).

1. Give each level an ensemble of effects, evenly spaced in the prior's quantiles from its own.
2. Slice τ with each level's likelihood summed over its ensemble, and with all the other
   coefficients, sds and cutpoints in proportion to k.
3. Choose each level's effect from its ensemble, in proportion to its likelihood.

References
----------
- Neal (2011). MCMC using ensembles of states for problems with fast and slow variables such as
  Gaussian process regression. arXiv:1101.0387.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from bayeszoo.models.arrays import Array

from ....compiled import jit, vectorised_leaf
from ....moves.quantile_slice import quantile_slice_step
from ....numerics.elementary import exp_nonpositive, log1p_nonnegative
from ....numerics.scalar_priors import FIXED, log_priors
from ..families.base import Family
from .blocks import Blocks
from .covariances import sd_slots
from .layout import Layout

_MEMBERS, _MOST_TRIALS = 8, 3
_LINK_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0}


def factor_for_ensemble(layout: Layout) -> int | None:
    """The position of the factor that needs this step, if there is one and the step can serve."""
    spec, records = layout.spec, layout.scale_priors.records
    is_rigid = (records["form"][layout.sets["sd"]] == FIXED).any()
    if spec.link not in _LINK_VARIANCES or is_rigid or not spec.groups:
        return None
    k = int(np.argmax([len(group.levels) for group in spec.groups]))
    trials = spec.predictor.row_weights * spec.likelihood.known.get("trials", 1.0)
    is_sparse = np.median(np.bincount(spec.groups[k].codes, trials)) <= _MOST_TRIALS
    return k if is_sparse and spec.groups[k].terms == ("intercept",) else None


@vectorised_leaf
def _to_chances(values: Array, work: Array) -> float:
    """Turn (member, level) log likelihoods into chances, and give Σ_level log Σ_member exp."""
    top, sums, total = work[0], work[1], 0.0
    for j in range(len(top)):
        top[j], sums[j] = values[0, j], 0.0
    for row in values:
        for j in range(len(top)):
            top[j] = max(top[j], row[j])
    for row in values:
        for j in range(len(top)):
            row[j] = exp_nonpositive(row[j] - top[j])
            sums[j] += row[j]
    for j in range(len(top)):
        total += top[j] + log1p_nonnegative(sums[j] - 1)
    for row in values:
        for j in range(len(top)):
            row[j] /= sums[j]
    return total


@jit
def _ensemble_likelihood(
    family: Family, scales: Array, eta: Array, c: int, rest: Array, codes: Array, effects: Array
) -> float:
    """The log likelihood summed over (member, level) `effects`, where η[c] is `rest` plus those.

    Each effect is overwritten with its chance among its level's.
    """
    rows = np.empty(len(codes))
    for own in effects:
        for i in range(len(codes)):
            eta[c, i] = rest[i] + own[codes[i]]
        family.row_values(eta, scales, rows)
        own.fill(0.0)
        for i in range(len(codes)):
            own[codes[i]] += rows[i]
    return _to_chances(effects, np.empty((2, effects.shape[1])))


class EnsembleStep:
    """For outcome c and factor k of a chain whose state is `position`, x and the predictor `eta`.

    `guess` holds the mean and the sd of each unbounded scale. The density is of log τ in its units.
    """

    def __init__(
        self, model: Blocks, c: int, k: int, guess: Array, rng: Generator, *state: Array
    ) -> None:
        layout, (self.position, x, self.eta) = model.layout, state
        self.model, self.c, self.rng, self.x = model, c, rng, x
        start, levels, _, self.slot, *_ = model.sets[c, k].tolist()
        self.span, self.codes = (
            slice(start, start + levels),
            layout.spec.groups[k].codes.astype(np.uint32),
        )
        self.sds = sd_slots(layout.sets[c])
        self.centre, self.unit = guess[:, self.slot]
        self.zero = model.whitened(np.zeros(x.shape))[c]
        self.known = model.predictor(np.array([self.zero] * len(x)))[c]
        priors = layout.scale_priors.records[: layout.cutpoints]
        self.records = np.append(layout.fixed_records()[c], priors)

    def __call__(self, kept: Array) -> None:
        c, x, tau = self.c, self.x[self.c], np.exp(self.position[self.slot])
        # 1. Quantiles are measured from the nearer tail, where they keep their precision.
        z, shifts = x[self.span] / tau, np.arange(_MEMBERS)[:, None] / _MEMBERS
        self.members = -np.copysign(1.0, z) * special.ndtri((special.ndtr(-abs(z)) + shifts) % 1)
        self.members[0] = z
        self.rest = self.eta[c] - self.known - x[self.span][self.codes]
        fixed = self.model.coefficients(self.x)[c, : self.model.layout.fixed]
        self.values = np.append(fixed, self.position[: self.model.layout.cutpoints] - fixed[0])
        # 2.
        t = quantile_slice_step(self.rng, self, (np.log(tau) - self.centre) / self.unit)
        if t != self.last:
            self.logp(t)
        # 3.
        chosen = np.sum(np.cumsum(self.chances[:-1], axis=0) < self.rng.random(len(z)), axis=0)
        x[:], self.position[:] = self.zero + self.ratio * (x - self.zero), self.tried
        x[self.span] = np.exp(self.tried[self.slot]) * self.members[chosen, np.arange(len(z))]
        self.model.design.product(x, self.model.offset[c], self.eta[c])
        kept[0] = np.append(self.position, x)

    def logp(self, t: float) -> Any:
        layout, self.last, log_tau = self.model.layout, t, self.centre + self.unit * t
        logs = np.logaddexp(
            np.log(_LINK_VARIANCES[layout.spec.link]), [2 * log_tau, 2 * self.position[self.slot]]
        )
        if abs(log_ratio := (logs[0] - logs[1]) / 2) > 50:
            return -np.inf
        self.ratio, self.tried = np.exp(log_ratio), self.position.copy()
        self.tried[self.sds] += log_ratio
        self.tried[: layout.cutpoints] *= self.ratio
        self.tried[self.slot], scales = log_tau, self.position.copy()
        total = layout.scale_priors.place(self.tried, scales)
        total += log_priors(self.records, self.ratio * self.values[None])[0]
        # The middle cutpoint is the intercept, and is counted once in the Jacobian.
        total += (len(self.values) - bool(layout.cutpoints)) * log_ratio
        rest, self.chances = self.known + self.ratio * self.rest, np.exp(log_tau) * self.members
        given = scales, self.eta, self.c, rest, self.codes, self.chances
        return total + _ensemble_likelihood(layout.plain.family, *given)
