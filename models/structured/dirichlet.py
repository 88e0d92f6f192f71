"""Dirichlet weights with tiny, learned concentrations, in a form that NUTS can sample.

Each weight is a normalised G ~ Gamma(a). For a small a, y = log(−a·log(1 − exp(−G))) is nearly the
log of a standard exponential whatever a is, and G may be far below the smallest float. For a large
a, y is about log(a) − G. NUTS moves raw, which is y standardised, so neither end has a funnel.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator

from ..arrays import Array
from ..mixtures.sticks import log_gamma_draws

LEAST_SHAPE = 1e-100  # Added to every concentration, since one may underflow.
_FAR = 30.0


def _reflect(log_x: Any, xp: Any) -> Any:
    """log(−log(1 − exp(−x))), which is its own inverse."""
    x = xp.exp(xp.clip(log_x, -_FAR, np.log(_FAR)))
    middle = xp.log(xp.log1p(1 / xp.expm1(x)))
    beyond = xp.where(log_x > np.log(_FAR), -xp.exp(xp.minimum(log_x, 600)), middle)
    return xp.where(log_x < -_FAR, xp.log(xp.maximum(-log_x, _FAR)), beyond)


def _y_of(raw: Any, shape: Any) -> Any:
    return pt.log1p(shape) - shape + pt.sqrt(1 + shape) * raw


def log_weights_of(raw: Any, shape: Any) -> Any:
    return pt.special.log_softmax(_reflect(_y_of(raw, shape) - pt.log(shape), pt), axis=-1)


def raw_logp(raw: Any, shape: Any) -> Any:
    y = _y_of(raw, shape)
    near = pt.minimum(y - pt.log(shape), np.log(_FAR))
    excess = _reflect(near, pt) + pt.exp(near)
    return (shape - 1) * excess + y - pt.exp(y) - pt.gammaln(shape + 1) + pt.log1p(shape) / 2


def raw_of(log_gammas: Array, shape: Array) -> Array:
    y = np.log(shape) + _reflect(log_gammas, np)
    return np.asarray((y + shape - np.log1p(shape)) / np.sqrt(1 + shape))


def raw_given_weights(log_weights: Array, shape: Array, rng: Generator) -> Array:
    """The Gammas' sum is independent of the weights, so it is drawn from its prior."""
    return raw_of(log_weights + log_gamma_draws(shape.sum(axis=-1, keepdims=True), rng), shape)


def raw_start(shape: Any) -> Any:
    """Where every G is about 1 + a, so that NUTS starts with all components in play."""
    return (pt.log(shape / (1 + shape)) - 0.78) / pt.sqrt(1 + shape)


def declare_dirichlet(name: str, shape: Any, dims: tuple[str, ...]) -> Any:
    """Add `name`, the raw variable, and return log weights that sum to one along the last dim."""
    size = tuple(len(pm.modelcontext(None).coords[dim]) for dim in dims)
    shape = pt.broadcast_to(shape + LEAST_SHAPE, size)
    raw = pm.CustomDist(
        name, shape, logp=raw_logp, random=_random, support_point=_start, shape=size, dims=dims
    )
    return log_weights_of(raw, shape)


def _random(shape: Array, rng: Generator, size: Any) -> Array:
    return raw_of(log_gamma_draws(shape, rng, size), shape)


def _start(_: Any, size: Any, shape: Any) -> Any:
    return raw_start(shape)
