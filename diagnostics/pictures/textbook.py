"""Pictures of the two teaching models."""

from typing import Any

import numpy as np
from scipy import stats

from .parts import BLUE, INK, Scene, colour

_STEPS_SHOWN = 15


def draw_proportion(figure: Any, scene: Scene) -> None:
    spec, ax, theta = scene.model.spec, figure.subplots(), scene.posterior["theta"]
    ones, grid = scene.table.y.sum(), np.linspace(0, 1, 2002)[1:-1]
    exact = stats.beta(spec.a + ones, spec.b + len(scene.table.y) - ones)
    ax.hist(theta.values.ravel(), 40, density=True, color=BLUE, alpha=0.3, label="draws")
    top = 1.15 * ax.get_ylim()[1]
    ax.plot(grid, exact.pdf(grid), color=BLUE, label="exact posterior")
    ax.plot(grid, stats.beta.pdf(grid, spec.a, spec.b), "--", color=INK, label="prior")
    low, _, high = scene.interval(theta)
    ax.plot([low, high], [0, 0], color=INK, lw=4, clip_on=False, label=f"{scene.prob:.0%} interval")
    event = f"{scene.table.target_name} = {scene.table.classes[1]}"
    ax.set(xlabel=f"theta = P({event})", ylabel="density", xlim=(0, 1), ylim=(0, top))
    ax.legend()


def draw_location(figure: Any, scene: Scene) -> None:
    ax, theta = figure.subplots(), scene.posterior["theta"].values
    shown = np.asarray(scene.thinned(3000)["posterior/theta"]).reshape(-1, 2)
    ax.plot(*shown.T, ".", color=BLUE, alpha=0.25, markersize=3, label="draws")
    path = theta[0, :_STEPS_SHOWN].T
    # A Gibbs sweep moves one coordinate, and then the other.
    style = "steps-post" if scene.posterior.attrs.get("method") == "gibbs" else "default"
    ax.plot(*path, "o-", color=colour(1), drawstyle=style, markersize=4, label="the first steps")
    ax.plot(*scene.table.X.mean(axis=0), "+", color=INK, markersize=14, mew=2, label="mean of x")
    first, second = (f"theta[{column.name}]" for column in scene.columns)
    ax.set(xlabel=first, ylabel=second, aspect="equal")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
