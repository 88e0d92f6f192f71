"""Exact draws of a coin's chance, and of further tosses."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator
from scipy import special, stats

from bayeszoo.models.arguments import whole_number
from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table
from bayeszoo.models.limits import require_room
from bayeszoo.models.textbook.coin import CoinSpec

from ...chains.kernel import Kernel, StatelessKernel, Trace
from ...chains.results import predictions
from ...errors import Finding
from ..engine import Engine
from ..mixtures.draws import pooled_arrays
from ..pointwise import blocks
from ..prior_conflict import LEAST_PULL, conflict_threshold, contradiction


class ExactCoin(StatelessKernel):
    def __init__(self, spec: CoinSpec) -> None:
        ones = spec.table.y.sum()
        self.a, self.b = spec.a + ones, spec.b + len(spec.table.y) - ones

    def advance(self, state: None, rng: Generator, steps: int) -> Trace:
        return {"theta": rng.beta(self.a, self.b, steps)}


def new_rows(posterior: xr.Dataset, X: Any, table: Table) -> Array:
    """The rows' positions. A model with no predictors takes their number, or any table."""
    count: Any
    if X is None:
        count = len(table.rows)
    elif isinstance(X, Integral) or np.isscalar(X):
        count = X
    else:
        count = len(X) if isinstance(X, list | tuple) else len(table.coding.frame(X).rows)
    count = whole_number(count, "The number of new rows")
    values = 4.0 * count * posterior.sizes["chain"] * posterior.sizes["draw"]
    require_room(values, "These predictions", "Pass fewer rows or draws.")
    return table.rows if X is None else np.arange(count)


class CoinEngine(Engine[CoinSpec]):
    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        return ExactCoin(self.spec)

    def predict(self, posterior: xr.Dataset, X: Any, rng: Generator) -> xr.Dataset:
        """`y` is 1 for the modelled class."""
        rows = new_rows(posterior, X, self.spec.table)
        theta = posterior["theta"].values[..., None].repeat(len(rows), axis=-1)
        coords = {"obs": rows, "class": list(self.spec.table.classes)}
        probability = np.stack([1 - theta, theta], axis=-1)
        return predictions(posterior, coords, probability=probability, y=rng.binomial(1, theta))

    def log_likelihood(self, posterior: xr.Dataset, rng: Generator) -> Iterator[Array]:
        y, theta = self.spec.table.y, pooled_arrays(posterior, "theta")[0][:, None]
        return (stats.bernoulli.logpmf(y[part], theta) for part in blocks(len(y), len(theta)))

    def replicate(self, posterior: xr.Dataset, rng: Generator) -> Array:
        theta = pooled_arrays(posterior, "theta")[0][:, None]
        return rng.binomial(1, theta, (len(theta), len(self.spec.table.y)))

    def prior_findings(self, posterior: xr.Dataset) -> Iterator[Finding]:
        """Whether the data contradict the prior.

        They do if the count of ones lies far in the tail of its beta-binomial prior predictive,
        and the prior has moved the estimate from where a uniform one would leave it.
        """
        a, b, y = self.spec.a, self.spec.b, self.spec.table.y
        ones, trials = int(y.sum()), len(y)
        fitted, alone = stats.beta(a + ones, b + trials - ones), (ones + 1) / (trials + 2)
        is_low = ones / trials < a / (a + b)
        pull = (fitted.mean() - alone) * (1 if is_low else -1)
        if not pull > LEAST_PULL * fitted.std():
            return
        as_extreme = np.arange(ones + 1) if is_low else np.arange(ones, trials + 1)
        tail = stats.betabinom.pmf(as_extreme, trials, a, b).sum()
        if tail < special.ndtr(-conflict_threshold(1)):
            placed = f"theta near {ones / trials:.3g} ({ones} of {trials})"
            advice = "Pass smaller values as a and b, such as a=1 and b=1."
            yield contradiction(f"theta ~ Beta({a:g}, {b:g})", placed, fitted.mean(), advice)
