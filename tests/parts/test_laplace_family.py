"""A family that the product has never seen passes the harness with every coefficient prior.

test_harness_agreement.py holds it to NUTS.
"""

import numpy as np
import pytest

import bayeszoo as bz
from assemblies import PRIORS, add_parts_to_the_tables, with_laplace_noise
from bayeszoo.diagnostics import assert_agrees, geweke
from oracles import assert_mean, quiet

pytestmark = pytest.mark.slow

CASES = [pytest.param(name, marks=[pytest.mark.long] * (name == "student")) for name in PRIORS]


@pytest.fixture(autouse=True)
def row_of_the_table(monkeypatch):
    add_parts_to_the_tables(monkeypatch)


@pytest.mark.parametrize("prior", CASES)
def test_samples_and_predicts(prior):
    model = with_laplace_noise(prior, 40, 9)
    assert "y ~ Laplace(mu=intercept + X·beta, b=b)" in repr(model)
    fit = quiet(model, draws=2000)
    assert set(fit.posterior.data_vars) == {rv.name for rv in model.free_RVs}
    assert not bz.diagnose(fit)
    new = np.ones((2, 9))
    predicted = bz.predict(model, fit, new, random_seed=1)
    expected = fit.posterior["intercept"] + fit.posterior["beta"].sum("feature")
    np.testing.assert_allclose(predicted["f"][..., 0], expected, atol=1e-10)
    noise = (predicted["y"] - predicted["f"]) / fit.posterior["b"]
    assert_mean(abs(noise), 1)
    assert_mean(noise**2, 2)


# Each step builds the sampler afresh, which is slow. So only the lasso's row runs in CI.
@pytest.mark.parametrize(
    "prior", [pytest.param(name, marks=[pytest.mark.long] * (name != "lasso")) for name in PRIORS]
)
def test_passes_gewekes_test(prior, report_repeat):
    def run(seed, simulations):
        options = {"simulations": simulations, "steps": 5, "random_seed": seed}
        return geweke(with_laplace_noise(prior, 6, 2), "gibbs", progressbar=False, **options)

    result = run(1, 300)
    if result.verdict == "disagree":
        report_repeat(result.reason)
        result = run(2, 1200)
    assert_agrees(result)
