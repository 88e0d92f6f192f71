"""Predictions for the rows of a file, or for a model's own, as one table."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference import predict
from bayeszoo.inference.chains.row_index import index_of_rows
from bayeszoo.inference.chains.stacks import Fit, to_tree
from bayeszoo.inference.fits.credible_intervals import interval_columns
from bayeszoo.inference.fits.forecasts import as_rows
from bayeszoo.inference.fits.prediction_tables import statistics

from .building import CONTEXTS, accepted_by, select, spelled_as
from .cells import as_dates, as_identifiers, typed, with_text
from .messages import warn
from .ordering import on_dates, times_and_order
from .reading import ROW_LABELS, read_cells
from .source import Source

# Variables that hold probabilities, each with the name of its column of likeliest labels, if any.
_PROBABILITIES = {"probability": "class", "membership": "cluster"} | dict.fromkeys(
    ("filtered", "smoothed", "forecast_state"), ""
)


def prediction_table(
    model: Any,
    fit: Fit,
    source: Source | None,
    seed: int,
    named: dict[str, str],
    new_group: bool,
    population: bool = False,
    horizon: int | None = None,
) -> pd.DataFrame:
    """A row of summaries for each row of the file or of the model, or for each step ahead.

    `named` gives the columns of the groups, times or sequences, in place of the fit's own.
    """
    spec, attrs = model.spec, to_tree(fit)["posterior"].attrs
    takes = [name for name in CONTEXTS if name in accepted_by(spec.family, named)]
    is_sequence = "sequences" in takes
    if new_group and "groups" not in takes:
        raise ValueError(f"{spec.family} takes no --new-group.")
    if horizon and not is_sequence:
        raise ValueError(
            f"{spec.family} takes no --horizon, which is for hidden Markov models. To predict "
            "later rows, put them in a file."
        )
    if population and not (spec.table and any(c.is_group for c in spec.table.coding.columns)):
        raise ValueError("--population needs a formula with a group term, such as (1 | g).")
    if named and source is None:
        raise ValueError(f"--{next(iter(named))} names a column of new rows, so it needs FILE.")
    options: dict[str, Any] = {"random_seed": seed, "joint": False}
    options |= {"lazy": True} if not is_sequence and (source or spec.table) else {}
    options |= {"new_group": True} if new_group else {}
    options |= {"groups": False} if population else {}
    options |= {"horizon": horizon} if horizon else {}
    recorded = {n: name for n in takes if (name := attrs.get(f"{n}_column")) is not None}

    if source is None:
        found = predict(model, fit, **options)
        if horizon:
            return _forecast(found, recorded.get("sequences"))
        beside = list(_own_steps(spec, found, recorded)) if is_sequence else []
        table = pd.concat([*beside, _summaries(found)], axis="columns")
        return table.set_axis(pd.Index(found["obs"].values + 1, name="row"))

    cells = read_cells(source, is_sequence=is_sequence)
    fitted = spec.table.coding.names if spec.table and spec.table.coding.by_name else []
    cells = spelled_as(cells, [*fitted, *recorded.values(), *named.values()])
    # The new rows of a sequence may have no times, or have them under another name.
    lacks_times = is_sequence and "times" in recorded and recorded["times"] not in cells
    if lacks_times:
        del recorded["times"]
    named = {} if new_group else recorded | named
    had_commas = attrs.get("decimal_mark") == ","
    table, features = _new_rows(spec, cells, source, named, is_sequence, population, had_commas)
    numbers = pd.RangeIndex(1, len(table) + 1, name="row")
    if not is_sequence:
        options |= {role: table[name] for role, name in named.items()}
        return _summaries(predict(model, fit, table[features], **options)).set_axis(numbers)

    # A sequence is predicted in time order, and shown in the file's order.
    times, order = times_and_order(cells, table, source, named)
    if lacks_times and times is None:
        warn("The file lacks the fit's column of times, so its rows are taken as they stand.")
    rows, sequences = on_dates(table.loc[order], times), named.get("sequences")
    options |= {"sequences": rows[sequences]} if sequences else {}
    found = predict(model, fit, rows[features], **options)
    if horizon:
        return _forecast(found, sequences)
    beside = [table[sequences]] if sequences else []
    beside += [] if times is None else [times.rename(times.name or "date")]
    steps = _summaries(found).set_axis(order).loc[table.index]
    return pd.concat([*beside, steps], axis="columns").set_axis(numbers)


def _new_rows(
    spec: Any,
    cells: pd.DataFrame,
    source: Source,
    named: dict[str, str],
    is_sequence: bool,
    population: bool,
    had_commas: bool,
) -> tuple[pd.DataFrame, list[str]]:
    """The columns in use, with the types that they had at the fit, and which are features."""
    columns = spec.table.coding.columns if spec.table else ()
    by_name = spec.table and spec.table.coding.by_name
    fitted = spec.table.coding.names if by_name else []
    identifiers = {c.name for c in columns} - {c.name for c in columns if not c.is_group}
    if population:
        fitted, identifiers = [name for name in fitted if name not in identifiers], set()
    features = fitted or [
        name
        for name, column in cells.items()
        if not by_name  # A formula may read no column at all.
        and name not in (ROW_LABELS, *named.values())
        and not (is_sequence and as_dates(*with_text(column, source), source) is not None)
    ]
    others = (column for column in columns if not column.is_group)
    labels = {name: c.levels for name, c in zip(features, others, strict=False) if c.levels}
    labels |= {named["groups"]: spec.levels} if "groups" in named else {}
    selected = select(cells, [*features, *named.values()])
    table = _typed_as_fitted(selected.drop(columns=[*identifiers]), source, labels, had_commas)
    for name in identifiers:
        table[name] = as_identifiers(selected[name], source)
    return table, features


def _own_steps(spec: Any, found: xr.Dataset, recorded: dict[str, str]) -> Iterator[pd.Series]:
    """The sequence and the date of each of a hidden Markov model's own rows, where it has them."""
    if spec.levels != (0,):
        labels = [spec.levels[k] for k in spec.contexts]
        yield pd.Series(labels, name=recorded.get("sequences", "sequence"))
    if isinstance(index := index_of_rows(found), pd.DatetimeIndex | pd.PeriodIndex):
        yield pd.Series(index, name=index.name or "date")


def _forecast(found: xr.Dataset, sequences: str | None) -> pd.DataFrame:
    """A row for each step ahead, with its sequence and its date if it has them."""
    rows, index = as_rows(found[["forecast", "forecast_state"]])
    beside = index.set_names(range(index.nlevels)).to_frame(index=False)
    names = [sequences or "sequence"] * (index.nlevels - 1) + [index.names[-1] or "date"]
    beside.columns = names
    if "time" not in rows:  # The last level counts the steps, as the table's own index does.
        beside = beside.iloc[:, :-1]
    table = pd.concat([beside, _summaries(rows)], axis="columns")
    return table.set_axis(pd.Index(rows["horizon"].values, name="horizon"))


def _typed_as_fitted(
    cells: pd.DataFrame, source: Source, labels: dict[str, tuple[Any, ...]], had_commas: bool
) -> pd.DataFrame:
    """The table, with the columns of `labels` read as the fit's own labels.

    They are matched as text first, since one file may hold 1 where another holds "1".
    """
    known = {}
    for name, levels in labels.items():
        spelled = {str(level): level for level in levels}
        found = [spelled.get(str(cell)) for cell in cells[name]]
        known[name] = pd.Series(found, cells.index, dtype=object)
    settled = [name for name, column in known.items() if column.notna().all()]
    table = typed(cells.drop(columns=settled), source, had_commas=had_commas)
    for name, column in known.items():
        table[name] = column if name in settled else column.where(column.notna(), table[name])
    return table


def _summaries(found: xr.Dataset) -> pd.DataFrame:
    """A probability's mean, and any other variable's mean, sd, 5% and 95% quantiles and interval.

    The intervals come last, since programs may read the other columns by position.
    """
    summarised = statistics(found, None, means_only=_PROBABILITIES, quantiles=(0.05, 0.95))
    columns, intervals = dict[str, Any](), dict[str, Any]()
    for name, group in groupby(summarised, lambda each: each[0].variable):
        own = list(group)
        for statistic in dict.fromkeys(heading.statistic for heading, _ in own):
            suffix = f"_{statistic}" if statistic and name not in _PROBABILITIES else ""
            table = intervals if statistic in interval_columns() else columns
            for heading, values in (each for each in own if each[0].statistic == statistic):
                table[name + "".join(f"[{label}]" for label in heading.labels) + suffix] = values
        if likeliest := _PROBABILITIES.get(name):
            best = np.argmax([values for _, values in own], axis=0)
            columns[likeliest] = found[found[name].dims[-1]].values[best]
    return pd.DataFrame(columns | intervals)


def as_csv(table: pd.DataFrame) -> str:
    """A label that a spreadsheet would run as a formula gets an apostrophe in front."""

    def harmless(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    safe = table.apply(lambda column: column.map(harmless) if column.dtype.kind == "O" else column)
    return str(safe.rename(columns=harmless).to_csv(lineterminator="\n"))
