"""Predictions for the rows of a file, as one table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference import predict
from bayeszoo.inference.chains.results import SAMPLE_DIMS
from bayeszoo.inference.chains.stacks import Fit, to_tree

from .building import CONTEXTS, accepted_by, select, spelled_as
from .cells import as_dates, as_identifiers, typed, with_text
from .messages import warn
from .ordering import on_dates, times_and_order
from .reading import ROW_LABELS, read_cells
from .source import Source

_VALUES_AT_ONCE = 20_000_000
_WIDE_DIMS = ("component", "class", "group", "time", "factor", "source")
# Variables that hold probabilities, each with the name of its column of likeliest labels, if any.
_PROBABILITIES = {"probability": "class", "membership": "cluster", "filtered": "", "smoothed": ""}


def prediction_table(
    model: Any,
    fit: Fit,
    source: Source,
    seed: int,
    named: dict[str, str],
    new_group: bool,
    population: bool = False,
) -> pd.DataFrame:
    """A row of summaries for each row of the file.

    `named` gives the columns of the groups, times or sequences, in place of the fit's own.
    """
    spec, posterior = model.spec, to_tree(fit)["posterior"]
    takes = [name for name in CONTEXTS if name in accepted_by(spec.family, named)]
    is_sequence = "sequences" in takes
    if new_group and "groups" not in takes:
        raise ValueError(f"{spec.family} takes no --new-group.")
    recorded = {n: name for n in takes if (name := posterior.attrs.get(f"{n}_column")) is not None}
    columns = spec.table.coding.columns if spec.table else ()
    by_name = spec.table and spec.table.coding.by_name
    fitted = spec.table.coding.names if by_name else []
    has_groups = any(column.is_group for column in columns)
    identifiers = {c.name for c in columns} - {c.name for c in columns if not c.is_group}
    if population:
        if not has_groups:
            raise ValueError("--population needs a formula with a group term, such as (1 | g).")
        fitted, identifiers = [name for name in fitted if name not in identifiers], set()
    columns = tuple(column for column in columns if not column.is_group)
    cells = read_cells(source, is_sequence=is_sequence)
    cells = spelled_as(cells, [*fitted, *recorded.values(), *named.values()])
    # The new rows of a sequence may have no times, or have them under another name.
    lacks_times = is_sequence and "times" in recorded and recorded["times"] not in cells
    if lacks_times:
        del recorded["times"]
    named = {} if new_group else recorded | named
    features = fitted or [
        name
        for name, column in cells.items()
        if not by_name  # A formula may read no column at all.
        and name not in (ROW_LABELS, *named.values())
        and not (is_sequence and as_dates(*with_text(column, source), source) is not None)
    ]

    labels = {name: c.levels for name, c in zip(features, columns, strict=False) if c.levels}
    labels |= {named["groups"]: spec.levels} if "groups" in named else {}
    had_commas = posterior.attrs.get("decimal_mark") == ","
    selected = select(cells, [*features, *named.values()])
    table = _typed_as_fitted(selected.drop(columns=[*identifiers]), source, labels, had_commas)
    for name in identifiers:
        table[name] = as_identifiers(selected[name], source)
    rng, numbers = np.random.default_rng(seed), pd.RangeIndex(1, len(table) + 1, name="row")

    def summaries(rows: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
        options = {role: rows[name] for role, name in roles.items()}
        options |= {"new_group": True} if new_group else {}
        options |= {"groups": False} if population else {}
        found = predict(model, fit, rows[features], random_seed=rng, joint=False, **options)
        return pd.DataFrame(dict(_columns(found)))

    if is_sequence:  # It is predicted whole and in time order, and shown in the file's order.
        times, order = times_and_order(cells, table, source, named)
        if lacks_times and times is None:
            warn("The file lacks the fit's column of times, so its rows are taken as they stand.")
        roles = {role: name for role, name in named.items() if role == "sequences"}
        steps = summaries(on_dates(table.loc[order], times), roles).set_axis(order)
        beside = [table[name] for name in roles.values()]
        beside += [] if times is None else [times.rename(times.name or "date")]
        return pd.concat([*beside, steps.loc[table.index]], axis="columns").set_axis(numbers)

    # Other models take the rows in batches, which bounds the memory that their draws need.
    width = max(posterior.sizes.get(dim, 1) for dim in _WIDE_DIMS)
    size = max(_VALUES_AT_ONCE // (posterior.sizes["chain"] * posterior.sizes["draw"] * width), 1)
    batches = [table.iloc[start : start + size] for start in range(0, len(table), size)]
    if has_groups and not population:
        _warn_of_new_groups(spec, batches)
    return pd.concat([summaries(rows, named) for rows in batches]).set_axis(numbers)


def _warn_of_new_groups(spec: Any, batches: list[pd.DataFrame]) -> None:
    """A misspelt label is a new group too, and the table alone would not show that."""
    coded = (spec.rows_to_predict(rows)[0] for rows in batches)
    codes = np.hstack([[group.codes_at(X) for group in spec.groups] for X in coded])
    for group, own in zip(spec.groups, codes, strict=True):
        if len(new := np.flatnonzero(own >= len(group.levels))):
            warn(
                f"{len(new):,} of {len(own):,} rows are predicted as new groups, since the fit did "
                f"not see their {group.name!r}. The first is row {new[0] + 1} of the output."
            )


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


def _columns(found: xr.Dataset) -> Iterator[tuple[str, Any]]:
    """Named columns: a probability's mean, and any other variable's mean, sd and 90% interval."""
    for name, draws in found.items():
        if "draw" not in draws.dims:
            yield str(name), draws.values
            continue
        mean = draws.mean(SAMPLE_DIMS)
        statistics = {"": mean}
        if name not in _PROBABILITIES:
            low, high = draws.quantile([0.05, 0.95], SAMPLE_DIMS, skipna=False)
            statistics = {"_mean": mean, "_sd": draws.std(SAMPLE_DIMS), "_5%": low, "_95%": high}
        for suffix, values in statistics.items():
            if values.ndim == 1:
                yield f"{name}{suffix}", values.values
            else:
                for label, column in values.to_pandas().items():
                    yield f"{name}[{label}]{suffix}", column.to_numpy()
        if likeliest := _PROBABILITIES.get(str(name)):
            yield likeliest, mean.idxmax(str(mean.dims[1])).values


def as_csv(table: pd.DataFrame) -> str:
    """A label that a spreadsheet would run as a formula gets an apostrophe in front."""

    def harmless(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    safe = table.apply(lambda column: column.map(harmless) if column.dtype.kind == "O" else column)
    return str(safe.rename(columns=harmless).to_csv(lineterminator="\n"))
