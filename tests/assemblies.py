"""Models that no factory builds. Like the rows of zoo.py, each has stored draws from NUTS."""

from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
from parts.exponential_model import ExponentialComponents
from parts.exponential_sampler import ExponentialClusters, ExponentialLikelihood
from parts.laplace_model import Laplace
from parts.laplace_sampler import LaplaceFamily

from bayeszoo import models
from bayeszoo.inference.engines.mixtures import catalogue
from bayeszoo.inference.engines.regression.assembly import PARTS
from bayeszoo.models.regression.penalty import Penalty
from bayeszoo.models.regression.spec import RegressionSpec
from bayeszoo.models.zoo_model import ZooModel
from zoo import Case, wavy

PRIORS = {
    "normal": (models.linear_regression, {}),
    "student": (models.linear_regression, {"beta": pm.StudentT.dist(4, mu=0, sigma=0.2)}),
    "ridge": (models.ridge_regression, {}),
    "lasso": (models.lasso_regression, {}),
}
WAITS = np.array([0.05, 0.2, np.nan, 2.5, 6.0, 0.3, 9.0])


def add_parts_to_the_tables(monkeypatch):
    kind = catalogue.Kind(ExponentialComponents, ExponentialClusters, ExponentialLikelihood)
    monkeypatch.setattr(catalogue, "KINDS", [*catalogue.KINDS, kind])
    monkeypatch.setitem(PARTS, "laplace", LaplaceFamily)


def with_laplace_noise(prior, rows, features):
    factory, options = PRIORS[prior]
    spec = factory(*wavy(rows, features), **options).spec
    parts = spec.predictor, Laplace(spec.sigma), spec.coefficient_prior
    return ZooModel(RegressionSpec(spec.family, spec.table, *parts))


def exponential(model, prior=(1.5, 2.0)):
    """The same model, with exponential components in place of its Gaussian ones."""
    components = ExponentialComponents(model.spec.components.table, *prior)
    return ZooModel(replace(model.spec, components=components))


def shrunk_classifier(kind, X, y):
    spec = models.logistic_regression(X, y).spec
    penalty = Penalty.build(kind, None, spec.predictor, spec.table.coding, None, standardize=True)
    return ZooModel(
        RegressionSpec(spec.family, spec.table, spec.predictor, spec.likelihood, penalty)
    )


def shrunk_bernoulli(kind):
    X, y = wavy(80, 9)
    return shrunk_classifier(kind, X, y > np.median(y))


# With nine features the sampler takes Hamiltonian trajectories too.
BUILDERS = {
    **{f"laplace-noise-{prior}": partial(with_laplace_noise, prior, 40, 9) for prior in PRIORS},
    "logistic-ridge": partial(shrunk_bernoulli, "ridge"),
    "logistic-lasso": partial(shrunk_bernoulli, "lasso"),
    "hmm-exponential": lambda: exponential(models.hmm(WAITS, 2)),
}
ASSEMBLIES = {name: Case(build, ("gibbs",)) for name, build in BUILDERS.items()}
