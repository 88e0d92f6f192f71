"""Real data, and cases that suit our samplers badly. `auto` should never be slower than nutpie."""

from functools import partial

import numpy as np
import pymc as pm
from systems import Workload, nutpie_peers

import bayeszoo as bz


def supervised(family: str, name: str, target: str) -> pm.Model:
    X = bz.datasets.load(name)
    y = X.pop(target)
    return getattr(bz.models, family)(X, y)


def faithful() -> pm.Model:
    return bz.models.gmm(bz.datasets.load("faithful"), 2)


def separated() -> pm.Model:
    X = np.random.default_rng(8).normal(size=(30, 3))
    return bz.models.logistic_regression(X, X[:, 0] + X[:, 1] > 0)


def many_dimensions() -> pm.Model:
    """Under the default prior, which is vague, so few rows would all join one component."""
    rng = np.random.default_rng(9)
    X = rng.normal(size=(2, 20))[np.arange(200) % 2] + rng.normal(size=(200, 20))
    return bz.models.gmm(
        X, 2, base=bz.models.NormalInverseWishart(np.zeros(20), 1, 120, 99 * np.eye(20))
    )


_MODELS = {
    "diabetes": (
        "Linear, diabetes",
        partial(supervised, "linear_regression", "diabetes", "progression"),
    ),
    "diabetes-lasso": (
        "Lasso, diabetes",
        partial(supervised, "lasso_regression", "diabetes", "progression"),
    ),
    "faithful": ("GMM, faithful, k=2", faithful),
    "mcycle": ("GP regression, mcycle", partial(supervised, "gp_regression", "mcycle", "accel")),
    "separated": ("Logistic, separated, n=30, d=3", separated),
}
_PEERS = partial(nutpie_peers, draws=1500, chains=2)
WORKLOADS = {name: Workload(title, model, _PEERS) for name, (title, model) in _MODELS.items()}
# With low-rank adaptation nutpie takes minutes here, and does not converge.
WORKLOADS["gmm-20"] = Workload(
    "GMM, n=200, d=20, k=2", many_dimensions, lambda model: {"nutpie": _PEERS(model)["nutpie"]}
)
