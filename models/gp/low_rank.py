"""A multivariate normal with covariance Φ diag(scales²) Φᵀ + noise² I, which is never formed."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none


def low_rank_normal(
    name: str, mean: Any, functions: Any, scales: Any, noise_sd: Any, **options: Any
) -> Any:
    gram = pt.dot(functions.T, functions)
    return pm.CustomDist(
        name, mean, functions, gram, scales, noise_sd, logp=_logp, dist=_generate,
        support_point=_centre, signature="(),(n,m),(m,m),(m),()->(n)", class_name="LowRankNormal",
        **options,
    )  # fmt: skip


def _logp(value: Any, mean: Any, functions: Any, gram: Any, scales: Any, noise_sd: Any) -> Any:
    """By Woodbury's identity and the matrix determinant lemma."""
    gap, ratio = value - mean, scales / noise_sd
    root = pt.linalg.cholesky(pt.eye(gram.shape[0]) + gram * pt.outer(ratio, ratio))
    explained = pt.linalg.solve_triangular(root, ratio * pt.dot(gap, functions), lower=True)
    misfit = (pt.sum(gap**2) - pt.sum(explained**2)) / noise_sd**2
    constant = gap.shape[0] * pt.log(np.sqrt(2 * np.pi) * noise_sd)
    return -misfit / 2 - pt.sum(pt.log(pt.diag(root))) - constant


def _generate(mean: Any, functions: Any, gram: Any, scales: Any, noise_sd: Any, size: Any) -> Any:
    lead = () if rv_size_is_none(size) else tuple(size)
    weights = pm.Normal.dist(0, scales, size=(*lead, scales.shape[-1]))
    return pm.Normal.dist(mean + pt.matvec(functions, weights), noise_sd)


def _centre(rv: Any, size: Any, mean: Any, *others: Any) -> Any:
    return pt.full_like(rv, mean)
