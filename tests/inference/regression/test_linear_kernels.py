"""Each linear kernel against its posterior density, written out again with SciPy."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.engines.catalogue import engine_for
from bayeszoo.models import lasso_regression, linear_regression, ridge_regression
from oracles import assert_matches_density, assert_mean, quiet, slow

FLAT = (pm.Flat.dist(), None)
NORMAL = (pm.Normal.dist(1, 0.7), stats.norm(1, 0.7))
STUDENT = (pm.StudentT.dist(3, mu=-1, sigma=0.5), stats.t(3, -1, 0.5))
LAPLACE = (pm.Laplace.dist(0.2, 0.3), stats.laplace(0.2, 0.3))
BOUNDED = (pm.Uniform.dist(-0.5, 1.2), stats.uniform(-0.5, 1.7))
GAMMA = (pm.Gamma.dist(6, 4), stats.gamma(6, scale=0.25))
HALF_CAUCHY = (pm.HalfCauchy.dist(0.3), stats.halfcauchy(0, 0.3))
GUMBEL = (pm.Gumbel.dist(0.5, 0.4), stats.gumbel_r(0.5, 0.4))

# Factory, rows, features, kernel, and priors as (ours, SciPy's) or a number.
SETTINGS = {
    "default": (linear_regression, 12, 2, "Spectral", {}),
    "flat": (linear_regression, 14, 2, "Spectral", {"intercept": FLAT, "beta": FLAT}),
    "flat slopes": (linear_regression, 12, 2, "Spectral", {"intercept": NORMAL, "beta": FLAT}),
    "flat intercept": (linear_regression, 12, 2, "Spectral", {"intercept": FLAT, "beta": NORMAL}),
    "normal": (linear_regression, 12, 2, "Spectral", {"intercept": NORMAL, "beta": NORMAL}),
    "half cauchy": (linear_regression, 12, 1, "Spectral", {"sigma": HALF_CAUCHY}),
    "fixed intercept": (linear_regression, 12, 2, "Spectral", {"intercept": 2.0}),
    "fixed slopes": (linear_regression, 12, 2, "Spectral", {"beta": 0.5}),
    "only intercept": (linear_regression, 9, 2, "Spectral", {"beta": 0.5, "intercept": NORMAL}),
    "only sigma": (linear_regression, 12, 2, "Spectral", {"beta": 0.5, "intercept": 1.0}),
    "wide": (linear_regression, 3, 4, "Spectral", {"beta": NORMAL, "sigma": GAMMA}),
    "wide, normal": (
        linear_regression, 3, 4, "Spectral", {"intercept": NORMAL, "beta": NORMAL, "sigma": GAMMA},
    ),
    "laplace": (linear_regression, 12, 2, "Gibbs", {"intercept": STUDENT, "beta": LAPLACE}),
    "bounded": (linear_regression, 12, 2, "Gibbs", {"beta": BOUNDED, "sigma": 1.0}),
    "through pymc": (linear_regression, 12, 1, "Gibbs", {"intercept": GUMBEL}),
    "ridge": (ridge_regression, 12, 2, "Spectral", {}),
    "ridge wide": (ridge_regression, 3, 4, "Spectral", {"sigma": GAMMA, "shrinkage": GAMMA}),
    "ridge fixed": (ridge_regression, 12, 2, "Spectral", {"shrinkage": 5.0, "intercept": 0.0}),
    "ridge intercept": (ridge_regression, 12, 2, "Tridiagonal", {"intercept": STUDENT}),
    "lasso": (lasso_regression, 12, 3, "Tridiagonal", {}),
    "lasso one": (lasso_regression, 12, 1, "Tridiagonal", {"intercept": FLAT}),
    "lasso wide": (lasso_regression, 3, 4, "Tridiagonal", {"sigma": GAMMA, "shrinkage": GAMMA}),
    "lasso fixed": (lasso_regression, 12, 2, "Tridiagonal", {"shrinkage": 3.0, "intercept": 0.0}),
    "lasso level": (lasso_regression, 12, 2, "Tridiagonal", {"intercept": NORMAL, "sigma": 1.0}),
}  # fmt: skip
# Variations on other settings of the same kernel, which the quick suite leaves out.
VARIATIONS = {
    "flat slopes", "flat intercept", "half cauchy", "fixed slopes", "wide", "through pymc",
    "ridge fixed", "ridge intercept", "lasso one", "lasso fixed",
}  # fmt: skip


def simulate(rows, features):
    rng = np.random.default_rng(rows + features)
    X = (
        1
        + rng.normal(size=(rows, features)) * np.arange(1, features + 1)
        + rng.normal(size=(rows, 1))
    )
    return X, 2 + X[:, 0] + rng.normal(size=rows)


def log_posterior(factory, X, y, given, values):
    """`values` maps names to (point, size) arrays, and the Jacobian is for the scales' logs."""
    fixed = {name: prior for name, prior in given.items() if np.isscalar(prior)}
    v = {name: np.full((1, X.shape[1] if name == "beta" else 1), x) for name, x in fixed.items()}
    v |= values
    x_centre, y_centre = (0, fixed["intercept"]) if "intercept" in fixed else (X.mean(0), y.mean())
    sx, sy = np.sqrt(np.mean((X - x_centre) ** 2, 0)), np.sqrt(np.mean((y - y_centre) ** 2))
    laws = {
        "sigma": stats.expon(0, sy),
        "intercept": stats.norm(y_centre - (v["beta"] * x_centre).sum(1, keepdims=True), 2.5 * sy),
        "beta": stats.norm(0, 2.5 * sy / sx),
    }
    if factory is ridge_regression:
        laws["shrinkage"] = stats.lognorm(2, 0, X.shape[1])
        laws["beta"] = stats.norm(0, v["sigma"] / np.sqrt(v["shrinkage"]) / sx)
    if factory is lasso_regression:
        laws["shrinkage"] = stats.lognorm(1, 0, np.sqrt(2 * X.shape[1]))
        laws["beta"] = stats.laplace(0, v["sigma"] / v["shrinkage"] / sx)
    laws |= {name: prior[1] for name, prior in given.items() if name not in fixed}
    total = stats.norm(v["intercept"] + v["beta"] @ X.T, v["sigma"]).logpdf(y).sum(1)
    for name, value in values.items():
        total = total + (laws[name].logpdf(value).sum(1) if laws[name] else 0)
        total = total + (np.log(value[:, 0]) if name in ("sigma", "shrinkage") else 0)
    return total


@pytest.mark.parametrize("setting", [slow(s) if s in VARIATIONS else s for s in SETTINGS])
def test_gibbs_matches_the_density(setting):
    factory, rows, features, kernel, given = SETTINGS[setting]
    X, y = simulate(rows, features)
    model = factory(X, y, **{k: v if np.isscalar(v) else v[0] for k, v in given.items()})
    chosen = engine_for(model, "").kernel("gibbs", np.random.default_rng(0))
    assert type(chosen).__name__ == f"{kernel}Kernel"
    posterior = quiet(model, "gibbs", draws=1000 if setting == "through pymc" else 10_000).posterior
    names = list(posterior.data_vars)
    assert set(names) == {rv.name for rv in model.free_RVs}
    parts = [np.atleast_3d(posterior[name].values) for name in names]
    logged = [name in ("sigma", "shrinkage") for name in names]

    def logp(points):
        pieces = np.split(points, np.cumsum([part.shape[2] for part in parts])[:-1], axis=1)
        values = {
            n: np.exp(p) if log else p for n, p, log in zip(names, pieces, logged, strict=True)
        }
        return log_posterior(factory, X, y, given, values)

    draws = [np.log(part) if log else part for part, log in zip(parts, logged, strict=True)]
    assert_matches_density(np.concatenate(draws, axis=2), logp)


def test_exact_is_the_textbook_posterior_with_independent_draws():
    X, y = simulate(20, 3)
    model = linear_regression(X, y, intercept=False, beta=pm.Normal.dist([1, 0, -1], 0.5), sigma=2)
    cov = np.linalg.inv(np.eye(3) / 0.25 + X.T @ X / 4)
    mean = cov @ (np.array([1, 0, -1]) / 0.25 + X.T @ y / 4)
    deviation = quiet(model, "exact", draws=10_000).posterior["beta"].values - mean
    assert_mean(deviation, 0)
    assert_mean(deviation[..., None] * deviation[..., None, :], cov)
    assert_mean(deviation[:, 1:] * deviation[:, :-1], 0)


def test_the_equivalent_kernel_gives_the_ridge_prediction():
    X, y = simulate(20, 3)
    model = ridge_regression(X, y, intercept=False, shrinkage=4, sigma=2, standardize=False)
    new = np.random.default_rng(0).normal(size=(5, 3))
    expected = new @ np.linalg.solve(X.T @ X + 4 * np.eye(3), X.T @ y)
    np.testing.assert_allclose(bz.inference.equivalent_kernel(model, new).values @ y, expected)
    assert_mean(bz.predict(model, quiet(model, "exact"), new)["f"], expected)


def test_the_equivalent_kernel_sums_to_one_under_a_flat_intercept():
    X, y = simulate(30, 1)
    model = ridge_regression(X, y, intercept=pm.Flat.dist(), basis=bz.models.GaussianBasis(5))
    with pytest.raises(ValueError, match="sigma is learned"):
        bz.inference.equivalent_kernel(model)
    kernel = bz.inference.equivalent_kernel(model, fit=quiet(model))
    np.testing.assert_allclose(kernel.sum("training_obs"), 1)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "level"), [(1000, 120.0), (40, 14.9)])
def test_a_prior_far_from_the_data_gives_each_mode_its_weight(rows, level):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = level + x + rng.normal(size=rows)
    unit = pm.Normal.dist(0, 1)
    with pytest.warns(bz.DataWarning, match="The data put intercept near"):
        model = linear_regression(x, y, intercept=unit, beta=unit, sigma=pm.HalfCauchy.dist(5))
    sigma = np.geomspace(0.3, 500, 20_000)
    values, vectors = np.linalg.eigh(1 + np.outer(x, x))
    logp = stats.norm(0, np.sqrt(sigma[:, None] ** 2 + values)).logpdf(y @ vectors).sum(axis=1)
    weights = special.softmax(logp + stats.halfcauchy(0, 5).logpdf(sigma) + np.log(sigma))
    assert weights @ (sigma > 4) > 0.05
    assert_mean(np.log(quiet(model, draws=5000).posterior["sigma"]), weights @ np.log(sigma))


def test_columns_of_very_different_sizes_are_fitted_or_refused():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 3))
    y, units = Z.sum(axis=1) + rng.normal(size=200), np.array([0.01, 0.01, 1e13])
    model = linear_regression(Z * units, y, intercept=False, beta=pm.Normal.dist(0, 1000), sigma=1)
    expected = np.linalg.solve(Z.T @ Z + np.diag((1000 * units) ** -2), Z.T @ y)
    assert_mean(quiet(model).posterior["beta"] * units, expected)
    with pytest.raises(bz.inference.SamplingError, match="differ too much in size"):
        quiet(lasso_regression(Z * units, y, standardize=False))


@pytest.mark.parametrize("factory", [linear_regression, ridge_regression, lasso_regression])
def test_warm_up_is_over_when_draws_are_kept_from_a_long_tight_fit(factory):
    x, noise = np.random.default_rng(0).normal(size=(2, 300_000))
    sigma = quiet(factory(x, x + 1e-3 * noise)).posterior["sigma"].values
    assert np.abs(sigma / (1e-3 * noise.std()) - 1).max() < 6 / np.sqrt(2 * len(x))


def test_predictions_add_noise_of_size_sigma():
    model = linear_regression(*simulate(20, 2))
    fit = quiet(model)
    predicted = bz.predict(model, fit, [[0.0, 1.0]], random_seed=1)
    noise = (predicted["y"] - predicted["f"]) / fit.posterior["sigma"]
    assert_mean(noise, 0)
    assert_mean(noise**2, 1)
