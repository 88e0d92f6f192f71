"""The Gaussian process workloads."""

from unittest import mock

import numpy as np
import pymc as pm
from systems import Run, System, Variant, Workload, nutpie_peers, pymc_nuts

import bayeszoo as bz
from bayeszoo.inference.engines.gp import exp_quad_1d, solvers


def curve(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 10, rows)
    return x, np.sin(x) + 0.3 * np.sin(3 * x) + 0.3 * rng.normal(size=rows)


def regression(times: int = 1) -> pm.Model:
    return bz.models.gp_regression(*curve(500 * times))


def peers(model: pm.Model) -> dict[str, System]:
    # One chain takes minutes.
    return nutpie_peers(model, 1000, chains=1) | pymc_nuts(model, 1000)


def longer(run: Run) -> Run:
    return lambda draws, seed: run(4 * draws, seed)


def dense(run: Run) -> Run:
    for module in (solvers, exp_quad_1d):
        run = mock.patch.object(module, "LEAST_ROWS", np.inf)(run)
    return run


VARIANTS = {
    "gp-dense": Variant("The same GP, dense path only", dense),
    "gp-dense-long": Variant("Dense path, 4,000 draws a chain", lambda run: dense(longer(run))),
}
WORKLOADS = {"gp": Workload("GP regression, n=500, d=1", regression, peers, VARIANTS)}
