"""The picture of a sparse regression."""

from typing import Any

import numpy as np

from bayeszoo.inference.chains.results import SAMPLE_DIMS

from ..figures import is_axes, make_room, one_axes
from .coefficients import MOST_COEFFICIENTS, draw_effects, steps_of, width_for
from .parts import BLUE, INK, dodged
from .scene import Scene
from .ticks import name_some_ticks


def draw_sparse(target: Any, scene: Scene) -> None:
    """The leading features' effects, beside their chances of inclusion or all features' effects."""
    posterior, names = scene.posterior, scene.posterior["feature"].values
    steps = steps_of(scene.model.spec, np.arange(len(names)))
    # A feature that any one chain favours is a leading one.
    sizes = np.max([np.abs(p.mean(SAMPLE_DIMS)) for p in scene.split(posterior["beta"])], axis=0)
    has_chances, keys = "included" in posterior, [-sizes * steps]
    if has_chances:
        chances = np.array([p.mean(SAMPLE_DIMS) for p in scene.split(posterior["included"])])
        keys.append(-chances.max(axis=0).round(2))
    shown = np.lexsort(keys)[:MOST_COEFFICIENTS]
    height = 1.4 + len(shown) * (0.3 if scene.apart else 0.22)
    make_room(target, height, width_for(names[shown]))
    if is_axes(target) or not (has_chances or len(shown) < len(names)):
        left, right = one_axes(target), None
    else:
        left, right = target.subplots(1, 2, sharey=has_chances)
    draw_effects(left, scene, shown)
    if len(shown) < len(names):
        word = "likeliest" if has_chances else "largest"
        scene.note(f"These are the {len(shown)} {word} of {len(names):,} features.")
    if right and has_chances:
        for k, each in enumerate(chances):
            places = dodged(np.arange(len(shown)), k, len(chances))
            right.barh(places, each[shown], 0.55 / len(chances), color=BLUE)
        right.set(xlim=(0, 1), xlabel="probability of inclusion")
    elif right:
        means = posterior["beta"].mean(SAMPLE_DIMS).values * steps
        right.axhline(0, color="0.7", linewidth=1, zorder=0)
        right.plot(means, ".", color=INK, markersize=3)
        right.plot(shown, means[shown], "o", color=BLUE, markersize=4)
        name_some_ticks(right.xaxis, names, 8, 14)
        right.tick_params("x", labelrotation=90, labelsize="small")
        right.set_xlabel("every feature, in order")
        right.set_ylabel("mean effect of a step of about one sd")
