"""Exact draws of G from a Dirichlet process or its posterior, and what they predict."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import read_table
from bayeszoo.models.limits import require_room
from bayeszoo.models.mixtures.random_measure import ProcessSpec

from ...chains.kernel import Draws, Kernel, StatelessKernel, Trace
from ...chains.results import SAMPLE_DIMS, predictions
from ...errors import Finding, SamplingError
from ..engine import Engine

_GRID, _LEAST_ROWS = 101, 10


class ExactProcess(StatelessKernel):
    def __init__(self, spec: ProcessSpec) -> None:
        self.spec = spec

    def advance(self, state: None, rng: Generator, steps: int) -> Trace:
        return {"sticks_raw": rng.standard_exponential((steps, self.spec.sticks.truncation - 1))}

    def finish(self, trace: Trace, rng: Generator) -> Draws:
        raw, alpha = trace["sticks_raw"], float(self.spec.sticks.alpha.centre)
        shape, (values, counts) = raw.shape[:2], self.spec.seen
        weights = np.ones((*shape, raw.shape[2] + 1))
        weights[..., :-1] = -np.expm1(-raw / alpha)
        weights[..., 1:] *= np.exp(-np.cumsum(raw / alpha, axis=-1))
        fresh = self.spec.base.draw(rng, shape[0] * shape[1]).reshape(weights.shape)
        draws = {"sticks_raw": raw, "fresh_atoms": fresh, "weights": weights, "atoms": fresh}
        if len(values):
            require_room(3.0 * np.prod(shape) * len(values), "The draws of G", "Lower draws.")
            shares = draws["shares"] = rng.dirichlet(np.append(counts, alpha), shape)
            draws["weights"] = np.dstack([shares[..., :-1], shares[..., -1:] * weights])
            draws["atoms"] = np.dstack([np.broadcast_to(values, (*shape, len(values))), fresh])
        return Draws(draws)


class ProcessEngine(Engine[ProcessSpec]):
    needs = ("weights", "atoms")

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        return ExactProcess(self.spec)

    def predict(self, posterior: xr.Dataset, X: Any, rng: Generator) -> xr.Dataset:
        """`cdf` is G's distribution function at each value, and `y` as many draws from G."""
        weights, atoms = posterior["weights"].values, posterior["atoms"].values
        if self.spec.table is not None:
            rows, labels = self.spec.table.rows_to_predict(X)
        else:
            centre, spread = self.spec.base.centre[0], self.spec.base.spread[0]
            grid = np.linspace(centre - 4 * spread, centre + 4 * spread, _GRID)
            table = read_table(grid if X is None else X, categories="refuse")
            rows, labels = table.X, table.rows
        if rows.shape[1] != 1:
            raise ValueError(f"X must be one column of values, but it has {rows.shape[1]}.")
        shape = (*weights.shape[:2], len(rows))
        require_room(2.0 * np.prod(shape), "These predictions", "Pass fewer values or draws.")
        cdf, y = np.empty(shape), np.empty(shape)
        for at in np.ndindex(shape[:2]):
            order = np.argsort(atoms[at])
            places, heights = atoms[at][order], np.append(0, np.cumsum(weights[at][order]))
            heights /= heights[-1]
            cdf[at] = heights[np.searchsorted(places, rows[:, 0], side="right")]
            y[at] = places[np.searchsorted(heights[1:], rng.random(len(rows)), side="right")]
        return predictions(posterior, {"obs": labels}, cdf=cdf, y=y).assign_coords(
            value=("obs", rows[:, 0])
        )

    def log_likelihood(self, posterior: xr.Dataset, rng: Generator) -> Iterator[Array]:
        raise SamplingError(
            "A dirichlet_process draws discrete distributions, which give a new value no density, "
            "so it has no score. Use dpmm, which is a Dirichlet process of smooth densities."
        )

    def replicate(self, posterior: xr.Dataset, rng: Generator) -> Array:
        if self.spec.table is None:
            return super().replicate(posterior, rng)
        y = self.predict(posterior, None, rng)["y"].values
        return y.reshape(-1, y.shape[-1], 1)

    def prior_findings(self, posterior: xr.Dataset) -> Iterator[Finding]:
        """Where the base's share of G, alpha / (alpha + n), moves G's mean or sd from y's."""
        base, table = self.spec.base, self.spec.table
        if table is None or len(table.X) < _LEAST_ROWS or np.ptp(table.X) == 0:
            return
        y, alpha = table.X[:, 0], float(self.spec.sticks.alpha.centre)
        share, squares = alpha / (alpha + len(y)), (y - y.mean()) ** 2
        gap, spread = base.centre[0] - y.mean(), base.spread[0]
        variance = (1 - share) * (y.var() + share * gap**2) + share * spread**2
        shifts = (
            share * abs(gap) / np.sqrt(max(y.var(), share * spread**2) / len(y)),
            abs(np.log(variance / y.var()))
            / np.sqrt(max(squares.var() / y.var() ** 2, 2) / len(y)),
        )
        # A right base with a large share moves them too, by chance.
        if max(shifts) > 2 + 2 * share:
            yield Finding(
                "prior",
                f"The base holds {share:.1%} of G, and moves its mean to about "
                f"{y.mean() + share * gap:.4g} and its sd to about {variance**0.5:.3g}. Alone, y "
                f"gives {y.mean():.4g} and {y.std():.3g}.",
                "Leave base out, which centres it on y, or pass a smaller alpha.",
            )

    @classmethod
    def identified(cls, draws: xr.Dataset, fit: xr.DataTree) -> xr.Dataset:
        """Summaries of G that do not depend on the order of its atoms."""
        weights, atoms = draws["weights"].values, draws["atoms"].values
        mean: Array = (weights * atoms).sum(axis=-1)
        summaries = {
            "mean": mean,
            "sd": np.sqrt((weights * (atoms - mean[..., None]) ** 2).sum(axis=-1)),
            "largest_weight": weights.max(axis=-1),
        }
        own = ["weights", "atoms", "fresh_atoms", "sticks_raw", "shares"]
        return draws.drop_vars(own, errors="ignore").assign(
            {name: (SAMPLE_DIMS, values) for name, values in summaries.items()}
        )

    reported = identified
