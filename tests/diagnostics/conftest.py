import matplotlib
import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

matplotlib.use("agg")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def ar1():
    """Make stationary standard normal AR(1) chains whose mean has the given ESS."""

    def make(rng, ess=4000, shape=(), phi=0.5, chains=4):
        draws = round(ess * (1 + phi) / (1 - phi) / chains)
        noise = rng.normal(size=(chains, draws, *shape))
        noise[:, 1:] *= np.sqrt(1 - phi**2)
        return lfilter([1], [1, -phi], noise, axis=1)

    return make


@pytest.fixture(scope="session")
def weighted():
    """Make an importance result. Its `posterior` is unweighted, so reading that is an error."""

    def make(x, log_weight, pareto_k=0.1):
        draws = {"x": (("chain", "draw", "axis")[: x.ndim], x)}
        groups = {
            "posterior": xr.Dataset(draws, attrs={"pareto_k": pareto_k}),
            "importance": xr.Dataset(draws | {"log_weight": (("chain", "draw"), log_weight)}),
        }
        return xr.DataTree.from_dict(groups)

    return make
