"""An xarray index for `obs` that selects by position, and converts to the user's pandas index."""

from collections.abc import Hashable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from bayeszoo.models.data.intake import Table

Result = TypeVar("Result", xr.Dataset, xr.DataArray)
INDEX_NAME = "long_name"
"""The attribute of a coordinate that holds the name of the user's index. xarray's plots read it."""


class _AlignsWithPandasIndex(type):
    """A metaclass that makes its class compare equal to `PandasIndex`.

    xarray aligns two indexes only if their classes are equal. A fit's own groups, such as
    `observed_data`, hold the same positions in a plain `PandasIndex`.
    """

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is PandasIndex

    def __hash__(cls) -> int:
        return hash(PandasIndex)


class _NameOfLabels(str):
    """Marks a pandas index, through its name, as holding the user's labels and not positions."""


class RowIndex(PandasIndex, metaclass=_AlignsWithPandasIndex):
    """An index of positions, of which position i has the user's label `labels[i]`.

    `sel` and alignment go by position. `to_series`, `to_pandas` and `to_dataframe` give the labels,
    so that pandas puts each result in its own row.
    """

    labels: pd.Index | None = None

    def labelled(self, labels: pd.Index | None) -> Self:
        self.labels = labels
        return self

    def to_pandas_index(self) -> pd.Index:
        if self.labels is None or not self.index.isin(range(len(self.labels))).all():
            return self.index
        labels = self.labels.take(self.index.astype(int))
        return labels if labels.nlevels > 1 else labels.rename(_NameOfLabels(self.index.name))

    def sel(self, labels: dict[Any, Any], method: Any = None, tolerance: Any = None) -> Any:
        """Select by position, or by labels that `to_pandas_index` gave, as `drop_isel` does."""
        ((name, wanted),) = labels.items()
        if isinstance(wanted, pd.MultiIndex) or type(getattr(wanted, "name", "")) is _NameOfLabels:
            if not (own := self.to_pandas_index()).is_unique:
                raise KeyError("The data's index has duplicates, so select rows with isel.")
            found = own.get_indexer(wanted)
            labels = {name: np.where(found < 0, -1, self.index.values[found])}
        return super().sel(labels, method, tolerance)

    def _replace(self, index: pd.Index, dim: Any = None, coord_dtype: Any = None) -> Any:
        replaced = super()._replace(index, dim, coord_dtype)  # type: ignore[no-untyped-call]
        return replaced.labelled(self.labels)

    def join(self, other: Self, how: str = "inner") -> Self:
        return super().join(other, how).labelled(self.labels)

    @classmethod
    def concat(cls, indexes: Sequence[Self], dim: Hashable, positions: Any = None) -> Self:
        first, *others = (getattr(index, "labels", None) for index in indexes)
        are_alike = first is not None and all(first.equals(other) for other in others)
        return super().concat(indexes, dim, positions).labelled(first if are_alike else None)


def on_index(
    result: Result, index: pd.Index | None, dims: Sequence[str] = ("obs", "obs2")
) -> Result:
    """The result, whose `dims` hold positions in `index`, with a `RowIndex` on each of them."""
    for dim in dims:
        if index is not None and dim in result.xindexes:
            rows = RowIndex(result[dim].values, dim).labelled(index)
            result = result.assign_coords(xr.Coordinates.from_xindex(rows))
    return result


def on_index_of_rows(result: Result, table: Table | None, X: Any) -> Result:
    """Put predictions on the index of the new rows `X`, or of the model's own rows.

    For new rows, `obs` usually holds their labels already. It holds positions only if they have a
    MultiIndex, or if the model has no predictors.
    """
    if X is None:
        return on_index(result, None if table is None else table.index)
    if not isinstance(X, pd.Series | pd.DataFrame):
        return result
    index, obs = (X if table is None else table.coding.frame(X).rows).index, result.indexes["obs"]
    holds_positions = obs.equals(pd.RangeIndex(len(index))) and not obs.equals(index)
    if holds_positions:
        return on_index(result, index)
    if isinstance(index.name, str):
        result["obs"].attrs[INDEX_NAME] = index.name
    return result


def index_of_rows(result: xr.Dataset) -> pd.Index:
    """The user's index for the rows of a result, under its own name."""
    rows = result.xindexes.get("obs")
    if isinstance(rows, RowIndex) and rows.labels is not None:
        index = rows.to_pandas_index()
        return index if index is rows.index else index.set_names(rows.labels.names)
    index = result.get_index("obs")
    if index.inferred_type in ("datetime", "period", "string"):  # xarray holds them as objects.
        index = pd.Index(index.tolist())
    return index if index.nlevels > 1 else index.rename(result["obs"].attrs.get(INDEX_NAME))
