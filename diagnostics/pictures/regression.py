"""Pictures of a regression without a formula, and of a Gaussian process."""

from typing import Any

import numpy as np

from bayeszoo.inference.chains.results import SAMPLE_DIMS

from ..figures import one_axes
from .coefficients import axes_for_data
from .parts import BLUE, INK, add_legend, colour, draw_curve, draw_points, some_rows
from .predictive import regression_draws
from .scene import Scene, numeric_columns
from .timeline import forecast_grid, mark_forecast

PALE = 0.12


def draw_regression(target: Any, scene: Scene) -> None:
    if numeric_columns(scene.table) == 1:
        _curve(one_axes(target), scene)
    elif ax := axes_for_data(target, scene):
        _observed_against_fitted(target, ax, scene)


def curve_grid(scene: Scene, size: int) -> Any:
    """Coded values across the model's one column, and on to the horizon."""
    grid = scene.grid(0, size)
    return np.append(grid, forecast_grid(scene, scene.columns[0], grid[-1], size // 2))


def _curve(ax: Any, scene: Scene) -> None:
    table, rows = scene.table, some_rows(scene)
    grid = curve_grid(scene, min(max(len(table.y), 300), 1000))
    (f, y), x = regression_draws(scene, grid[:, None]), scene.in_units(0, grid)
    scene.note(f"The line is the median of the curve, in its {scene.level} band.")
    if y is not None:
        low, _, high = scene.interval(y)
        ax.fill_between(x, low, high, color=BLUE, alpha=PALE, linewidth=0)
        scene.note("The paler band is for a new observation.")
    draw_curve(ax, scene, x, f, BLUE)
    draw_points(ax, scene.in_units(0, table.X[rows, 0]), table.y[rows])
    mark_forecast(ax, scene, scene.in_units(0, table.X.max(axis=0))[0])
    ax.set(xlabel=scene.columns[0].name, ylabel=table.target_name)


def _observed_against_fitted(target: Any, ax: Any, scene: Scene) -> None:
    table, rows = scene.table, some_rows(scene)
    is_process = scene.model.spec.family == "gp_regression"
    options: dict[str, Any] = {"max_draws": 500, "moments": True} if is_process else {}
    found = scene.predict(None if rows.step == 1 else table.X[rows], **options)
    f = found["f_mean" if is_process else "f"]
    for k, part in enumerate(scene.split(f)):
        ink, label = (colour(k), scene.chain_name(scene.apart[k])) if scene.apart else (INK, None)
        draw_points(ax, part.mean(SAMPLE_DIMS).values, table.y[rows], ink, label=label)
    if scene.apart:
        add_legend(target, ax)
    draw_diagonal(ax, scene, float(f.mean()))
    ax.set(xlabel=f"fitted {table.target_name}", ylabel=f"observed {table.target_name}")


def draw_diagonal(ax: Any, scene: Scene, middle: float) -> None:
    """Through two points, so that it is right on log axes too."""
    ax.axline(
        (middle, middle), (middle + (abs(middle) or 1) * 1e-6,) * 2, color=BLUE, lw=1, zorder=0
    )
    scene.note("On the diagonal, observed equals fitted.")
