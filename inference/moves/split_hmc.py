"""Hamiltonian Monte Carlo for a density that is near the standard normal.

The normal part of the motion is a rotation, which is followed exactly. Only what the density adds
to it is left to leapfrog kicks, so few steps are needed however many the dimensions.

References
----------
- Shahbaba, Lan, Johnson and Neal (2014). Split Hamiltonian Monte Carlo. arXiv:1106.5941.
"""

import math

import numpy as np
from numpy.random import Generator

from bayeszoo.models.arrays import Array

from ..compiled import jit
from ..numerics.small import copy_into, inner
from ..numerics.variates import standard_exponential, standard_normal, standard_uniform
from .hmc import DifferentiableDensity

# A little over a quarter of a turn, in at most so many steps.
_ANGLE, _MOST_STEPS = 1.7, 24


@jit
def split_hmc_step(
    rng: Generator, density: DifferentiableDensity, x: Array, step_size: float
) -> float:
    """Move (dim,) `x` in place along one trajectory, whose steps are at most `step_size` radians.

    The result is the chance that the end had of being accepted.
    """
    steps = min(math.ceil(_ANGLE / step_size), _MOST_STEPS)
    angle = min(step_size, _ANGLE / steps) * (0.8 + 0.3 * standard_uniform(rng))
    position, momentum, gradient = x.copy(), np.empty(len(x)), np.empty(len(x))
    cos, sin, rise = math.cos(angle), math.sin(angle), 0.0
    # 1. Draw the momentum.
    for j in range(len(x)):
        momentum[j] = standard_normal(rng)
    # 2. Alternate kicks and rotations. The first and the last kick are halves.
    for step in range(steps + 1):
        value = density.value_and_gradient(position, gradient)
        if step == 0:
            rise = value - inner(momentum, momentum) / 2
        kick = angle if 0 < step < steps else angle / 2
        for j in range(len(x)):
            q = position[j]
            momentum[j] = p = momentum[j] + kick * (gradient[j] + q)
            if step < steps:
                position[j], momentum[j] = cos * q + sin * p, cos * p - sin * q
        if step == steps:
            rise += inner(momentum, momentum) / 2 - value
    # 3. Accept with probability exp(−the rise in energy). An energy of NaN is a rejection.
    if rise < standard_exponential(rng):
        copy_into(x, position)
    return math.exp(-max(rise, 0.0)) if rise < np.inf else 0.0
