"""The multilevel samplers against posteriors that are written out and integrated here."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.engines.catalogue import engine_for
from bayeszoo.inference.engines.regression.multilevel import covariances, partition
from oracles import assert_matches_density, assert_mean, quiet

slow = pytest.mark.slow
SD, NORMAL = pm.LogNormal.dist(-0.3, 0.5), pm.Normal.dist(0, 1)


def glm(*arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return bz.models.glm(*arguments, **options)


def flat(fit, *names):
    arrays = [fit.posterior[name].values for name in names]
    return np.concatenate([each.reshape(*each.shape[:2], -1) for each in arrays], axis=-1)


def log_sd_prior(logs):
    return stats.norm.logpdf(logs, -0.3, 0.5).sum(axis=-1)


def kernel_of(model):
    return engine_for(model, "a test").kernel("gibbs", np.random.default_rng(0))


@pytest.fixture
def no_small_factors(monkeypatch):
    monkeypatch.setattr(partition, "_LEAST_WORK", 0)
    monkeypatch.setattr(partition, "_WORK_A_ROW", 0)


def schools(rows):
    """Pupils and teachers are crossed, and both are nested in schools."""
    rng = np.random.default_rng(0)
    school = np.arange(rows) % 2
    pupil, teacher = (2 * rng.integers(count, size=rows) + school for count in (3, 2))
    x, se = rng.normal(1, 1, rows), rng.uniform(0.5, 1, rows)
    y = np.sin(pupil) + np.cos(teacher) + x * np.sin(3 * pupil) + se * rng.normal(size=rows)
    columns = {"school": school, "pupil": pupil, "teacher": teacher, "x": x, "se": se, "y": y}
    return pd.DataFrame(columns | {"w": 1 + np.arange(rows) % 3 // 2})


@slow
@pytest.mark.parametrize("beta", [NORMAL, pm.StudentT.dist(1e9, sigma=1)])
def test_blocks_that_share_a_parent_give_the_marginal_posterior(no_small_factors, beta):
    """A prior that is Gaussian in all but name takes the Metropolis sampler."""
    data = schools(18)
    priors = dict.fromkeys(["sigma", "pupil_sd", "teacher_sd", "school_sd"], SD)
    priors |= {"intercept": NORMAL, "x": beta, "pupil_corr": 3}
    formula = "y ~ x + (1 + x | pupil) + (1 | teacher) + (1 | school)"
    model = glm(formula, data, priors=priors, weights="w")
    assert kernel_of(model).model.chains == [[0, 2], [1, 2]]
    fit = quiet(model, draws=4000)
    logs = np.log(flat(fit, "sigma", "pupil_sd", "teacher_sd", "school_sd"))
    rows = data.loc[data.index.repeat(data["w"])]
    x, y = rows["x"].values, rows["y"].values
    pupil, teacher, school = (
        np.equal.outer(*[rows[g].values] * 2) for g in data.columns[[1, 2, 0]]
    )
    parts = [
        np.eye(len(x)),
        pupil,
        pupil * np.outer(x, x),
        teacher,
        school,
        pupil * (x + x[:, None]),
    ]

    def logp(points):
        sds, rho = np.exp(points[:, :5].clip(-6, 6)), np.tanh(points[:, 5])
        weights = np.column_stack([sds**2, rho * sds[:, 1] * sds[:, 2]])
        cov = 1 + np.outer(x, x) + np.tensordot(weights, np.array(parts), 1)
        misfit = np.linalg.solve(cov, y[:, None])[..., 0] @ y + np.linalg.slogdet(cov)[1]
        return log_sd_prior(points[:, :5]) + 3 * np.log1p(-(rho**2)) - misfit / 2

    rho = fit.posterior["pupil_corr"].values[..., 0, 1:]
    assert_matches_density(np.concatenate([logs, np.arctanh(rho)], axis=-1), logp, 20_000)


def test_effects_given_fixed_sds_have_the_closed_form(no_small_factors):
    data = schools(30)
    priors = {"intercept": NORMAL, "pupil_sd": [0.8, 0.5], "teacher_sd": 1.5}
    model = glm("y ~ offset(x) + (1 + x || pupil) + (1 | teacher)", data, se="se", priors=priors)
    pupil, teacher = np.eye(6)[data["pupil"]], np.eye(4)[data["teacher"]]
    slopes = np.stack([pupil, pupil * data[["x"]].values], axis=-1).reshape(30, -1)
    Z = np.column_stack([np.ones(30), slopes, teacher]) / data[["se"]].values
    cov = np.linalg.inv(Z.T @ Z + np.diag(np.r_[1, [0.8, 0.5] * 6, [1.5] * 4] ** -2))
    mean = cov @ Z.T @ ((data["y"] - data["x"]) / data["se"])
    draws = flat(quiet(model, draws=4000), "intercept", "pupil_effect", "teacher_effect")
    white = (draws - mean) @ np.linalg.inv(np.linalg.cholesky(cov)).T
    assert_mean(white, 0)
    assert_mean(white**2, 1)


def between(cdf, low, high):
    return np.log(np.maximum(cdf(high) - cdf(low), cdf(-low) - cdf(-high)))


EDGES = np.array([-np.inf, -0.5, 1, np.inf])
# The options, and the log likelihood of y = 1, 2 or 3. The harness has the other families.
LIKELIHOODS = {
    "student_t": ({"sigma": 0.7, "nu": 4}, lambda y, eta: stats.t.logpdf(y, 4, eta, 0.7)),
    "gamma": ({"shape": 2}, lambda y, eta: -2 * (eta + y * np.exp(-eta))),
    "negative_binomial": (
        {"dispersion": 2},
        lambda y, eta: stats.nbinom.logpmf(y, 2, 2 / (2 + np.exp(eta))),
    ),
    "binomial": ({}, lambda y, eta: stats.binom.logpmf(y, 4, special.ndtr(eta))),
    "ordinal": (
        {"cutpoints": EDGES[1:3]},
        lambda y, eta: between(special.ndtr, EDGES[y - 1] - eta, EDGES[y] - eta),
    ),
}


@slow
@pytest.mark.parametrize("family", LIKELIHOODS)
def test_a_familys_posterior_with_a_bounded_slope(family):
    (priors, loglik), g = LIKELIHOODS[family], np.arange(12) % 3
    x, y = np.linspace(-1, 1, 12), np.array([1, 2, 3, 1, 3, 3, 2, 1, 3, 1, 2, 2])
    options = {"binomial": {"trials": "n", "link": "probit"}, "ordinal": {"link": "probit"}}
    priors = priors | {"g_sd": SD, "x": pm.HalfNormal.dist(1)}
    formula = "y ~ x + (1 | g)" if family == "ordinal" else "y ~ 0 + x + (1 | g)"
    data = {"x": x, "y": y, "g": g, "n": [4] * 12}
    model = glm(formula, data, family=family, priors=priors, **options.get(family, {}))
    draws = flat(quiet(model, draws=4000), "beta", "g_sd", "g_effect")
    draws[..., :2] = np.log(draws[..., :2])

    def logp(points):
        (beta, sd), effects = np.exp(points[:, :2].T), points[:, 2:]
        total = loglik(y, beta[:, None] * x + effects[:, g]).sum(axis=1) - beta**2 / 2
        total += stats.norm.logpdf(effects, 0, sd[:, None]).sum(axis=1)
        return total + points[:, 0] + log_sd_prior(points[:, 1:2])

    assert_matches_density(draws, logp, 60_000)


@slow
@pytest.mark.parametrize("classes", [2, 3])
def test_single_outcomes_have_the_posterior_that_the_probit_link_gives_in_closed_form(classes):
    """With one row a level, the effects only widen the latent noise, to √(1 + sd²)."""
    rng = np.random.default_rng(classes)
    x, other = rng.normal(size=150), np.arange(150) % 2
    y = np.digitize(x + 1.5 * rng.normal(size=150), [0.5, 1.5][: classes - 1])
    priors = {"x": NORMAL, "row_sd": pm.LogNormal.dist(0.3, 0.7), "other_sd": SD}
    priors["cutpoints"] = pm.Normal.dist(0, 2)
    data = {"x": x, "y": y, "row": np.arange(150), "other": other}
    formula = "y ~ x + (1 | row) + (1 | other)"
    model = glm(formula, data, family="ordinal", link="probit", priors=priors)
    assert kernel_of(model).sparse == 0
    draws = flat(quiet(model), "row_sd", "other_sd", "beta", "other_effect", "cutpoints")
    draws[..., 2:] /= np.hypot(1, draws[..., :1])
    draws[..., :2] = np.log(draws[..., :2])

    def logp(points):
        k = np.hypot(1, np.exp(points[:, :1]))
        eta = points[:, 2:3] * x + points[:, 3:5][:, other]
        edges = np.pad(points[:, 5:], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        total = between(special.ndtr, edges[:, y] - eta, edges[:, y + 1] - eta).sum(axis=1)
        sds = np.column_stack([k**0, *[np.exp(points[:, 1])] * 2, *[2 * k**0] * (classes - 1)])
        total += stats.norm.logpdf(points[:, 2:], 0, sds / k).sum(axis=1)
        return total + stats.norm.logpdf(points[:, 0], 0.3, 0.7) + log_sd_prior(points[:, 1:2])

    assert_matches_density(draws, logp, 40_000)


@pytest.mark.parametrize("family", ["gaussian", pytest.param("poisson", marks=slow)])
@pytest.mark.parametrize("formula", ["(1 + x | pupil)", "(1 | pupil) + (1 | teacher) + s(x, k=5)"])
def test_draws_depend_neither_on_how_a_run_is_split_nor_on_the_process(
    no_small_factors, formula, family
):
    data = schools(40).assign(y=lambda rows: rows["y"].abs().round())
    priors = {"pupil_sd": pm.Weibull.dist(2, 1)} if family == "poisson" else {}
    kernel = kernel_of(glm(f"y ~ {formula}", data, family=family, priors=priors))

    def run(kernel, lengths):
        state = kernel.start(rng := np.random.default_rng(1), 0)
        return [kernel.advance(state, rng, length) for length in lengths][-1]

    whole, last = run(kernel, [12]), run(pickle.loads(pickle.dumps(kernel)), [5, 1, 6])
    for name, values in whole.items():
        np.testing.assert_array_equal(values[6:], last[name])


def test_a_chain_resumes_at_the_values_that_it_is_given():
    data = schools(60).assign(y=lambda rows: np.round(rows["y"]))
    model = glm("y ~ s(x, k=5) + (1 + x + se | pupil) + (0 + w | pupil)", data)
    kernel, draws = kernel_of(model), quiet(model, draws=1, chains=1).posterior
    values = {name: draws[name].values[0, 0] for name in draws.data_vars}
    position, x = kernel.resume(values, np.random.default_rng(0))
    columns, effects = np.split(x, [kernel.layout.columns], axis=-1)
    kernel.layout.shift_intercepts(effects, -1)
    found = kernel.finish({"scales": position, "columns": columns, "effects": effects}, None)
    assert set(found.posterior) == set(values)
    for name, value in values.items():
        np.testing.assert_allclose(found.posterior[name], value, atol=1e-9)


@given(st.lists(st.floats(-0.99, 0.99), min_size=6, max_size=6))
def test_partial_correlations_make_a_correlation_matrix_and_back(partials):
    factor = covariances.correlation_factor(np.array(partials), 4)
    np.testing.assert_allclose(np.diag(factor @ factor.T), 1)
    found = covariances.partial_correlations(factor @ factor.T)
    np.testing.assert_allclose(found, partials, atol=1e-7)


def test_small_crossed_factors_join_the_dense_part_and_nested_ones_make_a_chain():
    rng = np.random.default_rng(0)
    a, b = rng.integers(600, size=(2, 4000))
    data = {"y": rng.normal(size=4000), "a": a, "b": b, "few": a % 5, "above": a // 3}

    def parts(formula):
        return partition.partition(glm(f"y ~ {formula}", data).spec.groups, 1)

    assert parts("(1 | a) + (1 | b) + (1 | few)") == ([[0], [1]], [2])
    assert parts("(1 | few) + (1 | a)") == ([[1, 0]], [])
    assert parts("(1 | a) + (1 | above) + (1 | b)") == ([[0, 1], [2]], [])
