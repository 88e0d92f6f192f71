"""Group terms and smooths at their defaults, against known truths on awkward data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special

import bayeszoo as bz
from bayeszoo.inference.engines.regression.multilevel import starts
from bayeszoo.models.errors import DataWarning
from oracles import assert_mean, quiet

slow = pytest.mark.slow
SAMPLES = ("chain", "draw")


def fitted(formula, data, **options):
    """A default fit, which must raise no finding."""
    model = bz.models.glm(formula, data, **options)
    fit = quiet(model)
    assert not bz.diagnose(fit)
    return model, fit


def assert_covers(fit, truths):
    table = bz.summary(fit).loc[list(truths)]
    np.testing.assert_array_less(abs(table["mean"] - pd.Series(truths)), 3.5 * table["sd"])


def grouped(levels, rows, sd, seed=0):
    """Codes, a predictor that is constant within groups, each row's effect, and a generator."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(levels), rows)
    return g, rng.normal(size=levels)[g], sd * rng.normal(size=levels)[g], rng


@pytest.fixture(scope="module")
def sleep():
    return fitted("reaction ~ days + (1 + days | subject)", bz.datasets.load("sleepstudy"))


def test_sleepstudy_is_close_to_lme4(sleep):
    """Its REML estimates. With 18 subjects, a posterior's mean sd lies above them."""
    lme4 = {"intercept": 251.405, "beta[days]": 10.467, "sigma": 25.592}
    spreads = {"subject_sd[intercept]": 24.741, "subject_sd[days]": 5.922}
    spreads["subject_corr[intercept, days]"] = 0.066
    table = bz.summary(sleep[1])
    assert set(table.index) == {*lme4, *spreads}
    gaps = abs(table["mean"] - pd.Series(lme4 | spreads)) / table["sd"]
    assert gaps[list(lme4)].max() < 0.25
    assert gaps[list(spreads)].max() < 0.75


def test_the_origin_and_units_of_a_slope_change_no_conclusion(sleep):
    data = bz.datasets.load("sleepstudy").assign(second=lambda rows: 1.7e9 + 86400 * rows["days"])
    model, fit = fitted("reaction ~ second + (1 + second | subject)", data)
    ours, theirs = (bz.predict(*each)["f"][..., ::9] for each in ((model, fit), sleep))
    assert_mean(ours - theirs, 0)
    slopes = [each.posterior["subject_sd"].values[..., 1] for each in (fit, sleep[1])]
    assert_mean(86400 * slopes[0] - slopes[1], 0)


def test_predictions_for_known_groups_new_groups_and_the_population(sleep):
    model, fit = sleep
    draws, new = fit.posterior, pd.DataFrame({"days": 9, "subject": [308, 1, 1, 2]})
    line = (draws["intercept"] + 9 * draws["beta"][..., 0]).values
    f = bz.predict(model, fit, new, random_seed=2)["f"].values - line[..., None]
    np.testing.assert_allclose(f[..., 0], draws["subject_effect"].sel(subject=308).values @ [1, 9])
    np.testing.assert_array_equal(f[..., 1], f[..., 2])
    parts = draws["subject_sd"].values * [1, 9]
    sd = np.sqrt(np.einsum("...i,...ij,...j", parts, draws["subject_corr"].values, parts))
    z = f[..., 2:] / sd[..., None]
    assert_mean(np.stack([z[..., 0], z[..., 0] ** 2 - 1, z.prod(axis=-1)], axis=-1), 0)
    population = bz.predict(model, fit, {"days": [9]}, groups=False)["f"].values[..., 0]
    np.testing.assert_allclose(population, line)
    with pytest.raises(TypeError, match="True or False"):
        bz.predict(model, fit, new, groups=[308] * 4)


def test_thinning_the_effects_keeps_every_other_draw_as_it_was(sleep, tmp_path):
    model, whole = sleep
    bz.save(tmp_path / "fit.nc", model, quiet(model, thin_effects=10))
    model, fit = bz.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(fit.posterior["subject_sd"], whole.posterior["subject_sd"])
    np.testing.assert_allclose(bz.predict(model, fit)["f"], bz.predict(model, whole)["f"][:, ::10])


def test_an_sd_of_zero_mixes():
    g, x, _, rng = grouped(200, 10, 0.0)
    _, fit = fitted("y ~ x + (1 | g)", {"y": x + rng.normal(size=len(g)), "x": x, "g": g})
    assert bz.summary(fit).loc["g_sd[intercept]", "ess_bulk"] > 1000
    assert fit.posterior["g_sd"].quantile(0.95) < 0.2


def test_a_far_response_with_groups_that_dwarf_the_noise():
    g, x, u, rng = grouped(40, 5, 1e4)
    y = 1e9 + 3e3 * x + u + rng.normal(size=len(g))
    _, fit = fitted("y ~ x + (1 | g)", {"y": y, "x": x, "g": g})
    assert_covers(fit, {"sigma": 1, "g_sd[intercept]": 1e4, "beta[x]": 3e3, "intercept": 1e9})


def test_terms_that_leave_no_noise_are_reported():
    g, _, u, rng = grouped(10, 5, 1.0)
    x = rng.normal(size=len(g))
    fit = quiet(bz.models.glm("y ~ x + (1 | g)", {"y": x + u, "x": x, "g": g}), draws=200)
    assert "sigma has collapsed" in str(bz.diagnose(fit))


def test_rounding_does_not_collapse_sigma_under_a_smooth_that_can_meet_every_row():
    rng = np.random.default_rng(0)
    for _ in range(4):
        x = rng.uniform(0, 10, 20)
        model = bz.models.glm("y ~ s(x, k=20)", {"x": x, "y": rng.normal(np.sin(x), 0.01)})
        assert 1e-3 < quiet(model, draws=200, chains=2).posterior["sigma"].median() < 0.1


def test_a_prior_on_an_sd_that_the_data_contradict_is_reported():
    data, priors = bz.datasets.load("sleepstudy"), {"subject_sd": pm.HalfNormal.dist(3)}
    fit = quiet(bz.models.glm("reaction ~ days + (1 | subject)", data, priors=priors))
    assert "contradict the prior subject_sd[intercept]" in str(bz.diagnose(fit))


@pytest.fixture
def independent_slopes():
    """A grid over the exact posterior puts the slopes' sd at 1.81, and a mode near zero at e⁻⁶⁸."""
    rng, g, t = np.random.default_rng(0), np.repeat(np.arange(30), 10), np.tile(np.arange(10), 30)
    y = rng.normal(size=30)[g] + 2 * rng.normal(size=30)[g] * (t - 4.5) + rng.normal(size=300)
    with pytest.warns(DataWarning, match=r"center\(year\)"):
        return bz.models.glm("y ~ year + (1 + year || g)", {"y": y, "g": g, "year": 2010 + t})


def test_independent_slopes_far_from_zero_find_the_heavier_mode(independent_slopes):
    assert_mean(quiet(independent_slopes).posterior["g_sd"][..., 1], 1.806, 0.005)


def test_two_modes_that_cannot_be_weighed_are_left_to_r_hat(independent_slopes, monkeypatch):
    monkeypatch.setattr(starts, "_DECISIVE", np.inf)
    fit = quiet(independent_slopes, chains=12, draws=100)
    assert "r_hat" in [finding.kind for finding in bz.diagnose(fit)]


@slow
def test_student_t_takes_one_far_group_for_outliers():
    """Quadrature gives an sd of 0.915. The other mode, near 16, has e⁻²⁷ of the mass."""
    g, rng = np.repeat(np.arange(40), 5), np.random.default_rng(0)
    y = rng.normal(size=40)[g] + rng.standard_t(4, len(g)) + 100 * (g == 0)
    fit = quiet(bz.models.glm("y ~ (1 | g)", {"y": y, "g": g}, family="student_t"))
    assert_mean(fit.posterior["g_sd"], 0.915, 0.005)


@slow
@pytest.mark.parametrize(
    ("family", "levels", "rows", "intercept", "sd"),
    [
        ("bernoulli", 200, 50, -5.0, 0.8),  # About 1% of the outcomes are events.
        ("bernoulli", 300, 2, 0.0, 3.0),
        ("poisson", 600, 1, -0.5, 1.3),
        ("poisson", 60, 4, 15.0, 3.0),
    ],
)
def test_hard_counts_and_outcomes_mix_at_the_default_length(family, levels, rows, intercept, sd):
    g, x, u, rng = grouped(levels, rows, sd)
    eta = intercept + 0.5 * x + u
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(eta))
    _, fit = fitted("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, family=family)
    assert_covers(fit, {"intercept": intercept, "beta[x]": 0.5, "g_sd[intercept]": sd})


def curve_errors(model, fit, data, truth):
    f = bz.predict(model, fit, data)["f"]
    return (f.mean(SAMPLES) - truth).values, f.std(SAMPLES).values


def test_smooths_by_a_factor_and_over_a_cycle_recover_their_curves():
    rng = np.random.default_rng(0)
    x, hour, is_bent = rng.uniform(2000, 2010, 400), rng.uniform(0, 240, 400), np.arange(400) % 2
    truth = np.where(is_bent, 2 + np.sin(x), 0.1 * (x - 2005)) + np.cos(2 * np.pi * hour / 24)
    data = pd.DataFrame({"x": x, "hour": hour, "g": np.array(["line", "wave"])[is_bent]})
    formula = "y ~ s(x, by=g) + s(hour, period=24)"
    model, fit = fitted(formula, data.assign(y=truth + 0.3 * rng.normal(size=400)))
    errors, sds = curve_errors(model, fit, data, truth)
    assert np.mean(abs(errors) < 2 * sds) > 0.85
    assert sds.mean() < 0.1
    line, wave = fit.posterior["s(x, by=g)_sd"].median(SAMPLES)
    assert line < wave / 10
    beyond = pd.DataFrame({"x": [2011, 2012, 2013], "hour": [1, 25, -23], "g": "wave"})
    np.testing.assert_allclose(np.diff(bz.predict(model, fit, beyond)["f"], 2), 0, atol=1e-8)


def test_one_far_x_does_not_flatten_a_smooth():
    rng = np.random.default_rng(1)
    x = np.append(9999, rng.uniform(0, 10, 300))
    model, fit = fitted("y ~ s(x)", {"x": x, "y": np.sin(x) + rng.normal(size=301)})
    errors, sds = curve_errors(model, fit, {"x": x[1:]}, np.sin(x[1:]))
    assert np.mean((errors / sds) ** 2) < 2


def test_too_few_knots_are_reported_and_the_advice_works():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=1000)
    data = {"x": x, "y": np.sin(24 * np.pi * x) + 0.3 * rng.normal(size=1000)}
    assert "k=60" in str(bz.diagnose(quiet(bz.models.glm("y ~ s(x)", data), draws=200)))
    assert_covers(fitted("y ~ s(x, k=60)", data)[1], {"sigma": 0.3})
