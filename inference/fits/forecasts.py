"""The dates of a forecast's steps, where the rows' index shows what they are."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.models.data import dates, row_labels

from ..chains.row_index import INDEX_NAME, index_of_rows

STEP_DIMS = ("sequence", "horizon")


def with_times(found: xr.Dataset, contexts: Any) -> xr.Dataset:
    """Add the coordinate `time`, if every sequence has even steps. `contexts` are the rows'.

    It holds plain dates or numbers, which netCDF can save. Its attributes hold any zone or period.
    """
    index, steps = index_of_rows(found), found.sizes["horizon"]
    ends = np.flatnonzero(np.diff(contexts, append=-1)) + 1
    later = []
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        if (own := row_labels.continued(index[start:end], steps)) is None:
            return found
        later.append(own)
    times = later[0].append(later[1:])
    attrs = {INDEX_NAME: times.name} if isinstance(times.name, str) else {}
    if isinstance(times, pd.PeriodIndex):
        attrs["period"], times = times.freqstr, times.to_timestamp()
    elif getattr(times, "tz", None) is not None:
        attrs["zone"], times = dates.zone_name(times.tz), times.tz_convert(None)
    dims = [dim for dim in STEP_DIMS if dim in found.dims]
    values = times.to_numpy().reshape([found.sizes[dim] for dim in dims])
    return found.assign_coords(time=(dims, values, attrs))


def as_rows(forecast: xr.Dataset) -> tuple[xr.Dataset, pd.Index]:
    """The steps along `obs`, and their index: any sequence, and then the date or else the step."""
    dims = [dim for dim in STEP_DIMS if dim in forecast.dims]
    rows = forecast.stack(obs=dims, create_index=False)
    steps = pd.Index(rows["horizon"].values, name="horizon")
    if "time" in rows.coords:
        attrs = rows["time"].attrs
        steps = pd.Index(rows["time"].values, name=attrs.get(INDEX_NAME))
        if "period" in attrs:
            steps = steps.to_period(attrs["period"])
        elif "zone" in attrs:
            steps = steps.tz_localize("UTC").tz_convert(attrs["zone"])
    if "sequence" in dims:
        steps = pd.MultiIndex.from_arrays(
            [pd.Index(rows["sequence"].values, name="sequence"), steps]
        )
    return rows, steps
