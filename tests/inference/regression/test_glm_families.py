"""Each family's arithmetic, against SciPy's distributions and against its own PyMC model."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from bayeszoo.inference.engines.catalogue import engine_for
from bayeszoo.inference.engines.regression import assembly as assembly_module
from bayeszoo.inference.numerics import elementary
from bayeszoo.models.regression import predictor as predictor_module
from oracles import assert_mean, quiet
from zoo import glm, responses

ROWS = 24
DATA = responses(ROWS)
CUTPOINTS = np.array([-1.0, 0.2, 0.9])


def ordinal(cdf):
    def logpmf(eta, y, cutpoints):
        edges = np.r_[-np.inf, cutpoints, np.inf]
        return np.log(cdf(edges[y + 1] - eta) - cdf(edges[y] - eta))

    return logpmf


# The model, its parameters' values, and the log density of y given η and those.
FAMILIES = {
    "gaussian": ("real", {"se": "se"}, [1.0], lambda e, y, p: stats.norm.logpdf(y, e, DATA["se"])),
    "student_t": ("real", {}, [0.7, 1.3], lambda e, y, p: stats.t.logpdf(y, p[1], e, p[0])),
    "bernoulli": ("yes", {}, [], lambda e, y, p: stats.bernoulli.logpmf(y, special.expit(e))),
    "bernoulli probit": ("yes", {}, [], lambda e, y, p: stats.bernoulli.logpmf(y, special.ndtr(e))),
    "binomial": (
        "successes",
        {"trials": "n"},
        [],
        lambda e, y, p: stats.binom.logpmf(y, DATA["n"], special.expit(e)),
    ),
    "poisson": ("count", {}, [], lambda e, y, p: stats.poisson.logpmf(y, np.exp(e))),
    "negative_binomial": (
        "count",
        {},
        [1.7],
        lambda e, y, p: stats.nbinom.logpmf(y, p[0], p[0] / (p[0] + np.exp(e))),
    ),
    "gamma": (
        "amount",
        {},
        [2.2],
        lambda e, y, p: stats.gamma.logpdf(y, p[0], 0, np.exp(e) / p[0]),
    ),
    "ordinal": ("grade", {}, CUTPOINTS, ordinal(special.expit)),
    "ordinal probit": ("grade", {}, CUTPOINTS, ordinal(special.ndtr)),
}
every = pytest.mark.parametrize("name", FAMILIES)


@cache
def model_of(name, weights="n"):
    response, options, *_ = FAMILIES[name]
    family, _, link = name.partition(" ")
    formula = f"{response} ~ x * z + offset(se)"
    return glm(formula, family, ROWS, link=link or None, weights=weights, **options)()


def assembly_of(model):
    return engine_for(model, "").assembly


@every
def test_value_slope_and_pointwise_match_scipy(name):
    model, (*_, given, logp) = model_of(name), FAMILIES[name]
    family, y, weights = assembly_of(model).family, model.spec.table.y, DATA["n"].to_numpy()
    first, second = np.random.default_rng(0).normal(size=(2, 1, ROWS))
    scales = np.append(given, 1.0)
    other = np.append(1.3 * scales[:-1], 1.0)
    expected = weights * logp(first[0], y, scales[:-1])
    np.testing.assert_allclose(family.pointwise(first, scales), expected, 1e-9)
    if name != "gaussian":  # Its sigma is fixed here.
        change = (weights * logp(second[0], y, other[:-1])).sum() - expected.sum()
        assert family.value(second, other) - family.value(first, scales) == pytest.approx(change)

    rows = np.empty((2, ROWS))
    family.row_values(first, scales, rows[0])
    family.row_values(second, scales, rows[1])
    np.testing.assert_allclose(rows[1] - rows[0], family.pointwise(second, scales) - expected, 1e-8)

    slope, steps = np.empty((1, ROWS)), [logp(first[0] + h, y, scales[:-1]) for h in (1e-4, -1e-4)]
    family.slope(first, scales, slope)
    np.testing.assert_allclose(slope[0], weights * np.subtract(*steps) / 2e-4, 1e-5, 1e-7)
    family = family._replace(observes_curvature=True) if name == "student_t" else family
    bend = (2 * expected - weights * np.add(*steps)) / 1e-8
    np.testing.assert_allclose(family.curvature(first, scales)[0, 0], bend, 1e-3, 1e-5)


@every
def test_draws_have_the_familys_mean(name):
    family = assembly_of(model_of(name)).family
    scales = np.append([0.7, 5.0] if name == "student_t" else FAMILIES[name][2], 1.0)
    eta = np.broadcast_to(np.linspace(-1, 1, ROWS), (4, 1000, 1, ROWS))
    draws, mean = family.draw(np.random.default_rng(0), eta, scales), family.mean(eta[0, 0], scales)
    assert_mean(draws[..., None] == np.arange(mean.shape[1]) if mean.ndim > 1 else draws, mean)


@pytest.mark.both_stacks
@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "gaussian"])
def test_the_samplers_density_is_pymcs_with_every_constant(name):
    model = model_of(name)
    density = engine_for(model, "").density()
    points = density.initial_point() + 0.3 * np.random.default_rng(0).normal(size=(2, density.dim))
    terms = model.logp(jacobian=False)
    logp = model.compile_fn(terms, inputs=model.value_vars, mode="FAST_COMPILE")

    def flat(point):
        return np.concatenate([np.ravel(v) for v in density.to_draws(point).values()])

    for point, ours in zip(points, density.logp_batch(points), strict=True):
        draws, values = density.to_draws(point), {}
        for rv in model.free_RVs:
            inputs = {other: draws[other.name] for other in model.free_RVs if other is not rv}
            freed = model.rvs_to_transforms[rv].forward(
                rv.type.filter_variable(draws[rv.name]), *rv.owner.inputs
            )
            values[model.rvs_to_values[rv].name] = freed.eval(
                inputs, on_unused_input="ignore", mode="FAST_COMPILE"
            )
        steps = 1e-5 * np.eye(density.dim)
        jacobian = np.linalg.slogdet([(flat(point + h) - flat(point - h)) / 2e-5 for h in steps])[1]
        assert ours == pytest.approx(logp(values) + jacobian, abs=1e-5)


@pytest.mark.parametrize("name", ["gaussian", "negative_binomial", "bernoulli"])
def test_a_design_too_large_to_copy_gives_the_same_posterior(name, monkeypatch):
    method = model_of(name).spec.samplers[-1]
    expected = quiet(model_of(name), method, random_seed=2)
    for module in (assembly_module, predictor_module):
        monkeypatch.setattr(module, "MOST_COPIED", 0)
    monkeypatch.setattr(assembly_module, "_MOST_ROWS_A_BLOCK", 13)
    model = model_of.__wrapped__(name)
    fit = quiet(model, method)
    assert np.shares_memory(fit.constant_data["X"].values, model.spec.predictor.design)
    assert_mean(fit.posterior["beta"] - expected.posterior["beta"], 0)
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(model.initial_point()))


@pytest.mark.parametrize(
    ("ours", "exact", "points"),
    [
        (elementary.log1p_nonnegative, np.log1p, np.geomspace(1e-200, 1e200, 999)),
        (elementary.softplus, lambda x: np.logaddexp(0, x), np.linspace(-600, 600, 999)),
        (lambda z: elementary.log_normal_tails(z)[0], special.log_ndtr, np.linspace(-90, 30, 999)),
        (
            lambda a: elementary.log_rising(a, 3.0),
            lambda a: np.log1p(1 / a) + np.log1p(2 / a),
            np.array([1e-9, 0.3, 7, 1.1e4, 1e5]),
        ),
    ],
)
def test_the_elementary_functions_are_precise(ours, exact, points):
    np.testing.assert_allclose([ours(x) for x in points], exact(points), 1e-10)


def test_a_huge_dispersion_is_the_poisson_limit():
    eta = np.random.default_rng(0).normal(size=(2, 1, ROWS))
    changes = [
        np.subtract(*(assembly_of(model_of(name)).family.value(e, np.array([1e30])) for e in eta))
        for name in ("poisson", "negative_binomial")
    ]
    assert changes[1] == pytest.approx(changes[0], rel=1e-9)
