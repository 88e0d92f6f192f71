"""Picks the sampler for any regression, and predicts from its fit."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from bayeszoo.models.arrays import Array
from bayeszoo.models.priors import Prior
from bayeszoo.models.regression.linear import LinearSpec
from bayeszoo.models.regression.logistic import LogisticSpec
from bayeszoo.models.regression.spec import Regression

from ...chains.kernel import Kernel, Trace
from ...chains.results import predictions, require_room_to_predict
from ...errors import Finding
from ...general.density import Density
from ..engine import Build, Engine
from ..pointwise import blocks, sample_count
from .assembly import Assembly, family_of
from .density import RegressionDensity
from .families.categorical import CategoricalFamily
from .families.gaussian import GaussianFamily
from .gibbs import GibbsKernel
from .joint_density import JointDensity
from .logistic_series import BernoulliDensity
from .near_gaussian import has_enough_rows, is_near_gaussian
from .prior_checks import linear_findings, logistic_findings
from .response import Response, stacked
from .spectral import SpectralKernel
from .tridiagonal import TridiagonalKernel

# Below this share of effective proposals, independence MH starts to stick in the tails.
_LEAST_EFFICIENCY = 0.5
# On few rows the Gibbs sampler is quick too, so only a close proposal is worth taking.
_FEW_ROWS, _LEAST_EFFICIENCY_ON_FEW = 2000, 0.7
_MOST_PARETO_K = 0.5


class RegressionEngine(Engine[Regression]):
    @cached_property
    def assembly(self) -> Assembly:
        return Assembly(self.spec)

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        assembly = self.assembly
        if isinstance(assembly.family, GaussianFamily) and assembly.is_one_term:
            for special in (SpectralKernel, TridiagonalKernel):
                if special.serves(assembly):
                    return special(assembly)
        return GibbsKernel(assembly, rng)

    def density(self) -> Density | None:
        return self._density if self.spec.is_smooth else None

    @cached_property
    def _density(self) -> RegressionDensity | JointDensity:
        assembly, family = self.assembly, self.assembly.family
        if assembly.has_joint_density:
            return JointDensity(assembly)
        is_binary = isinstance(family, CategoricalFamily) and assembly.outcomes == 1
        has_series = is_binary and self.spec.predictor.weights is None
        return (BernoulliDensity if has_series else RegressionDensity)(
            assembly, assembly.scales.centre
        )

    def choose(self, build: Build) -> str:
        if (
            self.spec.is_smooth
            and has_enough_rows(self.assembly)
            and is_near_gaussian(self._density)
        ):
            fitted = build("independence_mh").fitted
            is_small = len(self.spec.table.y) < _FEW_ROWS
            least = _LEAST_EFFICIENCY_ON_FEW if is_small else _LEAST_EFFICIENCY
            if fitted.efficiency >= least and fitted.pareto_k < _MOST_PARETO_K:
                return "independence_mh"
        return self.spec.samplers[0]

    def priors(self) -> Mapping[str, Prior]:
        return self.spec.likelihood.parameters

    def prior_findings(self, posterior: xr.Dataset) -> Iterable[Finding]:
        if isinstance(self.spec, LinearSpec):
            return linear_findings(self.spec, posterior)
        if isinstance(self.spec, LogisticSpec):
            return logistic_findings(self.spec, posterior)
        return super().prior_findings(posterior)

    def response(self, rows: Array, labels: Any, rng: Generator) -> Response:
        """The distribution of the response at coded rows."""
        return Response(self.assembly, rows, labels)

    def predict(self, posterior: xr.Dataset, X: Any, rng: Generator) -> xr.Dataset:
        rows, labels = self.spec.table.rows_to_predict(X)
        return self._predict_at(posterior, self.response(rows, labels, rng), labels, rng)

    def log_likelihood(self, posterior: xr.Dataset, rng: Generator) -> Iterator[Array]:
        """It is conditional on the groups' effects, and multiplied by the rows' weights."""
        draws, weights = stacked(posterior), self.spec.predictor.row_weights
        for part in self._blocks(posterior, len(weights)):
            rows = np.arange(part.start, part.stop)
            yield weights[part] * self._score(draws, self.spec, rows, rng)

    def held_out(
        self, posterior: xr.Dataset, whole: Regression, rows: Array, rng: Generator
    ) -> Iterator[Array]:
        draws = stacked(posterior)
        for part in self._blocks(posterior, len(rows)):
            yield self._score(draws, whole, rows[part], rng)

    def _score(self, draws: Trace, whole: Regression, rows: Array, rng: Generator) -> Array:
        response = self.response(whole.table.X[rows], whole.table.rows[rows], rng)
        return family_of(whole, rows, weighted=False).pointwise(*response.arguments(draws))

    def replicate(self, posterior: xr.Dataset, rng: Generator) -> Array:
        """The groups keep their effects. Each row is drawn once, whatever its weight."""
        table, draws, parts = self.spec.table, stacked(posterior), []
        for part in self._blocks(posterior, len(table.y)):
            response = self.response(table.X[part], table.rows[part], rng)
            parts.append(response.family.draw(rng, *response.arguments(draws)))
        return np.hstack(parts)

    def _blocks(self, posterior: xr.Dataset, rows: int) -> Iterator[slice]:
        spec = self.spec
        classes = len(spec.table.classes) if spec.task == "classification" else 1
        return blocks(rows, sample_count(posterior) * classes + spec.predictor.design.shape[1])

    def _predict_at(
        self, posterior: xr.Dataset, response: Response, labels: Array, rng: Generator
    ) -> xr.Dataset:
        classes = self.spec.table.classes if self.spec.task == "classification" else ()
        lead, rows = (posterior.sizes["chain"], posterior.sizes["draw"]), len(labels)
        count, each = lead[0] * lead[1], len(classes) or 2
        require_room_to_predict(1.1 * count * rows * each, count, rows)
        draws, family = stacked(posterior), response.family
        mean = np.empty((count, rows, each) if classes else (count, rows))
        y = np.empty((count, 0 if classes else rows))
        # A few draws at a time, so that the results are the only large arrays.
        step = max(1, count // 100)
        for part in (slice(start, start + step) for start in range(0, count, step)):
            eta, scales = response.arguments({name: v[part] for name, v in draws.items()})
            found = family.mean(eta, scales)
            mean[part] = found if found.ndim == mean.ndim else np.stack([1 - found, found], axis=-1)
            if not classes:
                y[part] = family.draw(rng, eta, scales)
        mean, y = (values.reshape(*lead, *values.shape[1:]) for values in (mean, y))
        if classes:
            return predictions(posterior, {"obs": labels, "class": list(classes)}, probability=mean)
        return predictions(posterior, {"obs": labels}, f=mean, y=y)
