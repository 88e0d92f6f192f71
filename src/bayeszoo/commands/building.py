"""From a table and the command line's options to a model, by the factory's own signature."""

import inspect
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.inference.engines.catalogue import ZOO
from bayeszoo.models import DataWarning, ZooModel
from bayeszoo.models.formula.intake import read_outline

from . import ordering
from .cells import as_identifiers, typed
from .lookalikes import warn_of_lookalikes
from .messages import warn
from .reading import ROW_LABELS, read_cells
from .source import Source
from .totals import refuse_totals

Options = dict[str, Any]
CONTEXTS = ("groups", "times", "sequences")
_FORMULA_COLUMNS = ("weights", "trials", "se")
PLAIN_FLAGS = ("k", "formula", "family", "link", "order", *_FORMULA_COLUMNS)


def parameters_of(family: str) -> Mapping[str, inspect.Parameter]:
    if family not in ZOO:
        raise ValueError(f"There is no model {family!r}. Choose from: {', '.join(sorted(ZOO))}.")
    return inspect.signature(ZOO[family].factory).parameters


def flag(parameter: str) -> str:
    """The flag that gives a factory's parameter."""
    own = {"y": "--target", "missing": "--drop-missing", "priors": "--prior"}
    own |= {name: f"--{name}" for name in (*PLAIN_FLAGS, *CONTEXTS, "prior")}
    return own.get(parameter, f"--set {parameter}")


def accepted_by(family: str, given: Iterable[str]) -> list[str]:
    """The factory's parameters, with "times" if it takes sequences. Any other is refused."""
    parameters = parameters_of(family)
    accepted = [*parameters, *["times"] * ("sequences" in parameters)]
    if unknown := [name for name in given if name not in accepted]:
        raise ValueError(_refusal(family, unknown[0], accepted))
    return accepted


def _refusal(family: str, name: str, accepted: list[str]) -> str:
    if name == "prior" and "priors" in accepted:
        return f'For {family}, --prior takes NAME=PRIOR, as in --prior "x=Normal(0, 1)".'
    if name == "priors" and "prior" in accepted:
        return f"For {family}, --prior takes the name of a prior, as in --prior horseshoe."
    advice = ""
    if name in ("prior", "priors"):
        advice = ' Give a prior with --set, as in --set "sigma=HalfNormal(1)".'
    elif name == "formula":
        advice = " Choose its columns with --columns" + " and --target" * ("y" in accepted)
        advice += ", or fit glm."
    elif name in ("y", "columns") and "formula" in accepted:
        advice = ' The formula names the columns, as in --formula "y ~ x + z".'
    return f"{family} takes no {'--columns' if name == 'columns' else flag(name)}.{advice}"


def needed_flags(family: str) -> list[str]:
    parameters = parameters_of(family)
    table = "data" if "formula" in parameters else next(iter(parameters))  # The file gives it.
    return [flag(name) for name, p in parameters.items() if p.default is p.empty and name != table]


def spelled_as(cells: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rename columns to `names` where only the Unicode form of an accent differs."""
    absent = {unicodedata.normalize("NFC", name): name for name in names if name not in cells}
    return cells.rename(columns=lambda name: absent.get(unicodedata.normalize("NFC", name), name))


def select(cells: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """These columns, or an error that lists those that the file has."""
    names, named = list(dict.fromkeys(names)), [name for name in cells if name != ROW_LABELS]
    if absent := [name for name in names if name not in cells]:
        known = ", ".join(map(repr, named[:20])) + ", ..." * (len(named) > 20)
        hint = " Check --sep and --skip-rows." * (len(named) == 1)
        raise ValueError(f"There is no column {absent[0]!r}. The file has: {known}.{hint}")
    return cells[names]


def build(
    family: str, source: Source, roles: Mapping[str, str], columns: str | None, options: Options
) -> tuple[ZooModel, dict[str, str]]:
    """The model, and what `predict` needs to know of the file to read another in the same way.

    `roles` gives the column for `y` and for any of `CONTEXTS`. `columns` is the text of --columns,
    and `options` are the factory's other arguments.
    """
    accepted, roles = accepted_by(family, [*roles, *options]), dict(roles)
    first, is_sequence = accepted[0], "sequences" in accepted
    if first == "formula" and columns is not None:
        raise ValueError(_refusal(family, "columns", accepted))
    given = [flag(name) for name in (*roles, *options)]
    if lacking := [name for name in needed_flags(family) if name not in given]:
        raise ValueError(f"{family} needs {lacking[0]}.")
    if first == "formula":
        data, record = _formula_data(source, options)
        return ZOO[family].factory(data=data, **options), record

    listed = [name.strip() for name in columns.split(",")] if columns else []
    cells = spelled_as(read_cells(source, is_sequence=is_sequence), [*listed, *roles.values()])
    refuse_totals(cells, source)
    features = [name for name in cells if name not in (ROW_LABELS, *roles.values())]
    if columns:
        features = [columns] if columns in cells else listed
    if first in roles:  # A model of one column takes it as --target too.
        features = [roles.pop(first)]
    if both := set(features) & set(roles.values()):
        raise ValueError(f"Column {both.pop()!r} has another role, so leave it out of --columns.")
    table = typed(select(cells, [*features, *roles.values()]), source)
    warn_of_lookalikes(table)
    record = {f"{role}_column": name for role, name in roles.items() if role in CONTEXTS}
    record |= {"decimal_mark": ","} if table.attrs["decimal_commas"] else {}

    dates = [name for name in features if table[name].dtype.kind == "M"]
    if is_sequence:
        if dates and "times" not in roles:
            roles["times"] = ordering.only_date_column(dates)
        times, order = ordering.times_and_order(cells, table, source, roles)
        table = table.loc[order]
        record |= {} if times is None else {"times_column": times.name}
        features = _without_dates(features, dates, times)
        if not features:
            raise ValueError("The file has no column to fit, apart from the rows' times.")
        if not columns:
            ordering.warn_of_monotone_columns(table, features, roles.get("sequences"))
        roles.pop("times", None)
        table = ordering.on_dates(table, times)
    elif len(features) > 1 and not columns:
        if "y" not in roles and len(dates) < len(features):
            features = _without_dates(features, dates, None)
        _warn_of_row_counts(table[features])
    beside = {role: table[name] for role, name in roles.items()}
    return ZOO[family].factory(table[features], **beside, **options), record


def _formula_data(source: Source, options: Options) -> tuple[pd.DataFrame, dict[str, str]]:
    """The file's table. Only the columns in use are read as numbers or dates."""
    cells = read_cells(source)
    refuse_totals(cells, source)
    names = [name for name in cells if name != ROW_LABELS]
    given = {role: options.get(role) for role in _FORMULA_COLUMNS}
    try:
        outline, roles = read_outline(options["formula"], names, **given)
    except ValueError:
        if len(names) == 1:
            warn("The file seems to have one column. Check --sep and --skip-rows.")
        raise
    used = [*outline.response.columns, *outline.columns, *roles.values()]
    table = typed(select(cells, used), source)
    warn_of_lookalikes(table)
    _warn_of_row_counts(table[table.columns.intersection(outline.dot).intersection(outline.inputs)])
    data = pd.concat([table, cells.drop(columns=used)], axis="columns")[names]
    for name in set(outline.grouping_columns).difference(used):
        data[name] = as_identifiers(cells[name], source)
    return data, {"decimal_mark": ","} if table.attrs["decimal_commas"] else {}


def _without_dates(features: list[str], dates: list[str], times: pd.Series | None) -> list[str]:
    """Leave out the columns of dates, and say so.

    A model without a response would otherwise find its clusters or factors in the calendar.
    """
    for name in dates:
        if times is None:
            warn(f"Column {name!r} holds dates, and is left out. To fit it, name it in --columns.")
        elif name != times.name:
            warn(f"Column {name!r} holds dates, which are no measurements, and is left out.")
    return [name for name in features if name not in dates]


def _warn_of_row_counts(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if column.dtype.kind == "i" and len(table) > 9 and (np.diff(column) == 1).all():
            warn(f"Column {name!r} counts the rows. If it is an ID, leave it out with --columns.")


def example_arguments(family: str, rows: int, features: int) -> dict[str, Any]:
    """Made-up data that suit the factory."""
    X, two = np.random.default_rng(0).normal(size=(rows, features)), np.arange(rows) % 2
    values = {"X": X, "x": [0, 1], "k": 2, "y": two, "groups": two, "times": two}
    values |= {"formula": "y ~ .", "data": pd.DataFrame(X).add_prefix("x").assign(y=two)}
    return {name: values[name] for name in parameters_of(family) if name in values}


def example(family: str) -> ZooModel:
    """A tiny model with default priors, from which to read the methods that serve it."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return ZOO[family].factory(**example_arguments(family, 12, 3))
