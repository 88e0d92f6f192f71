"""The sampler of multilevel models with Gaussian noise and Gaussian priors on the coefficients.

A sweep takes each block in turn, with the step of `gaussian_sweep.py`.

References
----------
- Papaspiliopoulos, Roberts and Zanella (2020). Scalable inference for crossed random effects
  models. arXiv:1803.09460.
"""

from functools import partial

import numpy as np
from numpy.random import Generator

from bayeszoo.models.arrays import Array

from ..families.gaussian import GaussianFamily
from .blocks import Blocks
from .elimination import Factors
from .gaussian_sweep import MarginalDensity, gaussian_sweeps
from .kernel import MultilevelKernel, MultilevelState, Step
from .transport import Approximation

_PILOT_SWEEPS = (16, 32, 128)
# Of the sd that the fixed terms leave. `checks` reports a sigma that rests on this bound.
_LEAST_NOISE = 3e-7


class GaussianKernel(MultilevelKernel):
    """The rows are read once, to make the blocks."""

    def __init__(self, model: Blocks, scales: Array, rng: Generator) -> None:
        super().__init__(model)
        layout, family = model.layout, model.layout.plain.family
        assert isinstance(family, GaussianFamily)
        exact = Approximation(family.precision, family.precision * family.y)
        self.blocks, self.rows = [self.model.build(0, exact)], family.rows
        position = layout.unbounded(self._above_rounding(scales))
        state = MultilevelState(position, np.zeros((1, layout.size)))
        self._aim_lines(position[None])
        self._pilot(state, rng, _PILOT_SWEEPS)
        self.position = state.position

    def _above_rounding(self, scales: Array) -> Array:
        """Bound sigma's prior below, and give starting scales within that bound.

        Terms that can pass through every row leave a sum of squares that is all rounding error.
        If that is negative, the density would grow without limit as sigma falls.
        """
        priors, block, scales = self.layout.scale_priors, self.blocks[0][0], scales.copy()
        least = _LEAST_NOISE * np.sqrt(block.others.squares / self.rows)
        record = priors.records[block.noise]
        if priors.is_positive[block.noise] and record["lower"] <= least < record["centre"] / 2:
            record["lower"], scales[block.noise] = least, max(scales[block.noise], 2 * least)
        return scales

    def _steps(self, state: MultilevelState, rng: Generator) -> list[tuple[int, Step]]:
        given = self.layout.scale_priors, state.position.copy(), self.rows
        densities = (MarginalDensity(b, Factors.empty(b), *given) for b in self.blocks[0])
        return [
            (0, partial(gaussian_sweeps, rng, density, lines, state.position, state.x[0]))
            for density, lines in zip(densities, self.lines[0], strict=True)
        ]

    def start(self, rng: Generator, tune: int) -> MultilevelState:
        """The effects are drawn from their prior, so that R-hat can see slowly mixing ones."""
        position, x = self._dispersed(self.position, rng), np.zeros((1, self.layout.size))
        sds = self.layout.bounded(position)
        for start, levels, terms, sd, *_ in self.layout.sets[0].tolist():
            effects = rng.standard_normal((terms, levels)) * sds[sd : sd + terms, None]
            x[0, start : start + effects.size] = effects.ravel()
        return MultilevelState(position, x)
