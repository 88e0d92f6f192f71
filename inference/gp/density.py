"""The posterior of the hyperparameters with f integrated out."""

import numpy as np
from numpy.random import Generator

from bayeszoo.models import Array

from ..general import Density, Mode
from ..kernel import Trace
from .line import Line
from .search import Search
from .solvers import Solver


class MarginalDensity(Density):
    """Given the observations that `solver` holds. `floor` is that of `Hyperparameters.noise`."""

    thread_safe = True
    pilot = 400

    def __init__(self, solver: Solver, floor: float = 0.0, line: Line | None = None) -> None:
        self.solver, self.hyperparameters, self.floor = solver, solver.hyperparameters, floor
        self.dim, self.line = self.hyperparameters.dim, line
        self.batch = 10 if len(solver.X) > 1000 else 50 if line is None else 275
        self._modes: list[Mode] = []

    def logp_batch(self, points: Array) -> Array:
        values, logp = self.hyperparameters.constrain(points)
        with np.errstate(all="ignore"):
            noises = self.hyperparameters.noise(values, self.floor)
            terms = self.line.log_likelihoods(values, noises) if self.line else logp * np.nan
            for i in np.isnan(terms).nonzero()[0]:
                is_possible = logp[i] > -np.inf
                terms[i] = self.solver.log_likelihood(values[i], noises[i]) if is_possible else 0
        return logp + terms

    def to_draws(self, array: Array) -> Trace:
        values = self.hyperparameters.constrain(array.reshape(-1, self.dim))[0]
        return self.hyperparameters.to_draws(values.reshape(*array.shape[:-1], -1))

    def initial_point(self) -> Array:
        return self.hyperparameters.unconstrain(self.hyperparameters.centre)

    def modes(self, rng: Generator) -> list[Mode]:
        self._modes = self._modes or Search(self.hyperparameters, self.logp_batch).modes(rng)
        return self._modes
