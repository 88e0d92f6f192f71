"""Predictions that are computed when they are read, a block of rows at a time.

They are xarray's lazily indexed arrays, as a file's variables are before they are loaded.
"""

import math
import warnings
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.random import Generator
from xarray.backends import BackendArray
from xarray.core import indexing

from bayeszoo.models.arrays import Array
from bayeszoo.models.limits import require_room

from ..chains.results import SAMPLE_DIMS, as_slice, has_room
from ..errors import SamplingWarning
from .row_predictors import RowPredictor

BLOCK = "block"
"""The coordinate that says which rows are computed together."""

_VALUES_A_BLOCK = 2**24  # 134 MB. A Gaussian process factorises its kernel again for each block.
_COPIES = 8  # Of a block, which must fit within the memory limit.


class Blocks:
    """The predictions for each block of `size` rows. Only the latest block is kept."""

    def __init__(self, predictor: RowPredictor) -> None:
        self.predictor = predictor
        with warnings.catch_warnings(action="ignore", category=SamplingWarning):
            self.layout = predictor.layout()
        self.lead = tuple(predictor.posterior.sizes[dim] for dim in SAMPLE_DIMS)
        self.outputs = sum(variable.size for variable in self.layout.values())
        each = math.prod(self.lead) * self.outputs + predictor.working_values
        self.size = max(_VALUES_A_BLOCK // each, 1)
        while self.size > 1 and not has_room(_COPIES * self.size * each):
            self.size //= 2
        self._latest: tuple[int, xr.Dataset] | None = None

    def __getitem__(self, number: int) -> xr.Dataset:
        if (latest := self._latest) is None or latest[0] != number:
            self._latest = latest = None  # It is freed before the next is made.
            part = slice(number * self.size, (number + 1) * self.size)
            # The predictor's check has warned once, for all the rows.
            with warnings.catch_warnings(action="ignore", category=SamplingWarning):
                self._latest = latest = number, self.predictor.predict(part)
        return latest[1]

    def as_dataset(self, rng: Generator) -> xr.Dataset:
        """All the rows, with none of their values held."""
        predictor = self.predictor
        predictor.seed = int(rng.integers(2**63))
        predictor.check(self.size)
        self[0]  # If not even one block fits in memory, that is said now.
        variables = {
            name: xr.Variable(own.dims, indexing.LazilyIndexedArray(_Variable(self, str(name))))
            for name, own in self.layout.items()
        }
        coords: dict[Any, Any] = {dim: predictor.posterior[dim] for dim in SAMPLE_DIMS} | {
            "obs": predictor.labels
        }
        coords |= {k: v for k, v in self.layout.coords.items() if coords.keys().isdisjoint(v.dims)}
        numbers = ("obs", np.arange(len(predictor.labels)) // self.size)
        return xr.Dataset(variables, coords | predictor.coords | {BLOCK: numbers})


class _Variable(BackendArray):
    """One (chain, draw, obs, ...) variable of the blocks."""

    def __init__(self, blocks: Blocks, name: str) -> None:
        self.blocks, self.name, self.dtype = blocks, name, blocks.layout[name].dtype
        self.shape = (*blocks.lead, len(blocks.predictor.labels), *blocks.layout[name].shape[3:])

    def __deepcopy__(self, _: Any) -> Self:
        return self  # It cannot be written to.

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Array:
        wanted = [np.arange(size)[each] for size, each in zip(self.shape, key, strict=True)]
        chains, draws, rows, *rest = map(np.atleast_1d, wanted)
        # `load` reads one variable after another, so each must leave room for them all.
        count = len(chains) * len(draws)
        require_room(
            1.1 * count * len(rows) * self.blocks.outputs,
            f"Predictions of {count:,} draws at {len(rows):,} rows",
            "Summarise them with bz.summary, or take a part first, as in .isel(obs=slice(1000)).",
        )
        out = np.empty([each.size for each in wanted], self.dtype)
        numbers, within = np.divmod(rows, self.blocks.size)
        for number in np.unique(numbers):
            here = np.flatnonzero(numbers == number)
            part = tuple(map(as_slice, (chains, draws, within[here], *rest)))
            out[:, :, as_slice(here)] = self.blocks[int(number)][self.name].variable[part].values
        return out.reshape([size for each in wanted for size in each.shape])
