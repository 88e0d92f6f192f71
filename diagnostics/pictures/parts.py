"""The colours and marks that the pictures of different models share."""

from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.inference.chains.results import SAMPLE_DIMS
from bayeszoo.models.arrays import Array

from ..figures import is_axes
from .scene import Scene

BLUE, INK, GREY = "#2563c9", "#333333", "#9ca3af"
PALETTE = (BLUE, "#e08a1e", "#1a7f5a", "#c2362f", "#7c4dbd", "#8a5a44", "#d660a8", "#0f9bb0")
MOST_POINTS, MANY_POINTS = 20_000, 2000
_DASHES = {"solid": "-", "dashed": "--", "dotted": ":", "dash-dotted": "-."}


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def legend_label(value: Any) -> str:
    """A label that Matplotlib will show. It hides those that begin with an underscore."""
    return f"\u200b{value}" if str(value).startswith("_") else str(value)


def add_legend(target: Any, ax: Any, title: str | None = None, **options: Any) -> None:
    """Beside the panel, where it hides nothing. In the user's Axes it must stay inside."""
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    inside = {"loc": "best", "frameon": True, "framealpha": 0.8, "edgecolor": "none"}
    place = inside if is_axes(target) else beside
    ax.legend(title=title, fontsize="small", title_fontsize="small", **place, **options)


def add_heading(target: Any, ax: Any, scene: Scene, text: str) -> None:
    """A panel's title. In the user's Axes it joins the notes, and spares their own title."""
    if is_axes(target):
        scene.notes.insert(0, text.replace("\n", ", ") + ".")
    else:
        ax.set_title(text, fontsize="medium")


def draw_band(ax: Any, x: Any, bounds: Array, ink: str, alpha: float, **line: Any) -> None:
    """A median in its band. `bounds` is (3, point), as `Scene.interval` stacks them."""
    ax.fill_between(x, bounds[0], bounds[2], color=ink, alpha=alpha, linewidth=0)
    ax.plot(x, bounds[1], color=ink, **line)


def by_dashes(scene: Scene, draws: Any) -> list[tuple[str, Any]]:
    """`Scene.split`, with a line style for each part. A note tells the chains' styles."""
    if scene.apart:
        pairs = zip(scene.apart, _DASHES, strict=False)
        styles = ", ".join(f"{scene.chain_name(chain)} {name}" for chain, name in pairs)
        scene.note(f"Each chain has its own line: {styles}.")
    return list(zip(_DASHES.values(), scene.split(draws), strict=False))


def draw_curve(
    ax: Any, scene: Scene, x: Any, draws: xr.DataArray, ink: str, *, label: str | None = None,
    use_mean: bool = False, **line: Any,
) -> None:  # fmt: skip
    """The median of (chain, draw, point) values in its band, or each chain's if they disagree."""
    for dashes, part in by_dashes(scene, draws):
        bounds = scene.interval(part)
        if use_mean:
            bounds[1] = part.mean(SAMPLE_DIMS)
        alpha = 0.1 if scene.apart else 0.25
        draw_band(ax, x, bounds, ink, alpha, linestyle=dashes, label=label, **line)
        label = None


def draw_intervals(
    ax: Any, scene: Scene, places: Array, draws: xr.DataArray, ink: str, *, room: float = 0.6,
    label: str | None = None, is_upright: bool = False, size: float = 4,
) -> None:  # fmt: skip
    """A dot and a bar at each place. Chains that disagree get one each, and share the `room`."""
    parts = scene.split(draws)
    if scene.apart:
        names = ", ".join(map(scene.chain_name, scene.apart))
        scene.note(f"Each chain has its own bar, in this order: {names}.")
    for k, part in enumerate(parts):
        (low, middle, high), at = scene.interval(part), dodged(places, k, len(parts), room)
        thickness = size * (0.6 if scene.apart else 1)
        (ax.vlines if is_upright else ax.hlines)(at, low, high, color=ink, linewidth=thickness / 2)
        xy = (at, middle) if is_upright else (middle, at)
        ax.plot(*xy, "o", color=ink, markersize=thickness, label=None if k else label)


def dodged(places: Array, k: int, count: int, room: float = 0.6) -> Array:
    """Where the k-th of `count` marks goes, when they share the `room` about each place."""
    return places + room * (k - (count - 1) / 2) / count


def draw_points(ax: Any, x: Any, y: Any, ink: str = INK, **style: Any) -> None:
    """Many points are small and faint, and are kept as an image inside a PDF or an SVG."""
    many = len(y) > MANY_POINTS
    usual = {"alpha": 0.25 if many else 0.6, "markersize": 2 if many else 7, "mew": 0}
    ax.plot(x, y, ".", color=ink, rasterized=many, **usual | style)


def some_rows(scene: Scene) -> slice:
    """The rows to draw. A note says so if they are not all."""
    step = -(-len(scene.table.X) // MOST_POINTS)
    scene.note(f"One row in {step:,} is drawn." * (step > 1))
    return np.s_[::step]


def write_values(ax: Any, values: Array) -> None:
    """A column of numbers to the right of the rows at 0, 1, 2 and so on."""
    style = {"transform": ax.get_yaxis_transform(), "va": "center", "size": 8, "color": "0.45"}
    for y, value in enumerate(values):
        ax.text(1.01, y, f"{float(f'{value:.3g}'):,.10g}".replace("-", "−"), **style)


def zero_line(ax: Any) -> None:
    ax.axvline(0, color="0.7", linewidth=1, zorder=0)
