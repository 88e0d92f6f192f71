"""The picture of the expected response along one column, over the data."""

from typing import Any

import numpy as np

from bayeszoo.inference.chains.stacks import Fit
from bayeszoo.inference.fits.credible_intervals import interval_probability
from bayeszoo.models.arrays import Array

from ..figures import is_axes, short
from ..pictures.lettering import wrapped
from ..pictures.parts import INK, PALETTE, add_legend, colour, legend_label
from ..pictures.ticks import use_log_scale
from . import wording
from .columns import Variable
from .conditional import Conditional, Curve
from .expectations import require_response

_MOST_POINTS, _MOST_HELD, _MOST_PANELS = 5000, 8, 12
_BINS, _ROWS_A_BIN = 8, 10
_CAPTION = 8.5  # Points.
_LINES, _MARKERS = ("-", "--", ":", "-."), "osD^v<>P"


def draw_conditional(
    target: Any,
    model: Any,
    fit: Fit,
    x: Any,
    *,
    by: Any = None,
    at: Any = None,
    prob: float | None = None,
) -> None:
    """Draw in a figure or an Axes. Each case of `by` and `at` has a colour.

    With several classes and one case, the classes have the colours. With several of both, each
    class has a panel of a figure, or a style of line in an Axes.
    """
    require_response(model, "bz.plot with x")
    view = Conditional(model, fit, x, by, at, interval_probability(prob))
    outcomes = view.expectation.outcomes("difference") or (None,)
    has_both = len(outcomes) > 1 and len(view.curves) > 1
    has_panels = has_both and not is_axes(target) and len(outcomes) <= _MOST_PANELS
    axes = [target] if is_axes(target) else _panels(target, len(outcomes) if has_panels else 1)
    owner, classes_share = view.members(), len(outcomes) > 1 and not has_panels
    lines = len(view.curves) * (len(outcomes) if classes_share else 1)
    for c, label in enumerate(outcomes):
        ax = axes[c * has_panels]
        for k, curve in enumerate(view.curves):
            place = k * len(outcomes) + c if classes_share else k
            shift = 0.7 * (place - (lines - 1) / 2) / lines
            ink = _ink(k, len(view.curves)) if len(view.curves) > 1 else _ink(c, len(outcomes))
            name = ", ".join([*_varying(view, curve), *[str(label)] * classes_share])
            style = c * (has_both and not has_panels)
            _draw_fit(ax, view, curve, c, ink, short(name, 40), style, shift)
            rows = np.flatnonzero(owner == k)
            if view.expectation.classes:
                _draw_shares(ax, view, rows, label, ink, shift + 0.2 / lines)
            else:
                _draw_points(ax, view, rows, ink if lines > 1 else INK, shift, 0.25 / lines)
        if has_panels:
            ax.set_title(short(f"{view.spec.table.target_name} = {label}", 30), fontsize="medium")
    for ax in axes:
        _label_x(ax, view)
    axes[0].set_ylabel(_response(view))
    if lines > 1:
        columns = [each.variable for each in view.curves[0].case.conditions]
        names = [variable.name for variable in columns if _varies(view, variable)]
        title = short(", ".join(names + [view.spec.table.target_name] * classes_share), 40)
        add_legend(target, axes[-1], title, ncols=-(-lines // 18))
    write = target.set_title if is_axes(target) else target.supxlabel
    write(wrapped(" ".join(_caption(view)), target, _CAPTION), fontsize=_CAPTION, color="0.3")


def _panels(figure: Any, count: int) -> list[Any]:
    rows = -(-count // 4)
    grid = figure.subplots(rows, -(-count // rows), squeeze=False, sharey=True).ravel()
    for spare in grid[count:]:
        spare.remove()
    return list(grid[:count])


def _ink(index: int, count: int) -> Any:
    if count <= len(PALETTE):
        return colour(index)
    import matplotlib as mpl

    return mpl.colormaps["turbo"](0.05 + 0.9 * index / (count - 1))


def _varies(view: Conditional, variable: Variable) -> bool:
    codes = {
        c.code for curve in view.curves for c in curve.case.conditions if c.variable is variable
    }
    return len(codes) > 1


def _varying(view: Conditional, curve: Curve) -> list[str]:
    """The values that tell this curve from the others."""
    return [v.text(code) for v, code, _ in curve.case.conditions if _varies(view, v)]


def _ticks(view: Conditional) -> Array:
    """The codes of the levels on the axis, in order."""
    return np.asarray(view.x.levels if view.chosen is None else view.chosen)


def _places(view: Conditional, codes: Array, shift: Any = 0.0) -> Any:
    """Where codes lie on the x axis. Levels count from 0, and are moved aside by `shift`."""
    if view.x.levels is None:
        return view.x.column.decode(codes)
    order = np.argsort(ticks := _ticks(view))
    return order[np.searchsorted(ticks[order], codes)] + shift


def _draw_fit(
    ax: Any, view: Conditional, curve: Curve, c: int, ink: Any, name: str, style: int, shift: float
) -> None:
    x, (low, middle, high) = _places(view, curve.codes, shift), curve.bands[..., c]
    line = {"color": ink, "label": legend_label(name) or None, "zorder": 3}
    if view.x.levels is not None:
        if _has_new(view):
            ax.vlines(x, *np.asarray(curve.new), color=ink, alpha=0.2, linewidth=7)
        ax.vlines(x, low, high, color=ink, linewidth=2.5, zorder=3)
        ax.plot(x, middle, linestyle="", marker=_MARKERS[style % len(_MARKERS)], **line)
        return
    if _has_new(view):
        ax.fill_between(x, *np.asarray(curve.new), color=ink, alpha=0.09, linewidth=0)
    alpha = 0.25 if len(view.curves) <= len(PALETTE) else 0.08
    ax.fill_between(x, low, high, color=ink, alpha=alpha, linewidth=0)
    ax.plot(x, middle, linestyle=_LINES[style % len(_LINES)], linewidth=1.8, **line)


def _has_new(view: Conditional) -> bool:
    """Of many curves, the bands for new observations would hide all else."""
    return view.curves[0].new is not None and len(view.curves) <= len(PALETTE)


def _on_axis(view: Conditional, rows: Array) -> Array:
    """Those of the rows that lie within what `at` chose of x."""
    if view.chosen is None:
        return rows
    codes = view.x.codes[rows]
    is_within = (codes >= view.chosen.min()) & (codes <= view.chosen.max())
    return np.asarray(rows[is_within if view.x.levels is None else np.isin(codes, view.chosen)])


def _stride(view: Conditional) -> int:
    return -(-len(view.variables.rows) // _MOST_POINTS)


def _draw_points(
    ax: Any, view: Conditional, rows: Array, ink: Any, shift: float, spread: float
) -> None:
    rng, weights = np.random.default_rng(0), view.variables.weights
    rows = _on_axis(view, rows)
    if _stride(view) > 1:
        rows = rng.choice(rows, -(-len(rows) // _stride(view)), replace=False)
    x = _places(view, view.x.codes[rows], shift + rng.uniform(-spread, spread, len(rows)))
    many = len(view.variables.rows) > 1000
    area = np.full(len(rows), 4.0 if many else 14.0)
    if np.ptp(weights[view.variables.rows]):
        area *= 0.2 + 6 * weights[rows] / weights.max()
    alpha = 0.25 if many else 0.5
    ax.scatter(x, view.observed[rows], area, color=ink, alpha=alpha, linewidths=0, zorder=2)


def _draw_shares(
    ax: Any, view: Conditional, rows: Array, label: Any, ink: Any, shift: float
) -> None:
    """The class's share at each level, or in bins of like weight that keep ties whole."""
    if not len(rows := _on_axis(view, rows)):
        return
    codes, weights = view.x.codes[rows], view.variables.weights[rows]
    values, bins = np.unique(codes, return_inverse=True)
    if view.x.levels is None and len(values) > _BINS:
        count = np.clip(max(len(codes), weights.sum()) // _ROWS_A_BIN, 2, _BINS)
        each = np.bincount(bins, weights)
        middles = (np.cumsum(each) - each / 2) / each.sum()
        bins = np.unique(np.floor(count * middles), return_inverse=True)[1][bins]
        scaled = np.log(codes) if view.is_log else codes
        values = np.bincount(bins, weights * scaled) / np.bincount(bins, weights)
        values = np.exp(values) if view.is_log else values
    is_seen = view.spec.table.y[rows] == view.expectation.classes.index(label)
    shares = np.bincount(bins, weights * is_seen) / np.bincount(bins, weights)
    ax.plot(_places(view, values, shift), shares, "x", color=ink, zorder=2)


def _label_x(ax: Any, view: Conditional) -> None:
    ax.set_xlabel(short(view.x.name) + " (log scale)" * view.is_log)
    if view.expectation.is_probability:
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, -0.03), min(high, 1.03))
    if view.x.levels is not None:
        labels = [short(view.x.text(code), 24) for code in _ticks(view)]
        is_crowded = len(labels) * (max(map(len, labels)) + 1) > 11 * ax.bbox.width / ax.figure.dpi
        ax.set_xticks(range(len(labels)), labels, rotation=90 * is_crowded)
        ax.set_xlim(-0.6, len(labels) - 0.4)
    elif view.is_log:
        use_log_scale(ax, "x", fine=True)


def _response(view: Conditional) -> str:
    name, classes = short(view.spec.table.target_name), view.expectation.classes
    if classes:
        return short(wording.quantity(view.expectation, "difference").removeprefix("the "), 60)
    trials = getattr(view.spec, "roles", {}).get("trials")
    return f"{name} / {short(trials)}" if trials else name


def _caption(view: Conditional) -> list[str]:
    """What the bands are, where the other columns are held, and how the data are shown."""
    expectation, shape = view.expectation, "band" if view.x.levels is None else "interval"
    what = "the probability"
    if not expectation.is_probability:
        what = "the centre" if expectation.kind == "student_t" else "the expected value"
    first = "Prior median" if expectation.is_prior else "Median"
    new = ", and a paler one for a new observation" * _has_new(view)
    sentences = [f"{first} and {100 * view.prob:g}% {shape} for {what}{new}."]

    conditions = view.curves[0].case.conditions
    held = [each.text for each in conditions if not _varies(view, each.variable)]
    is_formula = hasattr(view.spec, "formula")
    typical = {v: code for v, code in view.held.items() if v.factors or not is_formula}
    if len(typical) <= _MOST_HELD:
        held += [f"{short(v.name, 30)} = {short(v.text(code), 30)}" for v, code in typical.items()]
    else:
        held.append(f"the median or most common level of {len(typical):,} other columns")
    if held:
        sentences.append(f"Held at {wording.joined(held)}.")
    if view.other_groups:
        sentences.append(f"The effects of {wording.joined(view.other_groups)} are zero.")

    variables, raw = view.variables, ", whatever the other columns hold" * bool(typical)
    if expectation.classes:
        return [*sentences, f"Crosses are the observed shares{raw}."]
    if view.exposures:
        names = wording.joined([variable.name for variable in view.exposures])
        sentences.append(f"Points are the data, rescaled to the same {names}.")
    elif typical:
        sentences.append(f"Points are the data{raw}.")
    if np.ptp(variables.weights[variables.rows]):
        sentences.append("Larger points count for more.")
    return sentences + [f"One row in {_stride(view):,} is drawn."] * (_stride(view) > 1)
