"""Picks the sampler for a Gaussian process, and predicts from its fit."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.random import Generator
from scipy import special

from bayeszoo.models import Array, GPClassificationSpec, GPRegressionSpec

from ..engine import Engine
from ..errors import Finding
from ..general import METHODS, audited_efficiency, fit_proposal
from ..kernel import Kernel
from ..results import SAMPLE_DIMS, predictions
from . import adequacy
from .classification import ClassificationKernel
from .density import MarginalDensity
from .hyperparameters import Hyperparameters
from .prediction import conditional_draws, wave_draws, wave_regression_draws
from .regression import ExactKernel, SliceKernel
from .solvers import ExactSolver, Solver, WaveSolver
from .waves import Waves

S = TypeVar("S", GPRegressionSpec, GPClassificationSpec)

# Below this share of effective proposals, independence MH starts to stick in the tails.
_LEAST_EFFICIENCY = 0.6
_AUDIT = 600
# With more hyperparameters, pilot runs cost more than a good proposal would save.
_MOST_FOR_A_PILOT = 8
# With fewer, a thin ridge where f interpolates the data can hold mass that no pilot finds.
_ROWS_A_HYPERPARAMETER = 20


class _ProcessEngine(Engine[S]):
    def predict_pointwise(
        self, posterior: xr.Dataset, X: Any, rng: Generator, **options: Any
    ) -> xr.Dataset:
        return self.predict(posterior, X, rng, **options | {"joint": False})

    @classmethod
    def identified(cls, draws: xr.Dataset, fit: xr.DataTree) -> xr.Dataset:
        """PyMC's whitened copy of f says nothing more than f does."""
        return draws.drop_vars(ExactSolver.coefficients, errors="ignore")

    reported = identified

    @classmethod
    def findings(cls, draws: xr.Dataset, fit: xr.DataTree) -> Iterable[Finding]:
        return adequacy.findings(draws.attrs)


class GPRegressionEngine(_ProcessEngine[GPRegressionSpec]):
    families = ("gp_regression",)

    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters(self.spec.process, sigma=self.spec.sigma)

    def _solver(self, jitter: float = 0.0) -> Solver:
        hyper, y = self.hyperparameters, self.spec.table.y
        if self.spec.process.box:
            return WaveSolver(hyper, holds_functions=False).given(y)
        return ExactSolver(hyper, jitter).given(y)

    def _noise(self, values: Array) -> Any:
        return self.hyperparameters.noise(values, self.spec.noise_floor)

    def density(self) -> MarginalDensity | None:
        spec = self.spec
        return None if spec.is_conjugate else MarginalDensity(self._solver(), spec.noise_floor)

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        density = self.density()
        if density is None:
            noise = float(self._noise(self.hyperparameters.centre))
            return ExactKernel(self._solver(self.spec.noise_floor), noise)
        modes = density.modes(rng)
        return SliceKernel(density, modes, fit_proposal(density, rng) if len(modes) > 1 else None)

    def choose(self, rng: Generator) -> tuple[str, Kernel[Any]]:
        density = self.density()
        if density is None:
            return "exact", self.kernel("exact", rng)
        modes = density.modes(rng)
        if len(modes) > 1:
            return "gibbs", SliceKernel(density, modes, fit_proposal(density, rng))
        if density.dim <= min(_MOST_FOR_A_PILOT, len(self.spec.table.X) / _ROWS_A_HYPERPARAMETER):
            proposal = fit_proposal(density, rng)
            if audited_efficiency(density, proposal.mixture, _AUDIT, rng) >= _LEAST_EFFICIENCY:
                kernel = METHODS["independence_mh"](density, rng, proposal=proposal)
                return "independence_mh", kernel
        return "gibbs", SliceKernel(density, modes, None)

    def measure(self, posterior: xr.Dataset) -> dict[str, float | str]:
        hyper = self.hyperparameters
        if not hyper.learned <= posterior.keys():
            return {}
        values = hyper.from_draws(posterior)
        noise = self._noise(values)
        attrs = adequacy.measure(Waves(hyper), values, noise) if self.spec.process.box else {}
        if (at_floor := noise > hyper.of("sigma", values) ** 2).any():
            attrs["share_at_noise_floor"] = float(at_floor.mean())
            attrs["noise_floor"] = float(np.sqrt(np.median(noise[at_floor])))
        return attrs

    def predict(
        self,
        posterior: xr.Dataset,
        X: Any,
        rng: Generator,
        *,
        joint: bool = True,
        moments: bool = False,
    ) -> xr.Dataset:
        hyper, table = self.hyperparameters, self.spec.table
        rows, labels = table.rows_to_predict(X)
        values = hyper.from_draws(posterior)
        noise = self._noise(values)
        if isinstance(solver := self._solver(), WaveSolver):
            out = wave_regression_draws(solver, values, noise, rows, rng, moments=moments)
        else:
            observed = np.broadcast_to(table.y, (len(values), len(table.y)))
            out = conditional_draws(
                hyper, values, noise, observed, rows, rng, joint=joint, moments=moments
            )
        y = rng.standard_normal(out["f"].shape)
        y *= np.sqrt(noise)[:, None]
        y += out["f"]
        return _labelled(posterior, {"obs": labels}, {"f": out["f"], "y": y} | out)


class GPClassificationEngine(_ProcessEngine[GPClassificationSpec]):
    families = ("gp_classification",)

    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters(self.spec.process)

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        if self.spec.process.box:
            return ClassificationKernel(WaveSolver(self.hyperparameters, holds_functions=True))
        return ClassificationKernel(ExactSolver(self.hyperparameters, self.spec.jitter))

    def measure(self, posterior: xr.Dataset) -> dict[str, float | str]:
        hyper = self.hyperparameters
        if not self.spec.process.box or not hyper.learned <= posterior.keys():
            return {}
        values, share = hyper.from_draws(posterior), self.spec.table.y.mean()
        # A label tells as much about the log odds as a measurement of this variance, at best.
        return adequacy.measure(Waves(hyper), values, np.full(len(values), 1 / share / (1 - share)))

    def predict(
        self,
        posterior: xr.Dataset,
        X: Any,
        rng: Generator,
        *,
        joint: bool = True,
        moments: bool = False,
    ) -> xr.Dataset:
        hyper, spec = self.hyperparameters, self.spec
        rows, labels = spec.table.rows_to_predict(X)
        values = hyper.from_draws(posterior)
        name, size = ("f", len(spec.table.X))
        if spec.process.box:
            name, size = "coefficients", spec.process.function_count
        latent = posterior[name].transpose(*SAMPLE_DIMS, ...).values.reshape(len(values), -1)
        if latent.shape[1] != size:
            raise ValueError(f"This fit is of another model: its {name} has another length.")
        if spec.process.box or X is None:
            out = (
                wave_draws(hyper, values, latent, rows)
                if spec.process.box
                else {"f": latent.copy()}
            )
            if moments:
                out |= {"f_mean": out["f"].copy(), "f_sd": np.zeros_like(out["f"])}
        else:
            jitter = spec.jitter * hyper.variance(values)
            out = conditional_draws(
                hyper, values, jitter, latent, rows, rng, joint=joint, moments=moments
            )
        probability = np.stack([-out["f"], out["f"]], axis=-1)
        special.expit(probability, out=probability)
        coords = {"obs": labels, "class": list(spec.table.classes)}
        return _labelled(posterior, coords, {"probability": probability} | out)


def _labelled(posterior: xr.Dataset, coords: dict[str, Any], flat: dict[str, Array]) -> xr.Dataset:
    lead = [posterior.sizes[dim] for dim in SAMPLE_DIMS]
    arrays = {name: values.reshape(*lead, *values.shape[1:]) for name, values in flat.items()}
    return predictions(posterior, coords, **arrays)
