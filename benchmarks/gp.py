"""The Gaussian process workloads."""

from unittest import mock

import numpy as np
from systems import System, Variant, Workload, nutpie_peers, ours

import bayeszoo as bz
from bayeszoo.inference.gp import solvers


def curve(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 10, rows)
    return x, np.sin(x) + 0.3 * np.sin(3 * x) + 0.3 * rng.normal(size=rows)


def regression() -> tuple[System, dict[str, System]]:
    model = bz.models.gp_regression(*curve(500))
    # A run takes minutes. This adaptation gives a third more ESS a gradient than the default.
    peer = "nutpie, low rank"
    return ours(model), {peer: nutpie_peers(model)[peer]}


def longer(system: System) -> System:
    return lambda draws, seed: system(10 * draws, seed)


dense = mock.patch.object(solvers, "_LEAST_ROWS_FOR_LOW_RANK", np.inf)
VARIANTS = {
    "gp-long": Variant("The same, ours run ten times as long", longer, 500, 3000),
    "gp-dense": Variant("The same GP, dense path only", dense, 60),
    "gp-dense-long": Variant(
        "The same, ours run ten times as long", lambda s: dense(longer(s)), 60
    ),
}
WORKLOADS = {"gp": Workload("GP regression, n=500, d=1", regression, 500, 3000, variants=VARIANTS)}
