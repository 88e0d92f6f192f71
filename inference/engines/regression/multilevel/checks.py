"""Whether the priors of a multilevel model override its data.

The likelihood's own maximum ignores the groups, and so would claim too much precision. Each
posterior is compared with its prior instead.
"""

from collections.abc import Iterator
from dataclasses import replace

import xarray as xr

from bayeszoo.models.priors import Prior, make_prior
from bayeszoo.models.regression.glm.slopes import element_of
from bayeszoo.models.regression.glm.spec import GLMSpec

from ....chains.results import SAMPLE_DIMS
from ....errors import Finding
from ...prior_conflict import scalar_conflicts
from ..assembly import Assembly
from ..glm_checks import parameter_conflicts
from .knot_check import knot_findings

# Sums of squares lose about 1e-16 of the effects' variance, which must be far below the noise's.
_LEAST_NOISE = 1e-6


def multilevel_findings(spec: GLMSpec, plain: Assembly, posterior: xr.Dataset) -> Iterator[Finding]:
    named = dict(_given_priors(spec, posterior))
    draws = xr.Dataset({key: values for key, (values, _) in named.items()})
    for found in scalar_conflicts(draws, {key: prior for key, (_, prior) in named.items()}):
        yield replace(found, advice=found.advice.replace("prior as ", "prior in priors= for "))
    if "sigma" in posterior and posterior["sigma"].median() < _LEAST_NOISE * spec.predictor.y_scale:
        yield Finding(
            "prior",
            f"sigma has collapsed to zero, because the terms give {spec.table.target_name!r} all "
            "but exactly, so these draws cannot be trusted.",
            "Leave out the term that does so, or fix sigma to a number.",
        )
    else:
        yield from parameter_conflicts(spec, plain, posterior)
        yield from knot_findings(spec, plain, posterior)


def _given_priors(
    spec: GLMSpec, posterior: xr.Dataset
) -> Iterator[tuple[str, tuple[xr.DataArray, Prior]]]:
    """By their keys in `priors`, the draws and the priors of the coefficients and the sds."""

    def element(name: str, k: int) -> xr.DataArray:
        values = posterior[name].transpose(*SAMPLE_DIMS, ...)
        return values.isel({values.dims[-1]: k}, drop=True)

    # Under the identity link, the default covers the whole range of the response.
    if "intercept" in posterior and not (spec.predictor.is_centred and spec.link == "identity"):
        level, predictor = posterior["intercept"], spec.predictor
        if predictor.is_centred and "beta" in posterior:
            level = level + posterior["beta"].dot(xr.DataArray(predictor.x_mean, dims="feature"))
        yield "intercept", (level, predictor.intercept)
    for group in (group for group in spec.coefficient_prior.groups if not group.is_default):
        for k, j in enumerate(group.positions):
            prior = group.prior
            if prior.dist is None:
                prior = make_prior(
                    prior.family, prior.centre.shape[:-1], **element_of(prior, k).params
                )
                yield f"beta[{spec.columns.features[j]}]", (element("beta", j), prior)
    for smooth in (smooth for smooth in spec.smooths if not smooth.sd.is_fixed):
        yield f"{smooth.name}_sd", (posterior[f"{smooth.name}_sd"], smooth.sd)
    for factor in (factor for factor in spec.groups if not factor.sds[0].is_fixed):
        name = f"{factor.name}_sd"
        for k, (term, prior) in enumerate(zip(factor.terms, factor.sds, strict=True)):
            yield f"{name}[{term}]", (element(name + "_centred" * factor.is_centred, k), prior)
