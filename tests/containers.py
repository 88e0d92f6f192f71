"""One pandas DataFrame, as each other kind of table that a user may hold."""

import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr


def _arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def _polars(frame):
    converted = pl.from_pandas(frame)
    orders = {
        name: pl.Enum(column.cat.categories.tolist())
        for name, column in frame.select_dtypes("category").items()
    }
    return converted.cast(dict.fromkeys(orders, pl.String)).cast(orders)


# Each makes a table, and takes a column from it in the library's own way.
TABLES = {
    "polars": (_polars, lambda table, name: table[name]),
    "polars lazy": (lambda frame: _polars(frame).lazy(), lambda table, name: table.select(name)),
    "polars columns": (lambda frame: _polars(frame).to_dict(), lambda table, name: table[name]),
    "pyarrow": (_arrow, lambda table, name: table[name]),
    "pyarrow batch": (lambda frame: _arrow(frame).to_batches()[0], lambda table, name: table[name]),
    "Arrow-backed pandas": (
        lambda frame: _arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
        lambda table, name: table[name],
    ),
    "nullable pandas": (lambda frame: frame.convert_dtypes(), lambda table, name: table[name]),
    "dict of Series": (dict, lambda table, name: table[name]),
    "xarray": (xr.Dataset.from_dataframe, lambda table, name: table[name]),
}
