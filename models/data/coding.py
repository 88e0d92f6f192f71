"""How the user's columns become numbers: learned at the fit, and reused for new rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import DataError
from . import frames

_MOST_LEVELS = 100


@dataclass(frozen=True)
class Column:
    """A quantity, or a set of `levels` with one dummy each but for the first, the reference."""

    name: str
    levels: tuple[Any, ...] | None = None
    has_reference: bool = True
    is_date: bool = False

    @classmethod
    def learn(cls, column: pd.Series, *, numeric: bool, has_reference: bool) -> Self:
        if numeric:
            return cls(column.name, is_date=_is_date(column))
        levels = frames.distinct_values(column)
        too_many = len(levels) > min(_MOST_LEVELS, max(10, len(column) // 2))
        if too_many and frames.is_text(column):
            raise DataError(
                f"Column {column.name!r} has {len(levels)} different values in {len(column)} "
                "rows, like an identifier or unparsed dates. Leave it out, parse it or, to give "
                "each value a coefficient, convert it with astype('category')."
            )
        return cls(column.name, levels, has_reference and len(levels) > 1)

    @property
    def features(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels[self.has_reference :]]

    def encode(self, column: pd.Series, *, gaps: bool = False) -> Array:
        absent = frames.is_absent(column, numeric=self.levels is None)
        absent = absent & column.notna().to_numpy() if gaps else absent
        if absent.any():
            raise DataError(frames.absence_message(column, absent))
        if self.levels is None:
            if _is_date(column) != self.is_date:
                expected = "dates" if self.is_date else "numbers"
                raise DataError(f"Column {self.name!r} held {expected} when the model was built.")
            return frames.as_numbers(column)[:, None]
        codes = pd.Index(self.levels, dtype=object).get_indexer(column.astype(object))
        if (codes < 0).any():
            first = int(np.argmin(codes))
            raise DataError(
                f"Column {self.name!r} has the unseen category {column.iloc[first]!r} in "
                f"{frames.row_name(column, first)}. The model knows {list(self.levels)}."
            )
        return np.asarray(codes[:, None] == np.arange(self.has_reference, len(self.levels)), float)


@dataclass(frozen=True)
class Coding:
    """The columns that a model was built on."""

    columns: tuple[Column, ...]
    by_name: bool

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(feature for column in self.columns for feature in column.features)

    def encode(self, frame: pd.DataFrame, *, gaps: bool = False) -> Array:
        return np.hstack([column.encode(frame[column.name], gaps=gaps) for column in self.columns])

    def read(self, X: Any, *, gaps: bool = False) -> tuple[Array, Array]:
        """New rows as a (row, feature) matrix, with the rows' labels."""
        frame = frames.as_frame(X, "X")
        names = [column.name for column in self.columns]
        if self.by_name and frames.has_names(X):
            absent = [name for name in names if name not in frame.columns]
            if absent:
                raise DataError(f"The new rows lack the column {', '.join(map(repr, absent))}.")
        elif frame.shape[1] == len(names):
            frame = frame.set_axis(names, axis="columns")
        else:
            raise DataError(
                f"The new rows have {frame.shape[1]} column(s), and the model has {len(names)}: "
                f"{', '.join(names[:10])}. Rows are observations, so pass one row as [[...]]."
            )
        labels = np.arange(len(frame)) if frame.index.nlevels > 1 else frame.index.to_numpy()
        tidied = pd.DataFrame({name: frames.tidy(frame[name]) for name in names})
        return self.encode(tidied, gaps=gaps), labels


def _is_date(column: pd.Series) -> bool:
    return bool(pd.api.types.is_datetime64_any_dtype(column.dtype))
