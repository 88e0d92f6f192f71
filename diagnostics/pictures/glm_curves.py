"""A glm's response along its one number."""

from typing import Any

import numpy as np

from bayeszoo.inference.chains.results import SAMPLE_DIMS
from bayeszoo.models.arrays import Array
from bayeszoo.models.errors import DataError

from ..figures import is_axes, short
from .glm_marks import draw_observed, note_estimates, note_observed, observed_shares, response_name
from .glm_rows import Rows
from .glm_view import GRID, MOST_LEVELS, View, grid_size
from .parts import INK, add_legend, colour, draw_curve, legend_label
from .predictive import new_observations
from .regression import PALE
from .scene import Scene
from .ticks import logged_column, spans_decades, use_log_scale
from .timeline import forecast_end, mark_forecast

_GROUP_GRID, _MOST_FORECAST_POINTS = 25, 2400


def draw_curves(target: Any, scene: Scene, view: View) -> None:
    """A curve for each level, or for each class in a panel for each level."""
    rows, name, by, groups = view
    (column, j), by_class, factors = rows.places[name], len(rows.classes) > 1, rows.spec.groups
    # Each level's own line would average the chains, and under a prior all lie at the centre.
    has_lines = len(factors) == 1 and not (by_class or scene.apart or scene.is_prior)
    has_lines &= name not in rows.spec.formula.outline.grouping_columns
    count = len(factors[0].levels) if has_lines else 0
    lined = np.linspace(0, count - 1, min(count, MOST_LEVELS)).round()
    axes = (
        [target]
        if is_axes(target)
        else target.subplots(1, view.panels, squeeze=False, sharex=True, sharey=True)[0]
    )
    is_log, width = _is_logged(rows, name), 1.5 + has_lines
    note_estimates(scene, rows, "Thick lines" if has_lines else "Lines", "bands")
    for g, (label, members) in enumerate(groups):
        ax, x = axes[g * by_class], rows.table.X[members, j]
        grid, predicted = _along(scene, rows, members, name, is_log)
        for c in rows.classes:
            ink, text = (colour(c), rows.table.classes[c]) if by_class else (colour(g), label)
            entry = legend_label(short(str(text))) if by or by_class else None
            draw_curve(
                ax,
                scene,
                column.decode(grid),
                rows.expected(predicted, c),
                ink,
                label=entry,
                linewidth=width,
            )
            if rows.has_classes:
                at, share = observed_shares(rows, members, np.log(x) if is_log else x, c)
                ax.plot(np.exp(at) if is_log else column.decode(at), share, "x", color=ink)
        if has_lines:
            _group_lines(ax, scene, rows, members, name, lined, ink if by else "0.45")
        if _has_one_spread(rows) and (y := new_observations(scene, predicted["f"])) is not None:
            low, _, high = scene.interval(y)
            ax.fill_between(column.decode(grid), low, high, color=ink, alpha=PALE, linewidth=0)
            scene.note("Paler bands are for a new observation.")
        if not rows.has_classes:
            draw_observed(ax, rows, members, column.decode(x), ink if by else INK)
        if by and by_class:
            ax.set_title(f"{by} = {label}", fontsize="medium")
    note_observed(scene, rows)
    if has_lines:
        some = f"{len(lined)} of " * (len(lined) < count)
        scene.note(f"Thin lines are {some}the {count:,} levels of {short(factors[0].name)}.")
    for ax in axes:
        ax.set_xlabel(name)
        mark_forecast(ax, scene, column.decode(rows.table.X[rows.kept, j].max(keepdims=True))[0])
        if is_log:
            use_log_scale(ax, "x")
    # A power law is straight on two log axes, and a prior on a log link spans many decades.
    is_wide = is_log or scene.is_prior
    if rows.spec.link == "log" and is_wide and rows.observed(rows.kept).min() > 0:
        use_log_scale(axes[0], "y")
    axes[0].set_ylabel(response_name(rows))
    if by or by_class:
        add_legend(target, axes[-1], rows.table.target_name if by_class else by)


def _is_logged(rows: Rows, name: str) -> bool:
    """Whether the formula takes this column's log, and its values span decades."""
    nodes = (node for each in rows.spec.formula.outline.expressions for node in each.walk())
    values = rows.table.X[rows.kept, rows.places[name][1]]
    return name in map(logged_column, nodes) and spans_decades(values)


def _along(scene: Scene, rows: Rows, members: Array, name: str, is_log: bool) -> tuple[Array, Any]:
    """Values within the members' own range or on to the horizon, and the predictions there."""
    X, (column, j), size = rows.table.X, rows.places[name], grid_size(rows.spec)
    spaced: Any = np.geomspace if is_log else np.linspace
    # Quantiles keep a curve smooth where skewed values crowd.
    ranks = np.unique(np.quantile(X[members, j], np.linspace(0, 1, GRID), method="nearest"))
    ahead = np.empty(0)
    if scene.horizon is not None:
        end = forecast_end(column, X[rows.kept, j].max(), scene.horizon)
        wanted = size * (end - ranks[-1]) / np.ptp(X[rows.kept, j])
        ahead = spaced(ranks[-1], end, int(np.clip(wanted, GRID // 2, _MOST_FORECAST_POINTS)))[1:]

    def at(values: Array) -> tuple[Array, Any]:
        grid = np.append(values, ahead)
        between = np.repeat(X[members[:1]], len(grid), axis=0)
        between[:, j] = grid
        return grid, rows.predict(scene, between)

    try:
        return at(np.union1d(ranks, spaced(ranks[0], ranks[-1], size)))
    except DataError:  # The formula is undefined somewhere between the rows, but never at them.
        return at(ranks)


def _group_lines(
    ax: Any, scene: Scene, rows: Rows, members: Array, name: str, levels: Array, ink: str
) -> None:
    """The median curves of these levels of the one factor, each over its own rows' range."""
    (column, j), X, codes = rows.places[name], rows.table.X, rows.spec.groups[0].codes[members]
    owns = [own for level in levels if len(own := members[codes == level])]
    if not owns:
        return
    size = grid_size(rows.spec) if rows.spec.smooths else _GROUP_GRID
    grids = np.array([np.linspace(X[own, j].min(), X[own, j].max(), size) for own in owns])
    between = np.repeat(X[[own[0] for own in owns]], size, axis=0)
    between[:, j] = grids.ravel()
    try:
        found = rows.predict(scene, between, 400, groups=True)
    except DataError:  # The formula is undefined somewhere between the rows, but never at them.
        ranks = np.linspace(0, 1, size)
        grids = np.array([np.quantile(X[own, j], ranks, method="nearest") for own in owns])
        between[:, j] = grids.ravel()
        found = rows.predict(scene, between, 400, groups=True)
    medians = rows.expected(found, 1).median(SAMPLE_DIMS).values.reshape(grids.shape)
    for grid, median in zip(grids, medians, strict=True):
        ax.plot(column.decode(grid), median, color=ink, linewidth=0.7, alpha=0.7, zorder=1.5)


def _has_one_spread(rows: Rows) -> bool:
    """Whether a new observation's spread is known without its group, exposure, trials or se."""
    has_exposure = rows.per_unit and rows.spec.link == "log"
    has_own = rows.spec.groups or rows.spec.roles.keys() - {"weights"}
    return not (rows.has_classes or has_exposure or has_own)
