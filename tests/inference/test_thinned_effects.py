"""`thin_effects`, on a small model of group means whose posterior is known."""

import re
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayeszoo as bz
from bayeszoo.inference import SamplingError
from bayeszoo.inference.chains import driver
from bayeszoo.inference.chains.kernel import Draws, StatelessKernel
from bayeszoo.inference.chains.stacks import from_tree, to_tree
from bayeszoo.inference.engines.catalogue import ENGINES
from bayeszoo.inference.engines.engine import Engine
from bayeszoo.inference.fits import netcdf, pairing
from bayeszoo.models.zoo_model import Spec, ZooModel
from oracles import quiet

pytestmark = pytest.mark.both_stacks


@dataclass(frozen=True)
class MeansSpec(Spec):
    levels: int
    table = None
    family, task, samplers, effects = "means", "regression", ("exact",), ("g_effect",)

    def declare(self):
        pm.modelcontext(None).add_coord("g", [f"g{i}" for i in range(self.levels)])
        pm.Normal("g_effect", pm.Normal("mu"), dims="g")

    def with_data(self, observed):
        return self

    def describe(self):
        return ["means"]


class MeansKernel(StatelessKernel):
    effects = ("levels",)

    def __init__(self, levels):
        self.levels = levels

    def advance(self, state, rng, steps):
        z = rng.normal(size=(steps, 1 + self.levels))
        return {"levels": z[:, :1] + z[:, 1:], "mu": z[:, 0]}

    def finish(self, trace, rng):
        MeansKernel.finished = trace["levels"]
        return Draws({"g_effect": trace["levels"], "mu": trace["mu"]})


class MeansEngine(Engine):
    def kernel(self, method, rng):
        return MeansKernel(self.spec.levels)

    def predict(self, posterior, X, rng):
        return xr.Dataset({"f": posterior["g_effect"] - posterior["mu"]})


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setitem(ENGINES, "means", MeansEngine)
    monkeypatch.setattr(pairing, "digest_of", lambda spec: {})
    monkeypatch.setattr(netcdf, "write_spec", lambda spec: ({}, {}))
    monkeypatch.setattr(netcdf, "read_spec", lambda record: MeansSpec(30))
    return ZooModel(MeansSpec(30))


def group(fit, name="posterior"):
    return to_tree(fit)[name].to_dataset()


def assert_thinned(fit, whole, every):
    expected = group(whole).isel(draw=slice(group(fit).sizes["draw"]))
    xr.testing.assert_equal(group(fit)["mu"], expected["mu"])
    assert list(group(fit)) == ["mu"]
    kept = expected[["g_effect"]].isel(draw=slice(None, None, every))
    xr.testing.assert_equal(group(fit, "effects"), kept)


@pytest.mark.parametrize(("seconds", "every"), [(0.0, 7), (0.2, 7), (0.2, 100)])
def test_only_the_effects_are_thinned_wherever_rounds_end(model, seconds, every, monkeypatch):
    whole = quiet(model, draws=50, thin=2)
    monkeypatch.setattr(driver, "_ROUND_SECONDS", seconds)
    fit = quiet(model, draws=50, thin=2, thin_effects=every)
    assert_thinned(fit, whole, every)
    assert "draws_requested" not in fit.posterior.attrs
    assert MeansKernel.finished.base.shape == fit.effects["g_effect"].shape


@pytest.mark.parametrize(("every", "name"), [(1, "posterior"), (3, "effects")])
def test_the_effects_are_never_copied(model, every, name):
    fit = quiet(model, draws=50, thin_effects=every)
    for draws in (group(fit, name), pairing.engine_and_posterior(model, fit, "")[1]):
        assert np.shares_memory(draws["g_effect"].values, MeansKernel.finished)


def test_an_interrupted_run_keeps_matching_draws(model, monkeypatch):
    whole, advance, calls = quiet(model), MeansKernel.advance, []

    def interrupted(self, *arguments):
        calls.append(None)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return advance(self, *arguments)

    monkeypatch.setattr(MeansKernel, "advance", interrupted)
    fit = quiet(model, thin_effects=3, cores=1)
    assert fit.posterior.sizes["draw"] == 8
    assert_thinned(fit, whole, 3)


def test_predictions_summaries_and_files_pair_the_draws(model, tmp_path):
    whole, fit = quiet(model, draws=60), quiet(model, draws=60, thin_effects=4)
    expected = bz.predict(model, whole)
    loaded = bz.load(bz.save(tmp_path / "fit.nc", model, fit))[1]
    assert_thinned(loaded, whole, 4)
    for part, draws in [
        (loaded, range(0, 60, 4)),
        (fit.isel(draw=slice(10)), [0, 4, 8]),
        (fit.isel(draw=slice(None, None, 3)), range(0, 60, 12)),
        (fit.sel(draw=slice(50, None)), [52, 56]),
    ]:
        xr.testing.assert_equal(bz.predict(model, part), expected.sel(draw=list(draws)))
    with pytest.raises(ValueError, match=r"share no draw.*fit\.sel"):
        bz.predict(model, fit.isel(draw=slice(30, None)))
    options = {"kind": "stats"}
    assert bz.summary(fit, **options).equals(bz.summary(whole, ["mu"], **options))
    thinned = bz.summary(whole.isel(draw=slice(None, None, 4)), ["g_effect"], **options)
    assert bz.summary(fit, ["g_effect"], **options).equals(thinned)


@pytest.mark.parametrize("every", [20, 500])
def test_thinning_alone_raises_no_alarm(model, every):
    assert not bz.diagnose(quiet(model, thin_effects=every))


def test_a_thinned_effect_that_has_not_mixed_is_found(model):
    tree = to_tree(quiet(model, thin_effects=10))
    tree["effects"]["g_effect"].values[0, :, 5] += 4
    (finding, *_) = bz.diagnose(from_tree(tree))
    assert finding.kind == "r_hat" and "g_effect[g5]" in finding.problem


def test_the_memory_error_gives_the_least_thinning_that_fits(model, monkeypatch):
    monkeypatch.setenv("BAYESZOO_MEMORY_GB", "0.0003")
    with pytest.raises(MemoryError, match="thin_effects=") as raised:
        quiet(model)
    least = int(re.search(r"thin_effects=(\d+)", str(raised.value))[1])
    assert quiet(model, thin_effects=least).posterior.sizes["draw"] == 1000
    with pytest.raises(MemoryError, match=f"thin_effects={least} "):
        quiet(model, thin_effects=least - 1)
    for options in ({"method": "nuts"}, {"draws": 10_000}):
        with pytest.raises(MemoryError, match="Lower draws"):
            bz.sample(model, **options)


@pytest.mark.parametrize("method", ["nuts", "slice", "variational", lambda model, **_: {}])
def test_other_methods_refuse_it(model, method):
    with pytest.raises(SamplingError, match=r"cannot thin the effects alone.*'exact'"):
        bz.sample(model, method, thin_effects=2)


def test_other_requests_that_it_cannot_serve_are_refused(model, monkeypatch):
    with pytest.raises(SamplingError, match="needs a zoo model with group effects"):
        bz.sample(bz.models.beta_bernoulli([0, 1]), thin_effects=2)
    with pytest.raises(SamplingError, match="log_prior needs the effects at every draw"):
        bz.sample(model, thin_effects=2, idata_kwargs={"log_prior": True})
    with pytest.raises(ValueError, match="thin_effects must be a whole number"):
        bz.sample(model, thin_effects=0)
    monkeypatch.setattr(MeansKernel, "effects", ())
    with pytest.raises(SamplingError, match="cannot thin the effects alone"):
        quiet(model, thin_effects=2)
