"""Panels for a glm's group terms: their sds, and caterpillar plots of their effects."""

from typing import Any

import numpy as np

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.multilevel.groups import GroupTerm

from ..figures import short
from .parts import BLUE, INK, Scene, colour, legend_label

_MOST_LABELS, _MOST_INTERVALS, _EXTREMES = 30, 400, 3
_MOST_TERMS, _MOST_SDS = 3, 12
_MAX_VALUES, _FEWEST_DRAWS, _MOST_DRAWS = 4_000_000, 200, 2000
_BACKING = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}


def draw_sds(figure: Any, scene: Scene) -> None:
    """An axis for each term, since a slope's sd has other units than an intercept's."""
    spec, posterior, outcomes = scene.model.spec, scene.posterior, scene.outcomes
    found: dict[str, list[tuple[str, Array]]] = {}  # The bounds are (3, outcome).
    for group in spec.groups:
        for t, term in enumerate(group.terms):
            label = short(group.name, 24)
            if (name := f"{group.name}_sd") in posterior:
                bounds = scene.interval(posterior[name].isel({f"{group.name}_term": t}))
            else:
                label, bounds = f"{label} (fixed)", np.stack([group.sds[t].centre] * 3)
            found.setdefault(term, []).append((label, bounds.reshape(3, -1)))
    if "intercept" in found and "sigma" in posterior and spec.link == "identity":
        found["intercept"].append(("noise (sigma)", scene.interval(posterior["sigma"])[:, None]))
    terms = sorted(found, key=lambda term: term != "intercept")[:_MOST_TERMS]
    shown = [found[term][:_MOST_SDS] for term in terms]
    axes = figure.subplots(len(terms), squeeze=False, height_ratios=list(map(len, shown)))[:, 0]
    for ax, term, rows in zip(axes, terms, shown, strict=True):
        for c, outcome in enumerate(outcomes):
            low, middle, high = np.transpose([bounds[:, c] for _, bounds in rows])
            y = np.arange(len(rows)) + 0.6 * (c - (len(outcomes) - 1) / 2) / len(outcomes)
            ink, text = (BLUE, None) if outcome is None else (colour(c + 1), legend_label(outcome))
            ax.hlines(y, low, high, color=ink, linewidth=2)
            ax.plot(middle, y, "o", color=ink, markersize=4, label=text)
        ax.set_yticks(range(len(rows)), [label for label, _ in rows])
        ax.set(xlim=(0, 1.05 * ax.get_xlim()[1]), ylim=(len(rows) - 0.5, -0.5))
        ax.set_xlabel(f"sd of {_what(term)}")
        ax.locator_params("x", nbins=5)
    count, total = sum(map(len, shown)), sum(map(len, found.values()))
    some = f"\n{count} of {total} are shown" * (count < total)
    axes[0].set_title(f"Sds, with {scene.prob:.0%} intervals{some}", fontsize="medium")
    if outcomes != [None]:
        axes[0].legend(title=f"against {scene.table.classes[0]}", fontsize="small")


def draw_caterpillar(figure: Any, scene: Scene, group: GroupTerm, t: int, c: int) -> None:
    """The effects of term t on outcome c, in the order of their medians."""
    ax, count = figure.subplots(), len(group.levels)
    bounds = _effect_bounds(scene, group, t, c)
    order = np.argsort(bounds[1], kind="stable")
    (low, middle, high), ranks = bounds[:, order], np.arange(1, count + 1)

    def names(levels: Array) -> list[str]:
        return [short(str(group.levels[j]), 20) for j in levels]

    if count <= _MOST_LABELS:
        ax.hlines(ranks, low, high, color=BLUE, linewidth=1.5)
        ax.plot(middle, ranks, "o", color=BLUE, markersize=3.5)
        ax.set_yticks(ranks, names(order), fontsize=9 if count <= 18 else 6.5)
        ax.set_ylim(0.3, count + 0.7)
    else:
        some = np.linspace(0, count - 1, min(count, _MOST_INTERVALS)).round().astype(int)
        width = max(0.5, 80 / len(some))
        ax.hlines(ranks[some], low[some], high[some], color=BLUE, alpha=0.45, linewidth=width)
        ax.plot(middle, ranks, color=INK, linewidth=1.2)
        ax.set_ylabel("rank" + f" (intervals at {len(some)} ranks)" * (len(some) < count))
        style = {"transform": ax.transAxes, "fontsize": "small", "bbox": _BACKING}
        highest, lowest = names(order[::-1][:_EXTREMES]), names(order[:_EXTREMES])
        ax.text(0.02, 0.98, "\n".join(["highest:", *highest]), va="top", **style)
        ax.text(0.98, 0.02, "\n".join(["lowest:", *lowest]), ha="right", va="bottom", **style)
    ax.axvline(0, color="0.7", linewidth=1, zorder=0)
    ax.locator_params("x", nbins=5)
    ax.set_xlabel(f"effect on {_what(group.terms[t])},\n{scene.prob:.0%} interval")
    ax.set_title(f"{short(group.name, 24)}: {count:,} levels{scene.versus(c)}", fontsize="medium")


def _effect_bounds(scene: Scene, group: GroupTerm, t: int, c: int) -> Array:
    """(3, level), from fewer draws where the levels are many, and a block of levels at a time."""
    count = len(group.levels)
    draws = int(np.clip(_MAX_VALUES // count, _FEWEST_DRAWS, _MOST_DRAWS))
    effect = scene.thinned(draws)["posterior"].to_dataset()[f"{group.name}_effect"]
    effect = effect.isel({f"{group.name}_term": t, "outcome": c}, missing_dims="ignore")
    step = _MAX_VALUES // draws
    blocks = (effect.isel({group.dim: np.s_[i : i + step]}) for i in range(0, count, step))
    return np.hstack([scene.interval(block) for block in blocks])


def _what(term: str) -> str:
    return "the intercept" if term == "intercept" else f"the slope of {short(term, 24)}"
