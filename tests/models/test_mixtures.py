"""What PyMC is told of a mixture, and the processes behind it."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayeszoo as bz
from bayeszoo.models import (
    NormalInverseWishart,
    chinese_restaurant,
    cluster_count_prior,
    dirichlet_process,
    dpmm,
    gmm,
    stick_breaking,
)
from enumeration import partitions, process
from oracles import assert_mean

pytestmark = pytest.mark.both_stacks

X = np.random.default_rng(0).normal(size=(10, 3))
PSI = np.array([[3, 1, 0.5], [1, 6, -1], [0.5, -1, 2]])


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_pymc_declares_the_normal_inverse_wishart(covariance):
    mean = np.array([1.0, 2.0, 3.0])
    model = gmm(X, 2, covariance=covariance, base=NormalInverseWishart(mean, 0.5, 12, PSI))
    names = ("weights", "mu", "cov", "x")
    draws = pm.draw([model[name] for name in names], 2000, random_seed=1, mode="FAST_COMPILE")
    weights, mu, cov, x = (values.reshape(4, 500, *values.shape[1:]) for values in draws)
    expected = PSI / 8 if covariance == "full" else np.diag(PSI.diagonal() / 8)
    assert_mean(cov, expected if covariance == "full" else expected.diagonal())
    assert_mean((mu - mean)[..., None] * (mu - mean)[..., None, :], 2 * expected)
    assert_mean((x - mean)[:, :, 0, :, None] * (x - mean)[:, :, 0, None, :], 3 * expected)
    assert_mean(weights**2, 1 / 3)


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_pymc_declares_the_mixture_density(covariance):
    model = gmm(X, 2, covariance=covariance, base=NormalInverseWishart(0.5, 0.5, 6, PSI))
    terms = [model[name] for name in ("weights", "mu", "cov")] + [pm.logp(model["x"], X)]
    *parameters, logp = pm.draw(terms, random_seed=1, mode="FAST_COMPILE")
    parts = zip(*parameters, strict=True)
    density = sum(w * stats.multivariate_normal(mu, cov).pdf(X) for w, mu, cov in parts)
    np.testing.assert_allclose(logp, np.log(density))


@pytest.mark.parametrize("discount", [0.0, 0.3])
def test_both_constructions_give_the_law_of_partitions(discount):
    groupings = np.array(partitions(4))
    log_prior = process(discount)[1]
    expected = np.exp([log_prior(np.bincount(z), np.array([1.5]))[0] for z in groupings])
    seated = chinese_restaurant(4, 1.5, discount=discount, draws=20_000, random_seed=1)
    assert_mean((seated[:, None] == groupings).all(axis=2).reshape(4, 5000, -1), expected)
    weights = stick_breaking(1.5, 200, discount=discount, draws=8000, random_seed=1)
    assert_mean((weights**4).sum(axis=1).reshape(4, -1), expected[0])
    by_count = np.bincount(groupings.max(axis=1), expected)
    np.testing.assert_allclose(cluster_count_prior(4, 1.5, discount=discount), by_count)


def test_the_count_prior_averages_over_alpha():
    prior = cluster_count_prior(50, pm.Gamma.dist(3, 2))
    expected = stats.gamma(3, scale=0.5).expect(lambda a: np.sum(a / (a + np.arange(50))))
    assert prior.index @ prior == pytest.approx(expected, rel=1e-4)


@given(st.floats(1e-3, 1e3), st.floats(0, 0.99), st.integers(1, 60))
def test_weights_sum_to_one(alpha, discount, count):
    weights = stick_breaking(alpha, count, discount=discount, random_seed=0)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)


def test_the_default_truncation_is_the_least_with_a_small_error():
    model = dpmm(X, alpha=1)
    assert len(model.coords["component"]) == 15  # 10 rows × 2⁻¹⁴ < 0.001 < 10 × 2⁻¹³
    assert "error of at most 0.00061" in repr(model)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: gmm(X, 0), "k must be"),
        (lambda: gmm(X, 2.5), "k must be"),
        (lambda: gmm(X, 2, covariance="tied"), "covariance must be"),
        (lambda: gmm(X, 2, base=NormalInverseWishart(0, 1, 2, 1)), "nu must be above 2"),
        (lambda: gmm(X, 2, base=NormalInverseWishart([0, 0], 1, 5, 1)), "mean has shape"),
        (lambda: gmm(X, 2, base=NormalInverseWishart(0, 1, 5, -PSI)), "positive definite"),
        (lambda: gmm(X * 1e9, 2, base=NormalInverseWishart(0, 1, 5, 1)), "psi is far too small"),
        (lambda: gmm(X + 1e9, 2, base=NormalInverseWishart(0, 1, 5, 1)), "far too distant"),
        (lambda: dpmm(X, discount=1), "discount must be"),
        (lambda: dpmm(X, alpha=-1), "alpha"),
        (lambda: dpmm(X, alpha=pm.HalfFlat.dist()), "flat prior"),
        (lambda: dpmm(X, alpha=pm.Gamma.dist(0.001, 0.001)), "mass below"),
        (lambda: dirichlet_process(X), "one column"),
        (lambda: dirichlet_process(base=pm.Flat.dist()), "proper"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises(bz.DataError, match=cause):
        build()
