"""Group terms: their codes, their densities, their priors and the data that they refuse."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.graph import clone_replace
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.sampling.simulation import Joint
from bayeszoo.models import ZooModel, glm
from bayeszoo.models.regression.multilevel.correlation import Vine, block_lkj
from bayeszoo.models.regression.multilevel.distributions import NonCentred, correlated_effects
from bayeszoo.models.saving.digest import differing_parts, digest_of
from bayeszoo.models.saving.json_form import from_json
from bayeszoo.models.saving.schema import read_spec, write_spec

RNG, ROWS = np.random.default_rng(0), np.arange(60)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=60),
        "x": RNG.normal(3, 2, 60),
        "z": RNG.normal(size=60),
        "g": 300 + ROWS // 10,
        "h": np.array(list("abcd"))[ROWS % 4],
        "kind": RNG.choice(list("uvw"), 60),
        "row": ROWS,
        "w": 1 + ROWS % 3,
    }
)


def value(graph, given=None):
    with np.errstate(all="ignore"):
        return graph.eval(given, mode="FAST_COMPILE", on_unused_input="ignore")


def group(formula, data=DATA, **options):
    return glm(formula, data, **options).spec.groups[0]


def scales(term):
    return [float(prior.params["sigma"]) for prior in term.sds]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("0 + (1 | g)", {"g": {"intercept": 0}}),
        ("(x | g) + x", {"g": {"intercept": 0, "x": 0}}),
        ("(1 + x + z || g)", {"g": {"intercept": 0, "x": 1, "z": 2}}),
        ("(0 + z | g) + (x | g)", {"g": {"intercept": 0, "x": 0, "z": 1}}),
        ("(1 | g/kind)", {"g": {"intercept": 0}, "g:kind": {"intercept": 0}}),
        ("(1 | g:h) + (0 + scale(x) | h:g)", {"g:h": {"intercept": 0, "scale(x)": 1}}),
        ("h + (0 + kind | h)", {"h": {"kind=u": 0, "kind=v": 0, "kind=w": 0}}),
    ],
)
def test_terms_on_the_same_columns_make_one_factor(right, expected):
    groups = glm(f"y ~ {right}", DATA).spec.groups
    assert {g.name: dict(zip(g.terms, g.blocks, strict=True)) for g in groups} == expected


def test_a_dot_leaves_out_grouping_and_smoothed_columns():
    model = glm("y ~ . + (1 | g) + s(exp(z))", DATA[["y", "x", "z", "g"]])
    assert model.coords["feature"] == ("x", "exp(z)")


def test_a_name_that_is_taken_gives_way():
    data = DATA.rename(columns={"g": "class", "h": "a/b"})
    model = glm("y ~ (1 | class) + (1 | `a/b`)", data)
    assert model.named_vars_to_dims["class_effect"] == ("class_level", "class_term")
    assert model.named_vars_to_dims["a_b_effect"] == ("a_b", "a_b_term")


def test_new_labels_get_new_codes_and_other_spellings_do_not():
    spec = glm("y ~ x + (1 | g) + (1 | g:h)", DATA[DATA.row % 10 < 8].iloc[2:]).spec
    labels = ["301", 301.0, 999, "0301", "999", 301]
    X, _ = spec.rows_to_predict({"x": [0] * 6, "g": labels, "h": list("aaaaaq")}, True)
    alone, crossed = spec.groups
    assert alone.codes_at(X).tolist() == [1, 1, 6, 7, 6, 1]
    known, count = crossed.levels.index("301:a"), len(crossed.levels)
    assert crossed.codes_at(X).tolist() == [known, known, count, count + 1, count, count + 2]
    assert_array_equal(crossed.codes_at(spec.table.X), crossed.codes)
    assert spec.rows_to_predict({"x": 2.0}, False)[0].tolist() == [[2, 0, 0]]
    with pytest.raises(bz.DataError, match="lack the column 'g'"):
        spec.rows_to_predict({"x": 2.0, "h": "a"}, True)


def test_a_date_is_both_a_predictor_and_a_label():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS // 10, "D"))
    spec = glm("y ~ day + (1 | day)", data).spec
    X, _ = spec.rows_to_predict({"day": ["2020-01-03", "2020-02-01"]}, True)
    assert X.tolist() == [[18264, 2], [18293, 6]]


def test_a_missing_label_is_refused_or_dropped():
    data = DATA.assign(g=DATA.g.where(ROWS != 7))
    with pytest.raises(bz.DataError, match=r"'g' has a missing value .* row 7"):
        glm("y ~ (1 | g)", data)
    with pytest.warns(bz.DataWarning, match="Dropped 1 of 60"):
        spec = glm("y ~ (1 | g)", data, missing="drop").spec
    assert list(map(str, spec.groups[0].levels)) == [str(g) for g in range(300, 306)]
    with pytest.raises(bz.DataError, match="missing value"):
        spec.rows_to_predict(data, True)


@pytest.mark.both_stacks
def test_the_density_is_that_of_the_generative_process():
    priors = {"intercept": 0.5, "sigma": 2.0, "g_sd[z]": pm.Exponential.dist(2)}
    model = glm("y ~ (1 + x | g) + (0 + z | g)", DATA, priors=priors)
    sd, effect = np.array([0.7, 0.4, 1.1]), RNG.normal(size=(6, 3))
    corr = np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
    given = dict(zip(model.free_RVs, map(pt.as_tensor, [sd, corr, effect]), strict=True))
    given[model["y"]] = pt.as_tensor(DATA.y.to_numpy())
    T = np.array([[1, -DATA.x.mean(), 0], [0, 1, 0], [0, 0, 1]])
    covariance = T @ (corr * np.outer(sd, sd)) @ T.T
    mean = 0.5 + (effect[DATA.g - 300] * np.c_[np.ones(60), DATA.x, DATA.z]).sum(axis=1)
    widths = np.sqrt(np.mean((DATA.y - 0.5) ** 2)) / np.array([1, DATA.x.std(ddof=0)])
    expected = [
        np.log(2 * stats.t.pdf(sd[:2], 3, scale=widths)).sum() + stats.expon.logpdf(1.1, scale=0.5),
        np.log(0.5),
        stats.multivariate_normal.logpdf(effect, cov=covariance),
        stats.norm.logpdf(DATA.y, mean, 2),
    ]
    for (rv, at), density in zip(given.items(), expected, strict=True):
        others = {other: given[other] for other in given if other is not rv}
        assert_allclose(value(clone_replace(pm.logp(rv, at, warn_rvs=False), others)), density)
    raw = np.sqrt(covariance.diagonal())
    assert_allclose(value(clone_replace(model["g_sd"], given)), raw)
    assert_allclose(value(clone_replace(model["g_corr"], given)), covariance / np.outer(raw, raw))


@pytest.mark.both_stacks
def test_the_lkj_density_and_its_jacobian():
    blocks, u = (0, 0, 0, 1, 2, 2), pt.vector(shape=(4,))
    vine, at = Vine(blocks), np.array([0.3, -0.8, 0.5, 1.2])
    R = value(matrix := vine.backward(u), {u: at})
    assert_allclose(value(vine.forward(pt.as_tensor(R))), at)
    assert not R[:3, 3:].any()
    # Correlation matrices of order 3 fill a volume of π²/2, and those of order 2 a length of 2.
    assert_allclose(value(pm.logp(block_lkj(blocks, 1.0), R)), -np.log(np.pi**2))
    pair = value(pm.logp(block_lkj((0, 0), 2.5), R[4:, 4:]))
    assert_allclose(pair, stats.beta.logpdf(R[5, 4], 2.5, 2.5, -1, 2))
    steps = [value(matrix, {u: at + h}) - value(matrix, {u: at - h}) for h in 1e-6 * np.eye(4)]
    jacobian = np.array(steps)[:, [1, 2, 2, 5], [0, 0, 1, 4]] / 2e-6
    assert_allclose(value(vine.log_jac_det(u), {u: at}), np.linalg.slogdet(jacobian)[1], 1e-6)
    assert value(pm.logp(block_lkj((0, 0, 0), 1.0), np.ones((3, 3)))) == -np.inf


@pytest.mark.both_stacks
def test_lkj_draws_have_beta_marginals():
    R = pm.draw(block_lkj((0, 0, 0, 0), 2.0, (4000,)), random_seed=1, mode="FAST_COMPILE")
    for r in R[:, *np.tril_indices(4, -1)].T:
        assert stats.kstest(r, stats.beta(3, 3, -1, 2).cdf).pvalue > 1e-3


@pytest.mark.both_stacks
def test_correlated_effects_are_standard_normal_to_nuts():
    sd, T = np.array([2.0, 0.5, 1.0]), np.array([[1, -3.0, 1], [0, 1, 0], [0, 0, 1]])
    corr = np.array([[1, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1]])
    rv = correlated_effects(pt.as_tensor(sd), pt.as_tensor(corr), (0, 0, 0), T, (3, 3))
    z, inputs, transform = pt.as_tensor(np.eye(3)), rv.owner.inputs, NonCentred()
    effects = transform.backward(z, *inputs)
    assert_allclose(value(effects.T @ effects), T @ (corr * np.outer(sd, sd)) @ T.T)
    assert_allclose(value(transform.forward(effects, *inputs)), np.eye(3), atol=1e-12)
    density = pm.logp(rv, effects) + transform.log_jac_det(z, *inputs)
    assert_allclose(value(density), stats.norm.logpdf(np.eye(3)).sum(axis=1))


@pytest.mark.both_stacks
def test_each_outcome_has_its_own_effects():
    model = glm("kind ~ (x | g) + (1 | h)", DATA, family="categorical")
    draws = Joint(model).prior(2, np.random.default_rng(0))
    assert model.named_vars_to_dims["g_corr"] == ("outcome", "g_term", "g_term_other")
    assert (draws["g_effect"].shape, draws["h_sd"].shape) == ((2, 2, 6, 2), (2, 2, 1))
    assert (draws["g_corr"][:, 0, 0, 1] != draws["g_corr"][:, 1, 0, 1]).all()


def test_default_priors_follow_origin_and_units_and_count_weights_as_repeats():
    term = group("y ~ (x | g)", weights="w")
    moved = DATA.assign(x=2000 + 10 * DATA.x, y=100 * DATA.y).loc[DATA.index.repeat(DATA.w)]
    other = group("y ~ (x | g)", moved.iloc[::-1])
    assert_allclose(scales(other), np.multiply(scales(term), [100, 10]))
    assert_allclose(other.origin, [0, 2000 + 10 * term.origin[1]])


def test_a_prior_in_raw_terms_turns_centring_off():
    model = glm("y ~ (x | g)", DATA, priors={"g_corr": 2})
    assert [rv.name for rv in model.free_RVs][2:] == ["g_sd", "g_corr", "g_effect"]
    rms, sd = np.sqrt(np.mean(DATA.x**2)), DATA.x.std(ddof=0)
    assert_allclose(
        scales(model.spec.groups[0]), DATA.y.std(ddof=0) * np.array([rms / sd, 1 / rms])
    )
    assert "g_corr ~ LKJ(eta=2), over (intercept, x)" in repr(model)
    assert not group("y ~ (scale(x) | g)").is_centred
    assert scales(group("y ~ (x | g)", priors={"g_sd": pm.HalfNormal.dist([1, 2])})) == [1, 2]


def test_one_row_a_level_needs_known_noise():
    fixed = {"intercept": 0.0, "row_sd": 1.0}
    model = glm("y ~ 1 + (1 | row)", DATA, se="w", priors=fixed)
    assert [rv.name for rv in model.free_RVs] == ["row_effect"]
    assert glm("w ~ (1 | row)", DATA, family="poisson").spec.samplers == ("gibbs",)


@pytest.mark.parametrize(
    ("right", "priors", "message"),
    [
        ("(1 | one)", {}, "one level only"),
        ("(1 | row)", {}, "has one row.*se="),
        ("(1 | twin)", {}, "has one row"),
        ("h + (1 | h)", {}, "already give each level of 'h' an intercept"),
        ("0 + C(g) + (1 | pair)", {}, "already give each level of 'pair'"),
        ("x:h + (x | h)", {}, "a slope on 'x'"),
        ("(one | g)", {}, "constant, as the intercept is"),
        ("(0 + I(0 * x) | g)", {}, "zero in every row"),
        ("(x | g) + (z | g)", {}, "Write 0 +"),
        ("(poly(x, 12) | g)", {}, "13 correlated terms"),
        ("(C(row) || g)", {}, "at most 50 terms"),
        ("(x | g)", {"g_cor": 2}, r"'g_sd', 'g_sd\[intercept\]', 'g_sd\[x\]', 'g_corr'"),
        ("(x | g)", {"g_corr": 0}, "positive number"),
        ("(x | g)", {"g_sd": {"z": 1}}, "no term 'z'"),
        ("(x | g)", {"g_sd[x]": 1}, "all of g_sd is fixed or none"),
        ("(x | g)", {"g_sd": pm.HalfFlat.dist()}, "flat prior on g_sd"),
    ],
)
def test_errors_name_the_cause(right, priors, message):
    data = DATA.assign(one=1.0, twin=-ROWS, pair=ROWS // 20)
    with pytest.raises(bz.DataError, match=message):
        glm(f"y ~ {right}", data, priors=priors)


def test_a_response_that_is_constant_within_levels_is_refused():
    with pytest.raises(bz.DataError, match="same response in all its rows"):
        glm("I(g / 7) ~ (1 | copy)", DATA.assign(copy=DATA.g))


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(y > 0) ~ (1 | row)", "bernoulli", "has one row"),
        ("y ~ (x | pair)", "gaussian", "60 effects for 60 rows"),
        ("y ~ (1 | g) + (1 | copy)", "gaussian", "split the rows in the same way"),
        ("y ~ (copy | g)", "gaussian", "constant within every level"),
    ],
)
def test_warnings_name_the_cause(formula, family, message):
    with pytest.warns(bz.DataWarning, match=message):
        glm(formula, DATA.assign(pair=ROWS // 2, copy=-DATA.g), family=family)


def test_copies_keep_the_terms_and_the_fixed_part_stands_alone():
    model = glm("y ~ x + offset(z) + (x | g) + s(row)", DATA)
    assert [term.kind for term in model.spec.other_terms] == ["offset", "smooth", "group"]
    copy = pickle.loads(pickle.dumps(model))
    assert repr(copy) == repr(ZooModel(model.spec.with_data({"y": -DATA.y}))) == repr(model)
    pm.set_data({"g_code": np.zeros(60, int)}, model=copy)
    assert (copy.is_stale, model.is_stale) == (True, False)
    plain = ZooModel(replace(model.spec, other_terms=model.spec.other_terms[:1]))
    assert [rv.name for rv in plain.free_RVs] == ["sigma", "beta", "intercept"]


def test_a_saved_model_is_the_same_and_other_priors_are_not():
    formula = "y ~ g + s(center(z), by=C(w), period=3) + (I(scale(x) + 1) | g) + (1 | g:h)"
    spec = glm(formula, DATA).spec
    record, arrays = write_spec(spec)
    record = from_json(json.loads(json.dumps(record)), arrays)
    loaded = read_spec(record)
    assert (loaded.describe(), digest_of(loaded)) == (spec.describe(), digest_of(spec))
    X, _ = loaded.rows_to_predict(DATA.iloc[:5], True)
    assert_array_equal(loaded.smooths[0].basis(X), spec.smooths[0].basis(spec.table.X[:5]))
    assert_array_equal(loaded.groups[0].design(X), spec.groups[0].design(spec.table.X[:5]))
    other = glm(formula, DATA, priors={"g:h_sd": pm.HalfNormal.dist(1)}).spec
    assert differing_parts(digest_of(spec), digest_of(other)) == ["groups.1.terms.0.sd"]
