"""Formulas, families and priors by name on the command line."""

import io
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayeszoo as bz
from bayeszoo.commands import predicting
from bayeszoo.commands.building import build
from bayeszoo.commands.settings import read_priors
from bayeszoo.commands.source import Source
from bayeszoo.commands.warming import _examples

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=60).round(2), "days": RNG.integers(5, 30, 60)})
DATA = DATA.assign(colour=["red", "blue"] * 30, cyl=[4, 6, 8] * 20)
DATA = DATA.assign(y=RNG.poisson(DATA["days"] * np.exp(0.5 * DATA["x"])))
# Dates and numbers that could be read in two ways, and an identifier.
UNREADABLE = DATA.assign(day="01/02/2024", size="1,250", id=[f"p{j}" for j in range(60)])
SHORT = "--seed 1 --draws 200 --tune 200 --chains 2"


@pytest.fixture
def run(run_on):
    def invoke(command, table=DATA, exit_code=0):
        result = run_on(shlex.split(command), table.to_csv(index=False))
        assert result.exit_code == exit_code, result.output
        return result

    return invoke


def test_counts_with_exposure_are_fitted_saved_and_predicted(run):
    formula = "y ~ center(x) + colour + C(cyl) + offset(log(days))"
    command = f"fit glm data.csv --formula '{formula}' --family poisson {SHORT} --out fit.nc --json"
    table = json.loads(run(f"{command} --prior 'colour=red=Normal(2, 0.001)'", UNREADABLE).stdout)
    assert table["beta[colour=red]"]["mean"] == pytest.approx(2, abs=0.01)

    table = json.loads(run(command, UNREADABLE).stdout)
    assert table["beta[center(x)]"]["mean"] == pytest.approx(0.5, abs=0.1)
    new = DATA.iloc[[1, 1], ::-1].drop(columns="y").assign(days=[10, 20])
    found = pd.read_csv(io.StringIO(run("predict fit.nc data.csv", new).stdout))["f_mean"]
    np.testing.assert_allclose(
        found, bz.predict(*bz.load("fit.nc"), new)["f"].mean(["chain", "draw"])
    )
    assert found[1] == pytest.approx(2 * found[0])
    assert "no column 'days'" in run("predict fit.nc data.csv", new.iloc[:, [0, 1, 3]], 2).stderr
    assert "infinite in row 3" in run("predict fit.nc data.csv", new.assign(days=[1, 0]), 2).stderr


def test_an_intercept_alone_predicts_the_rows_of_any_file(run):
    run(f"fit glm data.csv --formula y~1 {SHORT} --out fit.nc")
    found = pd.read_csv(io.StringIO(run("predict fit.nc data.csv", UNREADABLE[:3]).stdout))
    assert found["f_mean"].tolist() == pytest.approx([DATA["y"].mean()] * 3, rel=0.05)


def test_a_dot_stands_for_the_files_other_columns(tmp_path):
    UNREADABLE.to_csv(path := tmp_path / "data.csv")  # With the rows' labels, under no name.
    options = {"formula": "y ~ . - day - size - id", "weights": "cyl"}
    model, _ = build("glm", Source(path), {}, None, options)
    assert model.coords["feature"] == ("x", "days", "colour=red")


def test_a_remark_in_the_middle_column_may_hold_a_line_break(tmp_path):
    table = DATA.assign(remark="seen\ntwice")[["days", "x", "remark", "y", "cyl"]]
    table.to_csv(path := tmp_path / "data.csv", index=False)
    model, _ = build("glm", Source(path), {}, None, {"formula": "y ~ x"})
    np.testing.assert_array_equal(model.spec.table.y, DATA["y"])


def test_flags_reach_the_factory(run):
    table = DATA.assign(n=DATA["y"] + 9, x=DATA["x"].mask(DATA.index == 3))
    flags = "--family binomial --link probit --trials n --weights cyl --drop-missing"
    said = run(f"fit glm data.csv --formula y~x {flags} {SHORT}", table).stderr
    with pytest.warns(bz.DataWarning):
        model = bz.models.glm(
            "y~x",
            table,
            family="binomial",
            link="probit",
            trials="n",
            weights="cyl",
            missing="drop",
        )
    assert str(model) in said
    assert "sigma" not in run(f"fit glm data.csv --formula y~x --se days {SHORT}").stdout


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("x=Normal(3, 1)", "x"),
        ("x:colour=red=Normal(mu=3, sigma=1)", "x:colour=red"),
        ("I(x==1) = pm.Normal.dist(3, sigma=1) ", "I(x==1)"),
        ("dose=High (new)=Normal(3, 1)", "dose=High (new)"),
        ("cyl=6=3e0", "cyl=6"),
    ],
)
def test_a_priors_name_may_hold_an_equals_sign(text, name):
    ((found, prior),) = read_priors([text])["priors"].items()
    mean = prior if isinstance(prior, float) else prior.owner.inputs[-2].data
    assert (found, mean) == (name, 3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("glm", "glm needs --formula."),
        ("glm --target y", "takes no --target. The formula names"),
        ("glm --formula y~x --columns x", "takes no --columns. The formula names"),
        ("linear_regression --formula y~x", "takes no --formula. Choose its columns"),
        ("linear_regression --target y --family poisson", "takes no --family."),
        ("linear_regression --target y --prior sigma=1", "Give a prior with --set"),
        ("glm --formula y~x --prior horseshoe", "--prior takes NAME=PRIOR"),
        ("glm --formula y~colour --prior colour=red", "Cannot read --prior colour=red."),
        ("glm --formula y~x --prior 'x=Normal(exit(), 1)'", "with plain numbers"),
        ("glm --formula y~x --prior x=1 --prior x=2", "names 'x' twice"),
        ("glm --formula y~x --family poisson --set family=gamma", "and not both"),
        ("glm --formula y~x --family poison", "'poisson'"),
        ("glm --formula y~x --weights day5", "Did you mean 'day"),
        ("glm --formula colour~x --family ordinal", "as in --order low,high."),
        ("glm --formula y~x --family binomial", "--family binomial needs --trials"),
        ("glm --formula y~x --prior z=1", "--prior has the unknown key 'z'"),
        ("glm --formula y~id", "Leave it out of the formula"),
        ("glm --formula y~day", "--date-format"),
        ("glm --formula 'y ~ log(x)'", "log(x) is undefined in row 3, where x is -0.13."),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, words):
    (line,) = run(f"fit {arguments} data.csv", UNREADABLE, 2).stderr.splitlines()
    assert words in line


def test_an_error_in_a_formula_shows_the_place(run):
    assert run("fit glm data.csv --formula 'y ~ x + color'", DATA, 2).stderr.splitlines() == [
        "Error: The data have no column 'color'. Did you mean 'colour'?",
        "    y ~ x + color",
        "            ^^^^^",
    ]


def test_an_ordinal_response_takes_its_order_and_fixed_cutpoints(run):
    table = DATA.assign(grade=pd.cut(DATA["x"], [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]))
    flags = "--family ordinal --order low,mid,high --prior 'cutpoints=[-1, 1]' --json"
    found = json.loads(run(f"fit glm data.csv --formula grade~x {flags} {SHORT}", table).stdout)
    assert list(found) == ["beta[x]"]
    assert found["beta[x]"]["mean"] > 1


def test_the_prior_that_a_warning_suggests_can_be_pasted(run):
    command = f"fit glm data.csv --formula y~x+days {SHORT}"
    said = run(f"{command} --prior 'days=Normal(-5, 0.01)'").stderr
    (advice,) = re.findall(r'--prior "days=[^"]*"', said)
    assert "--prior" not in run(f"{command} {advice}").stderr


def test_list_shows_the_flag_that_glm_needs(run):
    assert "\nglm --formula " in run("list").stdout


@pytest.mark.filterwarnings("ignore::bayeszoo.DataWarning")
def test_warm_has_an_example_of_each_family():
    variables = {variable.name for model in _examples("glm") for variable in model.free_RVs}
    assert {"sigma", "nu", "dispersion", "shape", "cutpoints"} <= variables


def test_grouping_columns_are_read_as_written_at_the_fit_and_for_new_rows(tmp_path, monkeypatch):
    labels = {"id": ["007", "7", "1.1", "1.10", "1,250"] * 12, "room": np.repeat([10, 2, 33], 20)}
    DATA.assign(**labels).to_csv(path := tmp_path / "data.csv", index=False)
    priors = read_priors(["id_sd=HalfNormal(1)", "s(x, by=colour)_sd=HalfNormal(sigma=2)"])
    formula = "y ~ cyl + s(x, by=colour) + (1 | id) + (1 | room) + (1 | cyl)"
    model, _ = build("glm", Source(path), {}, None, {"formula": formula} | priors)
    assert model.coords["id"] == ("007", "1,250", "1.1", "1.10", "7")
    assert model.coords["room"] == (2, 10, 33)
    assert "s(x, by=colour)_sd ~ HalfNormal(sigma=2)" in repr(model)

    def codes(model, fit, rows, **_):
        X, _ = model.spec.rows_to_predict(rows, True)
        return xr.Dataset({term.name: ("obs", term.codes_at(X)) for term in model.spec.groups})

    monkeypatch.setattr(predicting, "predict", codes)
    DATA[:3].assign(id=[7, 8, 8], room=["10", "010", "hall"]).to_csv(path, index=False)
    fit = xr.DataTree.from_dict({"posterior": xr.Dataset(coords={"chain": [0], "draw": [0]})})
    found = predicting.prediction_table(model, fit, Source(path), 0, {}, False)
    assert found.to_dict("list") == {"id": [4, 5, 5], "room": [1, 3, 4], "cyl": [0, 1, 2]}


@pytest.mark.parametrize("fixed", ["x", "1"])
def test_predict_counts_new_groups_and_serves_the_population(run, fixed):
    data = DATA.assign(id=[*"abcdef"] * 10)
    run(f"fit glm data.csv --formula 'y ~ {fixed} + (1 | id)' {SHORT} --out fit.nc", data)
    assert "new groups" not in run("predict fit.nc data.csv", data).stderr
    warning = run("predict fit.nc data.csv", data[:3].assign(id=["a", "z", "z"])).stderr
    assert re.search(r"2 of 3 rows .* new groups.* 'id': 'z' in row 3\.", warning)

    rows = data[:3].drop(columns="id")
    assert "no column 'id'" in run("predict fit.nc data.csv", rows, 2).stderr
    found = pd.read_csv(io.StringIO(run("predict fit.nc data.csv --population", rows).stdout))
    means = bz.load("fit.nc")[1].posterior.mean()
    expected = float(means["intercept"]) + (float(means["beta"]) if fixed == "x" else 0) * rows["x"]
    np.testing.assert_allclose(found["f_mean"], expected)


def test_the_population_needs_a_group_term(run):
    run(f"fit glm data.csv --formula y~x {SHORT} --out fit.nc")
    assert "group term" in run("predict fit.nc data.csv --population", exit_code=2).stderr
