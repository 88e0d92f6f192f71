"""Picks the kernel for a linear, ridge or lasso model, and predicts from its fit."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.random import Generator

from bayeszoo.models import LinearSpec

from ..engine import Engine, engine_for
from ..errors import Finding
from ..kernel import Kernel
from ..pairing import require_own_fit
from ..results import predictions
from ..row_index import on_index, on_index_of_rows
from ..stacks import Fit, to_tree
from .any_prior import AnyPriorKernel
from .coefficients import Coefficients, predictor_draws, require_room_to_predict
from .prior_checks import linear_findings
from .references import ReferenceKernel, with_reference_columns
from .scale_mixture import ScaleMixtureKernel
from .spectral import SpectralKernel, prior_widths


class LinearEngine(Engine[LinearSpec]):
    families = ("linear_regression", "ridge_regression", "lasso_regression")

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        spec, members = with_reference_columns(self.spec)
        kernel = self._kernel(spec)
        return ReferenceKernel(kernel, members) if members.size else kernel

    def prior_findings(self, posterior: xr.Dataset) -> Iterable[Finding]:
        return linear_findings(self.spec, posterior)

    @staticmethod
    def _kernel(spec: LinearSpec) -> Kernel[Any]:
        coefficients = Coefficients(spec.predictor)
        priors = (spec.predictor.intercept, spec.predictor.beta)
        gaussian = all(prior.is_gaussian or prior.is_fixed for prior in priors)
        if spec.penalty is None or spec.is_conjugate:
            only_sigma = all(prior.is_fixed for prior in priors)
            kernel = SpectralKernel if gaussian and not only_sigma else AnyPriorKernel
            return kernel(spec, coefficients)
        intercept_is_apart = coefficients.is_centred or priors[0].is_fixed
        if spec.penalty.kind == "ridge" and intercept_is_apart:
            return SpectralKernel(spec, coefficients)
        return ScaleMixtureKernel(spec, coefficients)

    def predict(self, posterior: xr.Dataset, X: Any, rng: Generator) -> xr.Dataset:
        rows, labels = self.spec.table.rows_to_predict(X)
        require_room_to_predict(posterior, len(rows), 2)
        f = predictor_draws(self.spec.predictor, posterior, rows)
        sigma = self.spec.sigma
        y = rng.standard_normal(f.shape)
        y *= sigma.centre if sigma.is_fixed else posterior["sigma"].values[..., None]
        y += f
        return predictions(posterior, {"obs": labels}, f=f, y=y)


def equivalent_kernel(model: pm.Model, X: Any = None, *, fit: Fit = None) -> xr.DataArray:
    """The weight that each observation has in the prediction at each row of `X`.

    It is k(x, x′) = φ(x)ᵀ S φ(x′) / sigma², where S is the coefficients' posterior covariance,
    with dims (obs, training_obs). When the prior's mean is zero, the predictive mean is k @ y.
    Otherwise k @ (y − the prior's prediction) is added to the prior's prediction.

    It needs Gaussian priors on the coefficients. A learned `sigma` or `shrinkage` is set to its
    posterior median in `fit`.
    """
    spec = engine_for(model, "The equivalent kernel").spec
    if not isinstance(spec, LinearSpec) or (spec.penalty and spec.penalty.kind == "lasso"):
        raise ValueError("The equivalent kernel is defined for linear and ridge regression.")
    if not all(
        p.is_gaussian or p.is_fixed for p in (spec.predictor.intercept, spec.predictor.beta)
    ):
        raise ValueError("The equivalent kernel needs Normal or Flat priors on the coefficients.")

    if fit is not None:
        require_own_fit(model, to_tree(fit))

    def scale(name: str, prior: Any) -> float:
        if not prior.is_fixed and fit is None:
            raise ValueError(f"{name} is learned, so pass fit=, or fix {name} to a number.")
        return float(prior.centre if prior.is_fixed else to_tree(fit)["posterior"][name].median())

    spec, members = with_reference_columns(spec)
    coefficients, sigma = Coefficients(spec.predictor), scale("sigma", spec.sigma)
    width, follows = prior_widths(spec, coefficients)
    if spec.penalty is not None:
        width[follows] *= sigma / np.sqrt(scale("shrinkage", spec.penalty.shrinkage))
    whitening = coefficients.whitening(sigma**-2, width)
    rows, labels = spec.table.rows_to_predict(X)
    features = spec.predictor.expansion(rows)
    features = np.hstack([features, -features @ members]) - coefficients.origin
    design = np.column_stack([np.ones(len(rows)), features])
    weights = (design[:, coefficients.free] @ whitening) @ (coefficients.design @ whitening).T
    coords = {"obs": labels, "training_obs": spec.table.rows}
    kernel = xr.DataArray(weights / sigma**2, coords, list(coords), name="equivalent_kernel")
    return on_index(on_index_of_rows(kernel, spec.table, X), spec.table.index, ["training_obs"])
