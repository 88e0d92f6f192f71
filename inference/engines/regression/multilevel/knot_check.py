"""Whether a smooth has too few knots: the residuals then still follow its x, on a finer scale.

References
----------
- Wood (2017). Generalized additive models: an introduction with R, second edition, section 5.9.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.glm.spec import GLMSpec
from bayeszoo.models.regression.row_blocks import row_blocks

from ....chains.results import SAMPLE_DIMS
from ....errors import Finding
from ..assembly import Assembly
from .prediction import VaryingPart

_BINS_A_KNOT, _LEAST_ROWS_A_BIN = 4, 4
# The bins' mean χ² must pass both this, and 1 by so many of its sds.
_LEAST_RATIO, _LEAST_SDS = 2.0, 6.0


def knot_findings(spec: GLMSpec, plain: Assembly, posterior: xr.Dataset) -> Iterator[Finding]:
    if not spec.smooths:
        return
    scores, information = _scores(spec, plain, posterior)
    for smooth in spec.smooths:
        x, codes = smooth.x_at(spec.table.X), smooth.codes_at(spec.table.X)
        x, knots = x % smooth.period if smooth.period else x, len(smooth.knots)
        if len(np.unique(x)) > knots and any(
            _has_pattern(x[rows], score[rows], weights[rows], knots)
            for rows in (codes == level for level in np.unique(codes))
            for score, weights in zip(scores, information, strict=True)
        ):
            yield Finding(
                "prior",
                f"The residuals still follow {smooth.x_name}, on a finer scale than the {knots} "
                f"knots of {smooth.name} can, so the curve may be too smooth and its band too "
                "narrow.",
                f"Give it more knots, as in k={3 * knots}. If that changes little, rows with a "
                f"like {smooth.x_name} share something else, such as a season or a group.",
            )


def _scores(spec: GLMSpec, plain: Assembly, posterior: xr.Dataset) -> tuple[Array, Array]:
    """The likelihood's (outcome, row) slope and curvature, at the posterior mean."""
    means = {str(k): v.values[None] for k, v in posterior.mean(SAMPLE_DIMS, skipna=False).items()}
    eta = VaryingPart(spec, spec.table.X, True, np.random.default_rng(0))(means)[0]
    values, scales = plain.from_draws(means, (1,))[0], plain.scales_from(means, (1,))[0]
    for rows in row_blocks(eta.shape[1]):
        design, offset = plain.columns(rows)
        eta[:, rows] += offset + values @ design.T
    eta, slope = np.ascontiguousarray(eta), np.empty(eta.shape)
    plain.family.slope(eta, scales, slope)
    return slope, np.einsum("cci->ci", plain.family.curvature(eta, scales))


def _has_pattern(x: Array, score: Array, weights: Array, knots: int) -> bool:
    """Compare the scores' sums in bins of x with their spread. Each bin holds like information."""
    ranks = np.unique(x, return_inverse=True)[1]
    each, count = (
        np.bincount(ranks, weights),
        min(_BINS_A_KNOT * knots, len(x) // _LEAST_ROWS_A_BIN),
    )
    if count < 2 or not each.sum() > 0:
        return False
    bins = ((np.cumsum(each) - each / 2) / each.sum() * count).astype(int)[ranks]
    totals, sums = np.bincount(bins, weights), np.bincount(bins, score)
    ratios = sums[totals > 0] ** 2 / totals[totals > 0] / (score @ score / each.sum())
    return bool(ratios.mean() > max(_LEAST_RATIO, 1 + _LEAST_SDS * np.sqrt(2 / len(ratios))))
