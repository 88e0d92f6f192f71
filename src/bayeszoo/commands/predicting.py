"""Predictions for the rows of a file, as one table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference import Fit, predict, to_tree

from .building import CONTEXTS, parameters_of, select
from .cells import typed
from .reading import Source, read_cells

_VALUES_AT_ONCE = 20_000_000
_SAMPLE_DIMS = ("chain", "draw")
# Probabilities, which get their mean and the likeliest label.
_CHANCES = {"probability": "class", "membership": "cluster", "filtered": "", "smoothed": ""}


def prediction_table(
    model: Any, fit: Fit, source: Source, seed: int, named: dict[str, str], new_group: bool
) -> pd.DataFrame:
    """`named` gives the column of any context, in place of the one that the fit recorded."""
    spec, posterior = model.spec, to_tree(fit)["posterior"]
    takes = [name for name in CONTEXTS if name in parameters_of(spec.family)]
    if unknown := [name for name in named if name not in takes] + ["new-group"] * (
        new_group and takes != ["groups"]
    ):
        raise ValueError(f"{spec.family} takes no --{unknown[0]}.")
    recorded = {
        n: posterior.attrs[f"{n}_column"] for n in takes if f"{n}_column" in posterior.attrs
    }
    named = {} if new_group else recorded | named
    cells = read_cells(source, is_sequence=takes == ["sequences"])
    coding = spec.table and spec.table.coding
    features = (
        [c.name for c in coding.columns]
        if coding and coding.by_name
        else [n for n in cells if n not in named.values()]
    )
    cells = select(cells, [*features, *named.values()])

    # Labels are matched as text, since one file may hold 1 where another holds "1".
    labels = {
        name: c.levels
        for name, c in zip(features, coding.columns if coding else (), strict=False)
        if c.levels
    }
    labels |= {named["groups"]: spec.levels} if "groups" in named else {}
    table = typed(cells, source)
    for name, levels in labels.items():
        known = cells[name].astype(str).map({str(level): level for level in levels})
        table[name] = known.astype(object).where(known.notna(), table[name])

    width = max(
        posterior.sizes.get(dim, 1)
        for dim in ("component", "class", "group", "time", "factor", "source")
    )
    size = max(_VALUES_AT_ONCE // (posterior.sizes["chain"] * posterior.sizes["draw"] * width), 1)
    size, rng, parts = (
        len(table) if takes == ["sequences"] else size,
        np.random.default_rng(seed),
        [],
    )
    for start in range(0, len(table), size):
        rows = table.iloc[start : start + size]
        options = {role: rows[name] for role, name in named.items()} | (
            {"new_group": True} if new_group else {}
        )
        found = predict(model, fit, rows[features], random_seed=rng, joint=False, **options)
        parts.append(pd.DataFrame(dict(_columns(found))))
    return pd.concat(parts).set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _columns(found: xr.Dataset) -> Iterator[tuple[str, Any]]:
    for name, draws in found.items():
        if "draw" not in draws.dims:
            yield str(name), draws.values
            continue
        statistics = {"": draws.mean(_SAMPLE_DIMS)}
        if name not in _CHANCES:
            low, high = draws.quantile([0.05, 0.95], _SAMPLE_DIMS, skipna=False)
            statistics = {
                "_mean": statistics[""],
                "_sd": draws.std(_SAMPLE_DIMS),
                "_5%": low,
                "_95%": high,
            }
        for suffix, values in statistics.items():
            if values.ndim == 1:
                yield f"{name}{suffix}", values.values
            else:
                frame = values.to_pandas()
                yield from (
                    (f"{name}[{label}]{suffix}", c.to_numpy()) for label, c in frame.items()
                )
        if _CHANCES.get(str(name)):
            yield _CHANCES[str(name)], statistics[""].idxmax(str(statistics[""].dims[1])).values


def as_csv(table: pd.DataFrame) -> str:
    """A label that a spreadsheet would run as a formula gets an apostrophe in front."""

    def harmless(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    text = {
        name: column.map(harmless) for name, column in table.items() if column.dtype.kind == "O"
    }
    return str(table.assign(**text).to_csv(lineterminator="\n"))
