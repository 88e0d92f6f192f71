"""The posterior of the hyperparameters with f integrated out, and the search for its modes."""

import numpy as np
from numpy.random import Generator

from bayeszoo.models import Array

from ..errors import SamplingError
from ..general import Density, Mode, find_modes
from ..kernel import Trace
from .solvers import Solver

_BANDS = 5
# A mode this far below the heaviest, in log mass, would not get one draw in a long run.
_NEGLIGIBLE = 14.0


class MarginalDensity(Density):
    """Given the observations that `solver` holds. `floor` is that of `Hyperparameters.noise`."""

    thread_safe = True
    pilot = 400

    def __init__(self, solver: Solver, floor: float = 0.0) -> None:
        self.solver, self.hyperparameters, self.floor = solver, solver.hyperparameters, floor
        self.dim = self.hyperparameters.dim
        self.batch = 50 if len(solver.X) <= 1000 else 10
        self._modes: list[Mode] = []

    def logp_batch(self, points: Array) -> Array:
        values, logp = self.hyperparameters.constrain(points)
        with np.errstate(all="ignore"):
            for i, noise in enumerate(self.hyperparameters.noise(values, self.floor)):
                if logp[i] > -np.inf:
                    logp[i] += self.solver.log_likelihood(values[i], noise)
        return logp

    def to_draws(self, array: Array) -> Trace:
        values = self.hyperparameters.constrain(array.reshape(-1, self.dim))[0]
        return self.hyperparameters.to_draws(values.reshape(*array.shape[:-1], -1))

    def initial_point(self) -> Array:
        return self.hyperparameters.unconstrain(self.hyperparameters.centre)

    def modes(self, rng: Generator) -> list[Mode]:
        """Climbs from the best of a survey in each band of lengthscale, and from likely periods."""
        if not self._modes:
            points, logp, band = self.survey(rng, 60 + 20 * self.dim)
            order = np.argsort(-logp)
            starts = list(points[order[np.sort(np.unique(band[order], return_index=True)[1])]])
            modes = find_modes(self.logp_batch, starts[0], rng, [*starts[1:], self.initial_point()])
            if retuned := self._at_other_periods(modes[0].location):
                others = [mode.location for mode in modes[1:]] + retuned
                modes = find_modes(self.logp_batch, modes[0].location, rng, others)
            self._modes = [m for m in modes if m.log_mass > modes[0].log_mass - _NEGLIGIBLE]
        return self._modes

    def survey(self, rng: Generator, count: int) -> tuple[Array, Array, Array]:
        """Scattered points of positive density, their log densities, and their lengthscale band.

        The likelihood's modes lie on the data's scales, and the prior's own may lie elsewhere.
        """
        hyper, process = self.hyperparameters, self.hyperparameters.process
        values, band = np.tile(hyper.centre, (count, 1)), np.zeros(count, int)
        spacing = len(process.table.X) ** (-1 / process.table.X.shape[1])
        for term in process.terms:
            slots = hyper.slots[f"amplitude{term.suffix}"]
            size = np.sqrt(term.power if len(slots) > 1 else term.power.sum()).clip(1e-50)
            values[:, slots] = process.y_scale / size * np.exp(rng.uniform(-2.5, 1, (count, 1)))
            if term.expansion:
                continue
            slots = hyper.slots[f"lengthscale{term.suffix}"]
            unit = np.ones(1) if term.kind == "periodic" else process.x_scale
            share = rng.random((count, 1))
            logs = np.log(2 * spacing) * (1 - share) + np.log(5) * share
            logs = logs + rng.normal(0, 0.7 * (len(slots) > 1), (count, len(slots)))
            values[:, slots] = np.exp(logs) * (unit if len(slots) > 1 else np.linalg.norm(unit))
            if not term.priors["lengthscale"].is_fixed:
                band = (band + (share[:, 0] * _BANDS).astype(int)) % _BANDS
            if term.cycles.size:
                values[:, hyper.slots[f"period{term.suffix}"]] = rng.choice(term.cycles, (count, 1))
        if "sigma" in hyper.slots:
            values[:, hyper.slots["sigma"]] = process.y_scale * np.exp(
                rng.uniform(-4, 0, (count, 1))
            )
            values[:, hyper.slots["mean"]] = process.table.y.mean()
        points, typical = hyper.unconstrain(values), self.initial_point()
        points = np.where(np.isfinite(points), points, typical + rng.normal(size=points.shape))
        points[0] = typical
        logp = self.logp_batch(points)
        usable = np.isfinite(logp)
        if not usable.any():
            raise SamplingError(
                "The posterior density is zero wherever it was tried. Check priors."
            )
        return points[usable], logp[usable], band[usable]

    def _at_other_periods(self, point: Array) -> list[Array]:
        """A periodic function is also periodic in multiples, and noise can hide the true peak."""
        hyper, starts = self.hyperparameters, []
        for term in hyper.process.terms:
            for period in np.outer(term.cycles, (1, 2, 3)).ravel():
                values = hyper.constrain(point[None])[0]
                values[:, hyper.slots[f"period{term.suffix}"]] = period
                starts.append(hyper.unconstrain(values[0]))
        if not starts:
            return []
        log_prior = hyper.constrain(np.array([point, *starts]))[1]
        return [s for s, lp in zip(starts, log_prior[1:], strict=True) if lp > log_prior[0] - 50]
