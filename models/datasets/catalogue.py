"""Read the bundled tables, and what catalogue.toml says of each."""

import textwrap
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

_FOLDER = Path(__file__).parent


class _Description(str):
    """Text that a prompt or a notebook shows as it would print, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def names() -> list[str]:
    """List the names that `load` and `describe` accept."""
    return sorted(_catalogue())


def load(name: str) -> pd.DataFrame:
    """Return a data set with one row an observation, as a new copy that is yours to change.

    No value is missing. Where there is a response or a class label, it is the last column.
    `describe(name)` gives the units, source and licence.
    """
    _entry(name)
    return pd.read_csv(_FOLDER / f"{name}.csv")


def describe(name: str) -> str:
    """Say what a data set is: its columns and their units, its source and its licence."""
    entry = _entry(name)
    columns = (f"  {column}: {meaning}" for column, meaning in entry["columns"].items())
    paragraphs = [
        _wrap(f"{name}: {entry['about']}"),
        "\n".join(["Columns:", *(_wrap(column, indent="    ") for column in columns)]),
        _wrap(f"Source: {entry['source']}"),
        _wrap(f"Licence: {entry['licence']}"),
    ]
    return _Description("\n\n".join(paragraphs))


def _catalogue() -> dict[str, dict[str, Any]]:
    return tomllib.loads((_FOLDER / "catalogue.toml").read_text(encoding="utf-8"))


def _entry(name: str) -> dict[str, Any]:
    if name not in names():
        raise ValueError(f"There is no data set {name!r}. Choose from: {', '.join(names())}.")
    return _catalogue()[name]


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, width=88, subsequent_indent=indent, break_on_hyphens=False)
