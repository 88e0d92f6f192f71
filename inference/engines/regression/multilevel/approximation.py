"""A Gaussian approximation to each row's likelihood, from Newton's method or from pilot draws.

Over draws, each row takes the mean of its curvature, and the mean of its slope at the mean of its
predictor. That is the fixed point of Gaussian variational inference. Unlike an expansion about the
mode, it allows for skewness.

References
----------
- Opper and Archambeau (2009). The variational Gaussian approximation revisited. Neural
  Computation 21(3), 786-792.
"""

from collections.abc import Iterable

import numpy as np

from bayeszoo.models.arrays import Array

from ....compiled import jit
from ....numerics.small import copy_into
from ..families.base import Family
from ..families.student_t import StudentTFamily
from .blocks import Blocks
from .covariances import sd_slots
from .elimination import (
    TREE,
    Block,
    Factors,
    condition,
    factorise,
    from_innovations,
    to_innovations,
)
from .transport import Approximation, Drift

_DRAWS_AN_SD, _LEAST_SHARE = 20, 0.2
_NEWTON_STEPS, _HALVINGS, _LEAST_GAIN = 50, 40, 1.0


def approximations(
    family: Family, draws: Iterable[tuple[Array, Array]], noise: int, *, is_observed: bool = True
) -> list[Approximation]:
    """One for each outcome, from draws of the (outcome, row) predictor and the scales.

    `is_observed` asks for Student's t's observed information, which is negative at an outlier.
    """
    if isinstance(family, StudentTFamily):
        family = family._replace(observes_curvature=is_observed)
    sums, count = 0.0, 0
    for eta, scales in draws:
        slope, variance = np.empty(eta.shape), scales[noise] ** 2
        family.slope(eta, scales, slope)
        curvature = np.einsum("cci->ci", family.curvature(eta, scales))
        sums, count = sums + np.array([eta, variance * slope, variance * curvature]), count + 1
    eta, slope, weights = np.asarray(sums) / count
    weights = weights.clip(min=0)
    return list(map(Approximation, weights, weights * eta + slope))


@jit
def _to_mean(block: Block, factors: Factors, scales: Array, x: Array) -> None:
    """Put the block at its conditional mean."""
    condition(block.others, x, factors.conditional)
    factorise(block, factors, scales, TREE)
    from_innovations(block, factors, 0.0, np.zeros(len(x)), x)


def near_mode(model: Blocks, scales: Array) -> Array:
    """The (outcome, coefficient) x near the mode given the scales, under Gaussian priors."""
    layout, family = model.layout, model.layout.plain.family
    x, noise = np.zeros((layout.outcomes, layout.size)), layout.plain.scales.noise
    # Correlations are left out, since a search starts with none.
    centre, precision = np.zeros((2, *x.shape))
    for c, sets in enumerate(layout.sets):
        for start, levels, terms, sd, *_ in sets.tolist():
            precision[c, start : start + levels * terms] = (
                np.repeat(scales[sd:][:terms], levels) ** -2
            )
    centre[:, : layout.fixed] = layout.fixed_records()["centre"]
    precision[:, : layout.fixed] = model.precision

    def logp(x: Array) -> float:
        values = np.hstack([model.coefficients(x), x[:, layout.columns :]])
        penalty = np.sum(precision * (values - centre) ** 2) / 2
        return float(family.value(model.predictor(x), scales) - penalty)

    best = logp(x)
    for _ in range(_NEWTON_STEPS):
        found = approximations(family, [(model.predictor(x), scales)], noise, is_observed=False)
        target, before = x.copy(), best
        for c, approximation in enumerate(found):
            for block in model.build(c, approximation):
                _to_mean(block, Factors.empty(block), scales, target[c])
        for trial in (x + (target - x) / 2**k for k in range(_HALVINGS)):
            if (value := logp(trial)) > best:
                x, best = trial, value
                break
        if not best - before > _LEAST_GAIN:
            break
    return x


@jit
def _dense_innovations(block: Block, factors: Factors, scales: Array, xs: Array) -> Array:
    """(draw, dense), at (draw, slot) scales and (draw, coefficient) xs."""
    size = len(factors.mean)
    found, eps = np.empty((len(xs), size)), np.empty(size + len(block.tree.places))
    for t in range(len(xs)):
        condition(block.others, xs[t], factors.conditional)
        factorise(block, factors, scales[t], TREE)
        to_innovations(block, factors, scales[t, block.noise], xs[t], eps)
        copy_into(found[t], eps)
    return found


def fitted_drift(block: Block, scales: Array, xs: Array) -> Drift:
    """The regression of a block's dense innovations on the sds of its tree, over pilot draws."""
    slots = sd_slots(block.tree.sets)
    slots = slots[np.ptp(scales[:, slots], axis=0) > 0]
    bends, slopes = (
        np.mean(scales[:, slots] ** 2, axis=0),
        np.zeros((len(block.dense.places), len(slots))),
    )
    if slots.size and len(xs) > _DRAWS_AN_SD * len(slots):
        sizes = np.sqrt(bends + scales[:, slots] ** 2)
        sizes -= sizes.mean(axis=0)
        found = _dense_innovations(block, Factors.empty(block), scales, np.ascontiguousarray(xs))
        found = np.nan_to_num(found - found.mean(axis=0))
        slopes = np.linalg.lstsq(sizes, found)[0].T.copy()
        # A slope that is only noise would hold the sds back.
        slopes[
            np.sum((sizes @ slopes.T) ** 2, axis=0) < _LEAST_SHARE * np.sum(found**2, axis=0)
        ] = 0
    return Drift(slots, bends, slopes)
