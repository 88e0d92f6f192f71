"""Default priors leave a factor's size to the data, and a prior that does not is named."""

import numpy as np
import pymc as pm
import pytest

import bayeszoo as bz
from bayeszoo import models
from oracles import quiet, slow
from zoo import factored

pytestmark = pytest.mark.parametrize("factory", [models.ppca, models.factor_analysis])


def fitted(factory, X, k, **priors):
    fit = quiet(factory(X, k, **priors), draws=200, chains=1)
    return fit, [str(finding) for finding in bz.diagnose(fit) if finding.kind == "prior"]


def simulate(rows, features, sizes):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(rows, len(sizes))) * sizes @ rng.normal(size=(len(sizes), features))
    return signal + rng.normal(size=signal.shape), signal


def test_a_weak_factor_of_many_features_is_not_inflated(factory):
    X, signal = simulate(100, 60, [0.5])
    fit, findings = fitted(factory, X, 1)
    low, high = np.quantile(
        np.sum(fit.posterior["loadings"].values ** 2, axis=(2, 3)), [0.01, 0.99]
    )
    assert low < signal.var(axis=0).sum() < high
    assert not findings


def test_unequal_factors_of_wide_data_are_doubted(factory):
    (finding,) = fitted(factory, simulate(40, 200, [2, 0.6])[0], 2)[1]
    assert "Those of factor 1 are" in finding


def test_a_prior_on_the_noise_is_checked(factory):
    X = factored(200, 6)[0]
    (finding,) = fitted(factory, X, 2, sigma=pm.LogNormal.dist(-3, 0.2))[1]
    assert "wider prior as sigma" in finding
    assert not fitted(factory, X, 2, sigma=pm.HalfNormal.dist(5))[1]


@pytest.mark.parametrize(
    ("name", "k"),
    [("wine", 2), slow("wine", 4), ("iris", 1), slow("diabetes", 3), slow("breast_cancer", 3)],
)
def test_bundled_data_raise_no_doubt(factory, name, k):
    assert not fitted(factory, bz.datasets.load(name).iloc[:, :-1], k)[1]
