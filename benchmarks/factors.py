"""The factor model workloads."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from systems import Workload, nutpie_peers

import bayeszoo as bz


def gaussian(family: str) -> pm.Model:
    rng = np.random.default_rng(6)
    sigma = rng.uniform(0.5, 1.5, 20) if family == "factor_analysis" else 1.0
    X = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 20)) + sigma * rng.normal(size=(500, 20))
    return getattr(bz.models, family)(X, 3, cov=False)


def on_sufficient_statistics(model: pm.Model) -> pm.Model:
    """The same posterior, at a cost that does not grow with the rows."""
    spec, (rows, size) = model.spec, model.spec.table.X.shape
    root = np.linalg.qr(spec.table.X - spec.centre, mode="r")
    with pm.Model() as quick:
        mu = pm.Normal("mu", spec.centre, spec.mean_width * spec.scale)
        loadings = pm.Normal("loadings", 0, spec.loading_sd[:, None], shape=(size, spec.count))
        sigma = spec.sigma.declare("sigma") * np.ones(size)
        white = pt.concatenate([root, np.sqrt(rows) * (spec.centre - mu)[None]]) / sigma
        slopes = loadings / sigma[:, None]
        factor = pt.linalg.cholesky(np.eye(spec.count) + slopes.T @ slopes)
        explained = pt.linalg.solve_triangular(factor, (white @ slopes).T, lower=True)
        log_det = pt.log(sigma).sum() + pt.log(pt.diagonal(factor)).sum()
        pm.Potential("x", ((explained**2).sum() - (white**2).sum()) / 2 - rows * log_det)
    return quick


def gaussian_workload(title: str, family: str) -> Workload:
    return Workload(
        f"{title}, n=500, d=20, k=3",
        lambda: gaussian(family),
        lambda model: nutpie_peers(on_sufficient_statistics(model)),
    )


def sources() -> pm.Model:
    rng = np.random.default_rng(6)
    S = np.column_stack([rng.laplace(size=1000), rng.uniform(size=1000), rng.standard_t(5, 1000)])
    return bz.models.ica(S / S.std(axis=0) @ rng.normal(size=(3, 3)), 3)


WORKLOADS = {
    "ppca": gaussian_workload("PPCA", "ppca"),
    "factor-analysis": gaussian_workload("Factor analysis", "factor_analysis"),
    "ica": Workload("ICA, n=1,000, k=3", sources, nutpie_peers),
}
