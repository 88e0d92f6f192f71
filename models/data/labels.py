"""Class labels, which keep the user's values."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import pandas as pd

from ..arrays import Array
from ..errors import DataError, warn_about_data
from .levels import distinct_values, positions_among, warn_of_case

_FROM_COUNTS = (
    "For counts of successes out of trials, give each trial a row: repeat a row once for each of "
    "its trials, with y = 1 for the successes and y = 0 for the failures."
)


@dataclass(frozen=True, eq=False)
class Labels:
    """`classes[codes[i]]` is the label of row i."""

    classes: tuple[Any, ...]
    codes: Array

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        classes = distinct_values(column)
        if len(classes) < 2:
            raise DataError(
                f"Column {column.name!r} has one class only, {classes[0]!r}, and needs two."
            )
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        are_fractions = not declared and has_fractions(classes)
        if not declared and len(classes) > max(10, min(100, len(column) // 3)):
            raise DataError(
                f"Column {column.name!r} has {len(classes)} different values in {len(column)} "
                "rows, like a measurement. Use a regression or, if they are classes, convert the "
                "column with astype('category')." + f" {_FROM_COUNTS}" * are_fractions
            )
        if are_fractions:
            warn_about_data(
                f"Column {column.name!r} holds values such as "
                f"{next(label for label in classes if label % 1):g}, like proportions or "
                f"measurements, but they are fitted as {len(classes)} unrelated classes. "
                f"{_FROM_COUNTS} If they are classes, convert the column with astype('category')."
            )
        warn_of_case(classes, column.name)
        return cls(classes, positions_among(classes, column))


def has_fractions(labels: Sequence[Any]) -> bool:
    """Whether the labels are numbers, and not all whole."""
    are_numbers = all(isinstance(label, Real | Decimal) for label in labels)
    return are_numbers and any(label % 1 for label in labels)
