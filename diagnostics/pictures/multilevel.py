"""The picture of a glm with group terms or smooths: which panels it has, and where they go."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bayeszoo.models.regression.glm.spec import GLMSpec

from ..figures import is_axes, make_room, one_axes, short
from .coefficients import draw_coefficients
from .group_effects import draw_caterpillar, draw_sds
from .parts import add_heading
from .scene import Scene
from .smooth_curves import draw_smooth, lines_of

Panel = Callable[[Any], None]  # It draws in a subfigure of its own, or in the user's Axes.
_MOST_PANELS = 6  # Of smooths, and again of caterpillar plots.
_ROW_INCHES, _COLUMN_INCHES = 3.5, 4.0


def draw_multilevel(target: Any, scene: Scene, response: Panel | None) -> None:
    """`response` shows the whole fixed part over the data, where one picture can.

    Otherwise a panel shows the coefficients that no smooth's curve includes.
    """
    spec: GLMSpec = scene.model.spec
    panels: list[Panel] = []
    lines, outcomes = lines_of(spec), range(len(scene.outcomes))
    in_curves = {j for line in lines.values() for j in line}
    among = [k for k, j in enumerate(spec.columns.free) if j not in in_curves]
    if among and not response and "beta" in scene.posterior:
        panels.append(partial(_fixed, scene=scene, among=among))
    sds: list[Panel] = [partial(draw_sds, scene=scene)] * bool(spec.groups)
    smooths = [
        (smooth.name, partial(draw_smooth, scene=scene, smooth=smooth, line=lines[smooth], c=c))
        for c in outcomes
        for smooth in spec.smooths
        if not response or len(spec.smooths) > 1
    ]
    # Every factor's first term comes before any factor's second.
    effects = [
        (f"{g.name}: {g.terms[t]}", partial(draw_caterpillar, scene=scene, group=g, t=t, c=c))
        for t in range(max((len(group.terms) for group in spec.groups), default=0))
        for c in outcomes
        for g in spec.groups
        if t < len(g.terms)
    ]
    if is_axes(target):
        ranked: list[Panel] = [each for _, each in smooths]
        ranked += [*panels, *(each for _, each in effects)]
        return (response or ranked[0])(target)
    panels += [panel for _, panel in smooths[:_MOST_PANELS]]
    _arrange(target, response, [*panels, *sds, *(panel for _, panel in effects[:_MOST_PANELS])])
    if left_out := [name for name, _ in (*smooths[_MOST_PANELS:], *effects[_MOST_PANELS:])]:
        names = list(dict.fromkeys(map(short, left_out)))
        listed = "; ".join(names[:6]) + "; …" * (len(names) > 6)
        scene.note(f"There is no room for {len(left_out)} more panel(s), of {listed}.")


def _fixed(target: Any, scene: Scene, among: list[int]) -> None:
    draw_coefficients(ax := one_axes(target), scene, among)
    add_heading(target, ax, scene, "Fixed coefficients")


def _arrange(figure: Any, response: Panel | None, panels: list[Panel]) -> None:
    """The response across the top, and the panels in rows below it."""
    if response and not panels:
        return response(figure)
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = [[response]] if response else []
    rows += [panels[i : i + columns] for i in range(0, len(panels), columns)]
    make_room(figure, _ROW_INCHES * len(rows), _COLUMN_INCHES * columns)
    grid = figure.add_gridspec(len(rows), 6, wspace=0.06, hspace=0.04)
    for r, row in enumerate(rows):
        span = 6 // len(row)
        for k, panel in enumerate(row):
            panel(figure.add_subfigure(grid[r, k * span : (k + 1) * span]))
