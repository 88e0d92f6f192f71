"""The polynomial reweighting of a proposal, and the shift of Laplace's, on log-gamma targets."""

import numpy as np
import pytest
from scipy import special, stats

from bayeszoo.inference.general.density import Density, Mode
from bayeszoo.inference.general.fitting import audited_efficiency, fit_proposal
from bayeszoo.inference.general.independence import IndependenceMH
from bayeszoo.inference.general.tilting import tilted_proposal
from oracles import assert_mean


class LogGamma(Density):
    def __init__(self, shape, dim):
        self.shape, self.dim = shape, dim

    def logp_batch(self, points):
        return (self.shape * points - np.exp(points) - special.gammaln(self.shape)).sum(axis=1)

    def initial_point(self):
        return np.full(self.dim, np.log(self.shape))

    def to_draws(self, array):
        return {"x": array}

    def modes(self, rng):
        peak = self.initial_point()
        return [Mode(peak, self.shape * np.eye(self.dim), self.logp(peak))]


class Cauchy(LogGamma):
    def logp_batch(self, points):
        return -(np.log(np.pi) + np.log1p(points**2)).sum(axis=1)


def run(density):
    rng = np.random.default_rng(0)
    proposal = tilted_proposal(density, density.modes(rng)[0], rng)
    kernel = IndependenceMH(density, rng, proposal=proposal)
    chains = [kernel.advance(kernel.start(rng, 0), rng, 20_000) for _ in range(4)]
    trace = {name: np.stack([chain[name][25:] for chain in chains]) for name in chains[0]}
    return kernel.finish(trace, rng), audited_efficiency(density, proposal, 20_000, rng)


@pytest.mark.parametrize("dim", [1, 3, 6])
def test_draws_follow_a_skewed_target_into_its_tail(dim):
    draws, efficiency = run(LogGamma(4, dim))
    x = draws.posterior["x"]
    assert_mean(x, special.digamma(4))
    assert_mean((x - special.digamma(4)) ** 2, special.polygamma(1, 4))
    assert_mean(x < stats.loggamma(4).ppf(0.005), 0.005)
    assert draws.attrs["acceptance_rate"] > 0.8
    assert draws.attrs["pareto_k"] < 0.5
    assert 0.6 < efficiency < 1.05


def test_tails_that_the_proposal_misses_are_noticed_before_and_after_the_run():
    draws, efficiency = run(Cauchy(1, 2))
    assert efficiency < 0.3
    assert draws.attrs["pareto_k"] > 0.7


def test_laplaces_proposal_moves_from_the_mode_to_the_mean():
    (part,) = fit_proposal(LogGamma(100, 20), np.random.default_rng(0)).mixture.components
    gap = np.log(100) - special.digamma(100)
    assert np.abs(part.location - special.digamma(100)).mean() < gap / 2
