"""Text and ticks that the pictures of effects and of curves share."""

import textwrap
from typing import Any

_LETTER_WIDTH = 0.56  # As a share of the font's size.


def wrapped(text: str, place: Any, points: float) -> str:
    """The text in lines that fit an Axes or a figure, in a font of this size."""
    letters = 72 * place.bbox.width / place.figure.dpi / (_LETTER_WIDTH * points)
    return textwrap.fill(text, max(int(letters), 30), break_on_hyphens=False)


def plain_log_ticks(axis: Any, low: float, high: float) -> None:
    """Plain numbers on a log x axis, which may span anything from 1% to many decades."""
    from matplotlib import ticker

    is_wide = axis.axes.bbox.width > 4 * axis.figure.dpi
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(6 if is_wide else 4, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(ticker.NullLocator())
    elif high < (300 if is_wide else 30) * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
