"""Picks the sampler for a logistic regression, and predicts from its fit."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator
from scipy import special

from bayeszoo.models import LogisticSpec

from ..engine import Engine
from ..general import Density, IndependenceMH, fit_proposal
from ..kernel import Kernel
from ..results import predictions
from .coefficients import predictor_draws
from .logistic_density import LogisticDensity
from .logistic_gibbs import PolyaGammaKernel

# Below this share of effective proposals, independence MH starts to stick in the tails.
_LEAST_EFFICIENCY = 0.5
_MOST_PARETO_K = 0.5
# With fewer, the posterior is too far from Gaussian for a pilot run to be worth its time.
_ROWS_A_COEFFICIENT = 20


class LogisticEngine(Engine[LogisticSpec]):
    families = ("logistic_regression",)

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        return PolyaGammaKernel(self.spec, LogisticDensity(self.spec))

    def density(self) -> Density | None:
        return LogisticDensity(self.spec) if self.spec.is_smooth else None

    def choose(self, rng: Generator) -> tuple[str, Kernel[Any]]:
        density = LogisticDensity(self.spec)
        if self.spec.is_smooth and len(density.design) >= _ROWS_A_COEFFICIENT * density.dim:
            proposal = fit_proposal(density, rng)
            if proposal.efficiency >= _LEAST_EFFICIENCY and proposal.pareto_k < _MOST_PARETO_K:
                return "independence_mh", IndependenceMH(density, proposal.mixture)
        return "gibbs", PolyaGammaKernel(self.spec, density)

    def predict(self, posterior: xr.Dataset, X: Any, rng: Generator) -> xr.Dataset:
        rows, labels = self.spec.table.rows_to_predict(X)
        odds = predictor_draws(self.spec.predictor, posterior, rows)
        odds = odds.reshape(*odds.shape[:3], -1)
        logits = np.concatenate([np.zeros((*odds.shape[:3], 1)), odds], axis=-1)
        coords = {"obs": labels, "class": list(self.spec.table.classes)}
        return predictions(posterior, coords, probability=special.softmax(logits, axis=-1))
