"""Blocks of rows that are small enough to score under every draw at once."""

from collections.abc import Iterator

import xarray as xr

from bayeszoo.models.regression.row_blocks import row_blocks

_MOST_VALUES = 2_000_000


def sample_count(posterior: xr.Dataset) -> int:
    return posterior.sizes["chain"] * posterior.sizes["draw"]


def blocks(rows: int, values_a_row: int) -> Iterator[slice]:
    """Consecutive slices of the rows, where the work on each row takes so many values."""
    return row_blocks(rows, max(1, _MOST_VALUES // max(1, values_a_row)))
