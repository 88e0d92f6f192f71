"""`bz.summary` of predictions, of forecasts and of prior draws."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from arviz_base import rc_context
from arviz_stats import summary as arviz_summary
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal

import bayeszoo as bz
from oracles import quiet

X = np.array([0.0, 1, 2, 4, 5, 7])
DAYS = pd.date_range("2024-03-28", periods=6, name="day")
INDEXES = {
    "default": pd.RangeIndex(6),
    "gaps": pd.Index([9, 2, 5, 30, 1, 0], name="id"),
    "duplicates": pd.Index(list("aabbab"), name="obs"),
    "dates": DAYS,
    "zoned": DAYS.tz_localize("Europe/Oslo"),
    "periods": DAYS.to_period(),
    "levels": pd.MultiIndex.from_product([["b", "a"], DAYS[:3]], names=["shop", None]),
}


@cache
def line(index="default"):
    frame = pd.DataFrame({"x": X, "y": 2 * X + [1, -1, 0, 1, -1, 0]}, INDEXES[index])
    model = bz.models.linear_regression(frame[["x"]], frame["y"])
    return model, quiet(model, draws=200, tune=20, chains=2)


def series(index):
    values = np.random.default_rng(0).normal(size=len(index)) + 6 * (np.arange(len(index)) % 8 > 3)
    return pd.DataFrame({"flow": values}, index)


@cache
def markov():
    model = bz.models.hmm(series(pd.date_range("2022-01-31", periods=24, freq="ME")), 2)
    return model, quiet(model, draws=20, tune=20, chains=2)


@pytest.mark.both_stacks
@pytest.mark.parametrize("name", INDEXES)
def test_the_table_is_on_the_rows_own_index(name):
    model, fit = line(name)
    index, mean = INDEXES[name], fit.posterior.mean()
    for rows in (None, pd.DataFrame({"x": X}, index)):
        found = bz.predict(model, fit, rows)
        table = bz.summary(found)
        assert_frame_equal(
            table[[]], pd.DataFrame(index=index), check_column_type=False, check_freq=False
        )
        assert_allclose(table["f_mean"], float(mean["intercept"]) + float(mean["beta"]) * X)
        assert_frame_equal(bz.summary(found.isel(obs=[4, 1])), table.iloc[[4, 1]], check_freq=False)


@pytest.mark.both_stacks
@pytest.mark.parametrize("options", [{}, {"ci_prob": 0.5}], ids=str)
def test_the_statistics_are_those_of_arviz(options):
    found = bz.predict(*line(), random_seed=1)
    table = bz.summary(found, **options)
    theirs = arviz_summary(found, kind="stats", round_to="none", **options)
    assert list(table) == [f"{name}_{column}" for name in "fy" for column in theirs]
    # The versions of ArviZ differ in whether a variance is over n or n − 1.
    assert_allclose(table, np.hstack(np.split(theirs.to_numpy(), 2)), rtol=1 / 400)
    with rc_context({f"stats.{name}": value for name, value in options.items()}):
        assert_frame_equal(bz.summary(found), table)


@pytest.mark.both_stacks
def test_an_hdi_is_the_shortest_interval_in_both_kinds_of_table():
    def shortest(draws):
        ordered = np.sort(draws.values.ravel())
        start = np.argmin(ordered[200:] - ordered[:200])
        return ordered[[start, start + 200]]

    model, fit = line()
    found, options = bz.predict(model, fit), {"ci_prob": 0.5, "ci_kind": "hdi"}
    table = bz.summary(found, **options)
    assert_allclose(table.loc[3, ["y_hdi50_lb", "y_hdi50_ub"]], shortest(found["y"][..., 3]))
    ends, expected = ["hdi50_lb", "hdi50_ub"], shortest(fit.posterior["sigma"])
    assert_allclose(bz.summary(fit, **options).loc["sigma", ends], expected)
    assert_allclose(bz.summary(fit, fmt="long", **options).loc[ends, "sigma"], expected)


def test_variables_can_be_chosen_and_rounded():
    table = bz.summary(found := bz.predict(*line())).filter(regex="^y")
    for part in (bz.summary(found, ["y"]), bz.summary(found, "~f"), bz.summary(found["y"])):
        assert_frame_equal(part, table)
    assert_frame_equal(bz.summary(found, "y", round_to=1), table.round(1))


def test_each_class_has_its_columns():
    model = bz.models.logistic_regression(X, ["no", "no", "yes", "no", "yes", "yes"])
    found = bz.predict(model, quiet(model, "gibbs", draws=20, tune=20))
    table, yes = bz.summary(found), found["probability"].sel({"class": "yes"})
    assert_allclose(table["probability_yes_mean"], yes.mean(("chain", "draw")))
    assert_allclose(table["probability_no_eti89_lb"], 1 - table["probability_yes_eti89_ub"])


def test_a_path_is_not_averaged():
    table = bz.summary(found := bz.predict(*markov()))
    assert_array_equal(table["best_path"], found["best_path"], strict=True)
    assert_allclose(table["smoothed_1_mean"], found["smoothed"][..., 1].mean(("chain", "draw")))


def test_a_forecast_has_its_own_dates():
    table = bz.summary(found := bz.predict(*markov(), horizon=2))
    assert list(table.index) == list(pd.to_datetime(["2024-01-31", "2024-02-29"]))
    assert_allclose(table["forecast_flow_sd"], found["forecast"].std(("chain", "draw"))[:, 0])
    assert len(bz.summary(found, ["smoothed"])) == 24
    with pytest.raises(ValueError, match="separate calls"):
        bz.summary(found, ["smoothed", "forecast"])


@pytest.mark.parametrize("name", ["dates", "zoned", "periods", "years", "gaps", "default"])
def test_a_forecast_continues_an_even_index_and_else_counts_steps(name, tmp_path):
    index = (INDEXES | {"years": pd.Index(range(1990, 2020, 5), name="year")})[name]
    found = bz.predict(*markov(), series(index[:4]), horizon=2)
    expected = pd.Index([1, 2], name="horizon") if name in ("gaps", "default") else index[4:]
    table = bz.summary(found)
    assert table.index.equals(expected) and table.index.name == expected.name
    found["forecast"].to_netcdf(tmp_path / "forecast.nc", engine="h5netcdf")


def test_each_sequence_is_forecast_from_its_own_end():
    rows = series(DAYS[:4].append(DAYS[:3]))
    table = bz.summary(found := bz.predict(*markov(), rows, sequences=list("zzzzaaa"), horizon=2))
    expected = [list("zzaa"), DAYS[[4, 5, 3, 4]]]
    assert_index_equal(table.index, pd.MultiIndex.from_arrays(expected, names=["sequence", "day"]))
    means = found["forecast"].sel(sequence="a").mean(("chain", "draw"))
    assert_allclose(table.loc["a", "forecast_flow_mean"], means[:, 0])


def test_what_cannot_be_summarised_is_refused():
    model, fit = line()
    found = bz.predict(model, fit)
    for call, error, message in [
        (lambda: bz.summary(found, ["g"]), ValueError, "no 'g'. They have f, y"),
        (lambda: bz.summary(found, kind="all"), TypeError, "not kind"),
        (lambda: bz.summary(found, ci_prob=89), ValueError, "between 0 and 1"),
        (lambda: bz.summary(found.mean(("chain", "draw"))), ValueError, "no draws"),
        (lambda: bz.summary(found.isel(obs=0)), ValueError, r"obs=\[0\]"),
        (lambda: bz.summary(found["f"].astype(str)), ValueError, "labels"),
        (lambda: bz.summary(fit.posterior["beta"]), TypeError, "whole fit"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.both_stacks
def test_prior_draws_have_no_convergence_columns():
    model = bz.models.beta_bernoulli([1, 1, 1, 1], a=2, b=6)
    prior = bz.simulate(model, draws=2000, random_seed=1)
    table = bz.summary(prior)
    assert list(table) == ["mean", "sd", "eti89_lb", "eti89_ub"]
    assert abs(table.loc["theta", "mean"] - 0.25) < 4 * table.loc["theta", "sd"] / np.sqrt(2000)
    assert_allclose(
        bz.summary(bz.predict(model, prior))["probability_1_mean"], table["mean"].item()
    )
