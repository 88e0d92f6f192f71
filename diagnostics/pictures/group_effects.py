"""Panels for a glm's group terms: their sds, and caterpillar plots of their effects."""

from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.inference.chains.results import SAMPLE_DIMS
from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.multilevel.groups import GroupTerm

from ..figures import one_axes, short
from .coefficients import predictor_scale
from .parts import (
    BLUE,
    INK,
    add_heading,
    by_dashes,
    colour,
    dodged,
    draw_intervals,
    legend_label,
    zero_line,
)
from .scene import Scene

_MOST_LABELS, _MOST_INTERVALS, _EXTREMES = 30, 400, 3
_MOST_TERMS, _MOST_SDS = 3, 12
_MAX_VALUES, _FEWEST_DRAWS, _MOST_DRAWS = 4_000_000, 200, 2000
_BACKING = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}


def draw_sds(figure: Any, scene: Scene) -> None:
    """An axis for each term, since a slope's sd has other units than an intercept's."""
    found, outcomes = _sds(scene), scene.outcomes
    terms = sorted(found, key=lambda term: term != "intercept")[:_MOST_TERMS]
    shown = [found[term][:_MOST_SDS] for term in terms]
    heights = list(map(len, shown))
    axes = figure.subplots(len(terms), squeeze=False, height_ratios=heights)[:, 0]
    for ax, term, rows in zip(axes, terms, shown, strict=True):
        for c, outcome in enumerate(outcomes):
            values = np.stack([draws[..., c] for _, draws in rows], axis=-1)
            ink, text = (BLUE, None) if outcome is None else (colour(c + 1), legend_label(outcome))
            draw_intervals(
                ax, scene, dodged(np.arange(len(rows)), c, len(outcomes)),
                xr.DataArray(values, dims=(*SAMPLE_DIMS, "row")), ink, room=0.6 / len(outcomes),
                label=text,
            )  # fmt: skip
        ax.set_yticks(range(len(rows)), [label for label, _ in rows])
        ax.set(xlim=(0, 1.05 * ax.get_xlim()[1]), ylim=(len(rows) - 0.5, -0.5))
        ax.set_xlabel(f"sd of {_what(term)}")
        ax.locator_params("x", nbins=5)
    count, total = sum(heights), sum(map(len, found.values()))
    axes[0].set_title(
        "Standard deviations" + f"\n{count} of {total} are shown" * (count < total),
        fontsize="medium",
    )
    scene.note(f"Dots and bars are medians and {scene.level} intervals.")
    if outcomes != [None]:
        axes[0].legend(title=f"against {scene.table.classes[0]}", fontsize="small")


def _sds(scene: Scene) -> dict[str, list[tuple[str, Array]]]:
    """For each term, its factors' labels and (chain, draw, outcome) sds."""
    spec, posterior = scene.model.spec, scene.posterior.transpose(*SAMPLE_DIMS, ...)
    lead = [posterior.sizes[dim] for dim in SAMPLE_DIMS]
    found: dict[str, list[tuple[str, Array]]] = {}
    for group in spec.groups:
        for t, term in enumerate(group.terms):
            label = short(group.name, 24)
            if (name := f"{group.name}_sd") in posterior:
                draws = posterior[name].isel({f"{group.name}_term": t}).values
            else:
                label, draws = f"{label} (fixed)", np.tile(group.sds[t].centre, (*lead, 1))
            found.setdefault(term, []).append((label, draws.reshape(*lead, -1)))
    if "intercept" in found and "sigma" in posterior and spec.link == "identity":
        found["intercept"].append(("noise (sigma)", posterior["sigma"].values[..., None]))
    return found


def draw_caterpillar(target: Any, scene: Scene, group: GroupTerm, t: int, c: int) -> None:
    """The effects of term t on outcome c, in the order of their medians."""
    ax, count = one_axes(target), len(group.levels)
    draws = scene.thinned(int(np.clip(_MAX_VALUES // count, _FEWEST_DRAWS, _MOST_DRAWS)))
    effect = draws[f"{group.name}_effect"]
    effect = effect.isel({f"{group.name}_term": t, "outcome": c}, missing_dims="ignore")
    bounds = _effect_bounds(scene, effect, group.dim)
    order = np.argsort(bounds[1], kind="stable")
    (low, middle, high), ranks = bounds[:, order], np.arange(1, count + 1)

    def names(levels: Array) -> list[str]:
        return [short(str(group.levels[j]), 20) for j in levels]

    scene.note(f"Dots and bars are medians and {scene.level} intervals.")
    if count <= _MOST_LABELS:
        draw_intervals(ax, scene, ranks, effect.isel({group.dim: order}), BLUE, room=-0.6, size=3.5)
        ax.set_yticks(ranks, names(order), fontsize=9 if count <= 18 else 6.5)
        ax.set_ylim(0.3, count + 0.7)
    else:
        some = np.linspace(0, count - 1, min(count, _MOST_INTERVALS)).round().astype(int)
        width = max(0.5, 80 / len(some))
        ax.hlines(ranks[some], low[some], high[some], color=BLUE, alpha=0.45, linewidth=width)
        for dashes, part in by_dashes(scene, effect):
            own = np.sort(part.median(SAMPLE_DIMS)) if scene.apart else middle
            ax.plot(own, ranks, color=INK, linewidth=1.2, linestyle=dashes)
        ax.set_ylabel("rank" + f" (intervals at {len(some)} ranks)" * (len(some) < count))
        style = {"transform": ax.transAxes, "fontsize": "small", "bbox": _BACKING}
        highest, lowest = names(order[::-1][:_EXTREMES]), names(order[:_EXTREMES])
        ax.text(0.02, 0.98, "\n".join(["highest:", *highest]), va="top", **style)
        ax.text(0.98, 0.02, "\n".join(["lowest:", *lowest]), ha="right", va="bottom", **style)
    zero_line(ax)
    ax.locator_params("x", nbins=5)
    is_shift = tuple(group.terms) == ("intercept",)
    what = predictor_scale(scene.model.spec) if is_shift else _what(group.terms[t])
    ax.set_xlabel(f"effect on {what}")
    add_heading(target, ax, scene, f"{short(group.name, 24)}: {count:,} levels{scene.versus(c)}")


def _effect_bounds(scene: Scene, effect: xr.DataArray, dim: str) -> Array:
    """(3, level), for a block of levels at a time."""
    step = max(_MAX_VALUES * effect.sizes[dim] // effect.size, 1)
    blocks = (effect.isel({dim: np.s_[i : i + step]}) for i in range(0, effect.sizes[dim], step))
    return np.hstack([scene.interval(block) for block in blocks])


def _what(term: str) -> str:
    return "the intercept" if term == "intercept" else f"the slope of {short(term, 24)}"
