"""A regression's coefficients, each for a change that is stated in the user's units."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.inference.chains.results import SAMPLE_DIMS
from bayeszoo.models.arrays import Array
from bayeszoo.models.formula.evaluation import places_in
from bayeszoo.models.regression.glm.spec import GLMSpec

from ..figures import is_axes, make_room, short
from .parts import colour, dodged, draw_intervals, legend_label, write_values, zero_line
from .scene import Scene, level_codes
from .ticks import logged_column

MOST_COEFFICIENTS = 20
_MOST_ROWS, _NAME = 20_000, 32
_DAYS = {"year": 365.25, "day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}


def axes_for_data(target: Any, scene: Scene) -> Any:
    """Draw the coefficients, if there are any. Returns the axes for the data, if there is room.

    A prior has fitted nothing, so it gets the coefficients alone.
    """
    if "beta" not in scene.posterior:
        return target if is_axes(target) else target.subplots()
    if is_axes(target):
        left, right = target, None
    else:
        make_room(target, _height(scene), width_for(scene.posterior["feature"].values))
        left, right = (target.subplots(), None) if scene.is_prior else target.subplots(1, 2)
    draw_coefficients(left, scene)
    return right


def draw_coefficients(ax: Any, scene: Scene, among: Sequence[int] | None = None) -> None:
    """The largest effects among these features."""
    beta, spec = scene.thinned(1000)["beta"], scene.model.spec
    features = np.arange(beta.sizes["feature"]) if among is None else np.array(among)
    medians = beta.isel(feature=features).median(SAMPLE_DIMS).transpose(..., "feature").values
    sizes = np.abs(medians).reshape(-1, len(features)).max(axis=0) * steps_of(spec, features)
    shown = features[np.sort(np.argsort(-sizes)[:MOST_COEFFICIENTS])]
    effects = draw_effects(ax, scene, shown)
    if len(shown) < len(features):
        scene.note(f"These are the {len(shown)} largest of {len(features):,} coefficients.")
    if _has_products(spec, features):
        scene.note("A term's effect holds where what it multiplies is 0.")
        # Such effects can be so large that the others are lost beside them.
        if len(scene.outcomes) == 1 and not scene.apart:
            write_values(ax, effects.median(SAMPLE_DIMS).values.ravel())
            scene.note("Grey numbers are the medians.")


def draw_effects(ax: Any, scene: Scene, features: Array) -> xr.DataArray:
    """Draw and return these features' coefficients, each times the step that its label names."""
    steps, labels = zip(*(_reading(scene, j) for j in features), strict=True)
    beta = scene.posterior["beta"].isel(feature=features)
    effects = beta * xr.DataArray(np.array(steps), dims="feature")
    outcomes, places = scene.outcomes, np.arange(len(features))
    for c, outcome in enumerate(outcomes):
        draw_intervals(
            ax, scene, dodged(places, c, len(outcomes)),
            effects.isel(outcome=c, missing_dims="ignore"), colour(c + (outcome is not None)),
            room=0.6 / len(outcomes), label=None if outcome is None else legend_label(outcome),
        )  # fmt: skip
    zero_line(ax)
    ax.set_yticks(places, labels)
    ax.set_ylim(len(places) - 0.5, -0.5)
    ax.set_xlabel(f"effect on {predictor_scale(scene.model.spec)}")
    ax.locator_params("x", nbins=5)
    if len(outcomes) > 1:
        ax.legend(title=f"against {scene.table.classes[0]}", fontsize="small")
    scene.note(f"Dots and bars are medians and {scene.level} intervals.")
    return effects


def predictor_scale(spec: Any) -> str:
    """What the linear predictor measures, in the user's names."""
    name, link = short(spec.table.target_name, 24), getattr(spec, "link", None)
    if spec.task == "classification":
        classes = spec.table.classes
        if spec.likelihood.kind == "ordinal":
            name = f"a higher {name}"
        elif len(classes) == 2:
            name = f"{name} = {short(str(classes[1]), 18)}"
    elif link in (None, "identity"):
        return name
    scales = {"log": "the log of mean", "probit": "the probit of"}
    return f"{scales.get(link or '', 'the log odds of')} {name}"


def steps_of(spec: Any, features: Array) -> Array:
    """1 for a dummy, and for any other feature a round number near its sd."""
    design = spec.predictor.design
    values = design[:: -(-len(design) // _MOST_ROWS)][:, features]
    steps, is_whole = _round_numbers(values.std(axis=0)), (values % 1 == 0).all(axis=0)
    return np.where(is_whole, np.maximum(steps, 1), steps)


def _round_numbers(sizes: Any) -> Array:
    """The nearest of 1, 2, 5, 10 and so on, by ratio."""
    logs = np.log10(np.where(sizes > 0, sizes, 1))
    return np.asarray(
        np.array([1, 2, 5, 10])[np.digitize(logs % 1, [0.15, 0.5, 0.85])] * 10 ** (logs // 1)
    )


def _reading(scene: Scene, j: int) -> tuple[float, str]:
    """The change in feature j that is drawn, and the words for it."""
    spec, feature = scene.model.spec, str(scene.posterior["feature"].values[j])
    values, name = spec.predictor.design[:, j], short(feature, _NAME)
    source, siblings, node = _origin(spec, feature, j)
    if np.isin(values, (0, 1)).all():
        name = re.sub("=(?=[<>=])", " = ", name)  # The level "<25" must not read as "=<25".
        return 1.0, name + _comparison(spec, feature, source, siblings)
    if node is not None and (logged := logged_column(node)):
        return np.log(2), f"{short(logged, _NAME)}, per doubling"
    if source == feature and places_in(scene.table.coding)[feature][0].is_date:
        unit = next((u for u, days in _DAYS.items() if values.std() >= days / 2), "second")
        count = max(float(_round_numbers(values.std() / _DAYS[unit])), 1)
        return count * _DAYS[unit], f"{name}, per {unit if count == 1 else f'{count:,g} {unit}s'}"
    step = float(steps_of(spec, np.array([j]))[0])
    return step, f"{name}, per {step:,.0f}" if 1 <= step < 1e12 else f"{name}, per {step:g}"


def _origin(spec: Any, feature: str, j: int) -> tuple[str | None, list[int], Any]:
    """The one column that feature j is made from, its term's features, and its formula part."""
    if isinstance(spec, GLMSpec):
        free, formula = list(spec.columns.free), spec.formula
        terms = zip(sorted(formula.outline.terms, key=len), formula.terms.values(), strict=True)
        term, own = next((term, own) for term, own in terms if free[j] in own)
        if len(term) == 1 and len(term[0].columns) == 1 and set(own) <= set(free):
            return term[0].columns[0], [free.index(k) for k in own], term[0]
        return None, [j], None
    for column in spec.table.coding.columns:
        if feature in (own := column.features):
            first = j - own.index(feature)
            return column.name, list(range(first, first + len(own))), None
    return None, [j], None


def _comparison(spec: Any, feature: str, source: str | None, siblings: list[int]) -> str:
    """What a dummy is compared with: the level of the rows in which its whole term is 0."""
    if source is None:
        return ""
    if source == feature:
        return "=1 vs 0"
    column, start = places_in(spec.table.coding)[source]
    X = spec.table.X[~spec.predictor.design[:, siblings].any(axis=1)]
    if column.levels is None:
        found = [] if column.is_date else [f"{v:.12g}" for v in np.unique(X[:, start])[:2]]
    else:
        found = [str(column.levels[k]) for k in np.unique(level_codes(column, start, X))]
    return f" vs {short(found[0], 18)}" if len(found) == 1 else ""


def _has_products(spec: Any, features: Array) -> bool:
    """Whether some of these features are built on others, as x:z is on x."""
    if not isinstance(spec, GLMSpec):
        return False
    formula, free = spec.formula, np.array(spec.columns.free, int)
    shown = set(free[features].tolist())
    # Products whose features a smooth's curve shows do not count.
    hidden = set(free.tolist()) - shown
    terms = zip(sorted(formula.outline.terms, key=len), formula.terms.values(), strict=True)
    return any(len(term) > 1 and set(own) - hidden for term, own in terms) or any(
        margins and (j not in hidden or set(margins) & shown)
        for j, margins in enumerate(formula.margins)
    )


def width_for(names: Any) -> float:
    """The inches that two panels need beside labels that hold these names."""
    return 7.5 + 0.09 * min(max(len(str(name)) for name in names), _NAME)


def _height(scene: Scene) -> float:
    rows = min(scene.posterior.sizes["feature"], MOST_COEFFICIENTS)
    return 1.4 + rows * max(0.2, 0.07 * len(scene.outcomes) * max(len(scene.apart), 1))
