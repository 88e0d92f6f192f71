"""Whatever the user passed, as a DataFrame whose columns have settled types."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ..arrays import Array
from ..errors import DataError

# Digits with separators or a unit sign: meant as a number, whether or not it parses as one.
_MEANT_AS_NUMBER = r"[-+−$€£]*\s*[\d.,'\s]*\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s*[%$€£]?"


def has_names(data: Any) -> bool:
    """Whether the user named the columns, so that new rows can be matched by name."""
    if isinstance(data, pd.Series):
        return data.name is not None
    return not isinstance(pd.DataFrame(data).columns, pd.RangeIndex)


def has_index(data: Any) -> bool:
    """Whether the rows carry labels of their own."""
    parts = data.values() if isinstance(data, dict) else [data]
    return any(isinstance(part, pd.Series | pd.DataFrame) for part in parts)


def as_frame(data: Any, role: str) -> pd.DataFrame:
    """Rows as observations, under unique text names. `role` names the argument in errors."""
    if data is None or np.isscalar(data):
        raise DataError(f"{role} must hold one row for each observation, but it is {data!r}.")
    if hasattr(data, "toarray"):
        raise DataError(f"{role} is a sparse matrix. Pass {role}.toarray().")
    if isinstance(data, list | tuple) and len({np.shape(row) for row in data}) > 1:
        raise DataError(f"The rows of {role} have different lengths.")
    try:
        frame = pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise DataError(f"{role} is not a table of rows and columns: {error}") from error
    if len(frame) == 0:
        raise DataError(f"{role} has no rows.")
    if frame.shape[1] == 0:
        raise DataError(f"{role} has no columns.")

    stem = role.lower()
    if has_names(data):
        names = pd.Index([str(name) for name in frame.columns])
    elif frame.shape[1] == 1:
        names = pd.Index([stem])
    else:
        names = pd.Index([f"{stem}{position}" for position in range(frame.shape[1])])
    if names.has_duplicates:
        raise DataError(f"{role} has two columns named {names[names.duplicated()][0]!r}.")
    return frame.set_axis(names, axis="columns")


def is_text(column: pd.Series) -> bool:
    return bool(types.is_object_dtype(column.dtype) or isinstance(column.dtype, pd.StringDtype))


def tidy(column: pd.Series) -> pd.Series:
    """Strip the spaces around text, and count blank text as missing. A period is its start."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if not is_text(column):
        return column
    stripped = column.map(
        lambda value: (value.strip() or None) if isinstance(value, str) else value
    )
    if types.infer_dtype(stripped, skipna=True) in ("date", "datetime"):
        return pd.to_datetime(stripped)
    return stripped


def means_numbers(column: pd.Series) -> bool:
    """Whether a column holds quantities rather than categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if not is_text(column):
        return True
    present = column.dropna()
    text = present.astype(str)
    if text.str.fullmatch(r"0\d+").any():
        return False  # A leading zero marks a code, such as a postcode.
    numeric = pd.to_numeric(present, errors="coerce").notna() | text.str.fullmatch(_MEANT_AS_NUMBER)
    return not (numeric.mean() < 0.5 and numeric[~text.duplicated()].mean() < 0.5)


def as_numbers(column: pd.Series) -> Array:
    """Floats, with NaN where a value is missing. Dates and durations count days."""
    if types.is_datetime64_any_dtype(column.dtype):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if types.is_timedelta64_dtype(column.dtype):
        column = column / pd.Timedelta(days=1)
    if types.is_complex_dtype(column.dtype):
        raise DataError(f"Column {column.name!r} holds complex numbers.")
    if not types.is_numeric_dtype(column.dtype):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        stray = np.flatnonzero(numbers.isna() & column.notna())
        if stray.size:
            raise DataError(
                f"Column {column.name!r} has {column.iloc[stray[0]]!r} in "
                f"{row_name(column, stray[0])}, which is not a number. Mend the value or, for a "
                "predictor that holds categories, convert the column with astype('category')."
            )
        column = numbers
    return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))


def is_absent(column: pd.Series, *, numeric: bool) -> Array:
    return np.asarray(~np.isfinite(as_numbers(column)) if numeric else column.isna())


def absence_message(column: pd.Series, absent: Array) -> str:
    first, others = int(np.argmax(absent)), int(absent.sum()) - 1
    what = "a missing value (NaN)" if pd.isna(column.iloc[first]) else "an infinite value"
    more = f", and {others} more" if others else ""
    return f"Column {column.name!r} has {what} in {row_name(column, first)}{more}."


def row_name(column: pd.Series, position: int) -> str:
    label = column.index[position]
    return f"row {label!r}" if isinstance(label, str) else f"row {label}"


def distinct_values(column: pd.Series) -> tuple[Any, ...]:
    """The values present, in the categories' own order or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(column.cat.remove_unused_categories().cat.categories.tolist())
    values = column.drop_duplicates().tolist()
    return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))
