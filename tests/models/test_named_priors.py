"""Priors given by the features' names, and priors on an angle."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo import models
from bayeszoo.models.priors import in_feature_order, read_prior
from oracles import assert_mean, quiet
from zoo import wavy

pytestmark = pytest.mark.both_stacks

X, Y = pd.DataFrame(wavy(21, 3)[0], columns=["a", "b", "c"]), wavy(21, 3)[1]
WIDTHS = {"c": 3.0, "a": 1.0, "b": 2.0}
PRIOR_OF = {
    "linear": lambda p: models.linear_regression(X, Y, beta=p).spec.predictor.beta,
    "logistic": lambda p: models.logistic_regression(X, [0, 1, 2] * 7, beta=p).spec.predictor.beta,
    "gp": lambda p: models.gp_regression(X, Y, lengthscale=p).spec.process.priors["lengthscale"],
    "gp-linear": lambda p: models.gp_classification(
        X, Y > 0.5, kernel="linear", amplitude=p
    ).spec.process.priors["amplitude"],
    "factor": lambda p: models.factor_analysis(X, 1, sigma=p).spec.sigma,
}


@pytest.mark.parametrize("name", PRIOR_OF)
def test_priors_follow_the_names(name):
    dists = {feature: pm.HalfNormal.dist(width) for feature, width in WIDTHS.items()}
    wrap = pd.Series if name.startswith("gp") else dict  # There a dict is by the kernel's terms.
    prior = PRIOR_OF[name](wrap(dists))
    assert prior.family == "HalfNormal"
    assert (prior.params["sigma"] == [1, 2, 3]).all()
    assert (PRIOR_OF[name](wrap(WIDTHS)).params["value"] == [1, 2, 3]).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda w: pm.StudentT.dist(w + 2, mu=-w, sigma=w),
        lambda w: pm.Gamma.dist(w, 2 * w),
        lambda w: pm.TruncatedNormal.dist(0, w, lower=-w),
        pytest.param(lambda w: pm.Weibull.dist(w, 2), marks=pytest.mark.slow),
        pytest.param(
            lambda w: pm.Truncated.dist(pm.Gamma.dist(w, 1), 0.1, 9 * w), marks=pytest.mark.slow
        ),
    ],
)
def test_each_feature_keeps_its_own_density(make):
    dists = {feature: make(width) for feature, width in WIDTHS.items()}
    with pm.Model():
        beta = read_prior(in_feature_order(dists, "beta", list(X)), "beta", (3,)).declare("beta")
    found = pm.logp(beta, np.full(3, 0.7)).eval(mode="FAST_COMPILE")
    expected = [pm.logp(dists[feature], 0.7).eval(mode="FAST_COMPILE") for feature in X]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("beta", "message"),
    [
        ({"a": 1, "b": 2}, r"features are \['a', 'b', 'c'\]: 'c' is missing"),
        (WIDTHS | {"d": 1}, r"features are \['a', 'b', 'c'\]: 'd' is not a feature"),
        (pd.Series([1, 2, 3, 4], list("abca")), "repeated"),
        (WIDTHS | {"b": pm.Normal.dist(0, 1)}, "one family, but 'a' is Fixed and 'b' is Normal"),
        (dict.fromkeys("abc", pm.Normal.dist([0, 1], 1)), r"beta\[a\] has shape \(2,\)"),
    ],
)
def test_names_that_do_not_match_are_refused(beta, message):
    with pytest.raises(bz.DataError, match=message):
        models.linear_regression(X, Y, beta=beta)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "importance"])
def test_a_von_mises_prior_gives_its_posterior(method):
    """The data put the slope near π, where the prior ends."""
    x, y = np.array([0.5, 1.0, -1.0]), np.array([1.0, 3.5, -2.5])
    model = models.linear_regression(x, y, intercept=0, sigma=1, beta=pm.VonMises.dist(1, 0.5))
    grid = np.linspace(-np.pi, np.pi, 20_001)
    logp = 0.5 * np.cos(grid - 1) + stats.norm.logpdf(y, np.outer(grid, x)).sum(axis=1)
    draws = quiet(model, method, cores=1).posterior["beta"][..., 0]
    for power in (1, 2):
        assert_mean(draws**power, special.softmax(logp) @ grid**power)
