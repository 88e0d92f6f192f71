"""The regression workloads."""

import numpy as np
import pymc as pm
from scipy import linalg, special
from systems import System, Workload, nutpie_peers, ours

import bayeszoo as bz


def linear() -> tuple[System, dict[str, System]]:
    rng = np.random.default_rng(1)
    X = rng.multivariate_normal(np.zeros(50), linalg.toeplitz(0.5 ** np.arange(50)), 10_000)
    y = 1 + X @ rng.normal(size=50) + rng.normal(size=len(X))

    # The same posterior on sufficient statistics, so that NUTS too never touches the rows.
    design = np.column_stack([np.ones(len(X)), X])
    best, (rss,), *_ = np.linalg.lstsq(design, y)
    with pm.Model(coords={"feature": [f"x{j}" for j in range(50)]}) as reduced:
        sigma = pm.Exponential("sigma", 1 / y.std())
        beta = pm.Normal("beta", 0, 2.5 * y.std() / X.std(axis=0), dims="feature")
        intercept = pm.Normal("intercept", y.mean() - beta @ X.mean(axis=0), 2.5 * y.std())
        gap = pm.math.concatenate([intercept[None], beta]) - best
        misfit = rss + gap @ ((design.T @ design) @ gap)
        pm.Potential("y", -0.5 * misfit / sigma**2 - len(y) * pm.math.log(sigma))
    peers = nutpie_peers(reduced, "nutpie on sufficient statistics")
    return ours(bz.models.linear_regression(X, y)), peers


def logistic() -> tuple[System, dict[str, System]]:
    rng = np.random.default_rng(2)
    X = rng.normal(size=(5000, 20))
    y = rng.random(len(X)) < special.expit(X @ rng.normal(0, 0.5, 20))
    model = bz.models.logistic_regression(X, y)
    return ours(model), nutpie_peers(model)


def lasso() -> tuple[System, dict[str, System]]:
    rng = np.random.default_rng(3)
    X = rng.normal(size=(200, 500))
    y = X[:, :10] @ rng.choice([-0.5, 0.5], 10) + rng.normal(size=len(X))
    model = bz.models.lasso_regression(X, y)
    return ours(model), nutpie_peers(model)


WORKLOADS = {
    "linear": Workload("Linear, n=10,000, d=50", linear, 30, 80, peer_draws=5000),
    "logistic": Workload("Logistic, n=5,000, d=20", logistic, 35, 120, peer_draws=2000),
    "lasso": Workload("Lasso, n=200, d=500", lasso, 12, 45, peer_draws=5000),
}
