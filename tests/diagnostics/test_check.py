"""Sizing is tested on chains whose ESS is known, and the whole check on real models."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayeszoo as bz
from bayeszoo.diagnostics import sizing, write_report
from bayeszoo.inference import SamplingError

SAMPLE = ("chain", "draw")
AUTOCORRELATION = {"mh": 0.98, "antithetic": -0.9, "glacial": 0.9999}


@pytest.fixture
def calls(monkeypatch, ar1):
    """Put AR(1) chains in place of the samplers, and record how each was called."""
    record = []

    def sample(model, method, *, draws, chains, random_seed, thin=1, target_accept=0.8, **_):
        record.append((method, draws, thin, target_accept))
        if method == "independence_mh":
            raise SamplingError("No mode was found.")
        if method == "noisy":
            warnings.warn("Beware <this>.", bz.SamplingWarning, stacklevel=1)
        phi = AUTOCORRELATION.get(method, 0) ** thin
        ess = draws * chains * (1 - phi) / (1 + phi)
        x = ar1(np.random.default_rng(random_seed), ess, phi=phi, chains=chains)
        diverges = method == "nuts" and model == "funnel" and target_accept < 0.99
        groups = {
            "posterior": xr.Dataset(
                {"x": (SAMPLE, x + 0.3 * (method == "biased"))},
                attrs={"sampling_time": draws * thin / 1e4, "thin": thin},
            ),
            "sample_stats": xr.Dataset({"diverging": (SAMPLE, diverges & (x > 2))}),
        }
        if method == "interrupted":
            groups["posterior"].attrs["draws_requested"] = 2 * x.size
        return xr.DataTree.from_dict(groups)

    monkeypatch.setattr(sizing, "sample", sample)
    monkeypatch.setattr("bayeszoo.diagnostics.quantities.comparable", lambda data, *_: data)
    return record


def runs_of(method, calls):
    return [call[1:] for call in calls if call[0] == method]


def test_a_slow_sampler_is_rerun_longer_and_thinned(calls):
    result = bz.check(None, "mh", random_seed=0)
    assert result.verdict == "agree"
    assert result.table.loc["mh", "ess"] >= 4000
    draws, thin, _ = runs_of("mh", calls)[-1]
    assert draws <= 25_000 < draws * thin
    assert len(runs_of("nuts", calls)) == 1


def test_antithetic_chains_are_sized_on_their_scale(calls):
    bz.check(None, "antithetic", random_seed=0)
    assert len(runs_of("antithetic", calls)) > 1


@pytest.mark.parametrize("limit", [{"max_draws": 5000, "max_thin": 2}, {"max_seconds": 1}])
def test_the_budget_bounds_reruns(calls, limit):
    result = bz.check(None, "glacial", random_seed=0, **limit)
    assert result.verdict == "inconclusive"
    assert [draws * thin for draws, thin, _ in runs_of("glacial", calls)] == [4000, 10_000]
    assert "raise max_draws" in str(result)


def test_ctrl_c_ends_the_check(calls):
    with pytest.raises(KeyboardInterrupt):
        bz.check(None, ["interrupted", "mh"])
    assert len(calls) == 1


def test_divergent_nuts_is_rerun_with_smaller_steps(calls):
    assert bz.check("funnel", "gibbs", random_seed=0).verdict == "agree"
    assert [accept for *_, accept in runs_of("nuts", calls)] == [0.8, 0.95, 0.99]


def test_one_wrong_method_fails_the_check_and_a_seed_repeats_it(calls):
    first, second = (bz.check(None, ["gibbs", "biased"], random_seed=0) for _ in "ab")
    assert first.verdict == "disagree"
    assert first.table["verdict"].tolist() == ["agree", "disagree", "reference"]
    assert first.table.equals(second.table)


def test_a_refusal_is_a_row_by_default_and_an_error_on_request(calls):
    result = bz.check(None, random_seed=0)
    assert list(result.comparisons) == ["mh", "independence_mh", "importance"]
    assert result.verdict == "inconclusive"
    assert "No mode was found" in str(result)
    plt.close(result.plot())
    with pytest.raises(SamplingError):
        bz.check(None, "independence_mh")


@pytest.mark.filterwarnings("error::bayeszoo.inference.SamplingWarning")
def test_warnings_are_collected_and_reported(calls, tmp_path):
    result = bz.check(None, "noisy", random_seed=0)
    assert result.warnings["noisy"] == ("Beware <this>.",)
    page = write_report(tmp_path / "r.html", {"a <i>": result, "b": result}).read_text("utf-8")
    for html in (page, result._repr_html_()):
        assert "Beware &lt;this&gt;." in html
    assert "a &lt;i&gt;" in page
    assert page.count("data:image/png") == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": []}, "at least one method"),
        ({"methods": "nuts"}, "besides 'nuts'"),
        ({"ess": 0}, "ess must be positive"),
        ({"options": {"gibs": {}}}, "gibs"),
    ],
)
def test_bad_arguments(calls, arguments, message):
    with pytest.raises(ValueError, match=message):
        bz.check(None, **arguments)
    assert not calls


@pytest.mark.slow
def test_a_zoo_model(rng, tmp_path):
    x = rng.normal(size=(60, 2))
    model = bz.models.linear_regression(x, x @ [1, -2] + rng.normal(size=60))
    result = bz.check(model, random_seed=0)
    assert result.verdict == "agree", result
    assert list(result.fits) == [*model.spec.samplers, "nuts"]
    assert (result.table["ess"] >= 4000).all()
    assert (result.table["ess_per_second"] > 0).all()
    assert "sigma" in result.to_html(tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_users_own_model():
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 5)
        pm.Normal("y", mu, sigma, observed=np.linspace(-2, 4, 25))
    result = bz.check(model, random_seed=0)
    assert result.table["verdict"].tolist() == ["agree"] * 3 + ["reference"], result
