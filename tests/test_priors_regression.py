"""Default priors leave a regression's answer to its data, and a prior that does not is named."""

import tracemalloc

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import bayeszoo as bz
from bayeszoo import models
from oracles import Z, assert_matches_density, assert_mean, mean_and_error, quiet
from zoo import data, diabetes, separated, wide

PENALISED = [models.ridge_regression, models.lasso_regression]
LINEAR = [models.linear_regression, *PENALISED]

# Gross investment of General Motors and US Steel, 1935 to 1954 (Grunfeld, 1958). Public domain.
INVESTMENT = [
    317.6, 391.8, 410.6, 257.7, 330.8, 461.2, 512.0, 448.0, 499.6, 547.5, 561.2, 688.1, 568.9,
    529.2, 555.1, 642.9, 755.9, 891.2, 1304.4, 1486.7, 209.9, 355.3, 469.9, 262.3, 230.4, 361.6,
    472.8, 445.6, 361.6, 288.2, 258.7, 420.3, 420.5, 494.5, 405.1, 418.8, 588.2, 645.5, 641.0,
    459.3,
]  # fmt: skip


def about_priors(fit, **options):
    return [str(finding) for finding in bz.diagnose(fit, **options) if finding.kind == "prior"]


def durations(sd=1000.0, idle=0):
    rng = np.random.default_rng(0)
    start = rng.normal(0, sd, 100)
    X = pd.DataFrame({"start": start, "end": start + rng.normal(5, 1, 100)})
    y = X["end"] - X["start"] + rng.normal(0, 0.5, 100)
    return X.join(pd.DataFrame(rng.normal(size=(100, idle))).add_prefix("idle")), y


def assert_covers(draws, truth, widest):
    assert abs(draws.mean() - truth) < Z * draws.std() < Z * widest


@pytest.mark.parametrize("factory", LINEAR)
def test_a_slope_that_only_a_difference_shows_is_found(factory):
    fit = quiet(factory(*durations()))
    assert_covers(fit.posterior["beta"].sel(feature="end"), 1.0, 0.07)
    assert not bz.diagnose(fit)


@pytest.mark.parametrize("factory", LINEAR[:2])
def test_seconds_over_years_are_not_taken_for_duplicates(factory, recwarn):
    fit = quiet(factory(*durations(sd=1e8)))
    assert_covers(fit.posterior["beta"].sel(feature="end"), 1.0, 0.07)
    assert not recwarn


def test_intervals_cover_the_slopes_of_nearly_equal_columns():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(20):
        X = rng.multivariate_normal([0, 0], [[1, 0.998], [0.998, 1]], 40)
        model = models.linear_regression(X, rng.normal(15 * (X[:, 0] - X[:, 1]), 0.5))
        low, high = np.quantile(quiet(model, chains=1).posterior["beta"][..., 0], [0.025, 0.975])
        covered += low < 15 < high
    assert covered >= stats.binom.ppf(0.001, 20, 0.95)


@pytest.mark.parametrize("origin", [0, 1944.5])
def test_an_interaction_does_not_depend_on_centring(origin):
    year, firm = np.tile(np.arange(1935, 1955) - origin, 2), np.repeat([1, 0], 20)
    X = np.column_stack([year, firm, year * firm])
    product = quiet(models.linear_regression(X, INVESTMENT)).posterior["beta"][..., 2]
    assert (round(float(product.mean())), round(float(product.std()))) == (28, 8)


def test_a_skewed_column_keeps_its_log_odds():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 3, 1000)
    fit = quiet(models.logistic_regression(x, rng.random(1000) < special.expit(x - 2)))
    assert_covers(fit.posterior["beta"], 1.0, 0.1)
    assert_covers(fit.posterior["intercept"], -2.0, 0.2)
    assert not bz.diagnose(fit)


def test_collinear_columns_keep_their_log_odds():
    X, y = durations()
    fit = quiet(models.logistic_regression(X, y > 5))
    gap = X["end"] - X["start"]

    def loss(p):
        return -stats.bernoulli.logpmf(y > 5, special.expit(p[0] + p[1] * (gap - 5))).sum()

    assert_covers(
        fit.posterior["beta"].sel(feature="end"), optimize.fmin(loss, [0, 1], disp=0)[1], 1
    )


def test_separated_classes_keep_the_plain_prior():
    x, y = separated()
    prior = models.logistic_regression(x, y).spec.predictor.beta
    np.testing.assert_allclose(prior.spread, 2.5 / x.std())


def levels(first="a"):
    rng, counts = np.random.default_rng(0), [3, 60, 60, 4, 60]
    names = np.repeat([first, "b", "c", "d", "e"], counts)
    X = pd.DataFrame({"g": names, "x": rng.normal(size=len(names))})
    return X, rng.normal(np.repeat([2.5, 1.3, 1.4, 0.2, 1.3], counts) + 0.2 * X["x"], 0.8)


@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"shrinkage": 30, "sigma": 1}])
@pytest.mark.parametrize("factory", PENALISED)
def test_a_level_is_shrunk_alike_whichever_sorts_first(factory, options):
    def predicted(first):
        X, y = levels(first)
        model = factory(X, y, **options)
        return bz.predict(model, quiet(model), X.iloc[[0, 10, 124]])["f"].values

    first, last = predicted("a"), predicted("z")
    centre, error = mean_and_error(last)
    assert_mean(first, centre, error)
    assert_mean((first - centre) ** 2, *mean_and_error((last - centre) ** 2))


@pytest.mark.parametrize(
    ("factory", "law"), list(zip(PENALISED, [stats.norm, stats.laplace], strict=True))
)
def test_effects_of_all_levels_match_their_density(factory, law):
    codes, y = np.repeat([0, 1, 2], [2, 5, 3]), np.array([3, 2, 0, 1, -1, 0, 1, 2, 1, 1.5])
    model = factory(pd.Categorical(codes), y, sigma=1, shrinkage=1)
    posterior, dummies = quiet(model, draws=5000).posterior, np.eye(3)[codes]

    def logp(points):
        intercept, beta, reference = points[:, :1], points[:, 1:3], points[:, 3:]
        effects, f = np.hstack([reference, beta + reference]), intercept + beta @ dummies[:, 1:].T
        total = law.logpdf(effects * dummies.std(axis=0)).sum(axis=1)
        total += stats.norm.logpdf(f.mean(axis=1), y.mean(), 2.5 * y.std())
        return total + stats.norm.logpdf(y, f).sum(axis=1)

    names = ("intercept", "beta", "reference_effect")
    draws = np.concatenate([posterior[name].values.reshape(4, 5000, -1) for name in names], axis=2)
    assert_matches_density(draws, logp, size=50_000)


def test_the_equivalent_kernel_allows_for_the_reference_level():
    X, y = levels()
    model = models.ridge_regression(X, y - y.mean(), sigma=1, shrinkage=30)
    weights = bz.inference.equivalent_kernel(model, X[:5]).values
    assert_mean(bz.predict(model, quiet(model), X[:5])["f"], weights @ (y - y.mean()))


def test_chains_share_out_between_two_modes_of_shrinkage():
    """A faint difference may be signal or noise. Quadrature gives the chance of each."""
    X, y = durations()
    y = y + np.random.default_rng(1).normal(0, 1.6, 100)
    model = models.ridge_regression(X, y, sigma=1.9)
    gain, right = np.linalg.eigh((Z_ := stats.zscore(X.to_numpy())).T @ Z_)
    shrinkage, pull = np.exp(np.linspace(-30, 20, 501))[:, None], right.T @ Z_.T @ y
    log_mass = (pull**2 / (gain + shrinkage) / 1.9**2 - np.log1p(gain / shrinkage)).sum(axis=1) / 2
    prior = model.spec.penalty.shrinkage.params
    log_mass += stats.norm.logpdf(np.log(shrinkage[:, 0]), prior["mu"], prior["sigma"])
    expected = special.softmax(log_mass) @ (shrinkage[:, 0] < 1e-2)
    is_signal = quiet(model, draws=4000).posterior["shrinkage"] < 1e-2
    assert 0.02 < expected < 0.98
    assert mean_and_error(is_signal)[1] < 0.02
    assert_mean(is_signal, expected)


@settings(max_examples=10)
@given(st.lists(st.integers(-6, 6), min_size=4, max_size=4), st.floats(-1e4, 1e4))
@pytest.mark.parametrize("factory", [*LINEAR, models.logistic_regression])
def test_default_priors_follow_units_and_origins(factory, powers, shift):
    X, y = durations(sd=30, idle=1)
    X["idle0"] = np.exp(3 * X["idle0"])
    *gains, unit = 10.0 ** np.array(powers) * [1, -1, 1, 1]
    if factory is models.logistic_regression:
        y, moved, unit = y > 5, y > 5, 1.0
    else:
        moved = (y + shift) * unit
    first, second = (factory(*pair).spec for pair in ((X, y), ((X + shift) * gains, moved)))
    for expected, found in [
        (first.predictor.beta.spread * unit / np.abs(gains), second.predictor.beta.spread),
        (first.predictor.intercept.spread * unit, second.predictor.intercept.spread),
        (first.predictor.x_mean, second.predictor.x_mean / gains - shift),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-4)
    if factory in PENALISED:
        for name, value in first.penalty.shrinkage.params.items():
            np.testing.assert_allclose(second.penalty.shrinkage.params[name], value, atol=1e-4)


def pima():
    return data("pima", "diabetic", ["glucose", "bmi"])


@pytest.mark.filterwarnings("ignore::bayeszoo.DataWarning")
@pytest.mark.parametrize(
    ("factory", "rows", "prior", "words"),
    [
        ("linear", durations, {"beta": pm.Normal.dist(0, 0.01)}, "beta[end] at 1.0"),
        ("linear", diabetes, {"beta": pm.Uniform.dist(-9, -1)}, "beta[bmi] at"),
        ("linear", diabetes, {"intercept": pm.Normal.dist(300, 10)}, "intercept at"),
        ("linear", diabetes, {"sigma": pm.HalfNormal.dist(3)}, "wider prior as sigma"),
        ("linear", wide, {"sigma": pm.LogNormal.dist(6, 0.3)}, "wider prior as sigma"),
        ("ridge", diabetes, {"sigma": pm.Uniform.dist(0, 20)}, "wider prior as sigma"),
        ("ridge", durations, {"shrinkage": 1.0}, "Pass shrinkage="),
        ("ridge", lambda: durations(idle=20), {}, "Pass shrinkage="),
        ("lasso", diabetes, {"shrinkage": pm.Gamma.dist(1e4, 10)}, "beta[bmi] at"),
        ("logistic", pima, {"beta": pm.Normal.dist(0, 0.003)}, "beta[glucose] at 0.03"),
        ("logistic", pima, {"intercept": pm.Normal.dist(0, 1)}, "intercept at -8.2"),
        ("logistic", separated, {"beta": pm.Normal.dist(0, 0.01)}, "beta[x]"),
        ("logistic", separated, {"beta": pm.Normal.dist(-5, 0.5)}, "beta[x]"),
    ],
)
def test_a_prior_that_overrides_the_data_is_named(factory, rows, prior, words):
    model = getattr(models, f"{factory}_regression")(*rows(), **prior)
    assert words in about_priors(quiet(model, draws=300))[0]


def test_the_advice_mends_the_fit():
    (finding,) = about_priors(quiet(models.ridge_regression(*durations(idle=20))))
    shrinkage = float(finding.split("shrinkage=")[1].split()[0])
    fit = quiet(models.ridge_regression(*durations(idle=20), shrinkage=shrinkage))
    assert_covers(fit.posterior["beta"].sel(feature="end"), 1.0, 0.07)


@pytest.mark.both_stacks
def test_the_finding_is_warned_saved_and_found_for_other_fits(tmp_path):
    model = models.logistic_regression(*pima(), beta=pm.Normal.dist(0, 0.003))
    with pytest.warns(bz.SamplingWarning, match="contradict the prior beta"):
        fit = bz.sample(model, random_seed=1, progressbar=False)
    assert about_priors(bz.load(bz.save(tmp_path / "fit.nc", model, fit))[1]) == about_priors(fit)
    recorded = about_priors(fit)
    del fit.posterior.attrs["prior_findings"]
    assert (about_priors(fit), about_priors(fit, model=model)) == ([], recorded)


@pytest.mark.parametrize(
    ("factory", "name", "target"),
    [(factory, "diabetes", "progression") for factory in LINEAR]
    + [(models.linear_regression, "mcycle", "accel")]
    + [
        pytest.param(models.logistic_regression, *pair, marks=pytest.mark.slow)
        for pair in [
            ("pima", "diabetic"), ("iris", "species"), ("wine", "cultivar"),
            ("breast_cancer", "diagnosis"),
        ]
    ],
)  # fmt: skip
def test_bundled_data_raise_no_doubt(factory, name, target):
    assert not about_priors(quiet(factory(*data(name, target)), draws=300))


@pytest.mark.parametrize("factory", PENALISED)
def test_shrinking_idle_columns_raises_no_doubt(factory):
    X = np.random.default_rng(0).normal(size=(100, 61))
    for rows in (40, 100):
        assert not about_priors(quiet(factory(X[:rows, 1:], X[:rows, :3].sum(axis=1)), draws=300))


@pytest.mark.parametrize("classes", [None, 2, 5])
def test_predictions_stay_within_the_memory_limit(classes, monkeypatch):
    x = np.linspace(0, 1, 50)
    factory = models.logistic_regression if classes else models.linear_regression
    model = factory(x, np.arange(50) % (classes or 2))
    fit, limit = quiet(model, draws=250), 0.02e9
    rows = int(limit / 8 / 1000 / (classes or 2) / 1.11)
    monkeypatch.setenv("BAYESZOO_MEMORY_GB", "0.02")
    tracemalloc.start()
    bz.predict(model, fit, np.linspace(0, 1, rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit
    with pytest.raises(MemoryError):
        bz.predict(model, fit, np.linspace(0, 1, int(1.05 * rows))).load()


def test_fixed_values_for_several_classes_go_by_label():
    X, y = data("iris", "species", ["sepal_length", "petal_width"])
    beta = pd.DataFrame([[1, 2], [3, 4]], ["virginica", "versicolor"], X.columns[::-1])
    fixed = models.logistic_regression(X, y, beta=beta).spec.predictor.beta
    assert fixed.centre.tolist() == [[4, 3], [2, 1]]
    fixed = models.logistic_regression(X, y, intercept=beta["petal_width"]).spec.predictor.intercept
    assert fixed.centre.tolist() == [3, 1]
    with pytest.raises(bz.DataError, match="must have the rows"):
        models.logistic_regression(X, y, beta=beta.T)
