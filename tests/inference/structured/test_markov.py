"""Hidden Markov models against enumeration of their paths, published draws and the truth."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayeszoo as bz
from oracles import assert_mean, quiet
from zoo import STICKY, markov, with_gaps

SAMPLE = ("chain", "draw")
SHORT = with_gaps(markov(7, STICKY, [[0, 0], [2, 1]])[0])
SEQUENCES = list("aaaabbb")


def enumerated(draw, X, sequences):
    """Every path, and its joint density with the values that are present."""
    initial, transition, mu, cov = (draw[n].values for n in ("initial", "transition", "mu", "cov"))
    cov = cov if cov.ndim == 3 else cov[:, None] * np.eye(X.shape[1])
    paths = np.array(list(product(range(len(mu)), repeat=len(X))))
    joint = np.ones(len(paths))
    for t, row in enumerate(X):
        is_first = t == 0 or sequences[t] != sequences[t - 1]
        joint *= initial[paths[:, t]] if is_first else transition[paths[:, t - 1], paths[:, t]]
        if (seen := ~np.isnan(row)).any():
            laws = [
                stats.multivariate_normal(m[seen], c[seen][:, seen])
                for m, c in zip(mu, cov, strict=True)
            ]
            joint *= np.array([law.pdf(row[seen]) for law in laws])[paths[:, t]]
    return paths, joint


@pytest.fixture(scope="module", params=["full", "diag"])
def short(request):
    model = bz.models.hmm(SHORT, 3, sequences=SEQUENCES, covariance=request.param)
    fit = quiet(model, draws=1, chains=1)
    return model, fit, fit.posterior.isel(chain=0, draw=0)


def test_predictions_match_enumeration(short):
    model, fit, draw = short
    found = bz.predict(model, fit, horizon=2).isel(chain=0, draw=0)
    paths, joint = enumerated(draw, SHORT, SEQUENCES)
    assert_allclose(found["log_density"].sum(), np.log(joint.sum()))
    assert_array_equal(found["best_path"], paths[joint.argmax()])
    for t in range(len(SHORT)):
        assert_allclose(found["smoothed"][t], np.bincount(paths[:, t], joint) / joint.sum())
        so_far, weights = enumerated(draw, SHORT[: t + 1], SEQUENCES)
        assert_allclose(found["filtered"][t], np.bincount(so_far[:, t], weights) / weights.sum())
    paths, joint = enumerated(draw, np.vstack([SHORT[4:], np.full((2, 2), np.nan)]), "bbbbb")
    ahead = found["forecast_state"].sel(sequence="b", horizon=2)
    assert_allclose(ahead, np.bincount(paths[:, -1], joint) / joint.sum())


@pytest.mark.slow
def test_the_declared_likelihood_matches_enumeration(short):
    model, fit, draw = short
    options = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False}
    pm.compute_log_likelihood(fit, model=model, **options)
    assert_allclose(
        fit.log_likelihood["x"].sum(), np.log(enumerated(draw, SHORT, SEQUENCES)[1].sum())
    )
    assert_array_equal(fit.observed_data["x"], SHORT)


def test_the_published_example(reference_case):
    data, case = reference_case("hmm_example-hmm_example")
    means = quiet(bz.models.hmm(data["y"], 2)).posterior.mean(SAMPLE)
    ours = {f"mu[{j + 1}]": means["mu"][j, 0] for j in (0, 1)}
    ours |= {f"theta{i + 1}[{j + 1}]": means["transition"][i, j] for i, j in np.ndindex(2, 2)}
    for name, stan in case["reference"].items():
        assert abs(ours[name] - stan["mean"]) < stan["sd"], name


def test_a_later_value_changes_no_earlier_filtered_probability():
    x = markov(80, STICKY, [0, 2])[0]
    model = bz.models.hmm(x, 2)
    fit = quiet(model, draws=50)
    before, after = (bz.predict(model, fit, rows) for rows in (x, [*x[:-1], 40.0]))
    assert_array_equal(before["filtered"][:, :, :-1], after["filtered"][:, :, :-1])
    assert not np.allclose(before["smoothed"][:, :, -2], after["smoothed"][:, :, -2])


def test_a_missing_value_keeps_its_time_step():
    x = np.tile([0.0, 5.0], 60) + np.random.default_rng(0).normal(0, 0.3, 120)
    x[5::6] = np.nan
    model = bz.models.hmm(x, 2)
    fit = quiet(model)
    assert fit.posterior["transition"].mean(SAMPLE)[0, 1] > 0.95  # Dropping them would give 2/3.
    assert_array_equal(bz.predict(model, fit)["best_path"], np.arange(120) % 2)


def test_forecasts_follow_their_states():
    model = bz.models.hmm(markov(200, STICKY, [0, 4])[0], 2)
    fit = quiet(model)
    found = bz.predict(model, fit, horizon=3, random_seed=0)
    mu, variance = fit.posterior["mu"][..., 0], fit.posterior["cov"][..., 0, 0]
    for power, moment in ((1, mu), (2, mu**2 + variance)):
        assert_mean(
            found["forecast"][..., 0] ** power - (found["forecast_state"] * moment).sum("state"), 0
        )


@pytest.mark.slow
def test_a_hundred_thousand_steps():
    x, states = markov(100_000, STICKY, [0, 5])
    tracemalloc.start()
    model = bz.models.hmm(x, 2)
    fit = quiet(model, draws=300, tune=50)
    found = bz.predict(model, fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2e9
    assert np.isfinite(found["log_density"]).all()
    assert (found["best_path"] == states).mean() > 0.99
    moves = fit.posterior["transition"]
    assert (abs(moves.mean(SAMPLE) - np.array(STICKY)) < 4 * moves.std(SAMPLE)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transition", "stickiness"),
    [(0.92 * np.eye(4) + 0.02, None), (np.roll(0.85 * np.eye(3) + 0.05, 1, axis=1), 0)],
)
def test_the_infinite_hmm_finds_the_number_of_states(transition, stickiness):
    x = markov(800, transition, 4 * np.arange(len(transition)))[0]
    model = bz.models.infinite_hmm(x, stickiness=stickiness)
    fit = quiet(model)
    assert bz.clusters(model, fit)["n_clusters_probability"].idxmax() == len(transition)
    assert not bz.diagnose(fit)
    order = np.argsort(fit.posterior["mu"].mean(SAMPLE).values[: len(transition), 0])
    moves = fit.posterior["transition"][:, :, order][..., order]
    assert (abs(moves.mean(SAMPLE) - transition) < 4 * np.sqrt(0.1 * len(transition) / 800)).all()


def test_a_binding_limit_is_reported():
    model = bz.models.infinite_hmm(
        markov(300, 0.9 * np.eye(5) + 0.02, 6 * np.arange(5))[0], truncation=3
    )
    assert "truncation" in {finding.kind for finding in bz.diagnose(quiet(model, draws=100))}


def test_bad_sequences_are_named():
    x = pd.DataFrame({"level": [1.0, 2, 4, 3], "other": [2.0, 1, 5, 7]})
    for data, sequences, cause in [
        (x, list("abab"), "'a' resumes in row 2"),
        (x, list("aab"), "4 rows, but sequences has 3"),
        (x, ["a", None, "b", "b"], "missing value.*row 1"),
        (x.replace(4, np.inf), None, "'level' has an infinite value in row 2"),
        (x.assign(other=np.nan), None, "'other' has only missing"),
    ]:
        with pytest.raises(bz.DataError, match=cause):
            bz.models.hmm(data, 2, sequences=sequences)
