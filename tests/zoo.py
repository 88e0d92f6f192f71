"""One row for each model. The harness holds every method of every row to the same tests."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm

import bayeszoo as bz
from bayeszoo import models


@dataclass(frozen=True)
class Case:
    """`quick` cases also run in `make test`. Each compiles NUTS, so keep to one a family."""

    build: Callable
    methods: tuple[str, ...]
    quick: bool = False


def data(name, target, columns=None, rows=slice(None)):
    frame = bz.datasets.load(name).iloc[rows]
    y = frame.pop(target)
    return frame[columns or frame.columns], y


def diabetes():
    return data("diabetes", "progression", ["age", "bmi", "bp"], slice(60))


def separated():
    x = np.linspace(-2, 2, 16)
    return x, np.where(x > 0, "Yes", "No")


def wide():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(15, 25))
    return X, 3 * X[:, 0] + rng.normal(size=15)


def blobs(rows, features, gap=8.0):
    """Three Gaussians of unit variance, `gap` apart in a random plane, and each row's label."""
    rng, labels = np.random.default_rng(features), np.arange(rows) % 3
    angle = 2 * np.pi / 3 * labels
    plane = np.linalg.qr(rng.normal(size=(features, 2)))[0].T
    centres = gap / np.sqrt(3) * np.column_stack([np.cos(angle), np.sin(angle)]) @ plane
    return centres + rng.normal(size=(rows, features)), labels


def wavy(rows, features=1):
    rng = np.random.default_rng(rows)
    X = rng.uniform(0, 10, (rows, features))
    return X, np.sin(X[:, 0]) + 0.1 * X[:, -1] + 0.3 * rng.normal(size=rows)


GENERAL = ("mh", "independence_mh", "importance")
GIBBS = ("gibbs", *GENERAL)

CASES = {
    "linear": Case(lambda: models.linear_regression(*diabetes()), GIBBS),
    "linear-conjugate": Case(
        lambda: models.linear_regression(
            *data("mcycle", "accel"), sigma=23, basis=models.GaussianBasis(8)
        ),
        ("exact", *GIBBS),
    ),
    "linear-any-prior": Case(
        lambda: models.linear_regression(
            *diabetes(),
            intercept=pm.StudentT.dist(4, mu=0, sigma=100),
            beta=pm.TruncatedNormal.dist(0, 3, lower=0),
            sigma=pm.Weibull.dist(2, 50),
        ),
        # Logs of slopes near zero bend this posterior, beyond the reach of importance sampling.
        ("gibbs", "mh", "independence_mh"),
    ),
    "ridge": Case(lambda: models.ridge_regression(*diabetes()), GIBBS),
    "ridge-conjugate": Case(
        lambda: models.ridge_regression(*diabetes(), sigma=60, shrinkage=20), ("exact",)
    ),
    "ridge-wide": Case(
        lambda: models.ridge_regression(*wide(), sigma=pm.Gamma.dist(5, 4)), ("gibbs",)
    ),
    "lasso": Case(lambda: models.lasso_regression(*diabetes()), GIBBS, quick=True),
    "lasso-wide": Case(lambda: models.lasso_regression(*wide()), ("gibbs",)),
    "logistic": Case(
        lambda: models.logistic_regression(*data("pima", "diabetic", ["glucose", "bmi", "age"])),
        GIBBS,
        quick=True,
    ),
    "logistic-separated": Case(lambda: models.logistic_regression(*separated()), GIBBS),
    "logistic-multiclass": Case(
        lambda: models.logistic_regression(
            *data("iris", "species", ["sepal_length", "petal_width"])
        ),
        GIBBS,
    ),
    "gp": Case(lambda: models.gp_regression(*data("mcycle", "accel")), GIBBS),
    "gp-fixed": Case(
        lambda: models.gp_regression(*wavy(12), lengthscale=2, amplitude=1, sigma=0.4),
        ("exact", "gibbs"),
    ),
    "gp-approximate": Case(
        lambda: models.gp_regression(
            *wavy(300), kernel="matern52 + linear", approximation=models.HilbertSpace(40)
        ),
        ("gibbs",),
    ),
    "gp-classification": Case(
        lambda: models.gp_classification(*data("pima", "diabetic", ["glucose", "bmi"], slice(40))),
        ("gibbs",),
    ),
    "gda": Case(lambda: models.gda(*data("iris", "species")), ("exact",)),
    "gmm": Case(lambda: models.gmm(bz.datasets.load("faithful"), 2), ("gibbs",), quick=True),
    "gmm-overlapping": Case(
        lambda: models.gmm(blobs(240, 2, gap=4)[0], 3, covariance="diag"), ("gibbs",)
    ),
    "dpmm": Case(lambda: models.dpmm(bz.datasets.load("galaxies")), ("gibbs", "collapsed")),
    "pitman-yor": Case(
        lambda: models.dpmm([-2.1, -1.6, -1.2, 0.1, 1.9, 2.4], discount=0.25, truncation=8),
        ("gibbs",),
    ),
    "dirichlet-process": Case(
        lambda: models.dirichlet_process([1, 2, 2, 3.5], alpha=2, base=pm.Gamma.dist(4, 2)),
        ("exact",),
    ),
}
