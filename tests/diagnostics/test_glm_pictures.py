"""What `bz.plot` draws for a glm."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from scipy.special import expit

import bayeszoo as bz

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.SamplingWarning")


def _data(n=90):
    rng = np.random.default_rng(0)
    x, t, g = np.geomspace(0.01, 30, n), rng.uniform(1, 50, n), np.resize(["a", "_b", "$c^$"], n)
    trials, eta = np.arange(n) % 20, np.log(x) / 2
    return pd.DataFrame(
        {
            "x": x, "z": rng.normal(50, 5, n), "g": g, "t": t, "n": trials, "w": np.arange(n) % 4,
            "flag": np.arange(n) % 2, "y": eta + 2 * (g == "a") + rng.normal(0, 0.2, n),
            "count": rng.poisson(t * np.exp(eta)), "wins": rng.binomial(trials, expit(eta)),
            "grade": np.digitize(eta + rng.logistic(size=n), [-1, 0.5]),
        }
    )  # fmt: skip


DATA = _data()


def fitted(formula, data=DATA, **options):
    model = bz.models.glm(formula, data, **options)
    method = "independence_mh" if "family" in options else "gibbs"
    return model, bz.sample(model, method, draws=150, chains=2, random_seed=1, progressbar=False)


def drawn(formula, data=DATA, **options):
    model, fit = fitted(formula, data, **options)
    return bz.plot(model, fit, figure=Figure()).axes, fit.posterior


def points(ax):
    return np.vstack([c.get_offsets() for c in ax.collections if isinstance(c, PathCollection)])


def marked(ax, marker):
    return [line.get_xydata() for line in ax.lines if line.get_marker() == marker]


def line_of(posterior, x):
    eta = posterior["intercept"].values[..., None] + posterior["beta"].values * x
    return np.median(eta, axis=(0, 1))


def test_a_curve_stays_within_the_data_and_on_the_responses_scale():
    (ax,), posterior = drawn("log(t) ~ log(x)")
    x, y = ax.lines[0].get_data()
    assert (x[0], x[-1]) == (DATA.x.min(), DATA.x.max())
    np.testing.assert_allclose(y, line_of(posterior, np.log(x)))
    np.testing.assert_allclose(points(ax)[:, 1], np.log(DATA.t))
    assert (ax.get_ylabel(), ax.get_xscale()) == ("log(t)", "log")


def test_a_formula_that_is_undefined_between_rows_is_drawn_at_them():
    data = DATA.assign(u=(1 + DATA.x) * (2 * DATA.flag - 1))
    (ax,), _ = drawn("y ~ sqrt(u**2 - 1)", data)
    assert set(ax.lines[0].get_xdata()) == set(data.u)


@pytest.mark.parametrize(
    ("formula", "options", "label", "seen", "inverse"),
    [
        ("y ~ log(x) + offset(z)", {}, "y − offset(z)", DATA.y - DATA.z, np.asarray),
        ("y ~ log(x)", {"se": "t"}, "y", DATA.y, np.asarray),
        (
            "count ~ log(x) + offset(log(t))",
            {"family": "poisson"},
            "count per unit of t",
            DATA["count"] / DATA.t,
            np.exp,
        ),
        (
            "wins ~ log(x)",
            {"family": "binomial", "trials": "n"},
            "wins / n",
            (DATA.wins / DATA.n).dropna(),
            expit,
        ),
    ],
)
def test_rows_and_curve_share_a_scale(formula, options, label, seen, inverse):
    (ax,), posterior = drawn(formula, **options)
    x, y = ax.lines[0].get_data()
    assert ax.get_ylabel() == label
    np.testing.assert_allclose(points(ax)[:, 1], seen)
    np.testing.assert_allclose(y, inverse(line_of(posterior, np.log(x))), rtol=0.01)
    assert ("Paler bands" in ax.figure.get_supxlabel()) == (not options)


def test_an_offset_on_the_log_odds_is_left_in():
    (_, ax), _ = drawn("wins ~ log(x) + offset(flag)", family="binomial", trials="n")
    assert ax.get_xlabel() == "fitted wins / n"
    assert 0 <= points(ax).min() < points(ax).max() <= 1


def test_an_exposure_too_large_to_hold_is_left_in():
    (_, ax), _ = drawn("count ~ log(x) + offset(log(t) + 800)", family="poisson")
    np.testing.assert_allclose(points(ax)[:, 1], DATA["count"])


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ 0 + g", "y ~ C(g, 'a')", "y ~ flag", "y ~ 1"])
def test_each_level_gets_its_weighted_mean(formula):
    (ax,), _ = drawn(formula, weights="w")
    kept = DATA[DATA.w > 0]
    levels = kept[ax.get_xlabel()].astype(str) if ax.get_xlabel() else "all rows"
    weights = [kept.w * (levels == label.get_text()) for label in ax.get_xticklabels()]
    means = [np.average(kept.y, weights=each) for each in weights]
    np.testing.assert_allclose(marked(ax, "o")[0][:, 1], means, atol=0.08)
    assert len(points(ax)) == len(kept)


def test_a_number_by_a_category_gets_a_curve_for_each_level():
    (ax,), _ = drawn("y ~ log(x) * g")
    labels = [text.get_text().strip("\u200b") for text in ax.get_legend().get_texts()]
    at_one = {k: np.interp(1, *line.get_data()) for k, line in zip(labels, ax.lines, strict=True)}
    assert at_one == pytest.approx({"a": 2, "_b": 0, "$c^$": 0}, abs=0.15)


@pytest.mark.parametrize(
    ("formula", "steps"),
    [
        ("y ~ g + flag + z",
         {"g=_b vs $c^$": 1, "g=a vs $c^$": 1, "flag=1 vs 0": 1, "z, per 5": 5}),
        ("y ~ C(g, 'a') + log(x) + t",
         {"g=$c^$ vs a": 1, "g=_b vs a": 1, "x, per doubling": np.log(2), "t, per 20": 20}),
        ("y ~ 0 + g + flag", {"g=$c^$": 1, "g=_b": 1, "g=a": 1, "flag=1 vs 0": 1}),
    ],
)  # fmt: skip
def test_each_coefficient_is_for_the_change_that_its_row_names(formula, steps):
    (ax, _), posterior = drawn(formula)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(steps)
    assert ax.get_xlabel() == "effect on y"
    medians = posterior["beta"].median(("chain", "draw")).values
    np.testing.assert_allclose(marked(ax, "o")[0][:, 0], medians * list(steps.values()))


def test_the_effects_of_products_are_written_out():
    (ax, _), _ = drawn("y ~ x * z")
    written = [float(text.get_text().replace("−", "-")) for text in ax.texts]
    np.testing.assert_allclose(written, marked(ax, "o")[0][:, 0], rtol=0.01)
    assert "what it multiplies is 0" in " ".join(ax.figure.get_supxlabel().split())


def test_classes_are_held_to_their_weighted_shares():
    (ax,), _ = drawn("grade ~ g", family="ordinal", weights="w")
    shares = pd.crosstab(DATA.grade, DATA.g, DATA.w, aggfunc="sum", normalize="columns")
    levels = [label.get_text() for label in ax.get_xticklabels()]
    np.testing.assert_allclose(np.array(marked(ax, "x"))[..., 1], shares[levels])
    np.testing.assert_allclose(np.array(marked(ax, "o"))[..., 1].sum(axis=0), 1, atol=0.05)


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_classes_along_a_number_and_against_many(family):
    axes, _ = drawn("grade ~ log(x) + flag", family=family)
    assert [ax.get_title() for ax in axes] == ["flag = 0", "flag = 1"]
    lowest, _, highest = marked(axes[0], "None")
    assert lowest[0, 1] > 0.5 > lowest[-1, 1]
    assert highest[0, 1] < 0.5 < highest[-1, 1]
    (left, right), _ = drawn("grade ~ log(x) * z", family=family)
    assert len(marked(left, "o")) == (1 if family == "ordinal" else 2)
    assert len(marked(right, "x")) == 3


def test_the_report_draws_a_users_text_as_it_is(tmp_path):
    page = bz.report(tmp_path / "fit.html", *fitted("y ~ g")).read_text(encoding="utf-8")
    assert "data:image/" in page
    assert "g=a" in page
