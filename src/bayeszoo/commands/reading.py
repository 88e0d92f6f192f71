"""From a user's file to a table of cells under its header. Rows keep the file's own numbers."""

import csv
import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
from python_calamine import CalamineError

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = "\t;|,"
_TITLE = "If a title stands above the header, pass --skip-rows."


@dataclass(frozen=True)
class Source:
    """A file, and what the user said of its form."""

    path: Path
    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    sheet: str | None = None
    header: bool | None = None


def read_cells(source: Source, *, is_sequence: bool = False) -> pd.DataFrame:
    """In a sequence, an empty row could be a missing step, and so is never dropped in silence."""
    if source.path.suffix.lower() in (".parquet", ".pq"):
        frame = pd.read_parquet(source.path)
        frame = frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)
        return frame.set_axis(range(1, len(frame) + 1))
    rows, sep = (
        _workbook_rows(source) if source.path.suffix.lower() in _WORKBOOKS else _text_rows(source)
    )
    rows = {at: [c.strip() if isinstance(c, str) else c for c in row] for at, row in rows.items()}
    filled = {at: row for at, row in rows.items() if any(cell != "" for cell in row)}
    if not filled:
        raise ValueError(f"{source.path} holds no data.")
    first, width = min(filled), len(filled[min(filled)])
    for at, row in filled.items():
        if len(row) < width or any(cell != "" for cell in row[width:]):
            raise ValueError(
                f"Row {at} has {len(row)} value(s), but row {first} has {width}. {_TITLE} "
                "Otherwise check --sep and, for decimal commas, --decimal."
            )
    last = max(filled)
    for at in rows.keys() - filled.keys() if is_sequence else ():
        if first < at < last and (rows[at] or width == 1):
            raise ValueError(
                f"Row {at} is empty. Write NA if a step is missing, or delete the row."
            )
    frame = pd.DataFrame([row[:width] for row in filled.values()], list(filled), dtype=object)
    frame = _under_header(frame.loc[:, (frame != "").any()], source.header)
    frame.attrs["sep"] = sep
    return frame


def _under_header(frame: pd.DataFrame, header: bool | None) -> pd.DataFrame:
    if header is False:
        return frame.set_axis([f"x{j}" for j in range(frame.shape[1])], axis="columns")
    names, at = frame.iloc[0].map(str), frame.index[0]
    if (
        header is None
        and pd.to_numeric(names.str.replace(",", "."), errors="coerce").notna().mean() > 0.5
    ):
        raise ValueError(
            f"Row {at} holds numbers. Pass --no-header if they are data, or --header if they are "
            "the columns' names."
        )
    if (names == "").iloc[1:].any():
        raise ValueError(f"Row {at} is taken for the header, but has an empty name. {_TITLE}")
    if names.duplicated().any():
        raise ValueError(f"Two columns are named {names[names.duplicated()].iloc[0]!r}.")
    if len(frame) == 1:
        raise ValueError("The file has a header, and no rows.")
    # R and pandas write row labels first, under no name.
    return frame.iloc[1:].set_axis(list(names), axis="columns").drop(columns="", errors="ignore")


def _workbook_rows(source: Source) -> tuple[dict[int, list[Any]], None]:
    try:
        sheets = pd.read_excel(
            source.path, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except (CalamineError, BadZipFile) as error:
        raise ValueError(f"{source.path} is not a readable workbook: {error}") from error
    names = [name for name, sheet in sheets.items() if not sheet.empty] or list(sheets)
    if (source.sheet not in sheets) if source.sheet else len(names) > 1:
        raise ValueError(f"Pass --sheet with one of: {', '.join(map(repr, names))}.")
    rows = sheets[source.sheet or names[0]].to_numpy().tolist()
    return dict(islice(enumerate(rows, 1), source.skip_rows, None)), None


def _text_rows(source: Source) -> tuple[dict[int, list[Any]], str]:
    advice = "Pass --encoding, such as cp1252 or utf-16."
    try:
        text = source.path.read_text(source.encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(f"{source.path} is not {source.encoding} text. {advice}") from error
    except LookupError as error:
        raise ValueError(f"--encoding: {error}.") from error
    if "\0" in text:
        raise ValueError(f"{source.path} is not {source.encoding} text. {advice}")
    lines = list(io.StringIO(text))[source.skip_rows :]
    sep = source.sep or _separator(lines, source.decimal)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    try:
        return dict(enumerate(reader, source.skip_rows + 1)), sep
    except csv.Error as error:
        raise ValueError(
            f"Row {source.skip_rows + reader.line_num}: {error}. Is a quote left open?"
        ) from error


def _separator(lines: list[str], decimal: str | None) -> str:
    """The one that splits most of the first rows as it splits the header."""
    some = list(islice(filter(str.strip, lines), 50))

    def evenness(sep: str) -> float:
        widths = [len(row) for row in csv.reader(some, delimiter=sep, skipinitialspace=True)]
        return widths.count(widths[0]) / len(widths) if widths and widths[0] > 1 else 0.0

    best = max(_SEPARATORS, key=evenness)
    return best if evenness(best) else ";" if decimal == "," else ","
