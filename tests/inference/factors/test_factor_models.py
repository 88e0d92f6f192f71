"""Factor models against densities written out again, the truth, and their classical limits."""

import tracemalloc

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, linalg, stats

import bayeszoo as bz
from bayeszoo.inference.chains.stacks import to_tree
from bayeszoo.inference.engines.factors.ica_density import SourceDensity
from bayeszoo.models.factors.independent import secant_draws, secant_logp
from oracles import assert_matches_density, assert_mean, quiet, slow
from zoo import factored, mixed

FACTORIES = [bz.models.ppca, bz.models.factor_analysis, bz.models.ica]
SAMPLE = ("chain", "draw")


def kinds(fit):
    return {finding.kind for finding in bz.diagnose(fit)}


def likelihood(model, fit):
    pm.compute_log_likelihood(fit, model=model, progressbar=False)
    return fit.log_likelihood["x"].values[0, 0]


@pytest.mark.parametrize("kurtosis", [1.86, 3, 4.2, 12])
def test_the_source_law_has_its_stated_moments_and_draws(kurtosis):
    s = np.linspace(-80, 80, 160_001)
    density = np.exp(secant_logp(s, kurtosis, np))
    moments = [integrate.simpson(density * s**power, x=s) for power in (0, 2, 4)]
    np.testing.assert_allclose(moments, [1, 1, kurtosis], rtol=1e-6)
    cdf = integrate.cumulative_trapezoid(density, s, initial=0)
    draws = secant_draws(np.array(kurtosis), np.random.default_rng(0), (20_000,))
    assert stats.kstest(draws, lambda x: np.interp(x, s, cdf)).pvalue > 1e-4


@pytest.mark.slow
def test_the_declared_likelihood_is_gaussian_with_the_reported_cov():
    X = factored(7, 9)[0]
    model = bz.models.factor_analysis(X, 2)
    fit = quiet(model, draws=1, chains=1)
    law = stats.multivariate_normal(*(fit.posterior[name].values[0, 0] for name in ("mu", "cov")))
    np.testing.assert_allclose(likelihood(model, fit), law.logpdf(X))


@pytest.mark.slow
def test_the_declared_likelihood_of_ica_is_a_change_of_variables():
    X = mixed(50)[0] * [1, 300]
    model = bz.models.ica(X, 2)
    fit = quiet(model, draws=1, chains=1)
    mu, W, kurtosis = (fit.posterior[n].values[0, 0] for n in ("mu", "unmixing", "kurtosis"))
    expected = secant_logp((X - mu) @ W.T, kurtosis, np).sum(axis=1) + np.linalg.slogdet(W)[1]
    np.testing.assert_allclose(likelihood(model, fit), expected)


@pytest.mark.parametrize("factory", FACTORIES[:2])
def test_gibbs_matches_the_density_written_out(factory):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 1)) * [2, 1.5, 1.2] + rng.normal(size=(40, 3))
    model = factory(X, 1, sigma=pm.LogNormal.dist(0, 0.3))
    draws = quiet(model, draws=5000).posterior
    sigma = draws["sigma"].values.reshape(4, 5000, -1)
    flat = np.concatenate([draws["mu"], draws["loadings"][..., 0], np.log(sigma)], axis=-1)
    scale = X.std(axis=0) if sigma.shape[-1] > 1 else np.sqrt(X.var(axis=0).mean())

    def logp(v):
        mu, w, log_sigma = v[:, :3], v[:, 3:6], v[:, 6:]
        cov = w[:, :, None] * w[:, None] + np.eye(3) * np.exp(2 * log_sigma)[:, None]
        gap = mu - X.mean(axis=0)
        scatter = np.cov(X.T, bias=True) + gap[:, :, None] * gap[:, None]
        misfit = np.linalg.slogdet(cov)[1] + np.linalg.solve(cov, scatter).trace(0, 1, 2)
        prior = [gap / (2.5 * scale), w / scale / model.spec.loading_width, log_sigma / 0.3]
        return -(len(X) * misfit + (np.hstack(prior) ** 2).sum(axis=1)) / 2

    assert_matches_density(flat, logp)


def test_the_search_for_sources_follows_the_true_gradient():
    density = SourceDensity.of(bz.models.ica(mixed(60)[0], 2).spec)
    at, step = np.random.default_rng(0).normal(size=(2, 2, 4))
    up, down = (density.joint(at + h * step)[0] for h in (1e-6, -1e-6))
    slope = (density.joint(at)[1] * step).sum()
    np.testing.assert_allclose((up - down) / 2e-6, slope, rtol=1e-5)


def test_ppca_tends_to_pca():
    angles = []
    for rows in (30, 30_000):
        X = factored(rows, 8)[0]
        loadings = quiet(bz.models.ppca(X, 2), draws=50).posterior["loadings"].values[0]
        axes = bz.classical.pca(X, 2).components.T
        angles.append(np.mean([linalg.subspace_angles(draw, axes).max() for draw in loadings]))
    assert angles[1] < angles[0] / 20  # The angle falls as 1 / √n, so 32 times.


def test_loadings_are_aligned_across_chains_and_near_the_maximum_likelihood():
    X = factored(2000, 8)[0]
    fit = quiet(bz.models.factor_analysis(X, 2))
    table = bz.summary(fit, ["loadings"])
    assert table["r_hat"].max() < 1.01
    gap = table["mean"].to_numpy() - bz.classical.factor_analysis(X, 2).loadings.to_numpy().ravel()
    assert (np.abs(gap) < table["sd"]).all()
    assert not kinds(fit)


def test_scores_follow_their_conditional_law():
    X = factored(40, 6)[0]
    model = bz.models.factor_analysis(X, 2)
    fit = quiet(model)
    mu, W, cov = (fit.posterior[name].values for name in ("mu", "loadings", "cov"))
    gain = np.linalg.solve(cov, W)
    scores = bz.predict(model, fit, X[:3], random_seed=0)["scores"].values
    gaps = scores - (X[:3] - mu[:, :, None]) @ gain
    assert_mean(gaps, 0)
    assert_mean(gaps**2 / (1 - (W * gain).sum(axis=-2))[:, :, None], 1)


@pytest.mark.parametrize(("rows", "features", "k"), [(1000, 2, 2), (1000, 4, 4), (300, 500, 2)])
def test_ica_recovers_laplace_and_uniform_sources(rows, features, k):
    X, sources = mixed(rows, features, k)
    model = bz.models.ica(X, k)
    fit = quiet(model, draws=100)
    for found in (bz.predict(model, fit)["scores"].mean(SAMPLE), bz.classical.ica(X, k).scores(X)):
        assert np.abs(np.corrcoef(sources.T, found.T)[:k, k:]).max(axis=1).min() > 0.95
    assert (fit.posterior["kurtosis"].mean(SAMPLE) < 2.2).sum() == k // 2


def test_ica_warns_of_two_gaussian_sources_but_not_of_one():
    rng = np.random.default_rng(0)
    normal, heavy = rng.normal(size=(500, 2)), rng.laplace(size=500)
    assert "gaussian_sources" in kinds(quiet(bz.models.ica(normal, 2)))
    one = np.column_stack([normal[:, 0] + heavy, heavy - normal[:, 0]])
    assert not kinds(quiet(bz.models.ica(one, 2)))


@pytest.mark.slow
def test_five_thousand_features_need_no_square_matrix():
    X, _, sigma = factored(100, 5000, 3)
    tracemalloc.start()
    fit = quiet(bz.models.factor_analysis(X, 3), draws=50, tune=50, chains=2)
    bz.diagnose(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2 * 8
    assert "cov" not in fit.posterior
    assert np.corrcoef(fit.posterior["sigma"].mean(SAMPLE), sigma)[0, 1] > 0.9


@pytest.mark.parametrize("factory", FACTORIES)
@pytest.mark.parametrize(("gain", "shift"), [(1e6, 0), slow(1e-6, 0), slow(1, 1e6)])
def test_units_change_no_score(factory, gain, shift):
    X = mixed(150, 6)[0] + np.random.default_rng(0).normal(0, 0.3, (150, 6))

    def sizes(X, seed):
        model = factory(X, 2)
        scores = bz.predict(model, quiet(model, random_seed=seed), X[:4], random_seed=seed)
        return (scores["scores"].values ** 2).sum(axis=-1)

    assert_mean(sizes(gain * X + shift, 1) - sizes(X, 2), 0)


@pytest.mark.parametrize("factory", FACTORIES)
def test_bad_data_is_named(factory):
    X = pd.DataFrame(factored(20, 5)[0], columns=list("abcde"))
    for data, k, cause in [
        (X, 6, "span only 5"),
        (X[:1], 1, "one row"),
        (X, 0, "whole number"),
        (X.assign(b="text"), 1, "'b'"),
        (X.assign(c=X["c"].where(X.index != 3)), 1, "'c'.*3"),
    ]:
        with pytest.raises(bz.DataError, match=cause):
            factory(data, k)


def test_columns_that_leave_no_noise_are_refused_or_reported():
    X = pd.DataFrame(factored(60, 5)[0], columns=list("abcde"))
    with pytest.raises(bz.DataError, match="'b' and 'f' are duplicates"):
        bz.models.factor_analysis(X.assign(f=32 - 1.8 * X["b"]), 1)
    with pytest.raises(bz.DataError, match="'f' is constant"):
        bz.models.factor_analysis(X.assign(f=1), 1)
    with pytest.warns(bz.DataWarning, match="cannot identify"):
        bz.models.factor_analysis(X, 3)
    assert "no_noise" in kinds(quiet(bz.models.factor_analysis(X.assign(f=X["a"] + X["b"]), 2)))


def test_a_fixed_sigma_is_left_out_of_the_fit():
    model = bz.models.ppca(factored(20, 5)[0], 1, sigma=0.5)
    fit = quiet(model)
    assert "sigma" not in to_tree(fit)["posterior"]
    np.testing.assert_allclose(np.linalg.eigvalsh(fit.posterior["cov"])[..., 0], 0.25)
    assert bz.predict(model, fit)["scores"].shape == (4, 1000, 20, 1)


def test_features_of_pure_noise_do_not_decide_the_sign():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(300, 1)) * [-0.1, 3, 2] + rng.normal(size=(300, 3))
    mixing = quiet(bz.models.ica(X, 1), draws=50).posterior["mixing"].mean(SAMPLE)
    np.testing.assert_allclose(mixing, bz.classical.ica(X, 1).mixing, rtol=0.1)
