"""Two-stage Gibbs, and exact draws, for the mean of a bivariate normal.

References
----------
- Neal (2003). The `gibbs` operation of `bvg-mc`, in the manual of his fbm software.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from bayeszoo.models.arrays import Array
from bayeszoo.models.textbook.bivariate import BivariateSpec

from ...chains.kernel import Draws, Kernel, Trace
from ...chains.results import predictions
from ...compiled import jit
from ...errors import Finding
from ..engine import Engine
from ..mixtures.draws import pooled_arrays
from ..pointwise import blocks
from .coin import new_rows


@jit
def _sweeps(z: Array, rho: float, normals: Array) -> None:
    """Gibbs sweeps of the (2,) state z, in which z[j] | z[1 − j] ~ N(rho z[1 − j], 1 − rho²).

    The (steps, 2) standard normals drive the chain, and are overwritten by its draws.
    """
    sd = np.sqrt(1 - rho**2)
    for step in range(len(normals)):
        for j in range(2):
            z[j] = normals[step, j] = rho * z[1 - j] + sd * normals[step, j]


def _correlated(normals: Array, rho: float) -> Array:
    """Give (..., 2) standard normals the correlation rho, in place."""
    normals[..., 1] *= np.sqrt(1 - rho**2)
    normals[..., 1] += rho * normals[..., 0]
    return normals


class BivariateKernel(Kernel[Array]):
    """The state is theta, in posterior sds from the posterior mean."""

    def __init__(self, spec: BivariateSpec, *, is_exact: bool) -> None:
        precision = len(spec.table.X) + spec.prior_sd**-2
        gaps = (spec.table.X - spec.prior_mean).sum(axis=0)
        self.mean, self.sd = spec.prior_mean + gaps / precision, precision**-0.5
        self.rho, self.is_exact, self.default_tune = spec.rho, is_exact, 0 if is_exact else 100

    def start(self, rng: Generator, tune: int) -> Array:
        return rng.uniform(-4, 4, 2)

    def resume(self, values: Mapping[str, Any], rng: Generator) -> Array:
        return np.asarray((values["theta"] - self.mean) / self.sd)

    def advance(self, state: Array, rng: Generator, steps: int) -> Trace:
        normals = rng.standard_normal((steps, 2))
        if self.is_exact:
            return {"z": _correlated(normals, self.rho)}
        _sweeps(state, self.rho, normals)
        return {"z": normals}

    def finish(self, trace: Trace, rng: Generator) -> Draws:
        return Draws({"theta": self.mean + self.sd * trace["z"]})


class BivariateEngine(Engine[BivariateSpec]):
    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        return BivariateKernel(self.spec, is_exact=method == "exact")

    def predict(self, posterior: xr.Dataset, X: Any, rng: Generator) -> xr.Dataset:
        rows, theta = new_rows(posterior, X, self.spec.table), posterior["theta"].values
        noise = _correlated(rng.standard_normal((*theta.shape[:2], len(rows), 2)), self.spec.rho)
        coords = {"obs": rows, "feature": list(self.spec.table.coding.features)}
        return predictions(posterior, coords, x=theta[:, :, None] + noise)

    def log_likelihood(self, posterior: xr.Dataset, rng: Generator) -> Iterator[Array]:
        X, rho, (theta,) = self.spec.table.X, self.spec.rho, pooled_arrays(posterior, "theta")
        for part in blocks(len(X), theta.size):
            first, second = np.moveaxis(X[part] - theta[:, None], -1, 0)
            squares = first**2 + (second - rho * first) ** 2 / (1 - rho**2)
            yield -squares / 2 - np.log(2 * np.pi * np.sqrt(1 - rho**2))

    def replicate(self, posterior: xr.Dataset, rng: Generator) -> Array:
        (theta,) = pooled_arrays(posterior, "theta")
        normals = rng.standard_normal((len(theta), *self.spec.table.X.shape))
        return np.asarray(theta[:, None] + _correlated(normals, self.spec.rho))

    def prior_findings(self, posterior: xr.Dataset) -> Iterator[Finding]:
        """Whether the prior, which counts as 1 / prior_sd² rows, outweighs the data.

        It is centred on the data's mean, so it can narrow the posterior but cannot move it.
        """
        rows, prior_sd = len(self.spec.table.X), self.spec.prior_sd
        if prior_sd * np.sqrt(rows) < 1:
            alone, fitted = rows**-0.5, prior_sd / np.hypot(1, prior_sd * np.sqrt(rows))
            yield Finding(
                "prior",
                f"The prior on theta outweighs the data. It is centred on their mean, and "
                f"prior_sd={prior_sd:g} gives theta an sd of {fitted:.3g}, where the data alone "
                f"give {alone:.3g}.",
                "Pass a larger prior_sd, such as the default of 100.",
            )
