"""Picks the solver and the sampler for a Gaussian process, and predicts from its fit."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.random import Generator
from scipy import special, stats

from bayeszoo.models.arrays import Array
from bayeszoo.models.gp.classification import GPClassificationSpec
from bayeszoo.models.gp.regression import GPRegressionSpec

from ...chains.kernel import Kernel, Trace
from ...chains.results import SAMPLE_DIMS, predictions
from ...errors import Finding
from ..engine import Build, Engine
from ..mixtures.draws import pooled_arrays
from ..pointwise import blocks
from . import adequacy, conflict, laplace, leave_one_out
from .classification import ClassificationKernel
from .conditioning import Query
from .density import LEAST_EFFICIENCY, MarginalDensity
from .exp_quad_1d import ExpQuad1DSolver, is_exp_quad_1d
from .hilbert_space import HilbertBasis
from .hyperparameters import Hyperparameters
from .prediction import conditional_draws, hilbert_draws, hilbert_regression_draws
from .regression import ExactKernel, SliceKernel
from .solvers import ExactSolver, HilbertSolver, Solver

S = TypeVar("S", GPRegressionSpec, GPClassificationSpec)


class _GPEngine(Engine[S]):
    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters(self.spec.process)

    @abstractmethod
    def _log_likelihoods(self, values: Array) -> Array:
        """log p(y | θ) at (n, slot) values, with f integrated out."""

    @abstractmethod
    def _measure(self, posterior: xr.Dataset, values: Array) -> dict[str, float | str]:
        """The attributes that `adequacy.findings` reads, from the (draw, slot) values."""

    @abstractmethod
    def _predict(self, posterior: xr.Dataset, values: Array, query: Query) -> Trace:
        """The predictions by name, as (draw, row, ...)."""

    @abstractmethod
    def _log_predictive(self, y: Array, values: Array, predicted: Trace) -> Array:
        """The (draw, row) log density of new responses, from predictions with f's moments."""

    def prior_findings(self, posterior: xr.Dataset) -> Iterable[Finding]:
        return conflict.prior_findings(self.hyperparameters, posterior, self._log_likelihoods)

    def measure(self, posterior: xr.Dataset) -> dict[str, float | str]:
        if not self.hyperparameters.learned.keys() <= posterior.keys():
            return {}
        return self._measure(posterior, self.hyperparameters.from_posterior(posterior))

    def predict(
        self, posterior: xr.Dataset, X: Any, rng: Generator, *, joint: bool = True,
        moments: bool = False,
    ) -> xr.Dataset:  # fmt: skip
        table, lead = self.spec.table, [posterior.sizes[dim] for dim in SAMPLE_DIMS]
        rows, labels = table.rows_to_predict(X)
        query = Query(rows, rng, joint, moments)
        flat = self._predict(posterior, self.hyperparameters.from_posterior(posterior), query)
        coords = {"obs": labels} | ({"class": list(table.classes)} if "probability" in flat else {})
        arrays = {name: array.reshape(*lead, *array.shape[1:]) for name, array in flat.items()}
        return predictions(posterior, coords, **arrays)

    def predict_pointwise(
        self, posterior: xr.Dataset, X: Any, rng: Generator, **options: Any
    ) -> xr.Dataset:
        return self.predict(posterior, X, rng, **options | {"joint": False})

    def held_out(
        self, posterior: xr.Dataset, whole: S, rows: Array, rng: Generator
    ) -> Iterator[Array]:
        values = self.hyperparameters.from_posterior(posterior)
        for part in (rows[each] for each in blocks(len(rows), len(values))):
            found = self._predict(posterior, values, Query(whole.table.X[part], rng, False, True))
            yield self._log_predictive(whole.table.y[part], values, found)

    def _latent(self, posterior: xr.Dataset) -> Iterator[tuple[slice, Array]]:
        """Each block of the model's rows and its (sample, row) f, where the draws determine it."""
        hyper, X = self.hyperparameters, self.spec.table.X
        values = hyper.from_posterior(posterior)
        (latent,) = pooled_arrays(posterior, "coefficients" if hyper.process.box else "f")
        if not hyper.process.box:
            yield from ((part, latent[:, part]) for part in blocks(len(X), len(values)))
            return
        basis = HilbertBasis(hyper)
        weights = latent * np.array([basis.scales(draw) for draw in values])
        for part in blocks(len(X), max(weights.shape)):
            yield part, hyper.mean(values)[:, None] + weights @ basis.functions(X[part]).T

    @classmethod
    def identified(cls, draws: xr.Dataset, fit: xr.DataTree) -> xr.Dataset:
        """PyMC's whitened copy of f says nothing more than f does."""
        return draws.drop_vars(ExactSolver.coefficients, errors="ignore")

    reported = identified

    @classmethod
    def findings(cls, draws: xr.Dataset, fit: xr.DataTree) -> Iterable[Finding]:
        return adequacy.findings(draws.attrs)


class GPRegressionEngine(_GPEngine[GPRegressionSpec]):
    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters(self.spec.process, self.spec.noise_floor, sigma=self.spec.sigma)

    @cached_property
    def _density(self) -> MarginalDensity:
        """Kept, since it holds the sums over the rows and the modes."""
        spec, hyper = self.spec, self.hyperparameters
        if spec.process.box:
            solver: Solver = HilbertSolver(hyper)
        elif spec.is_conjugate:  # The posterior holds f, whose own matrix must factorise.
            solver = ExactSolver(hyper, jitter=spec.noise_floor)
        else:
            solver = ExpQuad1DSolver(hyper) if is_exp_quad_1d(spec.process) else ExactSolver(hyper)
        return MarginalDensity(solver.given(spec.table.y))

    def density(self) -> MarginalDensity | None:
        return None if self.spec.is_conjugate else self._density

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        density = self._density
        return ExactKernel(density.solver) if self.spec.is_conjugate else SliceKernel(density, rng)

    def choose(self, build: Build) -> str:
        if self.spec.is_conjugate:
            return "exact"
        is_worth_a_try = self._density.may_be_regular(build("gibbs").modes)
        if is_worth_a_try and build("independence_mh").fitted.efficiency >= LEAST_EFFICIENCY:
            return "independence_mh"
        return "gibbs"

    def log_likelihood(self, posterior: xr.Dataset, rng: Generator) -> Iterator[Array]:
        """log p(y[i] | the other rows, θ), which is the same in every draw if θ is fixed."""
        hyper = self.hyperparameters
        values = hyper.from_posterior(posterior)
        if isinstance(solver := self._density.solver, HilbertSolver):
            return leave_one_out.hilbert_scores(solver, values)
        return leave_one_out.exact_scores(hyper, values)

    def replicate(self, posterior: xr.Dataset, rng: Generator) -> Array:
        """Fresh noise about f. Where the draws lack f, it is drawn given the data."""
        hyper = self.hyperparameters
        values = hyper.from_posterior(posterior)
        if not self.spec.is_conjugate:
            return self._predict(posterior, values, Query(self.spec.table.X, rng, True, False))["y"]
        f = np.hstack([f for _, f in self._latent(posterior)])
        return rng.normal(f, np.sqrt(hyper.noise(values))[:, None])

    def _log_predictive(self, y: Array, values: Array, predicted: Trace) -> Array:
        variance = predicted["f_sd"] ** 2 + self.hyperparameters.noise(values)[:, None]
        return np.asarray(stats.norm.logpdf(y, predicted["f_mean"], np.sqrt(variance)))

    def _log_likelihoods(self, values: Array) -> Array:
        return self._density.log_likelihoods(values)

    def _measure(self, posterior: xr.Dataset, values: Array) -> dict[str, float | str]:
        hyper, solver, attrs = self.hyperparameters, self._density.solver, dict[str, float | str]()
        noise = hyper.noise(values)
        if isinstance(solver, HilbertSolver):
            typical = np.median(values, axis=0)
            residuals = self.spec.table.y - solver.posterior_mean(typical, hyper.noise(typical))
            attrs |= adequacy.measure(solver.basis, values, noise)
            attrs |= adequacy.residual_pattern(solver.basis, residuals)
        if (at_floor := noise > values[:, hyper.sigma[0]] ** 2).any():
            attrs["share_at_noise_floor"] = float(at_floor.mean())
            attrs["noise_floor"] = float(np.sqrt(np.median(noise[at_floor])))
        return attrs

    def _predict(self, posterior: xr.Dataset, values: Array, query: Query) -> Trace:
        noise = self.hyperparameters.noise(values)
        if isinstance(solver := self._density.solver, HilbertSolver):
            out = hilbert_regression_draws(solver, values, query)
        else:
            observed = np.broadcast_to(solver.y, (len(values), len(solver.y)))
            out = conditional_draws(self.hyperparameters, values, noise, observed, query)
        return {"f": out["f"], "y": query.rng.normal(out["f"], np.sqrt(noise)[:, None])} | out


class GPClassificationEngine(_GPEngine[GPClassificationSpec]):
    def _solver(self, *, keeps_functions: bool = False) -> Solver:
        if self.spec.process.box:
            return HilbertSolver(self.hyperparameters, keeps_functions=keeps_functions)
        return ExactSolver(self.hyperparameters, self.spec.jitter)

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        return ClassificationKernel(self._solver(keeps_functions=True), rng)

    def log_likelihood(self, posterior: xr.Dataset, rng: Generator) -> Iterator[Array]:
        """It is conditional on f."""
        for part, f in self._latent(posterior):
            yield special.log_expit((2 * self.spec.table.y[part] - 1) * f)

    def replicate(self, posterior: xr.Dataset, rng: Generator) -> Array:
        return np.hstack([rng.binomial(1, special.expit(f)) for _, f in self._latent(posterior)])

    def _log_predictive(self, y: Array, values: Array, predicted: Trace) -> Array:
        return np.asarray(special.log_expit((2 * y - 1) * predicted["f"]))

    def _log_likelihoods(self, values: Array) -> Array:
        solver = self._solver()
        return np.array([laplace.log_evidence(solver, row) for row in values])

    def _measure(self, posterior: xr.Dataset, values: Array) -> dict[str, float | str]:
        hyper = self.hyperparameters
        if not self.spec.process.box:
            return {"jitter_sd": float(np.sqrt(self.spec.jitter * hyper.variance(values).mean()))}
        basis, y = HilbertBasis(hyper), self.spec.table.y
        # A label tells as much about the log odds as a measurement of this variance, at best.
        attrs = adequacy.measure(basis, values, np.full(len(values), 1 / y.var()))
        if "coefficients" in posterior:
            few = posterior.isel(draw=slice(-3, None))
            fitted = self.predict(few, None, np.random.default_rng(0))["probability"][..., 1]
            attrs |= adequacy.residual_pattern(basis, y - fitted.mean(SAMPLE_DIMS).values)
        return attrs

    def _predict(self, posterior: xr.Dataset, values: Array, query: Query) -> Trace:
        hyper, process, X = self.hyperparameters, self.spec.process, self.spec.table.X
        name, size = ("coefficients", process.function_count) if process.box else ("f", len(X))
        latent = posterior[name].transpose(*SAMPLE_DIMS, ...).values.reshape(len(values), -1)
        if latent.shape[1] != size:
            raise ValueError(f"This fit is of another model: its {name} has another length.")
        if process.box:
            out = {"f": hilbert_draws(HilbertBasis(hyper), values, latent, query.X)}
        elif query.X is X:
            out = {"f": latent.copy()}
        else:
            jitter = self.spec.jitter * hyper.variance(values)
            out = conditional_draws(hyper, values, jitter, latent, query)
        if query.moments and "f_sd" not in out:  # The draw leaves no doubt about f.
            out |= {"f_mean": out["f"].copy(), "f_sd": np.zeros_like(out["f"])}
        log_odds = out["f"][..., None] * np.array([-1.0, 1.0])
        return {"probability": special.expit(log_odds, out=log_odds)} | out
