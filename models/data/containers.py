"""Other libraries' tables and columns, as pandas objects that keep their labels and types."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped,unused-ignore]
import xarray as xr

from ..errors import DataError


def to_pandas(data: Any, role: str) -> Any:
    """Plain arrays and lists pass unchanged. `role` names the argument in errors."""
    if isinstance(data, pd.DataFrame | pd.Series | pd.Index):
        return data
    if isinstance(data, xr.Dataset | xr.DataArray):
        return _from_xarray(data, role)
    if isinstance(data, Mapping):
        return {name: to_pandas(column, role) for name, column in data.items()}
    if isinstance(data, np.ma.MaskedArray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _unindexed(data.to_pandas().rename(None))
    if isinstance(data, pa.RecordBatch | pa.Table):
        return data.to_pandas()
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.Series):
        return _unindexed(_from_narwhals(wrapped.to_frame()).iloc[:, 0].rename(data.name or None))
    if isinstance(wrapped, nw.LazyFrame):
        return _from_narwhals(wrapped.collect())
    return _from_narwhals(wrapped) if isinstance(wrapped, nw.DataFrame) else data


def _unindexed(column: pd.Series) -> pd.Index:
    """A pandas Index is a column with a name and a type, but with no labels for its rows."""
    return pd.Index(column, tupleize_cols=False)


def _from_narwhals(frame: nw.DataFrame[Any]) -> pd.DataFrame:
    converted = frame.to_pandas()
    for name, dtype in frame.schema.items():
        # Unlike an Enum's, these categories come in whatever order polars first met them.
        if dtype == nw.Categorical:
            categories = converted[name].cat.categories
            converted[name] = converted[name].cat.reorder_categories(categories.sort_values())
    return converted


def _from_xarray(data: xr.Dataset | xr.DataArray, role: str) -> Any:
    dims = list(data.sizes)
    if len(dims) > 1 + isinstance(data, xr.DataArray):
        raise DataError(f"{role} is not a table of rows and columns: it has the dims {dims}.")
    if not dims:
        return data.to_pandas() if isinstance(data, xr.Dataset) else data.values[()]
    converted = data.to_pandas()
    if isinstance(data, xr.Dataset):
        return converted[list(data.data_vars)]
    return converted if data.ndim == 2 or dims[0] in data.xindexes else _unindexed(converted)


def without_arrow(column: pd.Series) -> pd.Series:
    """Arrow-backed text, dates and dictionaries in pandas' own types."""
    if not isinstance(column.dtype, pd.ArrowDtype) or column.dtype.kind in "biuf":
        return column
    return pa.array(column).to_pandas().set_axis(column.index).rename(column.name)


def has_row_labels(data: Any, frame: pd.DataFrame) -> bool:
    """Whether the index of `frame`, which was made from `data`, is the user's own."""
    if isinstance(data, Mapping):
        return any(has_row_labels(column, frame) for column in data.values())
    if isinstance(data, xr.Dataset | xr.DataArray):
        return next(iter(data.sizes), None) in data.xindexes
    is_default = frame.index.equals(pd.RangeIndex(len(frame)))
    return isinstance(data, pd.Series | pd.DataFrame) or not is_default


def require_fixed_order(data: Any, frame: pd.DataFrame, role: str) -> None:
    """Refuses rows in no definite order, which cannot be paired with others by position."""
    if isinstance(data, Mapping):
        columns = (to_pandas(column, role) for column in data.values())
        indexes = [column.index for column in columns if isinstance(column, pd.Series)]
        if not all(index.equals(frame.index) for index in indexes):
            raise DataError(
                f"The Series in {role} have different indexes, so values without an index cannot "
                "be paired with their rows. Put all the columns in one DataFrame."
            )
    elif isinstance(nw.from_native(data, pass_through=True), nw.LazyFrame) and not np.array_equal(
        *(pd.util.hash_pandas_object(each) for each in (frame, to_pandas(data, role)))
    ):
        raise DataError(
            f"{role} is a lazy frame whose rows change their order from one run to the next. "
            "Collect it once, and take all the columns from the result."
        )
