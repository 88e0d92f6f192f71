"""Quantile slice steps along the axes of a Gaussian approximation to a block's scales.

References
----------
- Heiner, Johnson, Christensen and Dahl (2024). Quantile slice sampling. arXiv:2407.12608.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from bayeszoo.models.arrays import Array

from ....compiled import leaf
from ....moves.quantile_slice import t_cdf, t_quantile
from ....moves.slice import slice_step
from ....numerics.small import copy_into, inner

_t_cdf, _t_quantile = leaf(t_cdf), leaf(t_quantile)


class StagedDensity(Protocol):
    def logp(self, position: Array, stage: int) -> float:
        """The log density, where the change since the last call outdates no more than `stage`."""


class Lines(NamedTuple):
    """Along `directions[k]`, the coordinate duals[k]·position − centres[k] is roughly N(0, 1).

    A step along it outdates `stages[k]`. The arrays may cover just the start of a position.
    """

    directions: Array
    duals: Array
    centres: Array
    stages: Array

    @classmethod
    def along(cls, axes: Array, stages: Array, mean: Array, covariance: Array) -> "Lines":
        """Uncorrelated combinations of the (line, slot) `axes`, which outdate their `stages`.

        They are the columns of a Cholesky factor, so each is its own axis plus some that outdate
        no more. Those that outdate most are taken last, and so leave nothing out of date.
        """
        order = np.argsort(-stages, kind="stable")
        coordinates = np.linalg.solve(axes[order] @ axes[order].T, axes[order])
        factor = np.linalg.cholesky(coordinates @ covariance @ coordinates.T)
        directions, duals = factor.T @ axes[order], np.linalg.solve(factor, coordinates)
        parts = directions, duals, duals @ mean, stages[order]
        return cls(*(part[::-1].copy() for part in parts))


class _OnProbabilityScale(NamedTuple):
    """The density of the distance from the `start`'s quantile, as in `quantile_slice_step`.

    `values` holds the log density at the `origin`, and then at the last `position` that was tried.
    """

    density: StagedDensity
    direction: Array
    stage: int
    start: float
    origin: Array
    position: Array
    values: Array

    @leaf
    def logp(self, distance: float) -> float:
        """The log density, less that of Student's t with two degrees of freedom."""
        t = self.start
        if distance:
            t = _t_quantile(min(max((_t_cdf(t) + distance) % 1, 1e-16), 1 - 2e-16))
            for j in range(len(self.direction)):
                self.position[j] = self.origin[j] + (t - self.start) * self.direction[j]
            self.values[1] = self.density.logp(self.position, self.stage)
        return float(self.values[1 if distance else 0] + 1.5 * math.log(2 + t * t))


@leaf
def slice_along(
    rng: Generator,
    density: StagedDensity,
    position: Array,
    logp: float,
    lines: Lines,
    k: int,
    work: Array,
) -> float:
    """Move `position`, whose log density is `logp`, along line k, and give its new log density.

    The last point at which the density is evaluated is the one that is kept. `work` has two more
    elements than the position.
    """
    values, origin = work[:2], work[2:]
    copy_into(origin, position)
    values[0], start = logp, inner(lines.duals[k], position) - lines.centres[k]
    line = _OnProbabilityScale(
        density, lines.directions[k], lines.stages[k], start, origin, position, values
    )
    if slice_step(rng, line, 0.0, 1.0, 1):
        return float(values[1])
    copy_into(position, origin)
    return density.logp(position, lines.stages[k])
