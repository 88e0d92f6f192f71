"""Text and ticks that the pictures of effects and of curves share."""

import textwrap
from typing import Any


def wrapped(text: str, place: Any, share: float = 1.0) -> str:
    """The text in lines that fit over this share of an Axes or a figure."""
    return textwrap.fill(text, max(int(share * 14 * place.bbox.width / place.figure.dpi), 24))


def plain_log_ticks(axis: Any, low: float, high: float) -> None:
    """Label a log axis with plain numbers, since the style turns Matplotlib's mathematics off."""
    from matplotlib import ticker

    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(ticker.NullLocator())
    elif high < 300 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
