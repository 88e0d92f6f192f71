"""`bz.loo` against closed forms, refitting and ArviZ."""

import tracemalloc
import warnings

import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayeszoo as bz
import zoo
from bayeszoo import models
from bayeszoo.inference.chains.stacks import to_tree
from bayeszoo.inference.engines import pointwise
from bayeszoo.inference.errors import SamplingError
from oracles import Z, quiet

KNOWN = {"sigma": 0.7, "beta": pm.Normal.dist(0, 1), "intercept": pm.Normal.dist(0, 2)}


def conditionals(y, covariance):
    """log p(y[i] | the rest) for a zero-mean Gaussian, by leaving each row out in turn."""
    scores = []
    for i in range(len(y)):
        rest = np.arange(len(y)) != i
        gain = np.linalg.solve(covariance[rest][:, rest], covariance[rest, i])
        sd = np.sqrt(covariance[i, i] - gain @ covariance[rest, i])
        scores.append(stats.norm.logpdf(y[i], gain @ y[rest], sd))
    return np.array(scores)


def linear_covariance(X):
    return 4 + X @ X.T + 0.49 * np.eye(len(X))


def assert_within_error(fit, result, exact):
    """The error of a row's score is that of the log of its mean importance weight."""
    weights = np.exp(-to_tree(fit)["log_likelihood"].to_dataset()["y"])
    error = arviz_stats.mcse(weights) / weights.mean(("chain", "draw"))
    np.testing.assert_array_less(np.abs(result - exact), Z * error.values)


def assert_same_as_arviz(result, fit):
    theirs = arviz_stats.loo(to_tree(fit), pointwise=True)
    for field in ("elpd", "se", "p", "n_data_points", "n_samples", "good_k", "warning"):
        assert result[field] == pytest.approx(theirs[field], abs=1e-7), field
    assert type(result) is type(theirs)
    return theirs


@pytest.mark.both_stacks
def test_conjugate_regression_matches_its_closed_form_and_arviz(monkeypatch, tmp_path):
    X, y = zoo.wavy(30, 2)
    days = pd.date_range("2024-01-01", periods=30)
    model = models.linear_regression(pd.DataFrame(X, days), y, **KNOWN)
    monkeypatch.setattr(pointwise, "_MOST_VALUES", 30_000)
    fit = quiet(model, log_likelihood=True)
    result = bz.loo(model, fit)
    assert_within_error(fit, result.elpd_i.values, conditionals(y, linear_covariance(X)))
    np.testing.assert_allclose(result.pareto_k, assert_same_as_arviz(result, fit).pareto_k)
    assert result.elpd_i.to_series().index.equals(days)
    assert "elpd_loo" in str(result)
    assert_same_as_arviz(result, bz.load(bz.save(tmp_path / "fit.nc", model, fit))[1])


def test_gp_with_fixed_hyperparameters_is_exact():
    X, y = zoo.wavy(12)
    model = models.gp_regression(X, y, lengthscale=2, amplitude=1, sigma=0.4, mean=0)
    fit = quiet(model, draws=50, log_likelihood=True)
    covariance = np.exp(-((X - X.T) ** 2) / 8) + 0.16 * np.eye(12)
    result = bz.loo(model, fit)
    np.testing.assert_allclose(result.elpd_i, conditionals(y, covariance), atol=1e-7)
    assert not assert_same_as_arviz(result, fit).warning


@pytest.mark.slow
def test_gp_with_learned_noise_matches_quadrature():
    X, y = zoo.wavy(15)
    noise = pm.LogNormal.dist(-1, 0.5)
    model = models.gp_regression(X, y, lengthscale=2, amplitude=1, sigma=noise, mean=0)
    fit, kernel = quiet(model, log_likelihood=True), np.exp(-((X - X.T) ** 2) / 8)
    sds = stats.lognorm(0.5, scale=np.exp(-1)).ppf((np.arange(200) + 0.5) / 200)

    def log_evidence(rows):
        K, eye = kernel[rows][:, rows], np.eye(rows.sum())
        laws = (stats.multivariate_normal(cov=K + sd**2 * eye) for sd in sds)
        return np.log(np.mean([law.pdf(y[rows]) for law in laws]))

    whole = log_evidence(np.ones(15, bool))
    exact = [whole - log_evidence(np.arange(15) != i) for i in range(15)]
    assert_within_error(fit, bz.loo(model, fit).elpd_i.values, exact)


@pytest.mark.slow
def test_it_matches_refitting_without_each_row():
    X, y = zoo.wavy(20)
    model = models.linear_regression(X, y)
    fit = quiet(model, log_likelihood=True)
    refitted = bz.kfold(model, 20, random_seed=1, fit=fit, draws=4000, progressbar=False)
    # The refits have four times the draws, and so add a quarter to the variance.
    gap = (bz.loo(model, fit).elpd_i.values - refitted.elpd_i.values) / np.sqrt(1.25)
    assert_within_error(fit, gap, 0)


@settings(max_examples=4)
@given(st.lists(st.integers(0, 3), min_size=10, max_size=10))
def test_a_weight_counts_as_copies_of_its_row(counts):
    counts = np.array([1, 2, *counts])
    X, y = zoo.wavy(12)
    frame, priors = pd.DataFrame({"x": X[:, 0], "y": y, "n": counts}), KNOWN
    weighted = models.glm("y ~ x", frame, weights="n", priors=priors)
    expanded = models.glm("y ~ x", frame.loc[frame.index.repeat(counts)], priors=priors)
    fit = quiet(weighted, draws=200, log_likelihood=True)
    same_draws = to_tree(fit)["posterior"].to_dataset().drop_attrs()
    with warnings.catch_warnings(action="ignore"):
        ours = bz.loo(weighted, fit)
        theirs = bz.loo(expanded, xr.DataTree.from_dict({"posterior": same_draws}))
        assert_same_as_arviz(ours, fit)
    for field in ("elpd", "se", "p", "n_data_points"):
        assert ours[field] == pytest.approx(theirs[field])
    by_row = np.bincount(np.arange(12).repeat(counts), theirs.elpd_i.values, 12)
    np.testing.assert_allclose(ours.elpd_i, by_row)


def test_a_row_with_a_fractional_weight_is_left_out_whole():
    X, y = zoo.wavy(30)
    weights = np.tile([0.5, 1.0, 1.5], 10)
    frame = pd.DataFrame({"x": X[:, 0], "y": y, "w": weights})
    model = models.glm("y ~ x", frame, weights="w", priors=KNOWN)
    fit, exact = quiet(model, log_likelihood=True), []
    for i in range(30):
        noise = 0.49 / np.where(np.arange(30) == i, 1, weights)
        exact.append(conditionals(y, 4 + X @ X.T + np.diag(noise))[i])
    assert_within_error(fit, bz.loo(model, fit).elpd_i.values, weights * exact)


def test_an_influential_row_is_named_once():
    X, y = zoo.wavy(20)
    X[7], y[7] = 60, 9
    frame = pd.DataFrame(X, [f"site {i}" for i in range(20)])
    model = models.linear_regression(frame, y, **KNOWN)
    with pytest.warns(bz.SamplingWarning, match=r"1 of 20 rows: site 7 \(k = .*bz\.kfold") as found:
        assert bz.loo(model, quiet(model)).warning
    assert len(found) == 1


@pytest.mark.filterwarnings("ignore:Estimated shape")
@pytest.mark.filterwarnings("error::bayeszoo.SamplingWarning")
def test_gda_classes_that_are_certain_raise_no_alarm():
    X, labels = zoo.blobs(60, 2, gap=30)
    model = models.gda(X, labels)
    fit = quiet(model, draws=200, log_likelihood=True)
    assert_same_as_arviz(result := bz.loo(model, fit), fit)
    assert result.elpd == pytest.approx(0, abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_an_hmms_empty_rows_are_no_observations():
    values = zoo.markov(40, zoo.STICKY, [0, 4])[0]
    values[[3, 20]] = np.nan
    model = models.hmm(values, 2)
    fit = quiet(model, draws=100, log_likelihood=True)
    assert_same_as_arviz(result := bz.loo(model, fit), fit)
    assert result.n_data_points == 38 and not result.elpd_i.values[[3, 20]].any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_multilevel_thinned_effects_are_scored_at_the_draws_that_have_them():
    model = zoo.built("glm-slopes")
    whole, thinned = quiet(model, draws=200), quiet(model, draws=200, thin_effects=2)
    expected = bz.loo(model, whole.sel(draw=slice(None, None, 2)))
    np.testing.assert_allclose(bz.loo(model, thinned).elpd_i, expected.elpd_i)
    with pytest.raises(SamplingError, match="needs the effects at every draw"):
        quiet(model, thin_effects=2, log_likelihood=True)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(monkeypatch):
    model = models.linear_regression(*zoo.wavy(600))
    fit = quiet(model, draws=250)
    monkeypatch.setattr(pointwise, "_MOST_VALUES", 10_000)
    tracemalloc.start()
    bz.loo(model, fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * 600 / 4


def coin_draws(model, *, draws, chains, random_seed, **_):
    return {"theta": np.random.default_rng(random_seed).beta(15, 7, (chains, draws))}


@pytest.mark.both_stacks
def test_a_plain_pymc_model_gets_pymcs_log_likelihood():
    tosses, names = np.array([1] * 14 + [0] * 6), [f"toss {i}" for i in range(20)]
    with pm.Model(coords={"toss": names}) as model:
        pm.Bernoulli("y", pm.Beta("theta", 1, 1), observed=tosses, dims="toss")
    fit = quiet(model, coin_draws, draws=250)
    result, theta = bz.loo(model, fit), fit.posterior["theta"].values
    error = (1 / (1 - theta)).std() / (1 / (1 - theta)).mean() / np.sqrt(theta.size)
    exact = np.log(np.where(tosses, 14, 6) / 21)
    np.testing.assert_allclose(result.elpd_i, exact, atol=Z * error)
    assert result.elpd_i.to_series().index.tolist() == names
    with model:
        pm.Bernoulli("other", model["theta"], observed=1)
    with pytest.raises(ValueError, match=r"var_name. There are \['y', 'other'\]"):
        bz.loo(model, fit)
    with pytest.raises(ValueError, match="no row can be left out"):
        bz.loo(model, fit, var_name="other")


def test_what_cannot_be_scored_is_refused(monkeypatch):
    model = zoo.built("coin")
    with pytest.raises(ValueError, match="25 draws or more, and has 20"):
        bz.loo(model, quiet(model, draws=5))
    with pytest.raises(ValueError, match="other data"):
        bz.loo(model, quiet(models.beta_bernoulli([0, 0, 1, 1, 1])))
    with pytest.raises(SamplingError, match="Use dpmm"):
        quiet(zoo.built("dirichlet-process"), log_likelihood=True)
    with pytest.raises(TypeError, match="True or False"):
        quiet(model, log_likelihood=["y"])
    monkeypatch.setenv("BAYESZOO_MEMORY_GB", "0.01")
    with pytest.raises(MemoryError, match=r"pointwise log likelihood.*bz\.loo"):
        quiet(models.beta_bernoulli([0, 1] * 500), log_likelihood=True)
