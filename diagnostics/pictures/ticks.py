"""Axes that read in the user's units: dates, large numbers, log scales and names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeszoo.models.arrays import Array
from bayeszoo.models.formula.syntax import Node

from ..figures import short

_LEAST_LOG_RATIO = 30


def logged_column(node: Node) -> str | None:
    """The column's name, if this part of a formula is the log of one column."""
    is_log = node.calls("log") and node.parts[0].kind == "column"
    return str(node.parts[0].value) if is_log else None


def spans_decades(values: Array) -> bool:
    return bool(values.min() > 0 and values.max() >= _LEAST_LOG_RATIO * values.min())


def use_log_scale(ax: Any, which: str, *, fine: bool = False) -> None:
    """For what is drawn already, whose span may be anything from 1% to many decades.

    With `fine`, a wide Axes has more labels. Matplotlib's own labels are mathematics, which the
    style turns off.
    """
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis, (low, high) = getattr(ax, f"{which}axis"), getattr(ax, f"get_{which}lim")()
    is_wide = fine and ax.bbox.width > 4 * ax.figure.dpi
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(6 if is_wide else 4, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(ticker.NullLocator())
    elif high < (300 if is_wide else 30) * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def name_some_ticks(axis: Any, names: Sequence[Any] | Array, count: int, limit: int = 20) -> None:
    """Names at evenly spaced ones of the positions 0, 1, 2 and so on."""
    places = np.unique(np.linspace(0, len(names) - 1, count).round().astype(int))
    axis.set_ticks(places, [short(str(names[place]), limit) for place in places])


def tidy_ticks(ax: Any) -> None:
    """Short dates, and numbers written in full, as many as the panel has room for."""
    import matplotlib.dates
    from matplotlib.ticker import MaxNLocator, ScalarFormatter

    dates: Any = matplotlib.dates  # It has no annotations.
    inches = ax.bbox.width / ax.figure.dpi
    for axis in (ax.xaxis, ax.yaxis):
        locator, formatter = axis.get_major_locator(), axis.get_major_formatter()
        if isinstance(locator, dates.AutoDateLocator):
            most = int(np.clip(1.4 * inches, 7, 11))
            axis.set_major_locator(fewer := dates.AutoDateLocator(locator.tz, 3, most))
            axis.set_major_formatter(dates.ConciseDateFormatter(fewer, locator.tz))
        elif type(formatter) is ScalarFormatter:
            low, high = sorted(axis.get_view_interval())
            largest = max(abs(low), abs(high))
            formatter.set_useOffset(high - low < 1e-6 * largest)
            if 1e4 <= largest < 1e12 and high - low > 100:
                axis.set_major_formatter(lambda v, _: f"{v + 0.0:,.0f}".replace("-", "−"))
                if axis is ax.xaxis and isinstance(locator, MaxNLocator):
                    locator.set_params(nbins=int(np.clip(6 * inches / np.log10(largest), 2, 8)))
