"""The picture of a glm with group terms or smooths: which panels it has, and where they go."""

import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

from bayeszoo.models.regression.glm.spec import GLMSpec

from ..figures import SIZE, short
from .group_effects import draw_caterpillar, draw_sds
from .parts import Scene
from .smooth_curves import draw_smooth, lines_of

Panel = Callable[[Any], None]  # It draws in a subfigure of its own.
_MOST_PANELS = 6  # Of smooths, and again of caterpillar plots.
_ROW_INCHES, _COLUMN_INCHES = 3.5, 4.0


def draw_multilevel(
    figure: Any, scene: Scene, response: Panel | None, coefficients: Callable[..., None]
) -> None:
    """`response` shows the whole fixed part over the data, where one picture can.

    Otherwise `coefficients(ax, among=)` shows those that no smooth's curve includes.
    """
    spec: GLMSpec = scene.model.spec
    panels: list[Panel] = []
    lines, outcomes = lines_of(spec), range(len(scene.outcomes))
    in_curves = {j for line in lines.values() for j in line}
    among = [k for k, j in enumerate(spec.columns.free) if j not in in_curves]
    if among and not response and "beta" in scene.posterior:
        panels.append(partial(_fixed, coefficients=partial(coefficients, among=among)))
    if spec.groups:
        panels.append(partial(draw_sds, scene=scene))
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
    panels += [panel for _, panel in (*smooths[:_MOST_PANELS], *effects[:_MOST_PANELS])]
    _arrange(figure, response, panels)
    if left_out := [name for name, _ in (*smooths[_MOST_PANELS:], *effects[_MOST_PANELS:])]:
        names = list(dict.fromkeys(map(short, left_out)))
        listed = "; ".join(names[:6]) + "; …" * (len(names) > 6)
        note = f"No room for {len(left_out)} more panel(s), of {listed}"
        figure.supxlabel(textwrap.fill(note, 120), fontsize="small")


def _fixed(figure: Any, coefficients: Callable[[Any], None]) -> None:
    coefficients(ax := figure.subplots())
    labels = [label.get_text().split("\n") for label in ax.get_yticklabels()]
    ax.set_yticks(ax.get_yticks(), ["\n".join(short(s, 28) for s in each) for each in labels])
    ax.set_title(f"Fixed coefficients\n{ax.get_title()}".strip(), fontsize="medium")


def _arrange(figure: Any, response: Panel | None, panels: list[Panel]) -> None:
    """The response across the top, and the panels in rows below it."""
    if response and not panels:
        return response(figure)
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = [[response]] if response else []
    rows += [panels[i : i + columns] for i in range(0, len(panels), columns)]
    # A size that the caller chose is kept, and a subfigure has none of its own.
    if figure.figure is figure and tuple(figure.get_size_inches()) == SIZE:
        width, height = _COLUMN_INCHES * columns, _ROW_INCHES * len(rows)
        figure.set_size_inches(max(width, SIZE[0]), max(height, SIZE[1]))
    grid = figure.add_gridspec(len(rows), 6, wspace=0.06, hspace=0.04)
    for r, row in enumerate(rows):
        span = 6 // len(row)
        for k, panel in enumerate(row):
            panel(figure.add_subfigure(grid[r, k * span : (k + 1) * span]))
