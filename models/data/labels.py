"""Class labels, which keep the user's values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Array, frozen
from ..errors import DataError
from . import frames


@dataclass(frozen=True, eq=False)
class Labels:
    """`classes[codes[i]]` is the label of row i."""

    classes: tuple[Any, ...]
    codes: Array

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        classes = frames.distinct_values(column)
        if len(classes) < 2:
            raise DataError(
                f"Column {column.name!r} has one class only, {classes[0]!r}, and needs two."
            )
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        if not declared and len(classes) > max(10, min(100, len(column) // 3)):
            raise DataError(
                f"Column {column.name!r} has {len(classes)} different values in {len(column)} "
                "rows, like a measurement. Use a regression or, if they are classes, convert the "
                "column with astype('category')."
            )
        codes = pd.Index(classes, dtype=object).get_indexer(column.astype(object))
        return cls(classes, frozen(codes, np.int64))
