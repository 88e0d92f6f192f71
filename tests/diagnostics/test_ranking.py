"""`bz.rank` compares only scores of the same thing, and `bz.compare` points to it."""

import warnings
from dataclasses import replace
from functools import cache

import arviz_stats
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
import zoo
from bayeszoo import models
from bayeszoo.diagnostics.scoring.comparability import difference
from bayeszoo.inference.chains.stacks import IS_PYMC_5, to_tree
from bayeszoo.inference.fits.observations import observations_of
from oracles import quiet

FRAME = zoo.responses(60).set_axis([f"r{i}" for i in range(60)])
GAPPED = FRAME.assign(z=FRAME["z"].mask(FRAME.index == "r4"))
OTHER_GAP = FRAME.assign(z=FRAME["z"].mask(FRAME.index == "r9"))


def glm(formula="real ~ x", data=FRAME, **options):
    return lambda: models.glm(formula, data, **options)


@cache
def fitted(formula):
    model = glm(formula)()
    return model, quiet(model, draws=250, log_likelihood=True)


def by_arviz(fits):
    unrounded = {} if IS_PYMC_5 else {"round_to": "none"}
    return arviz_stats.compare({name: to_tree(fit) for name, fit in fits.items()}, **unrounded)


def unlike(one, other):
    return difference(observations_of(one()), observations_of(other()), "A", "B")


@pytest.mark.both_stacks
@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_the_table_is_arvizs_from_pairs_or_from_results():
    pairs = {"poor": fitted("real ~ 1"), "good": fitted("real ~ x + z")}
    expected = by_arviz({name: fit for name, (_, fit) in pairs.items()})
    pd.testing.assert_frame_equal(bz.rank(pairs), expected, atol=1e-4)
    mixed = pairs | {"good": bz.loo(*pairs["good"])}
    pd.testing.assert_frame_equal(bz.rank(mixed), expected, atol=1e-4)
    assert expected.index[0] == "good"


@pytest.mark.both_stacks
@pytest.mark.filterwarnings("ignore:.*Pareto")
@pytest.mark.parametrize("shift", [-1000, 1000])
def test_weights_do_not_depend_on_the_units_of_a_density(shift):
    """Other units add a constant to each score, and with many columns it is large."""
    results = {formula: bz.loo(*fitted(formula)) for formula in ("real ~ 1", "real ~ x + z")}
    moved = {name: replace(each, elpd_i=each.elpd_i + shift) for name, each in results.items()}
    for name, each in moved.items():
        each.observations = results[name].observations
    pd.testing.assert_frame_equal(bz.rank(moved), bz.rank(results), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_weighted_models_rank_as_their_expanded_data_do():
    weighted = {f: glm(f, weights="n")() for f in ("real ~ x", "real ~ z")}
    fits = {f: quiet(model, draws=100, log_likelihood=True) for f, model in weighted.items()}
    expanded = by_arviz(fits)
    assert to_tree(fits["real ~ x"])["log_likelihood"].sizes["obs"] == FRAME["n"].sum()
    ours = bz.rank({f: (weighted[f], fits[f]) for f in fits})
    columns = ["elpd", "se", "elpd_diff", "dse", "weight"]
    pd.testing.assert_frame_equal(ours[columns], expanded[columns], atol=1e-4)


@pytest.mark.filterwarnings("ignore::bayeszoo.DataWarning")
@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (glm(), glm("real ~ z", GAPPED, missing="drop"), "B has 59. Only A has the row r4."),
        (
            glm("real ~ z", GAPPED, missing="drop"),
            glm("real ~ z", OTHER_GAP, missing="drop"),
            "Only A has the row r9. Only B has the row r4.",
        ),
        (glm(), glm(data=FRAME[::-1]), "same rows in another order"),
        (glm(), glm(data=FRAME[::-1].reset_index()), "same values in another order"),
        (glm("amount ~ x"), glm("log(amount) ~ x"), "B predicts 'log(amount)', whose values"),
        (glm("count ~ x", family="poisson"), glm("count ~ x"), "B gives each value a density"),
        (glm("grade ~ x"), glm("grade ~ x", family="ordinal"), "A gives each value a density"),
        (glm(), glm(weights="n"), "different weights"),
        (glm(), lambda: models.gmm(FRAME[["real", "x"]], 2), "B predicts 'real', 'x'"),
        (
            glm("yes ~ x", family="bernoulli"),
            lambda: models.gda(FRAME[["x"]], FRAME["level"]),
            "A predicts 'yes' and B predicts 'level'",
        ),
    ],
)
def test_the_difference_is_named(one, other, message):
    assert message in unlike(one, other)


def classifier(factory, y=FRAME["yes"]):
    return lambda: factory(FRAME[["x", "z"]].to_numpy(), np.asarray(y))


@pytest.mark.filterwarnings("ignore::bayeszoo.DataWarning")
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (glm("yes ~ x", family="bernoulli"), classifier(models.gda)),
        (classifier(models.gp_classification), classifier(models.logistic_regression)),
        (classifier(models.gda), classifier(models.gda, np.where(FRAME["yes"], "a", "b"))),
        (glm("amount ~ x"), glm("amount ~ z", family="gamma")),
        (glm("grade ~ x", family="poisson"), glm("grade ~ x", family="ordinal")),
        (glm("real ~ z", GAPPED, missing="drop"), glm(data=GAPPED.dropna())),
        (lambda: models.gmm(FRAME[["x", "z"]], 2), lambda: models.ppca(FRAME[["z", "x"]], 1)),
    ],
)
def test_models_of_one_response_compare(one, other):
    assert unlike(one, other) == ""


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_rank_refuses_other_responses_and_bad_arguments():
    pair, logged = fitted("real ~ 1"), fitted("log(amount) ~ x")
    with pytest.raises(ValueError, match=r"'a' and 'b' cannot be ranked\. 'a' predicts 'real'"):
        bz.rank({"a": pair, "b": bz.loo(*logged)})
    with pytest.raises(TypeError, match=r"'b' must be a pair \(model, fit\)"):
        bz.rank({"a": pair, "b": pair[1]})
    with pytest.raises(ValueError, match="two models or more"):
        bz.rank({"a": pair})
    with pytest.warns(bz.SamplingWarning, match="'b' does not record which rows"):
        bz.rank({"a": pair, "b": arviz_stats.loo(to_tree(pair[1]), pointwise=True)})


@pytest.mark.slow
def test_results_of_kfold_should_share_their_folds():
    coins = [models.beta_bernoulli([1, 1, 0] * 5, a=a) for a in (1, 9)]
    one, same, other = (
        bz.kfold(coins[which], 3, random_seed=seed, progressbar=False)
        for which, seed in [(0, 1), (1, 1), (1, 2)]
    )
    with warnings.catch_warnings(action="error", category=bz.SamplingWarning):
        assert bz.rank({"a": one, "b": same}).loc["a", "elpd"] == pytest.approx(one.elpd)
    with pytest.warns(bz.SamplingWarning, match="different folds"):
        bz.rank({"a": one, "b": other})


def test_compare_points_to_rank_for_two_models():
    coin, other = zoo.built("coin"), models.beta_bernoulli([1, 0, 1, 1, 1], b=9)
    result = bz.compare(quiet(coin), quiet(other, random_seed=2))
    assert result.verdict == "disagree" and "bz.rank" in result.reason
    assert "bz.rank" not in bz.compare(quiet(coin, draws=20), quiet(coin, random_seed=2)).reason
    with pytest.raises(ValueError, match=r"two different models.*bz\.rank"):
        bz.compare(fitted("log(amount) ~ x")[1], fitted("real ~ x + z")[1])
    with pytest.raises(TypeError, match=r"not models.*bz\.rank"):
        bz.compare(fitted("real ~ 1"), fitted("real ~ x + z"))
