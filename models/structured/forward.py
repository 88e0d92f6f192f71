"""A hidden Markov model's rows as one PyMC variable, with the states summed out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.random import Generator

from ..arrays import Array
from ..mixtures.components import Components

LEAST_WEIGHT = 1e-200  # Added to every probability, so that no row is impossible by underflow.


def observe_markov(
    components: Components, rows: Array, contexts: Any, initial: Any, transition: Any
) -> None:
    """Add `mu`, `cov` and `x`. Each row's log density is that given the rows before it."""
    factor, offset = components.declare("state")
    count = len(pm.modelcontext(None).coords["state"])

    def logp(x: Any, contexts: Any, initial: Any, transition: Any, *parameters: Any) -> Any:
        densities = _observed_densities(components, np.isnan(rows), x, count, *parameters)
        peaks = pytensor.gradient.disconnected_grad(densities.max(axis=1))
        starts = pt.concatenate([[1.0], pt.neq(contexts[1:], contexts[:-1])])
        initial, transition = initial.ravel(), transition.reshape((count, count))

        def step(odds: Any, start: Any, before: Any, initial: Any, transition: Any) -> Any:
            moved = (before[:, None] * transition).sum(axis=0) / before.sum()
            return odds * (start * initial + (1 - start) * moved + LEAST_WEIGHT)

        sequences = [pt.exp(densities - peaks[:, None]), starts]
        joint = pytensor.scan(step, sequences, initial, [initial, transition], return_updates=False)
        return peaks + pt.log(joint.sum(axis=1))

    def random(
        contexts: Array, initial: Array, transition: Array, *parameters: Array, rng: Generator,
        size: Any,
    ) -> Array:  # fmt: skip
        bounds = np.vstack([transition.reshape(count, count), initial.ravel()]).cumsum(axis=1)
        states, points = np.empty(len(contexts), int), rng.random(len(contexts))
        for t, is_start in enumerate(np.diff(contexts, prepend=-1) != 0):
            states[t] = bounds[count if is_start else states[t - 1], :-1].searchsorted(points[t])
        return components.draw(states, rng, *parameters)

    # As a constant, the rows keep their NaN, which PyMC would otherwise turn into parameters.
    pm.CustomDist(
        "x", contexts, initial, transition, factor, offset, logp=logp, random=random,
        signature=f"(),(k),(k,k),{components.signature}", observed=pt.constant(np.array(rows)),
        shape=rows.shape, dims=("obs", "feature"),
    )  # fmt: skip


def _observed_densities(
    components: Components, is_missing: Array, x: Any, count: int, factor: Any, offset: Any
) -> Any:
    """(row, state) log densities of the values that are present."""
    if not is_missing.any():
        return components.log_densities(x, factor, offset)
    x, size = pt.where(is_missing, components.base.mean, x), components.size
    densities = components.log_densities(x, factor, offset) * ~is_missing.any(axis=1)[:, None]
    is_partial = is_missing.any(axis=1) & ~is_missing.all(axis=1)
    if not is_partial.any():
        return densities
    if components.has_correlations:
        root = components.root @ pt.linalg.inv(factor.reshape((count, size, size)))
    else:
        root = components.root / factor.reshape((count, 1, size))
    mu = components.base.mean + (root * offset.reshape((count, 1, size))).sum(axis=-1)
    # A missing value with unit variance and no error leaves the others' marginal, times a constant.
    seen = ~is_missing[is_partial][:, None]
    cov = (root @ root.mT) * (seen[..., None] & seen[..., None, :]) + ~seen[..., None] * np.eye(
        size
    )
    gaps = (x[np.flatnonzero(is_partial)][:, None] - mu) * seen
    marginal = pm.logp(pm.MvNormal.dist(np.zeros(size), cov), gaps)
    marginal += (~seen).sum(axis=-1) * np.log(2 * np.pi) / 2
    return densities[np.flatnonzero(is_partial)].set(marginal)
