"""The result of `bz.effects`, as text, as HTML and as a picture."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from .. import pages
from ..figures import drawing, figure_of, one_axes, short
from ..pictures.lettering import wrapped
from ..pictures.parts import BLUE
from ..pictures.ticks import use_log_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_ROWS, _MOST_SENTENCES, _MOST_DRAWN = 60, 6, 60


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """How the expected response changes with one predictor. `bz.effects` makes it.

    Attributes
    ----------
    table : DataFrame
        The `mean`, the `sd` and the ends of the interval of each effect. Its index has a level for
        each column in `by` and `at`, then "effect" for a contrast or a unit, and then "class".
    draws : DataArray
        The effects as (chain, draw, effect), in the order of the table's rows.
    sentences : list of str
        Each row of the table in words that need no other context.
    variable : str
        The predictor.
    scale : str
        "difference", "ratio" or "odds_ratio".
    prob : float
        The probability that each interval holds.
    title : str
        What the numbers measure.

    See Also
    --------
    effects : Computes it, and defines the scales.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> data = bz.datasets.load("iris")
    >>> model = bz.models.glm("petal_length ~ species", data)
    >>> fit = bz.sample(model, random_seed=1, progressbar=False)
    >>> found = bz.effects(model, fit, "species")
    >>> found.table["mean"].round(1).to_dict()
    {'species: versicolor vs setosa': 2.8, 'species: virginica vs setosa': 4.1}
    """

    table: pd.DataFrame
    draws: xr.DataArray
    sentences: list[str]
    variable: str
    scale: str
    prob: float
    title: str
    _labels: list[str]
    _cautions: list[str]
    _is_skewed: bool

    def plot(self, ax: "Axes | None" = None, *, figure: "Figure | None" = None) -> "Figure":
        """Draw each effect's mean and interval, beside a line at no effect.

        Ratios get a log axis, and skewed draws their medians. At most 60 effects are drawn.

        Parameters
        ----------
        ax : Axes, optional
            The axes to draw in.
        figure : Figure or SubFigure, optional
            Or the figure to draw in. The default is a fresh pyplot figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that was drawn in.
        """
        with drawing(ax, figure) as target:
            if ax is None and figure is None:
                target.set_size_inches(8, 1.7 + 0.3 * min(len(self.table), _MOST_DRAWN))
            self._draw(one_axes(target))
        drawn: Figure = figure_of(target)
        return drawn

    def _draw(self, ax: Any) -> None:
        mean, _, low, high = self.table.to_numpy()[:_MOST_DRAWN].T
        if self._is_skewed:
            mean = np.median(self.draws.values[..., :_MOST_DRAWN], axis=(0, 1))
        places, is_ratio = np.arange(len(mean)), self.scale != "difference"
        ax.axvline(float(is_ratio), color="0.6", linewidth=1, zorder=0)
        ax.hlines(places, low, high, color=BLUE, linewidth=2)
        ax.plot(mean, places, "o", color=BLUE)
        ax.set_yticks(places, [short(label, 56) for label in self._labels[:_MOST_DRAWN]])
        ax.set_ylim(len(mean) - 0.4, -0.6)
        if is_ratio:
            use_log_scale(ax, "x", fine=True)
        else:
            ax.locator_params("x", nbins=6)
        ax.set_xlabel(
            f"{'median' if self._is_skewed else 'mean'} and {100 * self.prob:g}% interval"
        )
        notes = [f"The first {len(mean)} of {len(self.table):,}."] * (len(mean) < len(self.table))
        lines = [self.title, *notes, *self._cautions]
        ax.set_title("\n".join(wrapped(line, ax, 11) for line in lines), fontsize=10)

    def _shown(self) -> tuple[pd.DataFrame, list[str]]:
        """The head of the table as text, and what is said below it."""
        more = len(self.table) - _MOST_ROWS
        below = [f"... and {more:,} more in .table"] * (more > 0)
        below += self.sentences if len(self.table) <= _MOST_SENTENCES else self._cautions
        return pages.rounded(self.table.head(_MOST_ROWS)), below

    def __repr__(self) -> str:
        table, below = self._shown()
        parts = [self.title, table.to_string(), "\n".join(map(pages.paragraph, below))]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        table, below = self._shown()
        # The classes stop MathJax from reading a $ in a name as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f"{table.to_html(border=0)}{''.join(f'<p>{escape(line)}</p>' for line in below)}</div>"
        )
