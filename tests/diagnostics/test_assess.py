"""`bz.assess`: its residuals against closed forms, and its findings against planted misfits."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayeszoo as bz
from bayeszoo.diagnostics.assessment import patterns
from bayeszoo.diagnostics.assessment.rows import choose_rows
from bayeszoo.models.data.intake import read_table
from oracles import quiet

pytestmark = pytest.mark.xdist_group("regression")

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "misfits.py"))
CASES, kinds_found = STUDY["CASES"], STUDY["kinds_found"]
PLANTED = [name for name, case in CASES.items() if case.planted]
SOUND = [name for name, case in CASES.items() if not case.planted]


def assessed(formula, data, family="gaussian", **options):
    model = bz.models.glm(formula, data, family=family, **options)
    return bz.assess(model, quiet(model, draws=100, chains=2))


def kinds(assessment):
    return [finding.kind for finding in assessment.findings]


def line(rng, rows=300):
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": 1 + x + rng.normal(size=rows)})


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_misfit_is_named(name):
    # At the promised rate of 90%, three misses in a row have a chance of one in a thousand.
    assert any(CASES[name].planted in kinds_found(CASES[name], seed) for seed in range(3))


@pytest.mark.slow
def test_sound_models_seldom_get_a_finding():
    cases = [CASES[name] for name in SOUND if "(" not in CASES[name].formula]
    cases = [case for case in cases if case.build is None and case.rows > 100]
    found = [bool(kinds_found(case, seed)) for case in cases for seed in range(5)]
    assert sum(found) <= stats.binom.ppf(0.999, len(found), 0.05)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_the_rates_that_the_manual_promises(name):
    found = [kinds_found(CASES[name], seed) for seed in range(200)]
    if planted := CASES[name].planted:
        assert np.mean([planted in each for each in found]) >= 0.9
    else:
        assert np.mean([bool(each) for each in found]) <= 0.05


@pytest.mark.both_stacks
def test_the_statistics_match_least_squares(rng):
    data = line(rng, 2000)
    data["y"] += 0.5 * rng.standard_t(5, 2000)
    result, ols = assessed("y ~ x", data), sm.OLS(data["y"], sm.add_constant(data["x"])).fit()
    observed = result.table["observed"]
    assert result.r2["mean"] == pytest.approx(ols.rsquared, abs=0.005)
    assert result.r2.iloc[1] < ols.rsquared < result.r2.iloc[2]
    assert observed["tails"] == pytest.approx(stats.kurtosis(ols.resid, fisher=False), abs=0.02)
    assert observed["autocorrelation"] == pytest.approx(ols.resid.autocorr(), abs=0.005)
    figure = result.plot()
    figure.canvas.draw()
    assert [ax.get_xlabel() for ax in figure.axes] == ["y", "the fitted value", "normal quantile"]


def test_overdispersion_is_pearsons_and_its_advice_works(rng):
    data = line(rng)
    data["y"] = rng.poisson(np.exp(1 + 0.5 * data["x"]) * rng.gamma(2, 0.5, len(data)))
    result = assessed("y ~ x", data, "poisson")
    glm = sm.GLM(data["y"], sm.add_constant(data["x"]), sm.families.Poisson()).fit()
    dispersion = result.table.loc["dispersion", "observed"]
    assert dispersion == pytest.approx(glm.pearson_chi2 / len(data), rel=0.02)
    assert result.table.loc["zeros", "observed"] == (data["y"] == 0).sum()
    # The extra zeros fail their check too, but overdispersion explains them.
    assert result.table.loc["zeros", "fails"]
    assert kinds(result)[-1] == "overdispersion"
    assert 'family="negative_binomial"' in result.findings[-1].advice
    assert result.plot(plt.subplots()[1]).axes[0].get_title() == "Rootogram"
    mended = assessed("y ~ x", data, "negative_binomial").table
    assert not mended.loc[["dispersion", "zeros"], "fails"].any()


def test_a_curve_on_sorted_rows_is_not_taken_for_other_misfits(rng):
    data = line(rng).sort_values("x").rename(columns={"x": "dose in $_$"})
    data["y"] += np.tanh(3 * data["dose in $_$"]) * 2
    result = assessed("y ~ `dose in $_$`", data)
    assert kinds(result) == ["curve"]
    assert "s(`dose in $_$`)" in result.findings[0].advice
    result.plot().canvas.draw()


def test_neighbours_are_those_in_time_however_the_rows_lie(rng):
    data = line(rng).set_axis(pd.date_range("2020", periods=300))
    data["y"] += np.convolve(rng.normal(size=304), np.ones(5), "valid")
    shuffled = data.sample(frac=1, random_state=0)
    assert kinds(assessed("y ~ x", shuffled)) == ["autocorrelation"]
    assert not assessed("y ~ x", shuffled.reset_index(drop=True)).findings


def test_rows_sorted_by_their_class_are_not_autocorrelated(rng):
    data = line(rng)
    data["y"] = np.where(data["x"] + rng.logistic(size=300) > 0, "yes", "no")
    result = assessed("y ~ x", data.sort_values("y", kind="stable"), "bernoulli")
    assert list(result.table.index) == ["curve"]
    assert result.plot().axes[0].get_xlabel() == "probability that y is yes"


def test_a_weight_counts_a_row_that_often(rng):
    data = pd.DataFrame({"x": rng.integers(0, 6, 600)})
    data["y"] = rng.poisson(1 + data["x"]) * (rng.random(600) > 0.3)
    table = data.value_counts().rename("n").reset_index()
    long, short = (
        assessed("y ~ x", data, "poisson"),
        assessed("y ~ x", table, "poisson", weights="n"),
    )
    assert short.rows == 600
    assert "zeros" in kinds(short)
    pd.testing.assert_series_equal(
        short.table["observed"].loc[["dispersion", "zeros"]],
        long.table["observed"].loc[["dispersion", "zeros"]],
        rtol=0.03,
    )


@pytest.mark.parametrize("is_tallied", [False, True])
def test_a_sample_of_sorted_or_tallied_rows_is_like_the_whole(rng, is_tallied):
    data = pd.DataFrame({"x": rng.integers(0, 6, 20_000)})
    data["y"] = rng.poisson(np.exp(0.2 * data["x"]))
    rows = data.value_counts().rename("n").reset_index() if is_tallied else data.sort_values("y")
    model = bz.models.glm("y ~ x", rows, family="poisson", weights="n" if is_tallied else None)
    result = bz.assess(model, quiet(model, draws=50, chains=1), max_rows=800)
    zeros = result.table.loc["zeros", "observed"]
    assert zeros == pytest.approx(800 * (data["y"] == 0).mean(), abs=8)
    assert not result.findings


def test_rows_with_no_trials_are_left_out(rng):
    data = line(rng).assign(n=np.arange(300) % 6)
    result = assessed("y ~ x", data.assign(y=rng.binomial(data["n"], 0.4)), "binomial", trials="n")
    assert result.rows == 250
    assert result.table.loc["dispersion", "observed"] == pytest.approx(1, abs=0.3)


def test_an_outlier_is_named_by_the_users_label(rng):
    data = line(rng).rename(index="case {}".format)
    data.loc["case 17", "y"] += 12
    (finding,) = assessed("y ~ x", data).findings
    assert (finding.kind, "row case 17." in finding.advice) == ("heavy_tails", True)


@pytest.mark.xdist_group("mixtures")
def test_a_mixture_with_too_few_components_has_the_wrong_shape(rng):
    X = pd.DataFrame({"a": rng.normal(rng.choice([0, 6, 12], 400)), "b": rng.normal(size=400)})
    few, enough = (bz.models.gmm(X, k) for k in (1, 3))
    result = bz.assess(few, quiet(few, draws=150, chains=2))
    assert "distribution of a has another shape" in result.findings[0].problem
    assert result.r2 is None
    assert not bz.assess(enough, quiet(enough, draws=150, chains=2)).findings


def test_bad_requests_are_refused(rng):
    coin, model = bz.models.beta_bernoulli([1, 0] * 9), bz.models.glm("y ~ x", line(rng, 7))
    fit = quiet(model, draws=5)
    with pytest.raises(bz.inference.SamplingError, match="nothing to assess"):
        bz.assess(coin, quiet(coin, draws=5))
    with pytest.raises(bz.inference.SamplingError, match="8 rows or more"):
        bz.assess(model, fit)
    with pytest.raises(ValueError, match="max_rows"):
        bz.assess(model, fit, max_rows=0.5)
    with pytest.raises(ValueError, match="other data"):
        bz.assess(bz.models.glm("y ~ x", line(rng, 7)), fit)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=60), st.integers(100, 300))
def test_chosen_rows_follow_their_weights(weights, most):
    weights, rng = np.array(weights, float), np.random.default_rng(0)
    table = read_table(np.arange(len(weights))[:, None] + 0.5)
    counts = np.bincount(choose_rows(table, weights, most, rng).positions, minlength=len(weights))
    assert counts.sum() == min(weights.sum(), most)
    assert (counts <= weights).all()


@given(st.floats(1e-9, 1e9), st.integers(0, 99))
def test_a_patterns_strength_is_free_of_units(unit, seed):
    x, *values = np.random.default_rng(seed).normal(size=(3, 80))
    values = np.array(values)[:, None]

    def strength(x, values):
        known = patterns.span(np.column_stack([np.ones(80), x]))
        bend = patterns.Pattern("x", patterns.beyond(patterns.polynomials(x, 2), known))
        return patterns.strengths(values, [bend])

    np.testing.assert_allclose(strength(unit * x, values / unit), strength(x, values), atol=1e-6)
