"""What the pictures of different models share."""

from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.inference.chains.stacks import Fit
from bayeszoo.inference.fits.pairing import engine_and_posterior
from bayeszoo.inference.fits.summaries import predict
from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table

from ..figures import short

BLUE, INK = "#2563c9", "#333333"
PALETTE = (BLUE, "#e08a1e", "#1a7f5a", "#c2362f", "#7c4dbd", "#8a5a44", "#d660a8", "#0f9bb0")
_MAX_VALUES = 4_000_000
_MAX_COEFFICIENTS = 20


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def legend_label(value: Any) -> str:
    """A label that Matplotlib will show. It hides those that begin with an underscore."""
    return f"\u200b{value}" if str(value).startswith("_") else str(value)


class Scene:
    """A model with its fit, and the predictions that a picture needs."""

    def __init__(self, model: Any, fit: Fit, prob: float) -> None:
        self.model, self.fit, self.prob = model, fit, prob
        self.posterior = engine_and_posterior(model, fit, "bz.plot")[1]
        self.table: Table = model.spec.table

    @property
    def columns(self) -> Any:
        return self.table.coding.columns

    @property
    def numeric_columns(self) -> int:
        """The number of columns, or 0 if any holds categories and so cannot be an axis."""
        return len(self.columns) * all(column.levels is None for column in self.columns)

    @property
    def outcomes(self) -> list[Any]:
        """The classes that have a predictor each, or [None] if there is only one predictor."""
        return list(self.table.classes[1:]) if "outcome" in self.posterior.dims else [None]

    def versus(self, c: int) -> str:
        """A line for a title, which names outcome c if there are several."""
        if self.outcomes == [None]:
            return ""
        return "\n" + " against ".join(short(str(self.table.classes[k]), 18) for k in (c + 1, 0))

    def in_units(self, j: int, values: Array) -> Any:
        """Coded values of column j, as the user gave them."""
        return self.columns[j].decode(values)

    def grid(self, j: int, size: int, margin: float = 0.04) -> Array:
        x = self.table.X[:, j]
        pad = margin * (np.ptp(x) or abs(x[0]) or 1.0)
        return np.linspace(x.min() - pad, x.max() + pad, size)

    def predict(self, *columns: Array, max_draws: int = 4000, **options: Any) -> xr.Dataset:
        """Predict from thinned draws, at coded values of every column or at the model's rows."""
        X = {self.columns[j].name: self.in_units(j, x) for j, x in enumerate(columns)} or None
        rows = len(columns[0]) if columns else len(self.table.X)
        thinned = self.thinned(min(max_draws, max(_MAX_VALUES // rows, 100)))
        return predict(self.model, thinned, X, random_seed=0, joint=False, **options)

    def thinned(self, max_draws: int) -> xr.DataTree:
        step = -(-self.posterior.sizes["chain"] * self.posterior.sizes["draw"] // max_draws)
        return xr.DataTree.from_dict({"posterior": self.posterior.isel(draw=np.s_[::step])})

    def interval(self, draws: xr.DataArray) -> Array:
        """The lower end, the median and the upper end, stacked on the first axis."""
        levels = [(1 - self.prob) / 2, 0.5, (1 + self.prob) / 2]
        return draws.quantile(levels, ("chain", "draw"), skipna=False).values


def draw_band(ax: Any, x: Any, bounds: Array, ink: str, alpha: float, **line: Any) -> None:
    """A median in its band. `bounds` is (3, point), as `Scene.interval` stacks them."""
    ax.fill_between(x, bounds[0], bounds[2], color=ink, alpha=alpha, linewidth=0)
    ax.plot(x, bounds[1], color=ink, **line)


def draw_coefficients(
    ax: Any,
    scene: Scene,
    factors: Array | None = None,
    what: str = "beta × sd of the feature",
    among: Any = np.s_[:],
) -> Array:
    """The largest effects, times `factors` so that they share an axis. Returns their positions.

    By default, each is for one sd of its feature. `factors` and the positions are `among` these.
    """
    factors = scene.model.spec.predictor.x_scale if factors is None else factors
    beta = scene.posterior["beta"].isel(feature=among) * xr.DataArray(factors, dims="feature")
    if "outcome" not in beta.dims:
        beta = beta.expand_dims("outcome")
    low, middle, high = scene.interval(beta.transpose(..., "outcome", "feature"))
    shown = np.sort(np.argsort(-np.abs(middle).max(axis=0))[:_MAX_COEFFICIENTS])
    several = len(middle) > 1
    for c in range(len(middle)):
        y = np.arange(len(shown)) + 0.6 * (c - (len(middle) - 1) / 2) / len(middle)
        ink = colour(c + several)
        label = legend_label(scene.table.classes[c + 1]) if several else None
        ax.hlines(y, low[c, shown], high[c, shown], color=ink, linewidth=2)
        ax.plot(middle[c, shown], y, "o", color=ink, markersize=4, label=label)
    ax.axvline(0, color="0.7", linewidth=1, zorder=0)
    ax.set_yticks(range(len(shown)), beta["feature"].values[shown])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.set_xlabel(f"{what}, {scene.prob:.0%} interval")
    if len(shown) < middle.shape[1]:
        ax.set_title(f"The {len(shown)} largest of {middle.shape[1]}", fontsize="medium")
    if several:
        ax.legend(title=f"against {scene.table.classes[0]}")
    return shown


def axes_for_data(figure: Any, scene: Scene) -> Any:
    """The axes for the data, beside the coefficients if the model has any."""
    if "beta" not in scene.posterior:
        return figure.subplots()
    left, right = figure.subplots(1, 2)
    draw_coefficients(left, scene)
    return right
