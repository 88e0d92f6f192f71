"""Exact draws for Gaussian discriminant analysis, and its predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator
from scipy import special

from bayeszoo.models.arrays import Array
from bayeszoo.models.limits import require_room
from bayeszoo.models.mixtures.discriminant import DiscriminantSpec

from ...chains.kernel import Draws, Kernel, StatelessKernel, Trace
from ...chains.results import predictions
from ...compiled import jit
from ...errors import Finding
from ...numerics.small import copy_into
from ..engine import Engine
from ..pointwise import blocks
from .draws import MixtureDraws
from .engines import without_auxiliary
from .gaussian.clusters import GaussianClusters
from .protocol import fill_parameters, recount


class ExactDiscriminant(StatelessKernel):
    """Each class's normal-inverse-Wishart posterior, and the Dirichlet posterior of the weights."""

    def __init__(self, spec: DiscriminantSpec) -> None:
        prior, count = GaussianClusters.of(spec.components), len(spec.table.classes)
        self.spec, self.classes = spec, prior.empty(prior.rows, count)
        recount(self.classes, spec.table.y.astype(np.int32), count)
        if spec.is_shared:
            # Each class adds its own scatter to the one psi.
            roots = np.linalg.inv(self.classes.root)
            psi = (roots @ roots.mT).sum(axis=0) - (count - 1) * np.eye(roots.shape[1])
            self.classes.root[:] = np.linalg.inv(np.linalg.cholesky(psi))

    def advance(self, state: None, rng: Generator, steps: int) -> Trace:
        out = np.zeros((steps, len(self.classes.sizes), self.classes.parameter_count))
        fill = _fill_shared if self.spec.is_shared else fill_parameters
        return {"parameters": fill(self.classes, out, rng)}

    def finish(self, trace: Trace, rng: Generator) -> Draws:
        draws = self.classes.to_variables(self.spec.components, trace["parameters"])
        if self.spec.is_shared:
            for name in draws.keys() - {"mu", "mu_raw"}:
                draws[name] = draws[name][:, :, 0].copy()
        draws["weights"] = rng.dirichlet(1 + self.classes.sizes, trace["parameters"].shape[:2])
        return Draws(draws)


@jit
def _fill_shared(clusters: GaussianClusters, out: Array, rng: Generator) -> Array:
    """As `fill_parameters`, but each draw has one precision, from all the rows' scatter."""
    for draw in out:
        clusters.draw_factor(0, clusters.degrees + len(clusters.rows), draw[0], rng)
        for k in range(len(draw)):
            copy_into(draw[k], draw[0])
            clusters.draw_offset(k, draw[k], rng)
    return out


def _mixture(posterior: xr.Dataset) -> MixtureDraws:
    """The classes as components. A shared `cov` has only one."""
    cov = posterior["cov"]
    cov = cov if "class" in cov.dims else cov.expand_dims("shared")
    return MixtureDraws.of(posterior.assign(cov=cov))


class DiscriminantEngine(Engine[DiscriminantSpec]):
    needs = ("weights", "mu", "cov")

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        return ExactDiscriminant(self.spec)

    def predict(self, posterior: xr.Dataset, X: Any, rng: Generator) -> xr.Dataset:
        rows, labels = self.spec.table.rows_to_predict(X)
        shape = (*posterior["weights"].shape[:2], len(rows), len(self.spec.table.classes))
        # The log density of each row is held beside its probabilities.
        size = float(np.prod(shape[:3])) * (shape[3] + 1)
        require_room(size, "These predictions", "Pass fewer rows or draws.")
        probability = _mixture(posterior).evaluate(rows, membership=True)[1].reshape(shape)
        coords = {"obs": labels, "class": list(self.spec.table.classes)}
        return predictions(posterior, coords, probability=probability)

    def log_likelihood(self, posterior: xr.Dataset, rng: Generator) -> Iterator[Array]:
        """log p(class | x), as for any other classifier, and not the density of both."""
        for part, logs in self._log_joints(posterior):
            y = self.spec.table.y[part]
            yield special.log_softmax(logs, axis=-1)[:, np.arange(len(y)), y]

    def replicate(self, posterior: xr.Dataset, rng: Generator) -> Array:
        """New classes for the same x."""
        joints = (logs for _, logs in self._log_joints(posterior))
        return np.hstack([(logs + rng.gumbel(size=logs.shape)).argmax(-1) for logs in joints])

    def _log_joints(self, posterior: xr.Dataset) -> Iterator[tuple[slice, Array]]:
        """Each block of rows, and log p(x, class) as (sample, row, class).

        Each class is evaluated alone, since its share of the whole mixture can underflow.
        """
        X, whole = self.spec.table.X, _mixture(posterior)
        classes = [
            MixtureDraws(
                whole.weights.take([c], axis=1),
                {name: v.take([c], axis=1, mode="clip") for name, v in whole.variables.items()},
            )
            for c in range(whole.weights.shape[1])
        ]
        for part in blocks(len(X), whole.weights.size):
            yield part, np.stack([each.evaluate(X[part])[0] for each in classes], axis=-1)

    def prior_findings(self, posterior: xr.Dataset) -> Iterator[Finding]:
        table = self.spec.table
        names = tuple(map(str, posterior["class"].values))
        check = self.spec.components.check(table.X, names, shared=self.spec.is_shared)
        if words := check.distortion(table.y.astype(int)):
            yield Finding("prior", *words)

    @classmethod
    def identified(cls, draws: xr.Dataset, fit: xr.DataTree) -> xr.Dataset:
        return without_auxiliary(draws)

    reported = identified
