"""Every (model, method) pair against NUTS, and every model through PyMC's and ArviZ's tools."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from click.testing import CliRunner

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.commands.building import flag
from bayeszoo.diagnostics import assert_agrees, geweke, sbc
from bayeszoo.inference import to_tree
from bayeszoo.inference.engine import ENGINES
from bayeszoo.inference.stacks import IS_PYMC_5
from oracles import quiet
from zoo import CASES, GENERAL, SMALL, built_from, table_for

LONG = bool(os.environ.get("BAYESZOO_LONG"))


# Compiling NUTS takes minutes on PyMC 5, so the quick suite does it for one row.
QUICK_WITH_NUTS = "logistic"


def marks(name, *, with_nuts=False):
    is_quick = name == QUICK_WITH_NUTS if with_nuts else CASES[name].quick
    return [pytest.mark.xdist_group(name), *([] if is_quick else [pytest.mark.slow])]


def methods_to_check(name):
    return [m for m in CASES[name].methods if LONG or m not in CASES[name].long]


cases = pytest.mark.parametrize("name", [pytest.param(n, marks=marks(n)) for n in CASES])
pairs = pytest.mark.parametrize(
    ("name", "method"),
    [
        pytest.param(n, m, marks=marks(n, with_nuts=True))
        for n in CASES
        for m in methods_to_check(n)
    ],
)
own_pairs = pytest.mark.parametrize(
    ("name", "method"),
    [
        pytest.param(n, m, marks=marks(n)[:1] if case.quick else marks(n))
        for n, case in CASES.items()
        for m in case.methods
        if m not in GENERAL
    ],
)


@cache
def built(name):
    return CASES[name].build()


@cache
def checked(name):
    options = {"nuts": CASES[name].nuts}
    return bz.check(built(name), methods_to_check(name), random_seed=1, options=options)


def test_every_method_of_every_family_has_a_row():
    exempt = {"nuts", "variational"}  # An approximation does not claim to agree.
    offered = {(built(n).spec.family, m) for n in CASES for m in {*built(n).methods} - exempt}
    covered = {(built(n).spec.family, m) for n in CASES for m in methods_to_check(n)}
    assert offered == covered
    assert {family for family, _ in covered} == set(ENGINES)


@pairs
def test_agrees_with_nuts(name, method):
    comparison = checked(name).comparisons[method]
    if comparison.verdict == "disagree":
        # The rule raises 1% false alarms by design, too many for a harness of this size. A real
        # bias stands out twice as far in a fresh run of four times the size, which decides.
        again = bz.check(built(name), method, random_seed=2, ess=16_000, max_draws=100_000)
        comparison = again.comparisons[method]
    assert comparison.verdict == "agree", comparison.reason


def test_every_family_with_a_gibbs_sampler_has_a_small_model():
    offered = {built(name).spec.family for name in CASES if "gibbs" in built(name).methods}
    assert offered == {build().spec.family for build in SMALL.values()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "check", "method"),
    [
        *((name, sbc, "gibbs") for name in SMALL),
        # A GP or ICA searches for its modes whenever the data change, which is every step.
        *((name, geweke, "gibbs") for name in SMALL if LONG or not name.startswith(("gp", "ica"))),
        ("dpmm", sbc, "collapsed"),
    ],
)
def test_passes_the_checks_that_simulate(name, check, method):
    def run(seed, size):
        options = {"tune": 100, "draws": 150} if check is sbc else {"steps": 5}
        options |= {"simulations": size * (600 if LONG else 60), "random_seed": seed}
        return check(SMALL[name](), method, progressbar=False, **options)

    result = run(1, 1)
    # As above, a fresh run of four times the size tells a false alarm from a fault.
    assert_agrees(run(2, 4) if result.verdict == "disagree" else result)


@pairs
def test_result_has_the_form_of_nuts_and_serves_arviz(name, method, tmp_path):
    fit, nuts = (checked(name).fits[key] for key in (method, "nuts"))
    ours, theirs = to_tree(fit), to_tree(nuts)
    assert type(fit) is type(nuts)
    # On PyMC 5, a sampler with no statistics to report has no such group.
    optional = {"importance", "sample_stats"} if IS_PYMC_5 else {"importance"}
    assert set(ours.children) - optional == set(theirs.children) - optional
    first = {"chain": 0, "draw": 0}
    if method == "collapsed":  # It stores more components if its clusters outgrow the truncation.
        first |= {dim: slice(theirs["posterior"].sizes[dim]) for dim in ("component", "stick")}
    xr.testing.assert_equal(
        xr.zeros_like(ours["posterior"].to_dataset().isel(first)),
        xr.zeros_like(theirs["posterior"].to_dataset().isel(first)),
    )
    assert ours["posterior"].attrs["method"] == method
    assert np.isfinite(bz.summary(fit.isel(draw=slice(200)))["mean"]).all()
    fit.to_netcdf(tmp_path / "fit.nc")
    assert az.from_netcdf(tmp_path / "fit.nc").posterior.equals(fit.posterior)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=marks(n, with_nuts=True)) for n in CASES if methods_to_check(n)]
)
def test_the_default_fit_has_the_variables_of_nuts(name):
    fit, nuts = quiet(built(name), draws=100), checked(name).fits["nuts"]
    assert set(fit.posterior.data_vars) == set(nuts.posterior.data_vars)


@own_pairs
def test_a_seed_fixes_the_draws_however_chains_are_run(name, method):
    def run(**options):
        fit = quiet(built(name), method, draws=60, tune=20, chains=2, **options)
        return to_tree(fit)["posterior"].to_dataset()

    first = run(cores=1)
    xr.testing.assert_equal(first, run(cores=2))
    with ThreadPoolExecutor(2) as executor:
        xr.testing.assert_equal(first, run(executor=executor))
    assert not first.equals(run(random_seed=2))


@cases
def test_pymc_and_arviz_work_on_our_model_and_fit(name):
    model = built(name)
    fit = quiet(model, draws=100)
    # PyTensor's default compiler is slow, so it gets every row in the long run alone.
    mode = {} if LONG or CASES[name].quick else {"mode": "FAST_COMPILE"}

    def run(tool, *arguments, **options):
        return tool(*arguments, model=model, compile_kwargs=mode.copy(), **options)

    assert "digraph" in pm.model_to_graphviz(model).source
    prior = run(pm.sample_prior_predictive, 20, random_seed=1)
    predictive = run(pm.sample_posterior_predictive, fit, random_seed=1, progressbar=False)
    run(pm.compute_log_likelihood, fit, progressbar=False)
    for observed in model.observed_RVs:
        shape = fit.observed_data[observed.name].shape
        assert prior.prior_predictive[observed.name].shape == (1, 20, *shape)
        assert predictive.posterior_predictive[observed.name].shape == (4, 100, *shape)
        assert np.isfinite(fit.log_likelihood[observed.name]).all()
        assert np.isfinite(az.loo(fit, var_name=observed.name).se)
    assert len(az.summary(fit))
    assert not model.is_stale


@pytest.mark.parametrize("name", CASES)
def test_a_saved_fit_comes_back_whole_and_predicts_alike(name, tmp_path):
    model = built(name)
    fit = quiet(model, draws=10, tune=10, chains=2)
    again, refit = bz.load(bz.save(tmp_path / "fit.nc", model, fit))
    assert repr(again) == repr(model)
    assert type(refit) is type(fit)
    for group, node in to_tree(fit).children.items():
        xr.testing.assert_identical(to_tree(refit)[group].to_dataset(), node.to_dataset())
    xr.testing.assert_identical(
        bz.predict(again, refit, random_seed=1), bz.predict(model, fit, random_seed=1)
    )
    assert az.from_netcdf(tmp_path / "fit.nc").posterior.equals(fit.posterior)


@pytest.mark.parametrize("family", sorted(ENGINES))
def test_from_a_file_to_a_saved_fit_to_predictions(family, tmp_path):
    frame, roles = table_for(family)
    data, saved, out = (str(tmp_path / name) for name in ("data.csv", "fit.nc", "out.csv"))
    frame.to_csv(data, index=False)
    flags = [part for role, value in roles.items() for part in (flag(role), str(value))]
    for command in (
        [
            "fit",
            family,
            data,
            *flags,
            "--draws",
            "20",
            "--tune",
            "20",
            "--seed",
            "1",
            "--out",
            saved,
        ],
        ["predict", saved, data, "--out", out],
    ):
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 0, result.output
    predictions = pd.read_csv(out, index_col="row")
    assert len(predictions) == len(frame)
    assert predictions.notna().all(axis=None)
    direct = quiet(built_from(family, frame), draws=20, tune=20)
    xr.testing.assert_allclose(
        *(to_tree(f)["posterior"].to_dataset() for f in (bz.load(saved)[1], direct))
    )


@pytest.mark.parametrize("family", sorted(ENGINES))
@pytest.mark.filterwarnings("ignore::bayeszoo.SamplingWarning")
def test_a_fit_and_its_summary_compile_no_pytensor_function(family, monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("A PyTensor function was compiled.")

    monkeypatch.setattr(type(pytensor.function([], []).maker), "__init__", refuse)
    model = built_from(family, table_for(family)[0])
    method = "gibbs" if "gibbs" in model.methods else "exact"
    assert len(bz.summary(bz.sample(model, method, draws=20, tune=20, random_seed=1)))


@pytest.mark.parametrize("name", ["linear", "logistic", "gp", "gmm"])
def test_predictions_too_large_for_memory_are_refused(name, monkeypatch):
    fit = quiet(built(name), draws=200)
    monkeypatch.setenv("BAYESZOO_MEMORY_GB", "0.0001")
    with pytest.raises(MemoryError, match="redictions"):
        bz.predict(built(name), fit)


@pytest.mark.parametrize("name", CASES)
def test_predicts_and_plots(name):
    model = built(name)
    fit = quiet(model, draws=50, tune=20, chains=2)
    for values in (
        bz.predict(model, fit, random_seed=1).drop_vars("best_path", errors="ignore").values()
    ):
        assert values.dims[:3] == ("chain", "draw", "obs")
        assert np.isfinite(values).all()
    figure = bz.plot(model, fit)
    figure.canvas.draw()
    assert all(ax.has_data() for ax in figure.axes)
    assert not model.is_stale
