"""`bz.simulate` draws from the prior, and what is predicted from it never reads the response."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numba.core import event
from scipy import stats

import bayeszoo as bz
import zoo
from bayeszoo import models
from bayeszoo.inference.chains.results import posterior_names
from bayeszoo.inference.chains.stacks import to_tree
from bayeszoo.inference.errors import SamplingError
from bayeszoo.inference.general.pymc_target import numpy_mode
from oracles import assert_mean

ONE_OF_EACH = [
    "linear-any-prior", "ridge-levels", "lasso", "logistic", "glm-gaussian", "glm-ordinal-groups",
    "sparse", "gp", "gp-classification", "coin", "bivariate", "ppca", "factor-analysis", "ica",
    "hdp", "ddp", "hmm", "infinite-hmm", "gda", "gmm", "dpmm", "dirichlet-process",
]  # fmt: skip


def prior(model, draws=2000, **options):
    return bz.simulate(model, draws=draws, random_seed=1, **options)


def assert_law(values, cdf):
    assert stats.kstest(np.ravel(values), cdf).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_model_gives_prior_draws_that_stand_in_for_a_fit(name):
    model = zoo.built(name)
    with event.install_recorder("numba:compile") as compiled:
        draws = prior(model, 20)
    assert not compiled.buffer
    assert "posterior" not in to_tree(draws).children
    assert list(draws.prior.data_vars) == posterior_names(model)
    assert np.isfinite(bz.summary(draws)["mean"]).all()
    predictions = bz.predict(model, draws, random_seed=1)
    assert predictions.attrs["distribution"] == "prior"
    assert all(np.isfinite(values).all() for values in predictions.values())


@pytest.mark.both_stacks
@pytest.mark.filterwarnings("ignore::bayeszoo.DataWarning")
def test_draws_have_the_priors_laws_whatever_the_response():
    X, y = zoo.wavy(30)
    given = {"beta": pm.Laplace.dist(1, 2), "intercept": pm.Normal.dist(5, 1)}
    model = models.linear_regression(X, 100 + y, sigma=pm.Gamma.dist(3, 2), **given)
    draws = prior(model, predictive=True)
    assert_law(draws.prior["beta"], stats.laplace(1, 2).cdf)
    assert_law(draws.prior["sigma"], stats.gamma(3, scale=0.5).cdf)
    predictions = bz.predict(model, draws, random_seed=1)
    assert_mean(predictions["f"], 5 + X[:, 0])
    residuals = (draws.prior_predictive["y"] - predictions["f"].values) / draws.prior["sigma"]
    assert_law(residuals, stats.norm.cdf)
    assert draws.prior_predictive["y"].dims == ("chain", "draw", "obs")
    np.testing.assert_array_equal(prior(model).prior["beta"], draws.prior["beta"])


@pytest.mark.slow
@pytest.mark.parametrize("approximation", [None, models.HilbertSpace(30)], ids=["gp", "gp-hilbert"])
@pytest.mark.parametrize("kernel", ["exp_quad", "matern32"])
def test_gp_predictions_match_pymcs_prior_predictive(kernel, approximation):
    X, y = zoo.wavy(12)
    given = {"lengthscale": pm.Gamma.dist(20, 10), "amplitude": 2, "sigma": 0.3, "mean": 1}
    model = models.gp_regression(X, 50 + y, kernel=kernel, approximation=approximation, **given)
    ours = bz.predict(model, prior(model, 600), moments=True, random_seed=1)
    theirs = pm.draw(model["y"], 600, random_seed=2, mode=numpy_mode())
    for contrast in (np.eye(12)[0], np.eye(12)[3] - np.eye(12)[7], np.ones(12)):
        assert stats.ks_2samp(ours["y"].values[0] @ contrast, theirs @ contrast).pvalue > 1e-4
    np.testing.assert_allclose(ours["f_mean"], 1)
    assert_law(((ours["f"] - 1) / ours["f_sd"])[..., 5], stats.norm.cdf)


@pytest.mark.slow
def test_a_dirichlet_process_gives_the_observed_values_no_mass():
    model = models.dirichlet_process([5.0] * 40 + [6.0], alpha=3, base=pm.Normal.dist(0, 1))
    draws = prior(model, 1000)
    assert not draws.prior["weights"].values[..., :2].any()
    assert_law(bz.predict(model, draws, [0.0])["cdf"], stats.beta(1.5, 1.5).cdf)


def test_an_hmm_infers_no_state_from_the_rows():
    model = zoo.built("hmm")
    draws = prior(model, 30)
    initial, transition = (draws.prior[name].values[0] for name in ("initial", "transition"))
    for X in (None, [9.0, -9.0, 0.0]):
        smoothed = bz.predict(model, draws, X)["smoothed"].values[0]
        np.testing.assert_allclose(smoothed[:, 0], initial, atol=1e-9)
        np.testing.assert_allclose(smoothed[:, 1], (initial[:, None] @ transition)[:, 0], atol=1e-9)


@pytest.mark.parametrize("name", ["ppca", "ica"])
def test_scores_are_standard_whatever_the_rows(name):
    model = zoo.built(name)
    rows = model.spec.table.X[:1] + 1000
    scores = bz.predict(model, prior(model, 500), rows, random_seed=1)["scores"]
    assert_mean(scores, 0)
    assert_mean(scores**2, 1)


@pytest.mark.parametrize("name", ["gmm", "dpmm"])
def test_components_are_not_relabelled(name):
    draws = prior(zoo.built(name), 50)
    means = bz.summary(draws, var_names=["mu"])["mean"].values
    np.testing.assert_allclose(means[0], draws.prior["mu"].values[0, :, 0, 0].mean())


@pytest.mark.slow
def test_cutpoints_with_unlike_priors_are_drawn_given_their_order():
    frame = pd.DataFrame({"grade": [0, 1, 2] * 3})
    priors = {"cutpoints": pm.Normal.dist([0, 0.5], 1)}
    model = models.glm("grade ~ 1", frame, family="ordinal", priors=priors)
    gap = np.diff(prior(model, 1000).prior["cutpoints"].values)
    assert_law(gap, stats.truncnorm(-0.5 / 2**0.5, np.inf, 0.5, 2**0.5).cdf)


@pytest.mark.slow
def test_a_plain_models_transforms_narrow_its_prior():
    transforms = pm.distributions.transforms
    with pm.Model() as model:
        pm.Normal("pair", shape=2, transform=transforms.ordered, initval=[0, 1])
        pm.Normal("positive", transform=transforms.log, initval=1)
        pm.Gamma("tiny", 0.001, 1)
    draws = prior(model, 300).prior
    assert_law(draws["pair"][..., 1], lambda x: stats.norm.cdf(x) ** 2)
    assert_law(draws["positive"], stats.halfnorm.cdf)
    assert_mean(draws["tiny"] < 1e-300, stats.gamma(0.001).cdf(1e-300))
    with pm.Model() as hopeless:
        pm.Normal("pair", [9, 0], transform=transforms.ordered, initval=[0, 1])
    with pytest.raises(SamplingError, match="draws of pair meet its constraint"):
        prior(hopeless)


def test_data_that_overflow_are_reported():
    frame = pd.DataFrame({"count": [1, 2, 3]})
    wide = {"intercept": pm.Normal.dist(0, 40)}
    model = models.glm("count ~ 1", frame, family="poisson", priors=wide)
    with pytest.warns(bz.SamplingWarning, match="too large to compute with.*y in"):
        draws = prior(model, 100, predictive=True)
    is_lost = draws.prior_predictive["y"].isnull().all("obs")
    np.testing.assert_array_equal(is_lost, draws.prior["intercept"] > np.log(2.0**63))


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(SamplingError, match="prior of beta is improper"):
        prior(models.linear_regression(*zoo.wavy(9), beta=pm.Flat.dist()))
    with pytest.raises(SamplingError, match="prior of beta is improper"):
        prior(zoo.glm("real ~ x + z", "gaussian", 20, priors={"x": pm.Flat.dist()})())
    with pm.Model() as tilted:
        pm.Potential("tilt", pm.Normal("a"))
    with pytest.raises(SamplingError, match="Potential tilt"):
        prior(tilted)
    with pytest.raises(ValueError, match="draws must be a whole number"):
        prior(zoo.built("coin"), 0)
    with pytest.raises(MemoryError, match="Lower draws"):
        prior(zoo.built("coin"), 10**12)


def test_prior_draws_are_refused_where_a_posterior_is_meant(tmp_path):
    model = zoo.built("coin")
    draws = prior(model, 200)
    writers = [partial(write, tmp_path / "out") for write in (bz.save, bz.report)]
    others = [lambda _, fit: bz.diagnose(fit), lambda _, fit: bz.relabel(fit)]
    for call in (bz.loo, bz.sensitivity, bz.assess, bz.clusters, *writers, *others):
        with pytest.raises(ValueError, match=r"prior draws from bz\.simulate"):
            call(model, draws)
    with pytest.raises(ValueError, match="other priors"):
        bz.predict(models.beta_bernoulli([1, 0, 1, 1, 1], a=3), draws)
