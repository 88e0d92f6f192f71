import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayeszoo as bz

pytestmark = pytest.mark.both_stacks


def kinds(values, stats=None, **attrs):
    groups = {"posterior": xr.Dataset({"x": (("chain", "draw"), values)}, attrs=attrs)}
    if stats is not None:
        groups["sample_stats"] = xr.Dataset({"diverging": (("chain", "draw"), stats)})
    return {finding.kind for finding in bz.diagnose(xr.DataTree.from_dict(groups))}


@pytest.fixture
def good():
    return np.random.default_rng(0).normal(size=(4, 1000))


def test_good_draws_pass(good):
    assert kinds(good) == kinds(good[:1]) == set()


def test_each_fault_is_found(good):
    assert "r_hat" in kinds(good + np.array([[0], [0], [0], [1]]))
    assert "r_hat" in kinds(good[:1] + np.linspace(0, 2, 1000))
    assert "ess" in kinds(np.repeat(good[:, :50], 20, axis=1))
    assert kinds(good[:, :3]) == {"ess"}
    assert kinds(good, stats=good > 3) == {"divergences"}
    assert kinds(good, pareto_k=0.9) == {"pareto_k"}
    assert kinds(good, nan_count=3, nan_point="x = 2") == {"undefined_density"}
    assert kinds(np.where(good > 3, np.nan, good)) == {"not_finite"}


def test_frozen_chains_are_found_although_their_ess_is_high(good):
    assert "frozen" in kinds(np.ones((4, 1000)))
    assert "frozen" in kinds(np.zeros((4, 1000)) + good[:, :1])
    good[2] = 0.0
    assert "frozen" in kinds(good)


@pytest.mark.slow
def test_a_divergent_nuts_run_warns():
    with pm.Model() as funnel:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3)), shape=5)
    with pytest.warns(bz.SamplingWarning, match="diverged.*target_accept"):
        bz.sample(funnel, target_accept=0.6, random_seed=1, progressbar=False)
