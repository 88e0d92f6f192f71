"""A kind of component from outside the package, in a hidden Markov model and in an HDP.

test_harness_agreement.py holds the first to NUTS.
"""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayeszoo as bz
from assemblies import WAITS, add_parts_to_the_tables, exponential
from bayeszoo.diagnostics import assert_agrees, geweke
from oracles import assert_mean, quiet

pytestmark = pytest.mark.slow
STATES = np.arange(60) // 10 % 2
RUNS = np.random.default_rng(0).exponential(np.array([0.02, 50])[STATES, None], (60, 2))


@pytest.fixture(autouse=True)
def _in_the_table(monkeypatch):
    add_parts_to_the_tables(monkeypatch)


@pytest.mark.parametrize(
    "build",
    [
        lambda: bz.models.hmm(WAITS, 2, sequences=list("aaaabbb")),
        lambda: bz.models.hdp_mixture(WAITS[~np.isnan(WAITS)], list("aabbbc"), truncation=3),
    ],
    ids=["markov", "groups"],
)
def test_passes_gewekes_test(build, report_repeat):
    model = exponential(build())
    result = geweke(model, simulations=200, steps=5, random_seed=1, progressbar=False)
    if result.verdict == "disagree":
        # As in the harness, a fresh run of four times the size decides.
        report_repeat(result.reason)
        result = geweke(model, simulations=800, steps=5, random_seed=2, progressbar=False)
    assert_agrees(result)


def test_predictions_match_the_sum_over_paths():
    model = exponential(bz.models.hmm(WAITS, 2))
    fit = quiet(model, draws=1, chains=1)
    initial, transition, rate = (
        fit.posterior[name].values[0, 0] for name in ("initial", "transition", "rate")
    )
    paths = np.array(list(product(range(2), repeat=len(WAITS))))
    joint = initial[paths[:, 0]] * transition[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    joint *= np.nanprod(stats.expon.pdf(WAITS, scale=1 / rate[paths, 0]), axis=1)
    found = bz.predict(model, fit).isel(chain=0, draw=0)
    assert_allclose(found["log_density"].sum(), np.log(joint.sum()))
    assert_allclose(found["smoothed"][:, 1], joint @ paths / joint.sum())
    assert_array_equal(found["best_path"], paths[joint.argmax()])


def test_a_default_fit_finds_the_states_and_forecasts_from_them():
    model = exponential(bz.models.hmm(RUNS, 2), (0.5, 0.05))
    fit = bz.sample(model, random_seed=1, progressbar=False)
    assert "Exponential(rate[state[t]])" in repr(model)
    assert "rate[0, x0]" in bz.summary(fit).index
    found = bz.predict(model, fit, horizon=2, random_seed=0)
    assert_array_equal(found["best_path"], STATES)
    expected = (found["forecast_state"] / fit.posterior["rate"]).sum("state")
    assert_mean(found["forecast"] - expected, 0)


def test_a_default_fit_of_the_hdp_finds_the_clusters():
    model = exponential(bz.models.hdp_mixture(RUNS[:50], np.arange(50) // 25), (0.5, 0.05))
    fit = quiet(model)
    assert_array_equal(bz.clusters(model, fit)["labels"], STATES[:50])
    assert np.isfinite(bz.predict(model, fit, RUNS[50:], new_group=True)["log_density"]).all()
