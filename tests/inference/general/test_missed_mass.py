"""Parts of a posterior that are far from where a sampler starts, or that its proposal misses."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference import target
from bayeszoo.inference.fits.convergence import MOST_MISSED_MASS
from bayeszoo.inference.sampling.building import METHODS
from oracles import Z, assert_mean, quiet, slow

from . import toys
from .test_hard_targets import EFFECTS, ERRORS, eight_schools


def roots(x):
    return toys.log_normal(x, sd=10) + toys.log_normal((x - 2) * (x - 12))


class WithPrior(toys.Toy):
    def prior_points(self, count, rng):
        return rng.normal(0, 10, (count, self.dim))


@cache
def two_roots():
    with pm.Model() as model:
        x = pm.Normal("x", 0, 10)
        pm.Normal("y", (x - 2) * (x - 12), 1, observed=0)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_weighs_two_narrow_modes(method):
    fit = quiet(two_roots(), method, draws=4000, cores=1)
    assert not bz.diagnose(fit)
    assert_mean(fit.posterior["x"] > 7, 0.332, expected_error=1e-4)
    assert abs(float((fit.posterior["x"] > 7).mean()) - 0.332) < 0.03
    if "importance" in method:
        attrs = fit.posterior.attrs
        assert attrs["log_evidence"] == pytest.approx(-5.140, abs=Z * attrs["log_evidence_se"])


@pytest.mark.parametrize("others", [0, 5])
def test_the_search_finds_both_modes_with_any_seed(others):
    """Further parameters, which the data pin down, put every draw of the prior far downhill."""

    def logp(p):
        return roots(p[:, 0]) + toys.log_normal(p[:, 1:], 1, 0.01).sum(axis=1)

    for seed in range(5):
        modes = WithPrior(logp, np.zeros(1 + others)).modes(np.random.default_rng(seed))
        np.testing.assert_allclose([mode.location[0] for mode in modes], [2, 12], atol=0.01)


@pytest.mark.parametrize("method", ["mh", slow("slice")])
def test_jumps_weigh_modes_of_unequal_width(method):
    def logp(p):
        wide, narrow = toys.log_normal(p, -10, 1).sum(1), toys.log_normal(p, 10, 0.05).sum(1)
        return np.logaddexp(np.log(0.3) + wide, np.log(0.7) + narrow)

    x = toys.run(method, WithPrior(logp, [9, 9]), draws=1000).posterior["x"][..., 0]
    toys.assert_mean(x > 0, 0.7)


@pytest.mark.both_stacks
def test_variables_that_cannot_be_drawn_keep_their_initial_values():
    with pm.Model() as model:
        level = pm.Flat("level", initval=100.0)
        pm.CustomDist("custom", logp=lambda value: -(value**2), initval=3.0)
        pm.Normal("child", level, 2, initval=0.0)
        pm.LogNormal("positive", 5, 1)
    points = target(model).prior_points(200, np.random.default_rng(0))
    assert (points[:, :2] == [100, 3]).all()
    assert stats.kstest((points[:, 2] - 100) / 2, "norm").pvalue > 1e-4
    assert stats.kstest(points[:, 3] - 5, "norm").pvalue > 1e-4


@pytest.mark.both_stacks
def test_flat_and_very_vague_priors_give_only_finite_starts():
    with pm.Model() as flat:
        pm.HalfFlat("x")
    with pm.Model() as vague:
        pm.Normal("x", 0, tau=pm.Gamma("precision", 0.001, 0.001))
    assert target(flat).prior_points(50, np.random.default_rng(0)).shape == (0, 1)
    points = target(vague).prior_points(50, np.random.default_rng(0))
    assert 0 < len(points) < 50
    assert np.isfinite(points).all()


@cache
def centred_schools():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", pm.Normal("theta", mu, tau, shape=8), ERRORS, observed=EFFECTS)
    compiled = target(model)
    model.lend_target = lambda: compiled
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "seed"),
    [
        ("importance", 1),
        ("importance", 2),
        ("importance", 3),
        ("independence_mh", 1),
        ("dynamic_importance", 1),
    ],
)
def test_a_missed_funnel_warns_whatever_its_pareto_k(method, seed):
    fit = quiet(centred_schools(), method, random_seed=seed, cores=1)
    assert "missed_mass" in {finding.kind for finding in bz.diagnose(fit)}
    if method == "importance":
        assert "reference cannot be trusted" in bz.compare(fit.posterior, fit).reason


@pytest.mark.slow
def test_the_non_centred_form_is_right_and_silent():
    fit = quiet(eight_schools()[0], "importance", cores=1)
    assert not bz.diagnose(fit)
    assert_mean(fit.posterior["tau"] < 1, 0.2, expected_error=0.001)


@pytest.mark.parametrize("method", ["importance", "independence_mh"])
def test_a_proposal_that_leaves_out_half_is_found_although_its_weights_are_equal(method):
    half, whole = (
        toys.run(method, toys.normal(), draws=500, proposal=proposal).attrs["missed_mass"]
        for proposal in (stats.halfnorm(), stats.t(5))
    )
    assert half == pytest.approx(0.5, abs=Z * 0.5 / np.sqrt(48 * 75 / 2))
    assert whole < MOST_MISSED_MASS
