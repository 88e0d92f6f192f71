"""The driver, and what `bz.sample` refuses."""

import _thread
import signal

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayeszoo as bz
from bayeszoo.inference import SamplingError
from bayeszoo.inference.chains import driver
from bayeszoo.inference.chains.stacks import to_tree
from bayeszoo.inference.engines.regression.spectral import SpectralKernel
from oracles import assert_mean, quiet
from zoo import ROWS, built, diabetes

pytestmark = pytest.mark.both_stacks


@pytest.fixture
def model():
    return bz.models.linear_regression(*diabetes())


def posterior(fit):
    return to_tree(fit)["posterior"].to_dataset()


def test_the_recorded_seed_repeats_an_unseeded_run(model):
    first = quiet(model, random_seed=None)
    again = quiet(model, random_seed=first.posterior.attrs["seed"])
    xr.testing.assert_equal(posterior(first), posterior(again))
    assert len(np.unique(first.posterior["sigma"].values[:, 0])) == 4


def test_thinning_keeps_every_third_step(model):
    full, thinned = quiet(model, draws=90), quiet(model, draws=30, thin=3)
    np.testing.assert_array_equal(thinned.posterior["sigma"], full.posterior["sigma"][:, 2::3])


@pytest.mark.parametrize("name", ROWS)
def test_draws_do_not_depend_on_where_the_clock_splits_a_run(name, monkeypatch):
    model = built(name)
    whole = quiet(model, draws=20, tune=12, chains=1)
    monkeypatch.setattr(driver, "_ROUND_SECONDS", 0.0)
    xr.testing.assert_equal(posterior(whole), posterior(quiet(model, draws=20, tune=12, chains=1)))


def test_ctrl_c_returns_the_draws_so_far(model, monkeypatch, request):
    # A process started in the background inherits an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    whole = quiet(model, draws=2000, tune=0)
    advance, calls = SpectralKernel.advance, []

    def interrupted(self, *arguments):
        calls.append(None)
        if len(calls) == 6:
            _thread.interrupt_main()
        return advance(self, *arguments)

    monkeypatch.setattr(SpectralKernel, "advance", interrupted)
    with pytest.warns(bz.SamplingWarning, match="interrupted"):
        part = bz.sample(model, draws=2000, tune=0, cores=1, random_seed=1, progressbar=False)
    kept = part.posterior.sizes["draw"]
    assert 0 < kept < 2000
    np.testing.assert_array_equal(part.posterior["sigma"], whole.posterior["sigma"][:, :kept])


def test_a_long_run_shows_progress_and_auto_names_its_choice(model, monkeypatch, capsys):
    monkeypatch.setattr(driver, "_QUIET_SECONDS", 0.0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    quiet(model, progressbar=True)
    shown = capsys.readouterr()
    assert "method='gibbs'" in shown.err
    assert "100%" in shown.err
    assert not shown.out


def test_a_gibbs_fit_compiles_no_pytensor_function(monkeypatch):
    from pytensor.compile import Function

    monkeypatch.setattr(Function, "__init__", lambda *_, **__: pytest.fail("compiled"))
    model = bz.models.linear_regression(*diabetes())
    assert len(bz.summary(bz.sample(model, random_seed=1, progressbar=False))) == 5


def set_x(model):
    pm.set_data({"X": 2 * model["X"].get_value()})


def set_y(model):
    pm.set_data({"y_observed": model["y_observed"].get_value()[::-1]})


def edit_in_place(model):
    model["y_observed"].get_value(borrow=True)[0] += 1


CHANGES = [
    set_x,
    set_y,
    edit_in_place,
    lambda model: pm.Normal("extra"),
    lambda model: pm.Potential("penalty", -model["sigma"]),
    lambda model: pm.Normal("more", model["sigma"], observed=1.0),
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_spec_is_never_sampled(model, change):
    fit = quiet(model, draws=10)
    with model:
        change(model)
    with pytest.raises(SamplingError, match="have changed"):
        quiet(model, "gibbs")
    with pytest.raises(SamplingError, match="have changed"):
        bz.predict(model, fit)


@pytest.mark.slow
def test_general_samplers_see_new_data():
    x = np.linspace(-1, 1, 60)
    y = (x + np.random.default_rng(0).logistic(size=60) / 3 > 0).astype(int)
    model = bz.models.logistic_regression(x, y)
    pm.set_data({"y_observed": 1 - y}, model=model)
    mean, error = (
        bz.summary(quiet(bz.models.logistic_regression(x, 1 - y)))
        .loc["beta[x]", ["mean", "mcse_mean"]]
    )  # fmt: skip
    for method, used in (("auto", "nuts"), ("independence_mh", "independence_mh")):
        fit = quiet(model, method)
        assert fit.posterior.attrs["method"] == used
        assert_mean(fit.posterior["beta"], mean, error)


@pytest.mark.slow
def test_pymcs_own_sampler_serves_our_model(model):
    theirs = pm.sample(
        model=model, nuts_sampler="pymc", cores=1, chains=2, random_seed=1, progressbar=False
    )
    ours = quiet(model, draws=20_000)
    assert type(ours) is type(theirs)
    assert set(to_tree(ours).children) == set(to_tree(theirs).children)
    for group in ("observed_data", "constant_data"):
        xr.testing.assert_equal(
            to_tree(ours)[group].to_dataset(), to_tree(theirs)[group].to_dataset()
        )
    assert_mean(theirs.posterior["beta"], ours.posterior["beta"].mean(("chain", "draw")).values)


def test_the_callers_arrays_are_copied():
    X, y = (np.array(part) for part in diabetes())
    model = bz.models.linear_regression(X, y)
    before = quiet(model)
    X[:], y[:] = 0, 0
    xr.testing.assert_equal(posterior(before), posterior(quiet(model)))


def test_a_factory_ignores_the_model_in_context():
    with pm.Model() as outer:
        bz.models.linear_regression(*diabetes())
    assert not outer.named_vars


def test_refusals_name_the_cause(model):
    with pytest.raises(SamplingError, match="Choose from: auto, gibbs, nuts"):
        quiet(model, "exact")
    with pytest.raises(SamplingError, match="does not serve"):
        quiet(pm.do(model, {"sigma": 1.0}), "gibbs")
    with pytest.raises(SamplingError, match="takes no option 'target_accept'"):
        quiet(model, "gibbs", target_accept=0.9)
    with pytest.raises(ValueError, match="draws must be"):
        quiet(model, draws=0)
    with pytest.raises(ValueError, match="of a linear_regression model"):
        bz.predict(bz.models.ridge_regression(*diabetes()), quiet(model))
    with pm.Model() as discrete:
        pm.Poisson("count", 3)
    with pytest.raises(SamplingError, match="count is discrete"):
        quiet(discrete, "nuts")
