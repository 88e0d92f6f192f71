"""The collapsed Gibbs step of one block, under Gaussian noise and Gaussian priors.

1. Take the other blocks' effects from the response, through their cross-tabulations.
2. Slice the block's scales with all of its coefficients integrated out.
3. Draw those coefficients jointly.

No step reads the rows.

References
----------
- Papaspiliopoulos, Roberts and Zanella (2020). Scalable inference for crossed random effects
  models. arXiv:1803.09460.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.models.arrays import Array

from ....compiled import jit, leaf
from ....numerics.small import copy_into
from ....numerics.variates import standard_normal
from .covariances import ScalePriors
from .elimination import TREE, Block, Factors, condition, factorise, from_innovations, least_squares
from .lines import Lines, slice_along


class MarginalDensity(NamedTuple):
    """The scales' density with the block integrated out. `rows` is the sum of the rows' weights."""

    block: Block
    factors: Factors
    priors: ScalePriors
    scales: Array
    rows: float

    @leaf
    def logp(self, position: Array, stage: int) -> float:
        """log prior + ½ log |σ²Λ| − log |L| − rows log σ − (zᵀWz − hᵀQ⁻¹h) / 2σ²."""
        total = self.priors.place(position, self.scales)
        total += factorise(self.block, self.factors, self.scales, stage)
        sigma = self.scales[self.block.noise]
        misfit = least_squares(self.factors) / (2 * sigma**2)
        return float(total - self.rows * math.log(sigma) - misfit)


@jit
def gaussian_sweeps(
    rng: Generator, density: MarginalDensity, lines: Lines, position: Array, x: Array, kept: Array
) -> tuple[float, float]:
    """Update the scales' `position` and the coefficients x, once for each row of `kept`.

    Each row receives the position and then x. The results are those of a `Step`.
    """
    block, factors = density.block, density.factors
    eps = np.empty(len(block.dense.places) + len(block.tree.places))
    work = np.empty(len(position) + 2)
    condition(block.others, x, factors.conditional)
    logp, total = density.logp(position, TREE), 0.0
    for t in range(len(kept)):
        for k in range(len(lines.stages)):
            logp = slice_along(rng, density, position, logp, lines, k, work)
        for j in range(len(eps)):
            eps[j] = standard_normal(rng)
        from_innovations(block, factors, density.scales[block.noise], eps, x)
        copy_into(kept[t, : len(position)], position)
        copy_into(kept[t, len(position) :], x)
        total += logp
    return 1.0, total / len(kept)
