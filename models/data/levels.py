"""The distinct labels of a column: categories, classes, groups or sequences."""

from collections import Counter
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..arrays import Array, frozen
from ..errors import warn_about_data
from . import dates


def distinct_values(column: pd.Series) -> tuple[Any, ...]:
    """The values present, in the categories' own order or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return merge_spellings(column.cat.remove_unused_categories().cat.categories.tolist())
    values = merge_spellings(column.drop_duplicates().tolist())
    return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))


def merge_spellings(values: list[Any]) -> tuple[Any, ...]:
    """Composed and decomposed accents are one label. Any other keeps the user's spelling."""
    composed = [_composed(value) for value in values]
    counts = Counter(composed)
    pairs = zip(values, composed, strict=True)
    return tuple(dict.fromkeys(value if counts[form] == 1 else form for value, form in pairs))


def warn_of_case(levels: Iterable[Any], name: Any) -> None:
    seen: dict[str, str] = {}
    for level in (level for level in levels if isinstance(level, str)):
        if (first := seen.setdefault(_composed(level).casefold(), level)) != level:
            warn_about_data(
                f"Column {name!r} has the labels {first!r} and {level!r}, which differ only in "
                "case and are kept apart. If they mean the same, spell them alike."
            )
            return


def positions_among(levels: tuple[Any, ...], column: pd.Series) -> Array:
    """The position of each value in `levels`, or −1.

    A value that equals no level may be another spelling of one, or the same date in another type.
    """
    values = column.to_numpy(dtype=object)
    positions = pd.Index(levels, dtype=object, tupleize_cols=False).get_indexer(
        pd.Index(values, dtype=object, tupleize_cols=False)
    )
    if (unmatched := np.flatnonzero(positions < 0)).size:
        are_dates = not isinstance(levels[0], str) and dates.as_timestamp(levels[0]) is not None

        def key(value: Any) -> Any:
            value = _composed(value.strip()) if isinstance(value, str) else value
            return (dates.as_timestamp(value) or value) if are_dates else value

        known = {key(level): position for position, level in enumerate(levels)}
        codes, others = pd.factorize(values[unmatched], use_na_sentinel=False)
        positions[unmatched] = np.array([known.get(key(value), -1) for value in others])[codes]
    return frozen(positions, np.int64)


def _composed(value: Any) -> Any:
    return normalize("NFC", value) if isinstance(value, str) else value
