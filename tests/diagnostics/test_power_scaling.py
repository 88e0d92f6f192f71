"""`bz.sensitivity` against closed forms and ArviZ."""

import arviz_stats
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayeszoo as bz
import zoo
from bayeszoo import models
from bayeszoo.diagnostics.power_scaling import _log_likelihood, top_level_priors
from bayeszoo.inference.chains.stacks import to_tree
from bayeszoo.inference.fits.pairing import engine_and_posterior
from bayeszoo.inference.sampling.log_densities import summed_log_density
from oracles import quiet


def exact_sensitivity(law, draws):
    """The cumulative Jensen-Shannon distance for each doubling of the power, from exact cdfs.

    It depends on the range over which it is integrated, which for ArviZ is that of the draws.
    """
    x, rates = np.linspace(draws.min(), draws.max(), 500), []
    for power in (0.99, 1.01):
        distances = []
        for p, q in ((law(1).cdf(x), law(power).cdf(x)), (law(1).sf(x), law(power).sf(x))):
            gap = p * np.log2(2 * p / (p + q)) + q * np.log2(2 * q / (p + q))
            distances.append(np.sqrt(np.trapezoid(gap, x) / np.trapezoid(p + q, x)))
        rates.append(max(distances) / abs(np.log2(power)))
    return np.mean(rates)


@pytest.mark.both_stacks
@pytest.mark.parametrize(
    ("a", "b", "ones", "zeros", "diagnosis"),
    [
        (10, 40, 30, 10, "prior and data may conflict"),
        (300, 300, 2, 2, "rests on the prior"),
        (2, 2, 60, 40, "robust to the prior"),
    ],
)
def test_a_coin_matches_its_closed_form(a, b, ones, zeros, diagnosis):
    model = models.beta_bernoulli([1] * ones + [0] * zeros, a=a, b=b)
    fit = quiet(model, draws=2000)
    found, draws = bz.sensitivity(model, fit).loc["theta"], fit.posterior["theta"].values
    exact = {
        "prior": lambda k: stats.beta(k * (a - 1) + 1 + ones, k * (b - 1) + 1 + zeros),
        "likelihood": lambda k: stats.beta(a + k * ones, b + k * zeros),
    }
    # Over 20 seeds, the ratio of the two has an sd of 1% to 5%.
    for part, law in exact.items():
        assert found[part] == pytest.approx(exact_sensitivity(law, draws), rel=0.18)
    assert found["diagnosis"] == diagnosis


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_tight_wrong_prior_is_flagged_as_arviz_would_and_the_default_is_not():
    X, y = zoo.diabetes()
    default = models.linear_regression(X, y)
    assert (bz.sensitivity(default, quiet(default, draws=250))["prior"] < 0.05).all()

    given = {"beta": pm.Normal.dist(0, 1), "intercept": pm.Normal.dist(0, 300), "sigma": 60}
    model = models.linear_regression(X, y, **given)
    fit = to_tree(quiet(model, draws=250, log_likelihood=True))
    table = bz.sensitivity(model, fit)
    assert table.loc["beta[bmi]", "diagnosis"] == "prior and data may conflict"
    draws = fit["posterior"].to_dataset()
    fit["log_prior"] = (
        -xr.Dataset({"a": draws["beta"] ** 2, "b": (draws["intercept"] / 300) ** 2}) / 2
    )
    theirs = arviz_stats.psense_summary(fit, round_to=9)[["prior", "likelihood"]]
    np.testing.assert_allclose(table.loc[theirs.index, theirs.columns], theirs, atol=1e-5)
    assert bz.sensitivity(model, fit, "beta", priors="intercept")["prior"].max() < 0.05


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("glm-crossed", "beta intercept room_sd rater_sd"),
        ("glm-smooth", "sigma beta intercept s(times)_sd"),
        ("glm-ordinal", "beta cutpoints"),
        ("ridge-levels", "sigma shrinkage intercept"),
        ("ridge-conjugate", "beta intercept"),
        ("sparse", "sigma global_scale slab_variance intercept"),
        ("gp-classification", "lengthscale amplitude mean"),
        ("dpmm", "alpha bartlett_diagonal mu_raw"),
    ],
)
def test_only_top_level_priors_are_changed(name, expected):
    assert top_level_priors(zoo.built(name)) == expected.split()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gp", "gda", "hmm", "glm-gaussian"])
def test_the_likelihood_is_pymcs_joint_one(name):
    model = zoo.built(name)
    engine, posterior = engine_and_posterior(model, quiet(model, draws=3), "")
    expected = summed_log_density(model, posterior, model.observed_RVs)
    np.testing.assert_allclose(_log_likelihood(model, engine, posterior), expected, rtol=1e-6)


@pytest.mark.slow
def test_a_gmms_components_are_relabelled_first():
    model = zoo.built("gmm")
    fit = to_tree(quiet(model, draws=250))
    draws = fit["posterior"].to_dataset()
    swapped = draws.isel(component=[1, 0]).assign_coords(component=[0, 1])
    switching = fit.copy()
    switching["posterior"] = draws.where(draws["chain"] < 3, swapped).assign_attrs(
        draws.attrs, relabelled=0
    )
    table, expected = bz.sensitivity(model, switching), bz.sensitivity(model, fit)
    np.testing.assert_allclose(np.sort(table["prior"]), np.sort(expected["prior"]), atol=1e-6)
    assert table.index.equals(bz.summary(fit).index)


@pytest.mark.slow
def test_monte_carlo_error_is_not_taken_for_sensitivity():
    """Priors of other variables add noise to the weights, and leave theta alone."""
    with pm.Model() as model:
        pm.Normal("idle", shape=4000)
        pm.Bernoulli("y", pm.Beta("theta", 1, 1, shape=20), observed=np.ones(20))

    def exact(model, *, draws, chains, random_seed, **_):
        rng = np.random.default_rng(random_seed)
        idle = rng.normal(size=(chains, draws, 4000))
        return {"idle": idle, "theta": rng.beta(2, 1, (chains, draws, 20))}

    table = bz.sensitivity(model, quiet(model, exact, draws=50), "theta")
    assert (table["prior"] > 0.05).sum() > 15
    assert table["diagnosis"].str.contains("conflict|rests").sum() <= 3


def test_a_variational_fit_is_doubted():
    model = zoo.built("coin")
    fit = quiet(model, draws=50)
    fit.posterior.attrs["approximate"] = 1
    with pytest.warns(bz.SamplingWarning, match="variational"):
        bz.sensitivity(model, fit)


def test_a_flat_prior_and_bad_arguments():
    model = zoo.built("coin")
    fit = quiet(model, draws=50)
    assert bz.sensitivity(model, fit).loc["theta", "prior"] == 0
    with pytest.raises(ValueError, match="priors must be among theta"):
        bz.sensitivity(model, fit, priors=["p"])
    with pytest.raises(ValueError, match="var_names must be among theta"):
        bz.sensitivity(model, fit, "p")
    with pytest.raises(ValueError, match="100 draws or more"):
        bz.sensitivity(model, quiet(model, draws=5))
    with pytest.raises(ValueError, match="Every hyperparameter of this model is fixed"):
        top_level_priors(zoo.built("gp-fixed"))
