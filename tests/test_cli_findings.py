"""Effects, misfit, the model's own rows and forecasts on the command line."""

import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeszoo as bz
from bayeszoo.commands import running
from bayeszoo.inference.fits import lazy

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=60).round(2), "colour": ["red", "blue"] * 30})
DATA["y"] = (9 + 2 * DATA["x"] + (DATA["colour"] == "red") + RNG.normal(size=60) / 2).round(2)
STEPS = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=24, freq="7D"), "site": "b"})
STEPS["flow"] = (np.repeat([0, 9, 0, 9], 6) + RNG.normal(size=24)).round(2)
SHORT = "--seed 1 --draws 100 --tune 50 --chains 2 --out fit.nc"
GLM = f"fit glm data.csv --formula 'y ~ x + colour' {SHORT}"


@pytest.fixture
def run(run_on):
    def invoke(command, table=DATA, exit_code=0):
        result = run_on(shlex.split(command), table.to_csv(index=False))
        assert result.exit_code == exit_code, result.output
        return result

    return invoke


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout), index_col=0)


def test_effects_are_printed_and_passed_to_the_report(run, monkeypatch):
    given = {}
    monkeypatch.setattr(running, "report", lambda *_, **options: given.update(options))
    result = run(f"{GLM} --effects 'colour, x' --scale ratio --report fit.html")
    for name, passed in zip(["colour", "x"], given["effects"], strict=True):
        expected = bz.effects(*bz.load("fit.nc"), name, scale="ratio")
        assert expected.sentences[0] in result.stdout
        pd.testing.assert_frame_equal(passed.table, expected.table)
    assert given["source"] == "data.csv" and not given["assessment"].findings
    assert "no misfit" in result.stderr


def test_effects_join_the_json_table(run):
    found = json.loads(run(f"{GLM} --effects x --json").stdout)
    assert found["effect[x]"]["mean"] == pytest.approx(found["beta[x]"]["mean"])


def test_the_json_table_keeps_each_predictors_effect_on_each_class(run):
    table = DATA[["x", "y"]].assign(kind=list("abc") * 20)
    found = json.loads(
        run(f"fit gda data.csv --target kind {SHORT} --effects x,y --json", table).stdout
    )
    for name in "xy":
        expected = bz.effects(*bz.load("fit.nc"), name).table["mean"]
        assert_allclose([found[f"effect[{name}, {kind}]"]["mean"] for kind in "abc"], expected)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{GLM} --effects x,color", "'color', but the predictors are 'x', 'colour'"),
        (f"{GLM} --effects y", "'y', but the predictors"),
        (f"{GLM} --scale ratio", "needs --effects"),
        (f"{GLM} --effects x --scale odds_ratio", "Only a probability has odds"),
        ("fit gmm data.csv --k 2 --columns x --effects x", "a model of a response"),
    ],
)
def test_bad_effects_are_refused_before_sampling(run, monkeypatch, command, message):
    monkeypatch.setattr(running, "sample", None)
    assert message in run(command, exit_code=2).stderr


def test_a_misfit_gets_a_warning(run):
    result = run(GLM, DATA.assign(y=DATA["y"] + 3 * DATA["x"] ** 2))
    assert "Warning: The residuals follow a curve along x" in result.stderr
    assert "no misfit" not in result.stderr


def test_without_a_file_the_fitted_rows_are_predicted(run, monkeypatch):
    run(f"{GLM} --drop-missing", DATA.assign(y=DATA["y"].mask(DATA.index == 1)))
    whole = table_of(run("predict fit.nc data.csv"))
    draws = bz.predict(*bz.load("fit.nc"), DATA, random_seed=0)["y"].values.reshape(200, 60)
    assert list(whole)[:8] == [f"{v}_{s}" for v in "fy" for s in ("mean", "sd", "5%", "95%")]
    shared = bz.summary(bz.predict(*bz.load("fit.nc"), DATA, random_seed=0)).filter(like="eti")
    assert list(whole)[8:] == list(shared)
    assert_allclose(whole[list(shared)], shared)
    assert_allclose(whole[["y_5%", "y_95%"]].T, np.quantile(draws, [0.05, 0.95], axis=0))
    monkeypatch.setattr(lazy, "_VALUES_A_BLOCK", 5000)
    own = table_of(run("predict fit.nc"))
    pd.testing.assert_frame_equal(own.filter(like="f_"), whole.filter(like="f_").drop(2))
    assert "hidden Markov" in run("predict fit.nc --horizon 2", exit_code=2).stderr


@pytest.mark.slow
def test_a_forecast_of_an_hmm_starts_from_the_last_row_of_each_sequence(run):
    panel = pd.concat([STEPS, STEPS[:18].assign(site="a")])
    run(f"fit hmm data.csv --k 2 --sequences site {SHORT}", panel)
    found = table_of(run("predict fit.nc --horizon 2"))
    assert found.index.name == "horizon" and list(found.index) == [1, 2, 1, 2]
    assert list(found["site"]) == list("bbaa")
    assert list(found["day"]) == ["2024-06-17", "2024-06-24", "2024-05-06", "2024-05-13"]
    assert found["forecast[flow]_mean"].iloc[0] > 4.5 > found["forecast[flow]_mean"].iloc[2]
    for flag in ("--horizon 2", ""):
        own, read = (run(f"predict fit.nc {file} {flag}", panel) for file in ("", "data.csv"))
        assert own.stdout == read.stdout
    undated = table_of(run("predict fit.nc data.csv --horizon 1", panel.drop(columns="day")))
    assert list(undated)[:2] == ["site", "forecast[flow]_mean"]
    assert "needs FILE" in run("predict fit.nc --sequences site", exit_code=2).stderr


@pytest.mark.slow
def test_a_forecast_of_an_hmm_with_one_sequence(run):
    run(f"fit hmm data.csv --k 2 --columns flow {SHORT}", STEPS)
    assert run("predict fit.nc --horizon 1").stdout.startswith("horizon,day,forecast[flow]_mean,")
    undated = run("predict fit.nc data.csv --horizon 1", STEPS[["flow"]])
    assert undated.stdout.startswith("horizon,forecast[flow]_mean,")
