import numpy as np
import pymc as pm
import pytest

import bayeszoo as bz
from bayeszoo.models import GaussianBasis, PolynomialBasis, linear_regression, ridge_regression
from zoo import diabetes, separated, wide

pytestmark = pytest.mark.both_stacks


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"sigma": pm.Normal.dist(0, 1)}, "allows negative values"),
        ({"sigma": pm.Flat.dist()}, "allows negative values"),
        ({"sigma": 0}, "must be positive"),
        ({"sigma": "HalfNormal"}, "must be a PyMC distribution"),
        ({"sigma": np.nan}, "invalid parameters"),
        ({"beta": pm.Normal.dist(0, -1)}, "invalid parameters"),
        ({"beta": pm.Normal.dist([0, 0], 1)}, r"shape \(2,\)"),
        ({"beta": pm.Poisson.dist(1)}, "continuous, univariate"),
        ({"beta": pm.MvNormal.dist(np.zeros(3), np.eye(3))}, "continuous, univariate"),
        ({"beta": pm.Normal.dist(0, pm.HalfNormal.dist(1))}, "plain numbers"),
        ({"beta": pm.Gumbel.dist(0, pm.HalfNormal.dist(1))}, "plain numbers"),
        ({"beta": 1, "intercept": 0, "sigma": 1}, "nothing to infer"),
        ({"beta": pm.Censored.dist(pm.Normal.dist(), 0, None)}, "point masses"),
        ({"basis": "poly"}, "basis must be"),
    ],
)
def test_bad_priors_are_named(priors, message):
    with pytest.raises(bz.DataError, match=message):
        linear_regression(*diabetes(), **priors)


def test_posteriors_that_do_not_integrate_are_refused():
    flat, x = pm.Flat.dist(), np.arange(5.0)
    with pytest.raises(bz.DataError, match="more features than rows"):
        linear_regression(*wide(), beta=flat)
    with pytest.raises(bz.DataError, match="at least 4 rows"):
        linear_regression(x[:3], [0, 2, 1], intercept=flat, beta=flat, sigma=pm.HalfFlat.dist())
    with pytest.raises(bz.DataError, match="give the response exactly"):
        linear_regression(x, 1 + 2 * x)
    with pytest.raises(bz.DataError, match="flat prior on shrinkage"):
        ridge_regression(*diabetes(), shrinkage=pm.HalfFlat.dist())
    with pytest.raises(bz.DataError, match="separate the classes"):
        bz.models.logistic_regression(*separated(), beta=flat)
    with pytest.raises(bz.DataError, match="separate the classes"):
        bz.models.logistic_regression(x, x > 2, beta=flat, intercept=pm.Cauchy.dist(0, 10))
    bz.models.logistic_regression(x, [0, 1, 0, 1, 1], beta=flat, intercept=flat)


def test_a_model_prints_its_priors_and_one_dist_can_serve_twice():
    shared = pm.Normal.dist(0, 10)
    model = linear_regression(*diabetes(), intercept=shared, beta=shared, sigma=pm.Gamma.dist(2, 4))
    assert "sigma ~ Gamma(alpha=2, beta=4)" in str(model)
    assert "beta ~ Normal(mu=0, sigma=10)" in str(model)
    assert model["beta"] is not model["intercept"]


def test_bases_follow_their_formulas():
    x, y = np.array([0.0, 1.0, 4.0, 3.0]), [1, 0, 2, 5]
    X = {"x": x, "group": list("abab")}
    model = linear_regression(X, y, sigma=1, basis=PolynomialBasis(2, center=0))
    assert model.coords["feature"] == ("x", "x^2", "group=b")
    np.testing.assert_allclose(model["X"].get_value(), np.c_[x, x**2, [0, 1, 0, 1]])
    bumps = linear_regression(x, y, basis=GaussianBasis(3))["X"].get_value()
    np.testing.assert_allclose(bumps, np.exp(-((x[:, None] - [0, 2, 4]) ** 2) / 8))
