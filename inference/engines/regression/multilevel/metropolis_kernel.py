"""The sampler of multilevel models with any family, and any priors on the fixed coefficients.

A sweep takes each block in turn, with the step of `metropolis_sweep.py`.

References
----------
- Papaspiliopoulos, Stumpf-Fétizon and Zanella (2021). Scalable Bayesian computation for crossed
  and nested hierarchical models. arXiv:2103.10875.
"""

from functools import partial

import numpy as np
from numpy.random import Generator

from bayeszoo.models.arrays import Array

from ....chains.results import evenly
from ....numerics.scalar_priors import within_support
from ..hmc_tuning import rescaled_step
from .approximation import approximations, fitted_drift, near_mode
from .blocks import Blocks
from .elimination import COEFFICIENTS, Factors
from .ensemble import EnsembleStep, factor_for_ensemble
from .kernel import MultilevelKernel, MultilevelState, Step, Sweeps
from .lines import Lines
from .metropolis_sweep import Moves, Room, metropolis_sweeps
from .transport import ExactDensity, FixedPrior, Transport

_PILOT_SWEEPS = (8, 16, 32, 64, 128)
_AVERAGED, _STARTS = 32, 8  # Draws of a pilot run.
_MOST_TURNS, _ERROR_A_COEFFICIENT = 32, 0.1
_FIRST_STEP, _LONGEST_STEP = 0.4, 1.8


class MetropolisKernel(MultilevelKernel):
    """Each pilot run renews the `approximations`, the lines and the trajectories' step size."""

    def __init__(self, model: Blocks, scales: Array, rng: Generator) -> None:
        super().__init__(model)
        layout = model.layout
        # The approximation's error biases the mass, by a little for each coefficient.
        self.log_mass_error = _ERROR_A_COEFFICIENT * layout.size
        codes = np.array([group.codes for group in layout.spec.groups], np.uint32)
        codes = codes.reshape(-1, len(layout.spec.table.y))
        self.codes = [codes[chain] for chain in self.model.chains]
        self.sparse = factor_for_ensemble(layout)
        self.step_size = _FIRST_STEP
        x = self._within_support(near_mode(self.model, scales), scales)
        state = MultilevelState(layout.unbounded(scales), x)
        self._adapt(Sweeps(state.position[None], x[None], []))
        positions, xs, _ = self._pilot(state, rng, _PILOT_SWEEPS)
        chosen = evenly(len(xs), _STARTS)
        self.starts = positions[chosen], xs.mean(axis=0) + 2 * (xs[chosen] - xs.mean(axis=0))

    def start(self, rng: Generator, tune: int) -> MultilevelState:
        """A pilot draw, moved twice as far from the mean."""
        chosen = rng.integers(len(self.starts[0]))
        position, x = (each[chosen] for each in self.starts)
        return MultilevelState(self._dispersed(position, rng), self._within_support(x, position))

    def _within_support(self, x: Array, scales: Array) -> Array:
        """With the fixed coefficients where their priors, and the cutpoints', allow them."""
        layout, values = self.layout, x.copy()
        values[:, : layout.columns] = self.model.coefficients(x)
        records, fixed = layout.fixed_records(), values[:, : layout.fixed]
        fixed[:] = within_support(records.ravel(), fixed.ravel()).reshape(fixed.shape)
        if layout.cutpoints:
            own, gaps = layout.scale_priors.records[: layout.cutpoints], scales[: layout.cutpoints]
            least, most = np.max(gaps - own["upper"]), np.min(gaps - own["lower"])
            if not least < fixed[0, 0] < most:
                margin = min(1.0, (most - least) / 2)
                fixed[0, 0] = np.clip(fixed[0, 0], least + margin, most - margin)
        return self.model.whitened(values)

    def _adapt(self, run: Sweeps) -> None:
        positions, xs, results = run
        if accepted := [result[0] for result in results if result]:
            scale = rescaled_step(self.step_size / _LONGEST_STEP, float(np.mean(accepted)))
            self.step_size = _LONGEST_STEP * min(scale, 1.0)
        layout, chosen = self.layout, evenly(len(xs), _AVERAGED)
        draws = zip(
            map(self.model.predictor, xs[chosen]), layout.bounded(positions[chosen]), strict=True
        )
        self.approximations = approximations(layout.plain.family, draws, layout.plain.scales.noise)
        self.blocks = [self.model.build(*each) for each in enumerate(self.approximations)]
        super()._adapt(run)
        scales = layout.bounded(positions)
        self.drifts = [
            [fitted_drift(block, scales, xs[:, c]) for block in blocks]
            for c, blocks in enumerate(self.blocks)
        ]

    def _steps(self, state: MultilevelState, rng: Generator) -> list[tuple[int, Step]]:
        layout, model, steps = self.layout, self.model, list[tuple[int, Step]]()
        eta, records = model.predictor(state.x), layout.fixed_records()
        slope, size = np.empty(eta.shape), len(self.blocks[0][0].dense.places)
        axes = np.eye(size, layout.slots + size, layout.slots)
        spare = Lines(axes, axes, np.zeros(size), np.full(size, COEFFICIENTS))
        turns = 1 if layout.plain.has_gaussian_priors else min(size, _MOST_TURNS)
        for c, blocks in enumerate(self.blocks):
            fixed = FixedPrior(records[c], model.origin[c], model.basis)
            own = zip(blocks, self.drifts[c], self.lines[c], self.codes, strict=True)
            for block, drift, lines, codes in own:
                transport = Transport(
                    block, Factors.empty(block), layout.scale_priors, fixed, model.design,
                    model.offset[c], drift, state.position.copy(),
                    np.empty(size + len(block.tree.places)), state.x[c], eta[c],
                    np.zeros(layout.size),
                )  # fmt: skip
                position = np.empty(layout.slots + size)
                density = ExactDensity(transport, layout.plain.family, c, position, eta, slope)
                moves = Moves(self.approximations[c], codes, self.step_size, lines, spare, turns)
                given = rng, density, moves, Room.empty(density), state.position
                steps.append((c, partial(metropolis_sweeps, *given)))
            if self.sparse is not None:
                guess = np.array([self.mean, np.sqrt(self.covariance.diagonal())])
                steps.append((c, EnsembleStep(model, c, self.sparse, guess, rng, *state, eta)))
        return steps
