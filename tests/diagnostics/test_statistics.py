"""The array layer against direct computation."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayeszoo as bz
from bayeszoo.diagnostics.jackknife import BLOCKS, correlations, marginal_statistics
from bayeszoo.diagnostics.scores import pooled_ranks

tied_values = st.lists(st.integers(-3, 3), min_size=1, max_size=30).map(np.array)


def even(x):
    return np.full(x.shape, 1 / x.size)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(tied_values, tied_values)
def test_ranks_are_the_pooled_mid_cdf_and_tails_hold_their_share(a, b):
    ranks = pooled_ranks([a, b], [even(a), even(b)])
    expected = [sum((s < x).mean() + (s <= x).mean() for s in (a, b)) / 4 for x in a]
    assert_allclose(ranks[0].middle, expected)
    assert_allclose(sum(side.share_below(0.05).mean() for side in ranks) / 2, 0.05)


def test_jackknife_matches_deleting_each_block(rng):
    x, mass = rng.normal(size=(2, 640)), rng.dirichlet(np.ones(640))
    ranks = [pooled_ranks([column], [mass])[0] for column in x]
    z = [side.normal_scores() for side in ranks]

    def direct(keep):
        cov = np.cov(z[0][keep], z[1][keep], aweights=mass[keep], ddof=0)
        mean = np.average(z[0][keep], weights=mass[keep])
        return [mean, np.log(cov[0, 0]) / 2, np.arctanh(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]))]

    block = np.arange(640) // 20
    variance = (BLOCKS - 1) * np.var([direct(block != b) for b in range(BLOCKS)], axis=0)
    own = marginal_statistics(ranks[0], z[0], mass, ess=300)
    pair = correlations(z, mass, np.array([0]), np.array([1]))
    assert_allclose([*own.value[:2], *pair.value], direct(block >= 0), rtol=1e-4)
    assert_allclose([*own.variance[:2], *pair.variance], variance, rtol=1e-4)


def test_differences_estimate_what_they_name(rng):
    a, b = rng.normal(size=(2, 4, 20_000))
    found = bz.compare({"x": a + 0.1}, {"x": b}).statistics.set_index("statistic")
    tails = np.arcsin(np.sqrt(stats.norm.cdf(stats.norm.ppf(0.05) + np.array([0.05, -0.05]))))
    tail = tails[0] - tails[1]
    for name, truth in {
        "location": 0.1,
        "scale": 0,
        "upper tail": tail,
        "lower tail": -tail,
    }.items():
        assert abs(found.loc[name, "difference"] - truth) < 4 * found.loc[name, "se"]


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 2**31), st.sampled_from([1e-6, 1.0, 1e6]), st.sampled_from([0.0, 1e3]))
def test_units_change_nothing_and_swapping_sides_flips_signs(seed, scale, shift):
    a, b = np.random.default_rng(seed).normal(size=(2, 2, 400, 2))

    def differences(a, b):
        table = bz.compare({"x": a}, {"x": b}).statistics
        return table.sort_values(["quantity", "statistic"])["difference"].to_numpy()

    assert_allclose(
        differences(a * scale + shift, b * scale + shift), -differences(b, a), atol=1e-4
    )
