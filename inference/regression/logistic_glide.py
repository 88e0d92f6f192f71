"""A short Hamiltonian trajectory for logistic regression under Gaussian priors.

It moves all the coefficients for the price of a few gradients, where slice moves need several
evaluations for each. Nothing adapts: the metric is the curvature at the mode, and the step's
length is drawn afresh from a range that reaches well below what a Gaussian would allow.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.models import Array

from ..compiled import jit, vectorised
from ..numerics.elementary import exp_nonpositive
from .logistic_density import log_normaliser

_DURATION = 1.8  # A little over a quarter turn, for a Gaussian.
_STEPS = (0.35, 1.0)  # times dim^(−1/4)


class Terrain(NamedTuple):
    """The coefficients are x + z·steps, flattened, where z is about standard normal."""

    design: Array
    offset: Array
    indicators: Array
    centre: Array
    precision: Array
    steps: Array


@vectorised
def _to_residuals(logits: Array, indicators: Array) -> None:
    """Overwrite (outcome, row) logits with the indicators less their probabilities."""
    outcomes, rows = logits.shape
    top, sums = np.zeros(rows), np.empty(rows)
    for c in range(outcomes):
        for i in range(rows):
            top[i] = max(top[i], logits[c, i])
    for i in range(rows):
        sums[i] = exp_nonpositive(-top[i])
    for c in range(outcomes):
        for i in range(rows):
            logits[c, i] = odds = exp_nonpositive(logits[c, i] - top[i])
            sums[i] += odds
    for c in range(outcomes):
        for i in range(rows):
            logits[c, i] = indicators[c, i] - logits[c, i] / sums[i]


@jit
def _survey(x: Array, terrain: Terrain, needs_height: bool) -> tuple[Array, float]:
    """The log density's gradient in z and, if needed, its value."""
    (outcomes, rows), count = terrain.indicators.shape, terrain.design.shape[1]
    logits, slope, height = np.empty((outcomes, rows)), np.empty(len(x)), 0.0
    for c in range(outcomes):
        np.dot(terrain.design, x[c * count : (c + 1) * count], logits[c])
        for i in range(rows):
            logits[c, i] += terrain.offset[c, i]
    if needs_height:
        height = np.dot(logits.ravel(), terrain.indicators.ravel()) - log_normaliser(logits)
    _to_residuals(logits, terrain.indicators)
    for c in range(outcomes):
        np.dot(logits[c], terrain.design, slope[c * count : (c + 1) * count])
    for j in range(len(x)):
        gap = x[j] - terrain.centre[j]
        slope[j] -= terrain.precision[j] * gap
        height -= terrain.precision[j] * gap**2 / 2
    return np.dot(terrain.steps, slope), height


@jit
def glide(rng: Generator, x: Array, terrain: Terrain) -> None:
    """Leapfrog steps from the flat coefficients `x`, which move if a Metropolis test allows."""
    dim = len(x)
    length = (_STEPS[0] + (_STEPS[1] - _STEPS[0]) * rng.random()) * dim**-0.25
    leaps, moved, momentum = int(_DURATION / length + 0.5), x.copy(), np.empty(dim)
    for j in range(dim):
        momentum[j] = rng.standard_normal()
    slope, height = _survey(moved, terrain, True)
    before = height - np.dot(momentum, momentum) / 2
    for leap in range(leaps):
        for j in range(dim):
            momentum[j] += length / 2 * slope[j]
        velocity = np.dot(momentum, terrain.steps)
        for j in range(dim):
            moved[j] += length * velocity[j]
        slope, height = _survey(moved, terrain, leap == leaps - 1)
        for j in range(dim):
            momentum[j] += length / 2 * slope[j]
    if height - np.dot(momentum, momentum) / 2 - before > -rng.standard_exponential():
        for j in range(dim):
            x[j] = moved[j]
