"""Exact draws of a coin's chance, and of further tosses."""

from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from bayeszoo.models import CoinSpec, require_room, whole_number

from ..engine import Engine
from ..kernel import Draws, Kernel, Trace
from ..results import predictions


class ExactCoin(Kernel[None]):
    default_tune = 0

    def __init__(self, spec: CoinSpec) -> None:
        ones = spec.table.y.sum()
        self.a, self.b = spec.a + ones, spec.b + len(spec.table.y) - ones

    def start(self, rng: Generator, tune: int) -> None:
        return None

    def advance(self, state: None, rng: Generator, steps: int) -> Trace:
        return {"theta": rng.beta(self.a, self.b, steps)}

    def finish(self, trace: Trace, rng: Generator) -> Draws:
        return Draws(trace)


def new_rows(posterior: xr.Dataset, X: Any, default: int) -> int:
    """A model with no predictors takes the number of new rows, or anything of that length."""
    count = default if X is None else X if isinstance(X, Integral) or np.isscalar(X) else len(X)
    count = whole_number(count, "The number of new rows")
    values = 4.0 * count * posterior.sizes["chain"] * posterior.sizes["draw"]
    require_room(values, "These predictions", "Pass fewer rows or draws.")
    return count


class CoinEngine(Engine[CoinSpec]):
    families = ("beta_bernoulli",)

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        return ExactCoin(self.spec)

    def predict(self, posterior: xr.Dataset, X: Any, rng: Generator) -> xr.Dataset:
        """`y` is 1 for the modelled class."""
        count = new_rows(posterior, X, len(self.spec.table.y))
        theta = posterior["theta"].values[..., None].repeat(count, axis=-1)
        coords = {"obs": np.arange(count), "class": list(self.spec.table.classes)}
        probability = np.stack([1 - theta, theta], axis=-1)
        return predictions(posterior, coords, probability=probability, y=rng.binomial(1, theta))
