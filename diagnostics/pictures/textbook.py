"""Pictures of the two teaching models."""

from typing import Any

import numpy as np
from scipy import stats

from ..figures import is_axes, one_axes
from .parts import BLUE, INK, add_legend, by_dashes, colour
from .scene import Scene

_STEPS_SHOWN = 15


def draw_proportion(target: Any, scene: Scene) -> None:
    spec, ax, theta = scene.model.spec, one_axes(target), scene.posterior["theta"]
    ones, grid = scene.table.y.sum(), np.linspace(0, 1, 2002)[1:-1]
    exact = stats.beta(spec.a + ones, spec.b + len(scene.table.y) - ones)
    for dashes, part in by_dashes(scene, theta):
        style = {"histtype": "step", "linestyle": dashes} if scene.apart else {"alpha": 0.3}
        label = "draws" if dashes == "-" else None
        ax.hist(part.values.ravel(), 40, density=True, color=BLUE, label=label, **style)
    top = 1.15 * ax.get_ylim()[1]
    if not scene.is_prior:
        ax.plot(grid, exact.pdf(grid), color=BLUE, label="exact posterior")
    ax.plot(grid, stats.beta.pdf(grid, spec.a, spec.b), "--", color=INK, label="prior")
    low, _, high = scene.interval(theta)
    ax.plot([low, high], [0, 0], color=INK, lw=4, clip_on=False, label=f"{scene.level} interval")
    event = f"{scene.table.target_name} = {scene.table.classes[1]}"
    ax.set(xlabel=f"P({event})", ylabel="density", xlim=(0, 1), ylim=(0, top))
    ax.legend()


def draw_location(target: Any, scene: Scene) -> None:
    ax = one_axes(target)
    for k, part in enumerate(scene.split(scene.thinned(3000)["theta"])):
        label = scene.chain_name(scene.apart[k]) if scene.apart else "draws"
        ax.plot(*part.values.reshape(-1, 2).T, ".", color=colour(k), alpha=0.4, ms=3, label=label)
    if not (scene.is_prior or scene.apart):
        # A Gibbs sweep moves one coordinate, and then the other.
        style = "steps-post" if scene.posterior.attrs.get("method") == "gibbs" else "default"
        path = scene.posterior["theta"].values[0, :_STEPS_SHOWN].T
        ax.plot(*path, "o-", color=colour(1), drawstyle=style, ms=4, label="the first steps")
    ax.plot(*scene.table.X.mean(axis=0), "+", color=INK, ms=14, mew=2, label="mean of the rows")
    first, second = (f"mean of {column.name}" for column in scene.columns)
    ax.set(xlabel=first, ylabel=second)
    if not is_axes(target):
        ax.set_aspect("equal", "datalim")
    add_legend(target, ax)
