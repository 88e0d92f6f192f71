"""What the two samplers of multilevel models share: their state, their pilot runs and their draws.

References
----------
- The steps and their sources are in `gaussian_sweep.py` and `metropolis_sweep.py`.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from numpy.random import Generator

from bayeszoo.models.arrays import Array

from ....chains.kernel import Draws, Kernel, Trace
from ....numerics.scalar_priors import within_support
from .blocks import Blocks
from .elimination import Block
from .lines import Lines

_FIRST_SD = 0.5  # Of an unbounded scale, until a pilot run has measured it.

_LONGER_PILOTS, _PILOT_TIMES = (512, 2048), 20  # A pilot run spans so many autocorrelation times.
_TIME_OF_A_DRAW, _MOST_THINNING = 4.0, 20

Step = Callable[[Array], tuple[float, float] | None]
"""It updates one block once for each row of its argument, and leaves the scales and x there.

It may return its rate of acceptance, and the mean log density of the scales given other blocks.
"""


class MultilevelState(NamedTuple):
    """A chain's unbounded scales, and its (outcome, coefficient) x."""

    position: Array
    x: Array


class Sweeps(NamedTuple):
    """The states that a run passed through, and what each of its steps returned."""

    positions: Array
    x: Array
    results: list[tuple[float, float] | None]


class MultilevelKernel(Kernel[MultilevelState]):
    """A sweep takes each outcome's `blocks` in turn.

    The scales are sliced along `lines`, which follow their `mean` and `covariance` in pilot runs.
    Those also give the `log_mass` of the mode that they are in, or NaN if there are several blocks.
    """

    default_tune = 100
    effects = ("effects",)
    blocks: list[list[Block]]
    log_mass_error = 0.0

    def __init__(self, model: Blocks) -> None:
        self.layout, self.model = model.layout, model

    @abstractmethod
    def _steps(self, state: MultilevelState, rng: Generator) -> list[tuple[int, Step]]:
        """Each block's outcome, and its update."""

    def _adapt(self, run: Sweeps) -> None:
        """Tune the moves to a pilot run."""
        self._aim_lines(run.positions)

    def _pilot(self, state: MultilevelState, rng: Generator, lengths: tuple[int, ...]) -> Sweeps:
        """Run and adapt, for longer if the scales mix slowly. Draws then take several sweeps."""
        free = self.layout.scale_priors.free
        for sweeps in (*lengths, *_LONGER_PILOTS):
            positions, x, results = self._run(state, rng, sweeps)
            self._adapt(run := Sweeps(positions[sweeps // 4 :], x[sweeps // 4 :], results))
            if sweeps >= lengths[-1]:
                time = _autocorrelation_time(run.positions[:, free])
                if time < sweeps / _PILOT_TIMES:
                    break
        if sweeps > lengths[-1]:
            self.default_thin = min(int(np.ceil(time / _TIME_OF_A_DRAW)), _MOST_THINNING)
            self.default_tune *= self.default_thin
        volume = np.linalg.slogdet(self.covariance[np.ix_(free, free)])[1] / 2
        self.log_mass = results[0][1] + volume if results[0] and not results[1:] else np.nan
        return run

    def _aim_lines(self, positions: Array) -> None:
        """Fit them to (draw, slot) positions. One position gives lines along the slots' axes."""
        free, count = self.layout.scale_priors.free, len(positions)
        self.mean, covariance = positions.mean(axis=0), _FIRST_SD**2 * np.eye(positions.shape[1])
        if count > 1:
            found = (positions - self.mean).T @ (positions - self.mean) / (count - 1)
            # Few draws of many scales have correlations that are too strong.
            share = min(1.0, (2 * len(free) / count) ** 2 + 1e-8)
            covariance = (1 - share) * found + np.diag(share * found.diagonal() + 1e-16)
        self.covariance, chains = covariance, self.model.chains
        self.lines = [
            [Lines.along(*self.model.axes(c, chain), self.mean, covariance) for chain in chains]
            for c in range(self.layout.outcomes)
        ]

    def _run(self, state: MultilevelState, rng: Generator, sweeps: int) -> Sweeps:
        layout = self.layout
        kept = np.empty((layout.outcomes, sweeps, layout.slots + layout.size))
        steps = self._steps(state, rng)
        # A lone block makes all of its sweeps in one call.
        spans = [slice(t, t + 1) for t in range(sweeps)] if steps[1:] else [slice(None)]
        results = [step(kept[c, span]) for span in spans for c, step in steps]
        x = kept[..., layout.slots :].swapaxes(0, 1)
        return Sweeps(kept[-1, :, : layout.slots], x, results)

    def _dispersed(self, position: Array, rng: Generator) -> Array:
        """A pilot run's position, with each sd and correlation moved by up to two of its sds."""
        layout, position = self.layout, position.copy()
        priors, sds = layout.scale_priors, np.sqrt(self.covariance.diagonal())
        moved = priors.free[priors.free >= layout.cutpoints]
        position[moved] += rng.uniform(-2, 2, len(moved)) * sds[moved].clip(max=0.5)
        scales, positive = layout.bounded(position), priors.is_positive
        scales[positive] = within_support(priors.records[positive], scales[positive])
        return layout.unbounded(scales)

    def resume(self, values: Mapping[str, Any], rng: Generator) -> MultilevelState:
        scales, coefficients = self.layout.values(values)
        return MultilevelState(self.layout.unbounded(scales), self.model.whitened(coefficients))

    def advance(self, state: MultilevelState, rng: Generator, steps: int) -> Trace:
        positions, x, _ = self._run(state, rng, steps)
        columns, effects = np.split(x, [self.layout.columns], axis=-1)
        self.layout.shift_intercepts(effects, -1)
        return {"scales": positions, "columns": columns, "effects": effects}

    def finish(self, trace: Trace, rng: Generator) -> Draws:
        scales, columns = self.layout.bounded(trace["scales"]), trace["columns"]
        return Draws(self.layout.named(scales, self.model.coefficients(columns), trace["effects"]))


def _autocorrelation_time(values: Array) -> float:
    """The longest among the columns of (draw, slot) values."""
    if not values.size:
        return 1.0
    with np.errstate(all="ignore"):
        return len(values) / float(np.fmax(np.min(array_stats.ess(values.T[:, None])), 1.0))
