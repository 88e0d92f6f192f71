"""The mixture samplers against enumeration and closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.engines.mixtures.blocked import BlockedGibbs
from bayeszoo.models import NormalInverseWishart, dirichlet_process, dpmm, gda, gmm
from enumeration import Enumerated, conjugate_update, finite, log_evidence, process, truncated
from oracles import Z, assert_mean, mean_and_error, quiet, slow

LINE = np.array([-2.1, -1.6, -1.2, 0.1, 1.9, 2.4, 2.7, 3.3])[:, None]
LINE_BASE = (np.zeros(1), 0.25, 4, np.array([[2.0]]))
# P(K = 1, ..., 8), the log evidence, and the density at 0, by discount.
TABLE = {
    0.0: [0.0073, 0.2129, 0.4214, 0.2670, 0.0786, 0.0119, 0.0009, 0.0000, -18.5310, 0.1284],
    0.25: [0.0031, 0.0850, 0.2602, 0.3200, 0.2190, 0.0893, 0.0211, 0.0023, -18.3733, 0.1433],
}
SPACE = np.random.default_rng(0).normal(size=(6, 3)) * [1, 2, 0.5] + np.arange(6)[:, None] // 3 * 2
SPACE_BASE = (np.array([1, 0, 0.5]), 0.4, 5.5, np.array([[3, 1, 0.5], [1, 6, -1], [0.5, -1, 2]]))
LEARNED = (pm.Gamma.dist(3, 2), stats.gamma(3, scale=0.5))


def assert_is_posterior(model, method, exact, probe, **options):
    fit = quiet(model, method, draws=10_000, thin=2, **options)
    counts = fit.sample_stats["n_clusters"].values[..., None] == np.arange(1, len(exact.X) + 1)
    assert mean_and_error(counts)[1].max() < 0.005, "the sampler mixes too slowly to be tested"
    # A count that is too rare to be seen has no error of its own.
    assert_mean(counts, exact.count_probability, np.sqrt(exact.count_probability / 160_000))
    density = bz.predict(model, fit, probe[None], membership=False)["density"]
    assert_mean(density, exact.density(probe))
    if "alpha" in fit.posterior:
        assert_mean(fit.posterior["alpha"], exact.mean_alpha)
    return fit


@pytest.mark.parametrize("discount", TABLE)
def test_enumeration_gives_the_known_table(discount):
    exact = Enumerated(LINE, LINE_BASE, process(discount), 1.0)
    assert len(exact.labels) == 4140
    row = [*exact.count_probability, exact.log_evidence, exact.density([0.0])]
    np.testing.assert_allclose(row, TABLE[discount], atol=5.1e-5)


@pytest.mark.parametrize(
    ("method", "discount"),
    [("collapsed", 0.0), slow("collapsed", 0.25), ("gibbs", 0.0)],
)
def test_samplers_give_the_known_table(method, discount):
    model = dpmm(LINE, alpha=1, discount=discount, base=NormalInverseWishart(0, 0.25, 4, 2))
    exact = Enumerated(LINE, LINE_BASE, process(discount), 1.0)
    fit = assert_is_posterior(model, method, exact, np.zeros(1))
    found = bz.clusters(model, fit, coclustering=True)
    limit = Z * 0.5 / np.sqrt(found.attrs["label_draws"])
    np.testing.assert_allclose(found["coclustering"], exact.coclustering(), atol=limit)


@pytest.mark.slow
@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize("discount", [0.0, 0.4])
@pytest.mark.parametrize("method", ["gibbs", "collapsed"])
@pytest.mark.filterwarnings("ignore:The truncation at 3 binds")
def test_learned_alpha_in_three_dimensions_where_truncation_binds(method, discount, covariance):
    model = dpmm(
        SPACE, alpha=LEARNED[0], discount=discount, truncation=3, covariance=covariance,
        base=NormalInverseWishart(*SPACE_BASE),
    )  # fmt: skip
    prior = truncated(3, discount) if method == "gibbs" else process(discount)
    exact = Enumerated(SPACE, SPACE_BASE, prior, LEARNED[1], covariance == "diag")
    assert_is_posterior(model, method, exact, SPACE.mean(axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("discount", [0.0, 0.3])
@pytest.mark.filterwarnings("ignore:The truncation at 10 binds")
def test_short_sweeps_where_the_sticks_that_they_skip_hold_rows(discount):
    X = LINE[[0, 1, 5, 6]]
    base = NormalInverseWishart(0, 0.25, 4, 2)
    model = dpmm(X, alpha=7, discount=discount, truncation=10, base=base)
    exact = Enumerated(X, LINE_BASE, truncated(10, discount), 7.0)
    assert_is_posterior(model, "gibbs", exact, np.zeros(1))


@pytest.mark.parametrize(("covariance", "concentration"), [("full", 1.0), ("diag", 0.3)])
def test_finite_mixture(covariance, concentration):
    base = NormalInverseWishart(*SPACE_BASE)
    model = gmm(SPACE, 3, covariance=covariance, concentration=concentration, base=base)
    exact = Enumerated(SPACE, SPACE_BASE, finite(3), concentration, covariance == "diag")
    assert_is_posterior(model, "gibbs", exact, SPACE.mean(axis=0))


@pytest.mark.slow
def test_splits_keep_the_law_of_the_labels_and_not_only_of_the_partition():
    X, rng = LINE[[3, 4]], np.random.default_rng(1)
    model = gmm(X, 5, concentration=5, base=NormalInverseWishart(0, 0.25, 4, 2))
    kernel = BlockedGibbs(model.spec, rng)
    kernel.periods = (1, 1)
    state, labels = kernel.start(rng, 0), np.empty((4, 25_000, 2), int)
    for draw in labels.reshape(-1, 2):
        kernel.advance(state, rng, 1)
        draw[:] = state.partition.labels
    exact = Enumerated(X, LINE_BASE, finite(5), 5.0)
    assert_mean((labels[:, :, None] == exact.labels).all(axis=-1), exact.masses)
    assert_mean((labels[..., None] == np.arange(5)).mean(axis=2), 0.2)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "collapsed"])
def test_starts_from_one_cluster_and_from_many_agree(method):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 4)) + 7 * np.eye(4)[np.arange(200) % 4]
    model = dpmm(X)
    one, many = (
        quiet(model, method, draws=1000, thin=2, initial_clusters=start, random_seed=start)
        for start in (1, 20)
    )
    assert_mean(one.sample_stats["n_clusters"], *mean_and_error(many.sample_stats["n_clusters"]))
    assert (one.sample_stats["n_clusters"] >= 4).all()


def assert_is_normal_inverse_wishart(mu, cov, mean, kappa, nu, psi):
    p = len(mean)
    expected = psi / (nu - p - 1)
    assert_mean(mu, mean)
    assert_mean((mu - mean)[..., None] * (mu - mean)[..., None, :], expected / kappa)
    assert_mean(cov, expected)
    variance = nu * (np.linalg.inv(psi) ** 2 + np.outer(*[np.linalg.inv(psi).diagonal()] * 2))
    assert_mean((np.linalg.inv(cov) - nu * np.linalg.inv(psi)) ** 2, variance)


def two_groups(gap):
    labels = np.repeat([0, 1], [21, 34])
    mixing = np.array([[1, 0.5, 0], [0, 2, 0.3], [0, 0, 0.5]])
    return np.random.default_rng(2).normal(size=(55, 3)) @ mixing + gap * labels[:, None], labels


@pytest.mark.parametrize("shared", [False, True])
def test_gda_is_conjugate(shared):
    X, y = two_groups(2)
    model = gda(X, y, shared_covariance=shared, base=NormalInverseWishart(*SPACE_BASE))
    draws = quiet(model, "exact", draws=5000).posterior
    after = [conjugate_update(X[y == c], *SPACE_BASE) for c in (0, 1)]
    assert_mean(draws["weights"], np.array([22, 35]) / 57)
    for c, (mean, kappa, nu, psi) in enumerate(after):
        if shared:
            nu, psi = SPACE_BASE[2] + len(X), after[0][3] + after[1][3] - SPACE_BASE[3]
        cov = draws["cov"].values if shared else draws["cov"].values[:, :, c]
        assert_is_normal_inverse_wishart(draws["mu"].values[:, :, c], cov, mean, kappa, nu, psi)


@pytest.mark.parametrize("covariance", ["full", slow("diag")])
@pytest.mark.parametrize("method", ["gibbs", "variational"])
def test_distant_components_are_conjugate(method, covariance):
    """The labels are certain, so this holds the overrelaxed moves and the ELBO to closed forms."""
    X, y = two_groups(60)
    base = (SPACE_BASE[0], 1e-4, *SPACE_BASE[2:])
    model = gmm(X, 2, covariance=covariance, base=NormalInverseWishart(*base))
    draws = quiet(model, method, draws=10_000).posterior
    weight, law = draws["weights"].values[..., 0], stats.beta(22, 35)
    assert_mean(weight, law.mean())
    assert_mean((weight - law.mean()) ** 2, law.var())
    for c in (0, 1):
        mu, cov = draws["mu"].values[:, :, c], draws["cov"].values[:, :, c]
        mean, kappa, nu, psi = conjugate_update(X[y == c], *base)
        if covariance == "full":
            assert_is_normal_inverse_wishart(mu, cov, mean, kappa, nu, psi)
        else:
            for j in ([0], [1], [2]):
                alone = (mean[j], kappa, nu - 2, psi[j][:, j])
                assert_is_normal_inverse_wishart(mu[..., j], cov[..., j, None], *alone)
    if method == "variational":
        parts = [log_evidence(X[y == c], *base, covariance == "diag") for c in (0, 1)]
        assert draws.attrs["elbo"] == pytest.approx(sum(parts) + special.betaln(22, 35))


def test_the_dirichlet_process_posterior_is_beta_on_every_set():
    model = dirichlet_process([-1, 0.5, 0.5, 2], alpha=3, base=pm.Normal.dist(1, 2))
    at = np.array([-2, 0.5, 1.9, 2])
    draws = bz.predict(model, quiet(model, draws=2500), at, random_seed=1)
    mass = 3 * stats.norm(1, 2).cdf(at) + [0, 3, 3, 4]
    law = stats.beta(mass, 7 - mass)
    assert_mean(draws["cdf"], law.mean())
    assert_mean((draws["cdf"] - law.mean()) ** 2, law.var())
    assert_mean(draws["y"] == 0.5, 2 / 7)
