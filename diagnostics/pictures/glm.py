"""Pictures of a glm: along its one number, by its one category, or else fitted against observed."""

from functools import partial
from typing import Any

import numpy as np

from bayeszoo.models.arrays import Array
from bayeszoo.models.errors import DataError

from ..figures import short
from .glm_rows import Group, Rows
from .multilevel import draw_multilevel
from .parts import BLUE, INK, PALETTE, Scene, colour, draw_band, draw_coefficients, legend_label

_MOST_LEVELS, _MOST_PANELS, _GRID = 30, 4, 150
_BINS, _ROWS_A_BIN = 8, 10
_POINTS_A_PERIOD, _FINEST_GRID, _GROUP_GRID = 24, 2400, 25
_MOST_LOG = 300  # An exposure with a larger log would overflow.


def draw_glm(figure: Any, scene: Scene) -> None:
    rows, number, by, groups = _view(scene) or (None, "", "", [])
    if scene.model.spec.is_multilevel:
        curves = None
        if rows and number and _grid_size(rows) <= _FINEST_GRID:
            curves = partial(_curves, rows=rows, name=number, by=by, groups=groups)
        coefficients = partial(_coefficients, rows=rows or Rows(scene, per_unit=False))
        return draw_multilevel(figure, scene, curves, coefficients)
    if rows is None:
        return _overview(figure, scene)
    if number:
        return _curves(figure, rows, number, by, groups)
    return _levels(figure.subplots(), rows, by, groups)


def _view(scene: Scene) -> tuple[Rows, str, str, list[Group]] | None:
    """The rows, their one number and their one category, or None if one picture needs more."""
    spec = scene.model.spec
    varying = [name for smooth in spec.smooths for name in smooth.written.x.columns]
    varying += [name for slopes in spec.formula.slopes for name in slopes.inputs]
    inputs = list(dict.fromkeys([*spec.formula.inputs, *varying]))
    # An offset from another column moves each row off the curve, unless the link lets it be undone.
    has_offset = len(spec.formula.outline.columns) > len(inputs)
    has_rate = spec.link == "log" and np.abs(spec.formula.offset(scene.table.X)).max() < _MOST_LOG
    if len(inputs) > 2 or (has_offset and not (has_rate or spec.link == "identity")):
        return None
    rows = Rows(scene, per_unit=has_offset)
    found = {name: rows.groups(name) for name in inputs}
    numbers = [name for name, groups in found.items() if groups is None]
    levels = [(name, groups) for name, groups in found.items() if groups is not None]
    by, groups = levels[0] if levels else ("", [Group("all rows", rows.kept)])
    most = _MOST_PANELS if len(_classes(rows)) > 1 else len(PALETTE)
    if max(len(numbers), len(levels)) > 1 or len(groups) > (most if numbers else _MOST_LEVELS):
        return None
    return rows, numbers[0] if numbers else "", by, groups


def _curves(figure: Any, rows: Rows, name: str, by: str, groups: list[Group]) -> None:
    """A curve for each level, or for each class in a panel for each level."""
    scene, (column, j), classes = rows.scene, rows.places[name], _classes(rows)
    by_class = len(classes) > 1
    factors = rows.spec.groups
    has_lines = len(factors) == 1 and not by_class
    has_lines &= name not in rows.spec.formula.outline.grouping_columns
    count = len(factors[0].levels) if has_lines else 0
    lined = np.linspace(0, count - 1, min(count, _MOST_LEVELS)).round()
    axes = figure.subplots(1, len(groups) if by_class else 1, squeeze=False, sharey=True)[0]
    for g, (label, members) in enumerate(groups):
        ax, x = axes[g * by_class], rows.table.X[members, j]
        grid, predicted = _along(rows, members, j)
        for c in classes:
            ink, text = (colour(c), rows.table.classes[c]) if by_class else (colour(g), label)
            line = {"label": legend_label(short(str(text))) if by or by_class else None}
            bounds = scene.interval(
                predicted["probability"].isel({"class": c}) if rows.has_classes else predicted["f"]
            )
            draw_band(ax, column.decode(grid), bounds, ink, 0.25, linewidth=1.5 + has_lines, **line)
            if rows.has_classes:
                at, share = _shares(rows, members, x, c)
                ax.plot(column.decode(at), share, "x", color=ink)
        if has_lines:
            _group_lines(ax, rows, members, name, lined, ink if by else "0.45")
        if not rows.has_classes:
            if _has_one_spread(rows):
                low, _, high = scene.interval(predicted["y"])
                ax.fill_between(column.decode(grid), low, high, color=ink, alpha=0.1, linewidth=0)
            _points(ax, rows, members, column.decode(x), ink if by else INK)
        ax.set_xlabel(name)
        if column.is_date:
            ax.tick_params("x", labelrotation=30)
        if by and by_class:
            ax.set_title(f"{by} = {label}", fontsize="medium")
    axes[0].set_ylabel(_response(rows))
    if by or by_class:
        _legend(axes[-1], rows.table.target_name if by_class else by)
    caption = _caption(rows, "band", _has_one_spread(rows))
    if has_lines:
        some = f"{len(lined)} of " * (len(lined) < count)
        caption += f"\nThin lines are {some}the {count:,} levels of {short(factors[0].name)}."
    figure.suptitle(caption, fontsize="medium")


def _group_lines(ax: Any, rows: Rows, members: Array, name: str, levels: Array, ink: str) -> None:
    """The median curves of these levels of the one factor, each over its own rows' range."""
    (column, j), X, codes = rows.places[name], rows.table.X, rows.spec.groups[0].codes[members]
    owns = [own for level in levels if len(own := members[codes == level])]
    if not owns:
        return
    size = _grid_size(rows) if rows.spec.smooths else _GROUP_GRID
    grids = np.array([np.linspace(X[own, j].min(), X[own, j].max(), size) for own in owns])
    between = np.repeat(X[[own[0] for own in owns]], size, axis=0)
    between[:, j] = grids.ravel()
    try:
        found = rows.predict(between, 400, groups=True)
    except DataError:  # The formula is undefined somewhere between the rows, but never at them.
        ranks = np.linspace(0, 1, size)
        grids = np.array([np.quantile(X[own, j], ranks, method="nearest") for own in owns])
        between[:, j] = grids.ravel()
        found = rows.predict(between, 400, groups=True)
    values = found["probability"].isel({"class": 1}) if rows.has_classes else found["f"]
    medians = values.median(("chain", "draw")).values.reshape(grids.shape)
    for grid, median in zip(grids, medians, strict=True):
        ax.plot(column.decode(grid), median, color=ink, linewidth=0.7, alpha=0.7, zorder=1.5)


def _grid_size(rows: Rows) -> int:
    """Enough points to follow every period of a cyclic smooth."""
    cycles = [np.ptp(s.x_at(rows.table.X)) / s.period for s in rows.spec.smooths if s.period]
    return max(_GRID, int(_POINTS_A_PERIOD * max(cycles, default=0)))


def _along(rows: Rows, members: Array, j: int) -> tuple[Array, Any]:
    """Values of column j within the members' own range, and the predictions there."""
    X = rows.table.X
    # Quantiles keep a curve smooth where skewed values crowd.
    ranks = np.unique(np.quantile(X[members, j], np.linspace(0, 1, _GRID), method="nearest"))
    grid = np.union1d(ranks, np.linspace(ranks[0], ranks[-1], _grid_size(rows)))
    between = np.repeat(X[members[:1]], len(grid), axis=0)
    between[:, j] = grid
    try:
        return grid, rows.predict(between)
    except DataError:  # The formula is undefined somewhere between the rows, but never at them.
        ordered = members[np.argsort(X[members, j])]
        return ranks, rows.predict(X[ordered[np.searchsorted(X[ordered, j], ranks)]])


def _levels(ax: Any, rows: Rows, by: str, groups: list[Group]) -> None:
    """An interval for each level, or for each class within it."""
    scene, classes, places = rows.scene, _classes(rows), np.arange(len(groups))
    predicted = rows.predict(rows.table.X[[group.rows[0] for group in groups]])
    for k, c in enumerate(classes):
        x = places + 0.6 * (k - (len(classes) - 1) / 2) / len(classes)
        low, middle, high = scene.interval(
            predicted["probability"].isel({"class": c}) if rows.has_classes else predicted["f"]
        )
        label = legend_label(rows.table.classes[c]) if len(classes) > 1 else None
        ax.vlines(x, low, high, color=colour(k), linewidth=2.5)
        ax.plot(x, middle, "o", color=colour(k), label=label)
        if rows.has_classes:
            shares = [np.average(rows.table.y[i] == c, weights=rows.mass[i]) for _, i in groups]
            ax.plot(x + 0.15 / len(classes), shares, "x", color=colour(k))
    if not rows.has_classes:
        rng = np.random.default_rng(0)
        for place, (_, members) in enumerate(groups):
            _points(ax, rows, members, place + rng.uniform(0.08, 0.35, len(members)), INK)
    labels = [group.label for group in groups]
    ax.set_xticks(places, labels, rotation=90 * (len(labels) * max(map(len, labels)) > 80))
    ax.set(xlim=(-0.6, len(groups) - 0.4), xlabel=by, ylabel=_response(rows))
    ax.set_title(_caption(rows, "interval"), fontsize="medium")
    if len(classes) > 1:
        _legend(ax, rows.table.target_name)


def _overview(figure: Any, scene: Scene) -> None:
    rows = Rows(scene, per_unit=False)
    if "beta" in scene.posterior:
        left, ax = figure.subplots(1, 2)
        _coefficients(left, rows)
    else:
        ax = figure.subplots()
    fitted, classes = rows.fitted(), _classes(rows)
    if rows.has_classes:
        for k, c in enumerate(classes):
            label = legend_label(rows.table.classes[c])
            ax.plot(*_shares(rows, rows.kept, fitted[:, c], c), "x", color=colour(k), label=label)
        ax.set(xlabel=f"fitted {_response(rows)}", ylabel="observed share, among similar rows")
        if len(classes) > 1:
            ax.legend(title=rows.table.target_name)
    else:
        _points(ax, rows, rows.kept, fitted, INK)
        ax.set(xlabel=f"fitted {rows.name}", ylabel=f"observed {rows.name}")
        ax.set_title("\n".join(_marks(rows)), fontsize="medium")
    ax.axline((fitted.mean(), fitted.mean()), slope=1, color=BLUE, linewidth=1, zorder=0)


def _coefficients(ax: Any, rows: Rows, among: Any = np.s_[:]) -> None:
    """On one scale where the features allow it, and otherwise each on its own, with its value."""
    scene, predictor, formula = rows.scene, rows.spec.predictor, rows.spec.formula
    columns, weights = predictor.design.T[among], predictor.row_weights
    shown_features = set(np.array(rows.spec.columns.free, int)[among].tolist())
    if all(np.isin(x, (0, 1)).all() for x in columns):
        draw_coefficients(ax, scene, np.ones(len(columns)), "beta", among)
        return
    # Products whose features a smooth's curve shows do not count.
    hidden = set(rows.spec.columns.free) - shown_features
    has_margins = any(
        margins and (j not in hidden or set(margins) & shown_features)
        for j, margins in enumerate(formula.margins)
    )
    terms = zip(sorted(formula.outline.terms, key=len), formula.terms.values(), strict=True)
    has_products = has_margins or any(len(term) > 1 and set(own) - hidden for term, own in terms)
    if not has_products and all(np.ptp(x[rows.kept]) for x in columns):
        sds = [np.sqrt(np.cov(x, aweights=weights, ddof=0)) for x in columns]
        draw_coefficients(ax, scene, np.array(sds), among=among)
        ax.locator_params("x", nbins=5)
        return
    # A feature cannot move by one sd while its product with another stays still.
    beta = scene.posterior["beta"].isel(feature=among)
    spread = beta.std(("chain", "draw"))
    spread = spread.max("outcome") if "outcome" in beta.dims else spread
    shown = draw_coefficients(ax, scene, 1 / spread.where(spread > 0, 1).values, "beta", among)
    medians = beta.median(("chain", "draw")).transpose("feature", ...).values[shown]
    values = [", ".join(f"{value:.3g}" for value in np.ravel(each)) for each in medians]
    names = beta["feature"].values[shown]
    gap = "\n" if len(shown) <= 8 else "   "
    ax.set_yticks(ax.get_yticks(), [gap.join(pair) for pair in zip(names, values, strict=True)])
    ax.set_xticks([0])
    ax.set_xlabel(f"beta and its {scene.prob:.0%} interval,\neach row on its own scale")
    notes = [f"The {len(shown)} clearest of {len(columns)}."] * (len(shown) < len(columns))
    notes += ["A term's beta holds where\nwhat it multiplies is 0."] * has_margins
    ax.set_title("\n".join(notes), fontsize="medium")


def _points(ax: Any, rows: Rows, members: Array, x: Any, ink: str) -> None:
    members, x = members[:: rows.stride], x[:: rows.stride]
    y, many = rows.observed(members), len(rows.kept) > 2000
    area: Any = 2 if many else 14
    if rows.mass_names:
        area = area * (0.2 + 6 * rows.mass[members] / rows.mass.max())
    ax.scatter(x, y, area, ink, alpha=0.2 if many else 0.6, linewidths=0)
    if "se" in rows.spec.roles:
        se = rows.known("se")[members]
        ax.vlines(x, y - se, y + se, color=ink, alpha=0.4, linewidth=0.8)


def _shares(rows: Rows, members: Array, x: Array, c: int) -> tuple[Array, Array]:
    """The mean of x and the share of class c, in bins of like weight that keep ties whole."""
    mass = rows.mass[members]
    values, bins = np.unique(x, return_inverse=True)
    if len(values) > _BINS:
        count = np.clip(max(len(x), mass.sum()) // _ROWS_A_BIN, 2, _BINS)
        each = np.bincount(bins, mass)
        middles = (np.cumsum(each) - each / 2) / each.sum()
        bins = np.unique(np.floor(count * middles), return_inverse=True)[1][bins]
    total, is_seen = np.bincount(bins, mass), rows.table.y[members] == c
    return np.bincount(bins, mass * x) / total, np.bincount(bins, mass * is_seen) / total


def _classes(rows: Rows) -> range:
    """The classes to draw. One of two says it all, and a response of numbers is one pass."""
    count = len(rows.table.classes) if rows.has_classes else 1
    return range(count == 2, count)


def _has_one_spread(rows: Rows) -> bool:
    """Whether a new observation's spread is known without its group, exposure, trials or se."""
    has_exposure = rows.per_unit and rows.spec.link == "log"
    has_own = rows.spec.groups or rows.spec.roles.keys() - {"weights"}
    return not (rows.has_classes or has_exposure or has_own)


def _response(rows: Rows) -> str:
    if not rows.has_classes:
        return rows.name
    name, classes = rows.table.target_name, rows.table.classes
    return f"P({name} = {classes[1]})" if len(classes) == 2 else f"probability of each {name}"


def _marks(rows: Rows) -> list[str]:
    if rows.has_classes:
        return ["Crosses are observed shares."]
    marks = [f"Points grow with {' × '.join(rows.mass_names)}."] * bool(rows.mass_names)
    marks += [f"One row in {rows.stride} is drawn."] * (rows.stride > 1)
    return marks + [f"Bars are ± {name}." for role, name in rows.spec.roles.items() if role == "se"]


def _caption(rows: Rows, shape: str, has_new: bool = False) -> str:
    what = "the probability" if rows.has_classes else "the expected value"
    if rows.spec.distribution == "student_t":  # It has no mean when nu is 1 or less.
        what = "the centre"
    what += " with every group effect at 0" * bool(rows.spec.groups)
    new = ", and a paler one for a new observation" * has_new
    first = f"Median and {rows.scene.prob:.0%} {shape} for {what}{new}."
    return "\n".join([first, " ".join(_marks(rows))]).strip()


def _legend(ax: Any, title: str) -> None:
    ax.legend(title=title, loc="center left", bbox_to_anchor=(1, 0.5))
