"""A table of predictions, with a row for each row that was predicted."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import rc_context

from bayeszoo.models.arrays import Array
from bayeszoo.models.limits import require_room

from ..chains.results import SAMPLE_DIMS, as_slice
from ..chains.row_index import index_of_rows
from .credible_intervals import interval_bounds, interval_columns
from .forecasts import as_rows
from .lazy import BLOCK

_VALUES_AT_ONCE = 1_000_000
_OPTIONS = ("ci_prob", "ci_kind", "round_to")


class Heading(NamedTuple):
    """What a column holds. `labels` name the class, component or feature, if there are several.

    A variable that has no draws has no `statistic`.
    """

    variable: str
    labels: tuple[Any, ...]
    statistic: str


def prediction_table(
    predictions: xr.Dataset | xr.DataArray, var_names: list[str], options: dict[str, Any]
) -> pd.DataFrame:
    """`bz.summary` of what `bz.predict` returned, or of a part of that."""
    if unknown := sorted(options.keys() - set(_OPTIONS)):
        raise TypeError(f"A table of predictions takes {', '.join(_OPTIONS)}, not {unknown[0]}.")
    decimals = options.get("round_to")
    if decimals not in (None, "none") and not isinstance(decimals, int | np.integer):
        raise ValueError(f"round_to must be a number of decimals, not {decimals!r}.")
    if isinstance(predictions, xr.DataArray):
        predictions = predictions.to_dataset(name=predictions.name or "prediction")
    rows, index = rows_and_index(_chosen(predictions, var_names))
    with rc_context({"stats.ci_kind": kind} if (kind := options.get("ci_kind")) else {}):
        found = statistics(rows, options.get("ci_prob"))
    # A Dirichlet process's distribution function means nothing without the value it is taken at.
    if "value" in rows.coords and rows["value"].dims == ("obs",):
        found.insert(0, (Heading("value", (), ""), rows["value"].values.copy()))
    table = pd.DataFrame({j: column for j, (_, column) in enumerate(found)}, copy=False)
    table.index, table.columns = index, [_flat_name(heading) for heading, _ in found]
    return table if decimals in (None, "none") else table.round(decimals)


def _flat_name(heading: Heading) -> str:
    labels = (str(label).removesuffix(" 00:00:00") for label in heading.labels)
    return "_".join([heading.variable, *labels, *filter(None, [heading.statistic])])


def _chosen(predictions: xr.Dataset, var_names: list[str]) -> xr.Dataset:
    """The named variables, less those named after a ~. By default, a forecast if there is one."""
    known = [str(name) for name in predictions]
    if unknown := [name for name in var_names if name.removeprefix("~") not in known]:
        raise ValueError(f"These predictions have no {unknown[0]!r}. They have {', '.join(known)}.")
    forecasts = [name for name in known if "horizon" in predictions[name].dims]
    names = [name for name in var_names if name in known] or forecasts or known
    names = [name for name in dict.fromkeys(names) if f"~{name}" not in var_names]
    if 0 < len(set(names) & set(forecasts)) < len(names):
        raise ValueError(
            f"{' and '.join(forecasts)} have a row for each step ahead, and the other variables "
            "one for each row of the data. Summarise the two kinds in separate calls."
        )
    if not names or set(SAMPLE_DIMS).isdisjoint(predictions.dims):
        raise ValueError("There are no draws to summarise. Pass what bz.predict returns.")
    return predictions[names]


def rows_and_index(predictions: xr.Dataset) -> tuple[xr.Dataset, pd.Index]:
    """The predictions with their rows, or a forecast's steps, along `obs`, and their index."""
    dim = "horizon" if "horizon" in predictions.coords else "obs"
    if dim in predictions.coords and dim not in predictions.dims:
        raise ValueError(
            f"A row selected in this way has lost its label. Use a list, as in isel({dim}=[0])."
        )
    if lacking := [name for name, each in predictions.items() if dim not in each.dims]:
        raise TypeError(
            "bz.summary takes a whole fit, or what bz.predict returns. This is neither, since "
            f"{lacking[0]} has no value for each row."
        )
    return as_rows(predictions) if dim == "horizon" else (predictions, index_of_rows(predictions))


def statistics(
    rows: xr.Dataset,
    prob: float | None,
    means_only: Collection[str] = (),
    quantiles: Sequence[float] = (),
) -> list[tuple[Heading, Array]]:
    """The mean, sd, interval and any `quantiles` of each element, as columns along `obs`.

    A few rows are read at a time. A variable without draws, such as a best path, is given as it is.
    """
    names = ("mean", "sd", *interval_columns(prob), *(f"{each:.0%}" for each in quantiles))
    count = rows.sizes["obs"]
    found, results = list[tuple[Heading, Array]](), {}
    for name, variable in rows.items():
        sampled = [dim for dim in SAMPLE_DIMS if dim in variable.dims]
        wide = [dim for dim in variable.dims if dim not in (*sampled, "obs")]
        labels = list(product(*(variable.get_index(dim) for dim in wide)))
        own = ("",) if not sampled else names[:1] if name in means_only else names
        if not sampled:
            values = variable.transpose(*wide, "obs").values.reshape(-1, 1, count).copy()
        elif variable.dtype.kind in "biuf":
            size = len(labels) * len(own) * count
            require_room(size, f"A table of {name} at {count:,} rows", "Pass fewer rows.")
            values = np.empty((len(labels), len(own), count))
            results[name] = values, (*sampled, *wide, "obs")
        else:
            raise ValueError(f"{name} holds labels, which have no mean. Leave it out.")
        headings = (Heading(str(name), *each) for each in product(labels, own))
        found += zip(headings, (column for each in values for column in each), strict=True)

    for part in _parts(rows):
        for name, (values, dims) in results.items():
            draws = rows.variables[name].isel(obs=part).compute().transpose(*dims).values
            draws = np.asarray(draws.reshape(-1, len(values), draws.shape[-1]), float)
            with np.errstate(all="ignore"):  # Draws from a wide prior can overflow.
                values[:, 0, part] = draws.mean(axis=0)
                if name not in means_only:
                    values[:, 1, part] = draws.std(axis=0)
                    values[:, 2, part], values[:, 3, part] = interval_bounds(draws, prob)
                    if quantiles:
                        values[:, 4:, part] = np.quantile(draws, quantiles, axis=0).swapaxes(0, 1)
    return found


def _parts(rows: xr.Dataset) -> Iterator[slice | Array]:
    """The rows' positions, a few at a time. Each block of lazy predictions is visited once."""
    if not (count := rows.sizes["obs"]):
        return
    size = max(_VALUES_AT_ONCE * count // max(1, *(each.size for each in rows.values())), 1)
    is_lazy = BLOCK in rows.coords and rows[BLOCK].dims == ("obs",)
    blocks = rows[BLOCK].values if is_lazy else np.zeros(count)
    order = np.argsort(blocks, kind="stable")
    for block in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
        yield from (as_slice(block[start : start + size]) for start in range(0, len(block), size))
