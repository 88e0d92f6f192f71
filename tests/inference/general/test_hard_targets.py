"""On a PyMC model of a hard shape, each general method is right or warns that it is not."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.sampling.building import METHODS
from oracles import assert_mean, quiet

pytestmark = pytest.mark.slow

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@cache
def two_modes():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.25, 0.75], [-1.5, 2.5], 1)
    return model, {"x": (1.5, 6.25)}


@cache
def bounded():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("x", 0.5, 0.5), observed=0)
    return model, {"x": [stats.beta(0.5, 10.5).moment(order) for order in (1, 2)]}


@cache
def eight_schools():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", mu + tau * pm.Normal("z", shape=8), ERRORS, observed=EFFECTS)
    # With the schools integrated out, two dimensions are left for a grid.
    mu, tau = np.meshgrid(np.linspace(-25, 30, 221), np.arange(0.025, 150, 0.05))
    logp = stats.norm.logpdf(EFFECTS, mu[..., None], np.hypot(tau[..., None], ERRORS)).sum(-1)
    mass = special.softmax(logp + stats.norm.logpdf(mu, 0, 5) + stats.cauchy.logpdf(tau, 0, 5))
    grids = {"mu": mu, "tau": tau}
    return model, {name: [np.sum(mass * x**order) for order in (1, 2)] for name, x in grids.items()}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target", [two_modes, bounded, eight_schools])
def test_right_or_warns(target, method):
    model, moments = target()
    fit = quiet(model, method, draws=2000, **({"thin": 10} if method == "mh" else {}))
    findings = [finding.kind for finding in bz.diagnose(fit)]
    # Only independent proposals have an excuse, and only in ten skewed dimensions.
    if findings:
        assert target is eight_schools
        assert method not in ("mh", "slice")
        return
    for name, expected in moments.items():
        for order, value in enumerate(expected, start=1):
            assert_mean(fit.posterior[name] ** order, value)


@pytest.mark.long
@pytest.mark.parametrize("target", [two_modes, bounded, eight_schools])
def test_advi_says_that_it_is_approximate(target):
    fit = quiet(target()[0], "variational", draws=2000)
    assert [finding.kind for finding in bz.diagnose(fit)] == ["approximate"]


@pytest.mark.parametrize("full_rank", [False, True])
def test_advi_finds_the_best_gaussian(full_rank):
    model = bz.models.bivariate_normal([30, -1], rho=0.8)
    seed = 2**40 + 1  # As large as the one that an unseeded run gets.
    with pytest.warns(bz.SamplingWarning, match="variational approximation"):
        fit = bz.sample(
            model, "variational", full_rank=full_rank, random_seed=seed, progressbar=False
        )
    theta = fit.posterior["theta"].values.reshape(-1, 2)
    # Mean-field matches the conditional variance. The margins allow for the optimiser's noise.
    np.testing.assert_allclose(theta.mean(axis=0), [30, -1], atol=0.1)
    np.testing.assert_allclose(theta.std(axis=0), 1 if full_rank else 0.6, rtol=0.1)
    assert fit.posterior.attrs["converged"]
    assert len(fit.variational["elbo"]) == 20_000
