"""The labels of a grouping column, as integer codes. Only distinct labels pass through Python."""

import re
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..arrays import Array
from . import dates, frames
from .levels import distinct_values, positions_among, warn_of_case

_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")


def tidy_labels(column: pd.Series) -> pd.Series:
    """As `frames.tidy` gives it. An infinite number is a missing label."""
    if frames.is_text(column):
        with suppress(TypeError):  # A cell holds a list, which `tidy` reports.
            codes, values = pd.factorize(column)
            tidied = frames.tidy(pd.Series(values, name=column.name)).array
            return pd.Series(tidied.take(codes, allow_fill=True), column.index, name=column.name)
    column = frames.tidy(column)
    is_float = column.dtype.kind == "f"
    return column.where(np.isfinite(frames.as_numbers(column))) if is_float else column


def group_levels(column: pd.Series) -> tuple[Any, ...]:
    """The labels present, in order. A group is called 6 and not 6.0, and 6 beside "6" is one."""
    levels = distinct_values(column)
    if all(isinstance(level, float) and level % 1 == 0 for level in levels):
        return tuple(map(int, levels))
    if texts := {level for level in levels if isinstance(level, str)}:
        warn_of_case(levels, column.name)
        return tuple(v for v in levels if isinstance(v, str) or _spelling(v) not in texts)
    return levels


def group_codes(levels: tuple[Any, ...], column: pd.Series) -> Array:
    """Each label's position in `levels`. Unseen labels are numbered on from there."""
    codes, values = pd.factorize(column)
    labels = pd.Series(values).astype(object)
    positions = positions_among(levels, labels).copy()
    if (unseen := np.flatnonzero(positions < 0)).size:
        known, new = {_spelling(level): k for k, level in enumerate(levels)}, dict[str, int]()
        positions[unseen] = [
            known[text] if text in known else len(levels) + new.setdefault(text, len(new))
            for text in map(_spelling, labels.iloc[unseen])
        ]
    return np.asarray(positions[codes])


def _spelling(label: Any) -> str:
    """The same text for 308, 308.0, "308" and "308.0", but not for "0308"."""
    if isinstance(label, str):
        whole = _WHOLE.fullmatch(label := normalize("NFC", label.strip()))
        return whole[1] if whole else str(label)
    if isinstance(label, Real | Decimal) and not isinstance(label, bool) and label % 1 == 0:
        return str(int(label))  # type: ignore[arg-type]
    return str(dates.as_timestamp(label) or label).removesuffix(" 00:00:00")
