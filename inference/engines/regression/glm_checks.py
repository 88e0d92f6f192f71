"""Whether the priors of a `glm` override its data, judged against the likelihood's own maximum."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from scipy import linalg

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.glm.slopes import element_of
from bayeszoo.models.regression.glm.spec import GLMSpec

from ...chains.results import SAMPLE_DIMS
from ...errors import Finding
from ..prior_conflict import (
    FLAGRANT,
    conflict_threshold,
    contradiction,
    pooled_draws,
    scalar_conflicts,
)
from .assembly import Assembly, Likelihood
from .families.gaussian import GaussianFamily
from .prior_checks import conflict_scores, is_wide_for_noise, towards_maximum

_NEWTON_STEPS = 25
_COLLAPSED = 1e-30  # Of the response's sd.


def glm_findings(spec: GLMSpec, assembly: Assembly, posterior: xr.Dataset) -> Iterator[Finding]:
    draws = {str(name): pooled_draws(posterior, str(name)) for name in posterior.data_vars}
    if not all(np.isfinite(values).all() for values in draws.values()):
        return
    lead = (len(next(iter(draws.values()))),)
    means, scales = assembly.from_draws(draws, lead).mean(axis=0), assembly.scales_from(draws, lead)
    # One step tells whether there may be a conflict. Under separation, more steps dissolve it.
    arguments = spec, assembly, means, np.median(scales, axis=0)
    found = list(_conflicts(*arguments, 1)) and list(_conflicts(*arguments, _NEWTON_STEPS))
    # A coefficient in the wrong place inflates the noise, through no fault of the noise's prior.
    yield from found or parameter_conflicts(spec, assembly, posterior)


def parameter_conflicts(
    spec: GLMSpec, assembly: Assembly, posterior: xr.Dataset
) -> Iterator[Finding]:
    """Of the family's parameters, with cutpoints measured as in their prior."""
    if not assembly.scales.learned:
        return
    names = [name for name in ("beta", *assembly.scales.learned) if name in posterior]
    pooled = {name: pooled_draws(posterior, name) for name in names}
    draws = assembly.scales.to_draws(assembly.scales_from(pooled, (len(pooled[names[0]]),)))
    priors, y_scale = dict(spec.likelihood.parameters), spec.predictor.y_scale
    if "nu" in priors and "sigma" in draws and np.median(draws["sigma"]) < _COLLAPSED * y_scale:
        yield Finding(
            "prior",
            f"sigma has collapsed to zero, because so many values of {spec.table.target_name!r} "
            "are tied that the fit passes through them and calls the rest outliers.",
            "Use a family for counts or ordered classes, or fix nu, as in priors={'nu': 4}.",
        )
        return
    if "sigma" in priors and is_wide_for_noise(priors["sigma"], y_scale):
        del priors["sigma"]
    dims = {name: (*SAMPLE_DIMS, *posterior[name].dims[2:]) for name in draws}
    labelled = xr.Dataset({name: (dims[name], values[None]) for name, values in draws.items()})
    labelled = labelled.assign_coords(
        {d: posterior[d] for d in labelled.dims if d not in SAMPLE_DIMS}
    )
    for found in scalar_conflicts(labelled, priors):
        yield replace(found, advice=found.advice.replace("prior as ", "prior in priors= for "))


def _with_ones(assembly: Assembly) -> Iterator[Likelihood]:
    for block in assembly.blocks():
        yield block._replace(design=np.column_stack([block.design, np.ones(len(block.design))]))


def _conflicts(
    spec: GLMSpec, assembly: Assembly, means: Array, scales: Array, steps: int
) -> Iterator[Finding]:
    """The arrays run over the samplers' coefficients, whose priors are independent."""
    family, sizes = assembly.family, np.linalg.norm(assembly.root[:, : means.shape[1]], axis=0)
    basis, spare = (
        np.diag(1 / np.where(sizes > 0, sizes, 1.0)),
        spec.predictor.free_rows - len(sizes) + 1,
    )
    if spare < 1:
        return
    if isinstance(
        family, GaussianFamily
    ):  # The noise that least squares leaves, where it is learned.
        scales = assembly.guess_scales()
    blocks: Callable[[], Iterator[Likelihood]] = assembly.blocks
    values = means
    if assembly.is_ordered and assembly.scales.learned:
        # The cutpoints can all move by as much as the predictor does, as an intercept would.
        blocks, values = partial(_with_ones, assembly), np.append(means, [[0.0]], axis=1)
        basis = linalg.block_diag(basis, len(spec.table.y) ** -0.5)
    alone, roots = towards_maximum(blocks, scales, values, basis, steps)
    errors, start = np.linalg.norm(roots, axis=-1), int(assembly.fixed.has_intercept)
    named = [(["intercept"], spec.predictor.intercept, 0)] * (
        start and not spec.predictor.is_centred
    )
    for group in spec.coefficient_prior.groups:
        named.append(([spec.columns.features[j] for j in group.positions], group.prior, start))
        start += len(group.positions)
    for names, prior, first in named:
        mean, estimate, error = (
            a[:, first : first + len(names)].ravel() for a in (means, alone, errors)
        )
        scores = np.nan_to_num(conflict_scores(prior, mean, estimate, error))
        # Where the data have all but won, the prior is no less wrong for that.
        dragged = np.abs(mean - prior.centre.ravel()) / prior.spread.ravel() * prior.is_gaussian
        scores = np.maximum(scores, dragged * (dragged > FLAGRANT))
        j = int(np.argmax(scores))
        if scores[j] > conflict_threshold(
            means.size, spare if "sigma" in assembly.scales.learned else np.inf
        ):
            key, is_slope = names[j % len(names)], prior is not spec.predictor.intercept
            label = f"beta[{key}]" if is_slope else key
            width = 2.5 * max(abs(estimate[j]), error[j])
            yield contradiction(
                (element_of(prior, j % len(names)) if is_slope else prior).describe(label),
                f"{label} at {estimate[j]:.3g} ± {error[j]:.2g}",
                mean[j],
                f"Pass a wider prior, such as priors={{{key!r}: pm.Normal.dist(0, {width:.2g})}}.",
            )
