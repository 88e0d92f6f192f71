"""Pictures of a glm: along its one number, by its one category, or else its coefficients."""

from functools import partial
from typing import Any

import numpy as np

from ..figures import is_axes, one_axes, short
from .coefficients import axes_for_data
from .glm_curves import draw_curves
from .glm_marks import draw_observed, note_estimates, note_observed, observed_shares, response_name
from .glm_rows import Rows
from .glm_view import View, view_of
from .multilevel import draw_multilevel
from .parts import INK, add_legend, colour, dodged, draw_intervals, legend_label
from .regression import draw_diagonal
from .scene import Scene
from .ticks import spans_decades, use_log_scale


def draw_glm(target: Any, scene: Scene) -> None:
    view = view_of(scene.model.spec)
    if view and view.panels > 1 and is_axes(target):
        if scene.horizon is not None:
            raise ValueError(
                f"This forecast needs a panel for each {view.by}. Pass figure, not ax."
            )
        view = None
    if scene.model.spec.is_multilevel:
        draw_multilevel(
            target, scene, partial(draw_curves, scene=scene, view=view) if view else None
        )
    elif view:
        (draw_curves if view.number else _levels)(target, scene, view)
    elif ax := axes_for_data(target, scene):
        _observed_against_fitted(ax, scene)


def _levels(target: Any, scene: Scene, view: View) -> None:
    """An interval for each level, or for each class within it."""
    ax, (rows, _, by, groups) = one_axes(target), view
    classes, places = rows.classes, np.arange(len(groups))
    predicted = rows.predict(scene, rows.table.X[[group.rows[0] for group in groups]])
    note_estimates(scene, rows, "Dots", "intervals")
    for k, c in enumerate(classes):
        x, room = dodged(places, k, len(classes)), 0.15 / len(classes)
        label = legend_label(rows.table.classes[c]) if len(classes) > 1 else None
        style: dict[str, Any] = {"room": room, "label": label, "is_upright": True}
        draw_intervals(ax, scene, x, rows.expected(predicted, c), colour(k), **style)
        if rows.has_classes:
            shares = [np.average(rows.table.y[i] == c, weights=rows.mass[i]) for _, i in groups]
            ax.plot(x + room, shares, "x", color=colour(k))
    if not rows.has_classes:
        rng = np.random.default_rng(0)
        for place, (_, members) in enumerate(groups):
            draw_observed(ax, rows, members, place + rng.uniform(0.1, 0.35, len(members)), INK)
    note_observed(scene, rows)
    labels = [short(group.label, 28) for group in groups]
    ax.set_xticks(places, labels, rotation=90 * (len(labels) * max(map(len, labels)) > 80))
    ax.set(xlim=(-0.6, len(groups) - 0.4), xlabel=by, ylabel=response_name(rows))
    if len(classes) > 1:
        add_legend(target, ax, rows.table.target_name)


def _observed_against_fitted(ax: Any, scene: Scene) -> None:
    rows = Rows(scene.model.spec, per_unit=False)
    fitted = rows.fitted(scene)
    if rows.has_classes:
        for k, c in enumerate(rows.classes):
            shares = observed_shares(rows, rows.kept, fitted[:, c], c)
            ax.plot(*shares, "x", color=colour(k), label=legend_label(rows.table.classes[c]))
        ax.set(xlabel=f"fitted {response_name(rows)}", ylabel="observed share, among similar rows")
        if len(rows.classes) > 1:
            ax.legend(title=rows.table.target_name, fontsize="small")
    else:
        draw_observed(ax, rows, rows.kept, fitted, INK)
        ax.set(xlabel=f"fitted {rows.name}", ylabel=f"observed {rows.name}")
        if rows.spec.link == "log" and spans_decades(rows.observed(rows.kept)):
            use_log_scale(ax, "x")
            use_log_scale(ax, "y")
        note_observed(scene, rows)
    draw_diagonal(ax, scene, float(fitted.mean()))
