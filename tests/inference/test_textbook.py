"""The coin, its urn, and the bivariate normal, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo import models
from oracles import Z, assert_mean, quiet


@pytest.mark.parametrize("rho", [0.5, -0.9])
def test_gibbs_has_a_lag_one_autocorrelation_of_rho_squared(rho):
    fit = quiet(models.bivariate_normal([3, -1], rho=rho), "gibbs", draws=20_000)
    z = (fit.posterior["theta"].values - [3, -1]) * np.sqrt(1 + 1e-4)
    assert_mean(z**2, 1)
    assert_mean(z[:, 1:] * z[:, :-1], rho**2)
    assert_mean(z.prod(axis=-1), rho)


@pytest.mark.parametrize(
    ("y", "classes", "ones"),
    [
        ([0, 1, 1], (0, 1), 2),
        ([1, 1, 1], (0, 1), 3),
        ([False, False, False], (False, True), 0),
        (["Yes", "No", " Yes"], ("No", "Yes"), 2),
        ([0.2, 0.9, 0.2], (0.2, 0.9), 1),
        ([[1], [2], [2]], (1, 2), 2),
        (pd.Categorical(["heads"] * 3, ["tails", "heads"]), ("tails", "heads"), 3),
    ],
)
def test_the_coin_keeps_its_labels_and_has_the_beta_posterior(y, classes, ones):
    model = models.beta_bernoulli(y, a=2, b=0.5)
    assert f"= {classes[1]!r}) = theta" in str(model)
    fit, exact = quiet(model), stats.beta(2 + ones, 3.5 - ones)
    assert_mean(fit.posterior["theta"] ** 2, exact.moment(2))
    predicted = bz.predict(model, fit, 5, random_seed=1)
    assert tuple(predicted["class"].values) == classes
    assert_mean(predicted["y"], np.full(5, exact.mean()))


def test_the_urn_is_beta_binomial_and_exchangeable():
    balls = models.polya_urn(4, 2, 3, draws=100_000, random_seed=1)
    for sequence in ([1, 1, 0, 0], [0, 1, 0, 1], [1, 1, 1, 1]):
        chance = stats.betabinom(4, 2, 3).pmf(sum(sequence)) / (1 if all(sequence) else 6)
        assert abs((balls == sequence).all(axis=1).mean() - chance) < Z * np.sqrt(
            chance / len(balls)
        )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.beta_bernoulli([0, 1, 2]), "two kinds of outcome, but it has 3"),
        (lambda: models.beta_bernoulli(["a", "a"]), "but it has 1"),
        (lambda: models.beta_bernoulli([0, np.nan]), "missing value"),
        (lambda: models.beta_bernoulli([]), "no rows"),
        (lambda: models.beta_bernoulli([0, 1], a=0), "a must be a positive"),
        (lambda: models.bivariate_normal([0, 1], rho=1), "between -1 and 1"),
        (lambda: models.bivariate_normal([0, 1, 2]), "a pair, or rows of two"),
        (lambda: models.bivariate_normal([0, np.inf]), "missing or infinite"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(bz.DataError, match=message):
        build()
