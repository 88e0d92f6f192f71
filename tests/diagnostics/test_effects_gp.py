"""Effects of Gaussian processes, against the closed-form posterior of the same differences."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.models import HilbertSpace, gp_classification, gp_regression
from zoo import wavy

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.inference.SamplingWarning")
DRAWS, SIGMA = 1000, 0.1
KERNELS = {
    "exp_quad": lambda r: np.exp(-(r**2) / 2),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "exponential": lambda r: np.exp(-r),
}


def sampled(model, draws):
    return bz.sample(model, draws=draws, tune=100, chains=1, random_seed=1, progressbar=False)


def assert_normal(draws, mean, covariance):
    """Whitened by the exact moments, the draws are independent standard normals."""
    z = np.linalg.solve(np.linalg.cholesky(covariance), (draws.values[0] - mean).T)
    error = 4 / np.sqrt(z.shape[1])
    assert np.abs(z.mean(axis=1)).max() < error
    assert np.abs(np.cov(z) - np.eye(len(z))).max() < np.sqrt(2) * error
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-4


@pytest.mark.parametrize(
    ("kind", "features", "approximation"),
    [
        pytest.param("matern32", 1, None, marks=pytest.mark.slow),
        pytest.param("exp_quad", 1, None, marks=pytest.mark.slow),
        pytest.param("matern52", 2, None, marks=pytest.mark.slow),
        pytest.param("exp_quad", 1, HilbertSpace(60, boundary=3), marks=pytest.mark.slow),
    ],
)
def test_slopes_have_the_exact_joint_posterior(kind, features, approximation):
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.uniform(0, 6, (30, features)), columns=["x", "z"][:features])
    y = np.sin(X.x) + SIGMA * rng.normal(size=30)
    fixed = {"lengthscale": 1.5, "amplitude": 1, "sigma": SIGMA, "mean": 0}
    options = {"approximation": approximation} if approximation else {}
    model = gp_regression(X, y, kernel=kind, **fixed, **options)
    fit, old, step = sampled(model, DRAWS), X.to_numpy(), 1e-4 * np.eye(features)[0]

    def kernel(a, b):
        return KERNELS[kind](np.linalg.norm(a[:, None] - b, axis=-1) / 1.5)

    def moments(*row_sets):
        new = np.vstack([rows + sign * step for rows in row_sets for sign in (1, -1)])
        W = np.kron(np.eye(len(row_sets)), np.repeat([1, -1], 30)) / (60 * step[0])
        cross = W @ kernel(new, old)
        gain = np.linalg.solve(kernel(old, old) + SIGMA**2 * np.eye(30), cross.T).T
        return gain @ y, W @ kernel(new, new) @ W.T - gain @ cross.T

    assert_normal(bz.effects(model, fit, "x").draws, *moments(old))
    places = [1.0, 1.3, 4.0]
    found = bz.effects(model, fit, "x", at={"x": places})
    assert_normal(found.draws, *moments(*(X.assign(x=x).to_numpy() for x in places)))


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["periodic + linear", "exponential"])
@pytest.mark.parametrize("is_prior", [False, True])
def test_contrast_agrees_with_joint_predictions(kernel, is_prior):
    period = {"period": 4} if "periodic" in kernel else {}
    model = gp_regression(*wavy(15), kernel=kernel, lengthscale=1, amplitude=1, sigma=0.3, **period)
    fit = bz.simulate(model, draws=500, random_seed=1) if is_prior else sampled(model, 500)
    f = bz.predict(model, fit, [[2.0], [2.6]], random_seed=2)["f"].values[0]
    found = bz.effects(model, fit, "x", between=(2.0, 2.6)).draws.values.ravel()
    assert stats.ks_2samp(found, f[:, 1] - f[:, 0]).pvalue > 1e-3
    if kernel == "exponential":
        assert "no derivative" in bz.effects(model, fit, "x", max_draws=20).sentences[0]


@pytest.mark.both_stacks
def test_slope_finds_a_known_function():
    rng = np.random.default_rng(4)
    x, places = rng.uniform(0, 6, 80), np.array([1.0, 3.0, 5.0])
    model = gp_regression(x, np.sin(x) + 0.05 * rng.normal(size=80))
    table = bz.effects(model, sampled(model, 100), "x", at={"x": places}).table
    assert (np.abs(table["mean"] - np.cos(places)) < 4 * table["sd"]).all()
    assert table["sd"].max() < 0.06


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"approximation": HilbertSpace(20)}])
def test_classifier_contrast_follows_its_latent_draws(options):
    rng = np.random.default_rng(5)
    x = np.sort(rng.uniform(0, 6, 30))
    model = gp_classification(x, 2 * np.sin(x) > rng.logistic(size=30), **options)
    fit = sampled(model, 50)
    f = bz.predict(model, fit)["f"].values[..., [5, 20]]
    for scale, values in (("difference", special.expit(f)), ("odds_ratio", f)):
        found = bz.effects(model, fit, "x", between=x[[5, 20]], scale=scale).draws
        found = found if scale == "difference" else np.log(found)
        # An exact fit's f holds a jitter, which is no part of the function.
        jitter = fit.posterior.attrs.get("jitter_sd", 1e-9)
        np.testing.assert_allclose(found, np.diff(values), atol=8 * jitter)
