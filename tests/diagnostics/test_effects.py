"""`bz.effects` against statsmodels, closed forms in the draws, and differences of `bz.predict`."""

import tracemalloc
from datetime import timedelta
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import bayeszoo as bz
from bayeszoo.diagnostics.marginal_effects import averaging, wording
from bayeszoo.diagnostics.marginal_effects.averages import predictors_of
from bayeszoo.inference.chains.stacks import to_tree
from bayeszoo.models import DataError, glm
from zoo import built, responses

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.inference.SamplingWarning")
DATA = responses(60).assign(dummy=np.arange(60) % 4 == 0, room=np.arange(60) % 5)
slow = partial(pytest.param, marks=pytest.mark.slow)


def sampled(model, draws=30):
    fit = bz.sample(model, draws=draws, tune=100, chains=2, random_seed=1, progressbar=False)
    return model, fit


@cache
def fitted(formula, family="gaussian", **options):
    return sampled(glm(formula, DATA, family=family, **options))


def invented(model, draws=20, sd=0.5):
    """Any draws test an identity in the coefficients, and these need no sampler."""
    rng, features = np.random.default_rng(0), list(model.coords["feature"])
    variables = {
        "intercept": (("chain", "draw"), rng.normal(size=(1, draws))),
        "beta": (("chain", "draw", "feature"), rng.normal(0.5, sd, (1, draws, len(features)))),
        "sigma": (("chain", "draw"), np.ones((1, draws))),
    }
    coords = {"chain": [0], "draw": np.arange(draws), "feature": features}
    return model, xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


def beta(fit, feature):
    return fit.posterior["beta"].sel(feature=feature).values


def assert_draws(found, *columns, rtol=1e-6):
    expected = np.dstack(columns)
    np.testing.assert_allclose(found.draws, expected, rtol, rtol * np.abs(expected).mean())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["logit", "probit", "poisson", "mnlogit"])
def test_effects_match_statsmodels_on_large_data(kind):
    rng, rows = np.random.default_rng(3), 12_000
    data = pd.DataFrame({"x": rng.normal(2, 1.5, rows), "d": rng.integers(2, size=rows)})
    eta = (-0.8 + 0.4 * data.x + 0.6 * data.d).to_numpy()
    data["y"] = {
        "logit": 1 * (eta > rng.logistic(size=rows)),
        "probit": 1 * (eta > rng.normal(size=rows)),
        "poisson": rng.poisson(np.exp(eta)),
        "mnlogit": (np.outer(eta, [0, 1, -0.5]) + rng.gumbel(size=(rows, 3))).argmax(axis=1),
    }[kind]
    family = {"poisson": "poisson", "mnlogit": "categorical"}.get(kind, "bernoulli")
    link = "probit" if kind == "probit" else None
    model, fit = sampled(glm("y ~ x + d", data, family=family, link=link), 400)
    reference = getattr(smf, kind)("y ~ x + d", data).fit(disp=0)
    slopes, contrasts = reference.get_margeff(), reference.get_margeff(dummy=True)

    def check(found, mean, se):
        ess = min(float(bz.summary(fit)["ess_bulk"].min()), 800)
        # Four Monte Carlo errors, and a twentieth of an sd for the prior and for skew.
        assert (np.abs(found.table["mean"] - mean) < (4 / np.sqrt(ess) + 0.05) * se).all()
        np.testing.assert_allclose(found.table["sd"], se, rtol=4 / np.sqrt(2 * ess))

    check(bz.effects(model, fit, "x"), slopes.margeff[0], slopes.margeff_se[0])
    check(bz.effects(model, fit, "d"), contrasts.margeff[1], contrasts.margeff_se[1])
    for name in ("x", "d") if kind != "probit" else ():
        ratio, se = np.exp(np.ravel(reference.params.loc[name])), np.ravel(reference.bse.loc[name])
        scale = "ratio" if kind == "poisson" else "odds_ratio"
        check(bz.effects(model, fit, name, scale=scale), ratio, ratio * se)


@pytest.mark.both_stacks
def test_interactions_weights_by_and_at_have_their_closed_forms():
    model, fit = fitted("real ~ x * z + x * level", weights="n")
    x, xz, slopes = beta(fit, "x"), beta(fit, "x:z"), {"a": 0}
    slopes |= {level: beta(fit, f"x:level={level}") for level in "bc"}

    def slope(rows, z=None):
        each = [
            x + xz * (row.z if z is None else z) + slopes[row.level] for row in rows.itertuples()
        ]
        return np.average(each, axis=0, weights=rows.n)

    assert_draws(bz.effects(model, fit, "x"), slope(DATA))
    by_level = bz.effects(model, fit, "x", by="level", at={"z": [-1, 2]})
    assert_draws(by_level, *(slope(rows, z) for _, rows in DATA.groupby("level") for z in (-1, 2)))
    assert by_level.table.index[:3].tolist() == [("a", -1), ("a", 2), ("b", -1)]
    assert list(by_level.table) == list(bz.summary(fit))[:4]
    assert by_level.draws.dims == ("chain", "draw", "effect")

    quartiles = np.quantile(np.repeat(DATA.z, DATA.n), [0.25, 0.5, 0.75], method="inverted_cdf")
    assert_draws(bz.effects(model, fit, "x", by="z"), *(slope(DATA, z) for z in quartiles))
    gaps = [beta(fit, f"level={level}") + 2 * slopes[level] for level in "bc"]
    assert_draws(bz.effects(model, fit, "level", at={"x": 2}), *gaps)
    assert_draws(bz.effects(model, fit, "level", at={"x": 2, "level": "c"}), gaps[1])
    assert_draws(
        bz.effects(model, fit, "level", at={"x": 2}, between=["c", "b"]), np.subtract(*gaps)
    )


@pytest.mark.parametrize(
    ("term", "derivative"),
    [
        ("log(u)", lambda u: 1 / u),
        ("sqrt(u)", lambda u: 0.5 / np.sqrt(u)),
        ("I(1 / u)", lambda u: -1 / u**2),
        ("I(u ** -0.5)", lambda u: -0.5 * u**-1.5),
        ("log(u / (2 - u))", lambda u: 2 / (u * (2 - u))),
        ("exp(-300 * u)", lambda u: -300 * np.exp(-300 * u)),
        ("I((u > 0.5) * (u - 0.5))", lambda u: 1.0 * (u > 0.5)),
    ],
)
def test_slope_is_accurate_at_the_edge_of_a_domain(term, derivative):
    u = np.append(np.geomspace(1e-11, 1, 59), 2 - 1e-7)
    model, fit = invented(glm(f"real ~ {term}", DATA.assign(u=u)))
    assert_draws(bz.effects(model, fit, "u"), beta(fit, term) * derivative(u).mean(), rtol=1e-5)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(-30, 30), st.sampled_from([0.0, -3.0, 1e7]))
def test_slope_follows_the_units_and_ignores_the_origin(power, origin):
    unit = 10.0**power
    data = DATA.assign(x=(DATA.x + origin) * unit)
    model, fit = invented(glm("yes ~ scale(x)", data, family="bernoulli"))
    slope, z = beta(fit, "scale(x)")[..., None], ((DATA.x - DATA.x.mean()) / DATA.x.std()).values
    p = special.expit(fit.posterior["intercept"].values[..., None] + slope * z)
    expected = (p * (1 - p) * slope).mean(axis=-1) / DATA.x.std() / unit
    assert_draws(bz.effects(model, fit, "x"), expected)


def test_number_without_a_slope_is_compared_at_two_values_and_says_why():
    data = DATA.assign(u=np.arange(60.0) // 4)
    for term in ("I(u > 12)", "I(u >= 12.5)", "C(u > 12)"):
        model, fit = invented(glm(f"real ~ {term}", data))
        found = bz.effects(model, fit, "u")
        assert_draws(found, fit.posterior["beta"].values[..., 0])
        assert list(found.table.index) == ["u: 14 vs 0"] and "jumps at u >" in found.sentences[0]
    for term in ("I(u == 3)", "I((u > 2) * (u < 5))"):
        model, fit = invented(glm(f"real ~ {term}", data))
        assert_draws(bz.effects(model, fit, "u"), beta(fit, term))
    model, fit = invented(glm("real ~ sqrt(u)", data))
    found, root = bz.effects(model, fit, "u"), beta(fit, "sqrt(u)")
    assert_draws(found, root * (11**0.5 - 3**0.5))
    assert "no slope where u is 0" in found.sentences[0]
    assert_draws(bz.effects(model, fit, "u", at={"u": 4}), root / 4)
    with pytest.raises(DataError, match="between="):
        bz.effects(model, fit, "u", at={"u": 0})


def test_dummies_codes_and_references_are_categories():
    model, fit = invented(glm("real ~ dummy + C(room, 2) + C(level, 'b')", DATA))
    assert_draws(found := bz.effects(model, fit, "dummy"), beta(fit, "dummy"))
    assert list(found.table.index) == ["dummy: 1 vs 0"]
    assert_draws(bz.effects(model, fit, "room"), *(beta(fit, f"room={k}") for k in (0, 1, 3, 4)))
    assert list(bz.effects(model, fit, "level").table.index) == ["level: a vs b", "level: c vs b"]
    split = bz.effects(model, fit, "room", by="dummy", at={"room": [3]})
    assert_draws(split, beta(fit, "room=3"), beta(fit, "room=3"))


def test_dates_have_a_stated_unit():
    days = pd.date_range("2020-01-01", periods=60, freq="30D", tz="Asia/Tokyo")
    model, fit = invented(glm("real ~ when", DATA.assign(when=days)))
    found, slope = bz.effects(model, fit, "when"), beta(fit, "when")
    assert_draws(found, 365.25 * slope)
    assert list(found.table.index) == ["when, per year"] and "extra year" in found.sentences[0]
    assert_draws(bz.effects(model, fit, "when", per=timedelta(hours=6)), slope / 4)
    assert_draws(bz.effects(model, fit, "when", between=days[[0, 2]]), 60 * slope)
    assert bz.effects(model, fit, "when", at={"when": days[5]}).table.index[0][0] == days[5]


@pytest.mark.parametrize(
    ("formula", "family", "options", "scale"),
    [
        ("count ~ x + level + offset(log(n))", "poisson", {}, "ratio"),
        ("yes ~ x + level", "bernoulli", {}, "odds_ratio"),
        slow("successes ~ x + level", "binomial", {"trials": "n"}, "odds_ratio"),
        slow("grade ~ x + level", "ordinal", {}, "odds_ratio"),
        slow("grade ~ x + level", "categorical", {}, "odds_ratio"),
    ],
)
def test_ratios_are_exp_beta_without_interactions(formula, family, options, scale):
    model, fit = fitted(formula, family, **options)
    repeats = 3 if family == "ordinal" else 1
    found = bz.effects(model, fit, "x", scale=scale, per=2)
    assert_draws(found, *[np.exp(2 * beta(fit, "x"))] * repeats)
    found = bz.effects(model, fit, "level", scale=scale, at={"level": "c"})
    assert_draws(found, *[np.exp(beta(fit, "level=c"))] * repeats)


def test_odds_ratio_survives_probabilities_that_round_to_one():
    model, fit = invented(glm("yes ~ x", DATA.assign(x=DATA.x * 500), family="bernoulli"))
    assert_draws(bz.effects(model, fit, "x", scale="odds_ratio"), np.exp(beta(fit, "x")))


QUICK = ("linear-conjugate", "ridge-levels", "logistic-multiclass", "glm-poisson", "gda")
OTHERS = (
    "glm-bernoulli", "glm-binomial", "glm-gamma", "glm-ordinal", "glm-slopes", "glm-smooth",
    "glm-ordinal-groups", "glm-categorical-groups", "sparse-bernoulli",
)  # fmt: skip


@pytest.mark.parametrize("name", [*QUICK, *map(slow, OTHERS)])
def test_slopes_are_differences_of_predictions(name):
    model, fit = sampled(built(name), 10)
    table, spec = model.spec.table, model.spec
    rows, start = {}, 0
    for column in table.coding.columns:
        block = table.X[:, start : (start := start + len(column.features))]
        codes = block[:, 0] if column.is_group else block @ np.arange(1, block.shape[1] + 1)
        rows[column.name] = np.array(column.levels)[codes.astype(int)] if column.levels else codes
    rows, variable = pd.DataFrame(rows), predictors_of(model)[0]
    trials = rows["n"].values if name == "glm-binomial" else 1
    weights = trials * (np.ones(len(rows)) if name == "gda" else spec.predictor.row_weights)

    def predicted(step):
        found = bz.predict(model, fit, rows.assign(**{variable: rows[variable] + step}))
        if "f" in found:
            return (found["f"].values / trials)[..., None]
        return found["probability"].values[..., int(len(table.classes) == 2) :]

    scales = {"difference": lambda mean: mean}
    if predicted(0).min() > 1e-300:  # Predicted probabilities level off there.
        scales["ratio"] = np.log
    for scale, transform in scales.items():
        slopes = (transform(predicted(1e-5)) - transform(predicted(-1e-5))) / 2e-5
        expected = np.average(slopes, axis=2, weights=weights)
        found = bz.effects(model, fit, variable, scale=scale)
        assert_draws(found, np.exp(expected) if scale == "ratio" else expected, rtol=1e-4)


@pytest.mark.slow
def test_rows_keep_their_groups():
    model, fit = fitted("real ~ x + (1 + x | room)")
    own = beta(fit, "x")[..., None] + fit.posterior["room_effect"].sel(room_term="x").values
    assert_draws(bz.effects(model, fit, "x", by="room"), own)
    assert_draws(bz.effects(model, fit, "x", at={"room": 3}), own[..., 3])
    assert "not new ones" in bz.effects(model, fit, "x").sentences[0]
    with pytest.raises(DataError, match="only tells groups apart"):
        bz.effects(model, fit, "room")


def test_sample_of_rows_finds_the_few_that_carry_the_average(monkeypatch):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"u": rng.lognormal(0, 4, 20_000), "y": rng.integers(2, size=20_000)})
    model, fit = invented(glm("y ~ log(u)", data, family="bernoulli"), 100, sd=0.01)
    fit["posterior"]["intercept"] = 4 + 0.02 * fit.posterior["intercept"]
    monkeypatch.setattr(averaging, "_MOST_ROWS", 2000)
    found, slope = bz.effects(model, fit, "u"), beta(fit, "log(u)")[0, :, None]
    p = special.expit(fit.posterior["intercept"].values.T + slope * np.log(data.u.values))
    exact = (p * (1 - p) * slope / data.u.values).mean(axis=1)
    assert np.abs(found.draws[0, :, 0] - exact).max() < 0.1 * exact.std()


@pytest.mark.slow
def test_memory_does_not_grow_with_rows_times_draws():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=200_000), "y": rng.integers(2, size=200_000)})
    model, fit = invented(glm("y ~ x", data, family="bernoulli"), 1000)
    tracemalloc.start()
    bz.effects(model, fit, "x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6  # One array of all the rows and draws has 1,600 MB.


def test_sentences_say_the_size_the_direction_and_any_doubt():
    model, fit = invented(glm("yes ~ x + level", DATA, family="bernoulli"), 200)
    posterior = fit["posterior"]
    posterior["beta"].loc[{"feature": "x"}] = np.log(np.linspace(1.1, 1.3, 200))
    assert bz.effects(model, fit, "x", scale="odds_ratio", prob=0.6).sentences == [
        "On average, each extra unit of x goes with 1.20 times the odds that yes is True (60% "
        "interval 1.14 to 1.26), other predictors being equal."
    ]
    doubtful = bz.effects(model, fit, "level", by="level", at={"x": 1}).sentences[0]
    assert doubtful.startswith("On average over the rows where level is a, with x set to 1, level ")
    assert "from a fall of" in doubtful and "includes zero" in doubtful
    assert wording.estimate("y", -31.24, -52.6, -10.4, False, 0.89) == (
        "goes with a fall of 31 in y (89% interval 10 to 53)"
    )
    posterior["beta"].loc[{"feature": "x"}] = np.linspace(-12, 12, 200)
    assert "This is the median" in bz.effects(model, fit, "x", scale="odds_ratio").sentences[0]


def test_average_of_a_rise_and_a_fall_is_not_called_no_effect():
    model, fit = invented(glm("real ~ I(u**2)", DATA.assign(u=np.arange(60) - 29.4)), sd=0.01)
    assert "a rise in some rows and a fall in others" in bz.effects(model, fit, "u").sentences[0]
    assert "some rows" not in bz.effects(model, fit, "u", at={"u": 3}).sentences[0]


def test_chains_that_disagree_are_marked():
    model, fit = sampled(glm("real ~ x", DATA), 100)
    assert "disagree" not in repr(bz.effects(model, fit, "x"))
    tree = to_tree(fit).copy(deep=True)
    tree["posterior"]["beta"][0] += 1
    found = bz.effects(model, tree, "x")
    assert (
        "chains disagree" in found.sentences[0] and "disagree" in found.plot().axes[0].get_title()
    )


def test_prior_draws_are_labelled():
    model = glm("real ~ x", DATA)
    prior = bz.simulate(model, draws=20, random_seed=1)
    found = bz.effects(model, prior, "x")
    assert_draws(found, prior.prior["beta"].values)
    assert found.sentences[0].startswith("Under the prior") and "prior" in found.title


@pytest.mark.both_stacks
def test_result_shows_the_users_text_as_text():
    data = DATA.assign(level=DATA.level.map({"a": "$1", "b": "$2 <b>", "c": "_c"}))
    found = bz.effects(
        *invented(glm("count ~ level", data, family="poisson")), "level", scale="ratio"
    )
    assert "<b> vs" not in found._repr_html_() and "$2 &lt;b&gt; vs $1" in found._repr_html_()
    assert "$2 <b> vs $1" in repr(found)
    (ax,) = found.plot().axes
    ax.figure.canvas.draw()
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["$2 <b> vs $1", "_c vs $1"]
    assert ax.get_xscale() == "log" and found.plot(ax) is ax.figure
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, found.table.iloc[:, 2:])


def test_predictors_leave_out_what_has_no_effect():
    formula = "count ~ x + s(z) + offset(log(n)) + (1 + dummy | room)"
    assert set(predictors_of(glm(formula, DATA, family="poisson"))) == {"x", "z", "dummy"}
    assert predictors_of(glm("successes ~ x", DATA, family="binomial", trials="n")) == ["x"]
    assert predictors_of(built("coin")) == predictors_of(object()) == []
    with pytest.raises(TypeError, match="beta_bernoulli model has no response"):
        bz.effects(built("coin"), None, "x")


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("age", {}, "no predictor 'age'. Its columns are 'x', 'level', 'n'"),
        ("x", {"by": "age"}, "no predictor 'age'"),
        ("n", {}, "is an offset"),
        ("x", {"scale": "odds"}, "scale must be"),
        ("x", {"scale": "odds_ratio"}, "Only a probability has odds"),
        ("x", {"at": {"level": "d"}}, "no level 'd'"),
        ("x", {"at": {"n": -1}}, r"log\(n\) is undefined"),
        ("x", {"at": {"x": []}}, "empty or missing"),
        ("x", {"at": {"x": "high"}}, "not a number"),
        ("x", {"at": {"x": range(100), "n": range(1, 100)}}, "9,900 combinations"),
        ("x", {"at": [1]}, "at must map"),
        ("x", {"by": DATA.level}, "must name columns"),
        ("x", {"per": -1}, "positive"),
        ("x", {"per": 1e6, "scale": "ratio"}, "too large"),
        ("x", {"between": 3}, "two different values"),
        ("x", {"prob": 89}, "between 0 and 1"),
        ("level", {"per": 2}, "is a contrast"),
        ("level", {"at": {"level": "a"}}, "only its first level"),
    ],
)
def test_bad_requests_name_their_cause(variable, options, message):
    model, fit = fitted("count ~ x + level + offset(log(n))", "poisson")
    with pytest.raises((ValueError, TypeError), match=message):
        bz.effects(model, fit, variable, **options)


def test_ratios_without_meaning_are_refused():
    with pytest.raises(DataError, match="zero or negative"):
        bz.effects(*invented(glm("real ~ z", DATA)), "z", scale="ratio")
    with pytest.raises(DataError, match="a log already"):
        bz.effects(*invented(glm("log(amount) ~ z", DATA)), "z", scale="ratio")
