"""From cells of text to numbers, dates and labels. What could be read in two ways is an error."""

import re

import pandas as pd

from .reading import Source

_MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "NULL")
_SEPARATED = r"[-+]?\d[\d.,' ]*[.,' ]\d+(?:[eE][-+]?\d+)?"
_ISO_DATE = r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:\d\d.*)?)?"
_OTHER_DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?: .*)?"
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}"
)


def typed(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    if cells.attrs.get("sep") == ";" and not (source.decimal or source.thousands):
        _refuse_points_that_may_group(cells)
    return pd.DataFrame({name: _typed(column, source) for name, column in cells.items()})


def _typed(column: pd.Series, source: Source) -> pd.Series:
    if not pd.api.types.is_string_dtype(column.dtype) or isinstance(
        column.dtype, pd.CategoricalDtype
    ):
        return column
    column = column.astype(object).mask(column.isin(_MISSING))
    text = (
        column[column.map(lambda cell: isinstance(cell, str))]
        .astype(str)
        .str.replace("[\u00a0\u202f]", " ", regex=True)
    )
    text = text.str.replace("−", "-")
    if text.empty:
        return column.infer_objects()
    if (
        source.date_format
        and pd.to_datetime(text, format=source.date_format, errors="coerce", utc=True).notna().any()
    ):
        return _dates(column, source.date_format)
    if text.str.fullmatch(_ISO_DATE).mean() > 0.5:
        return _dates(column, "ISO8601")
    if (is_date := text.str.fullmatch(_OTHER_DATE)).mean() > 0.5:
        raise _error(text, is_date, "Pass --date-format, such as %d/%m/%Y, to say how it reads.")

    decimal, plain = source.decimal or ".", text
    if source.thousands:
        grouped = (
            rf"[-+]?\d{{1,3}}(?:{re.escape(source.thousands)}\d{{3}})+(?:{re.escape(decimal)}\d*)?"
        )
        plain = plain.mask(text.str.fullmatch(grouped), text.str.replace(source.thousands, ""))
    if decimal == ",":
        plain = plain.str.translate(str.maketrans(",.", ".,"))
    is_number = pd.to_numeric(plain, errors="coerce").notna()
    if (is_odd := text.str.fullmatch(_SEPARATED) & ~is_number).any() and (
        is_odd | is_number
    ).mean() > 0.5:
        raise _error(
            text, is_odd, "Pass --decimal and, if need be, --thousands, to say how it reads."
        )
    # The factory names a stray word among numbers, and keeps codes such as 007 as text.
    if is_number.all() and not text.str.fullmatch(r"0\d+").any():
        # Python's float rounds correctly, and pandas' parser does not.
        numbers = plain.astype(object).map(
            int if plain.str.fullmatch(r"[-+]?\d{1,18}").all() else float
        )
        return column.mask(column.index.isin(text.index), numbers).infer_objects()
    return column


def _dates(column: pd.Series, form: str) -> pd.Series:
    has_zone = column.astype(str).str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d:?\d*)$").any()
    dates = pd.to_datetime(column, format=form, errors="coerce", utc=bool(has_zone))
    if (is_stray := dates.isna() & column.notna()).any():
        raise _error(
            column, is_stray, "It is not a date like the others. Mend it, or pass --date-format."
        )
    return dates


def _refuse_points_that_may_group(cells: pd.DataFrame) -> None:
    """Where semicolons separate, 1.234 is often a thousand and more."""
    pointed = {name: c[c.str.fullmatch(r"[-+]?\d*\.\d+")] for name, c in cells.astype(str).items()}
    could_group = [c.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}") for c in pointed.values() if len(c)]
    if could_group and all(each.all() for each in could_group):
        advice = (
            "Pass --decimal . if that is a fraction, or --decimal , --thousands . if it is not."
        )
        raise _error(pointed[could_group[0].name], could_group[0], advice)


def _error(column: pd.Series, is_bad: pd.Series, advice: str) -> ValueError:
    row = is_bad.idxmax()
    return ValueError(f"Column {column.name!r} has {column[row]!r} in row {row}. {advice}")
