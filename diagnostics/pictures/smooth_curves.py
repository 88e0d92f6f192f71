"""A panel for one smooth of a glm: its whole curve, straight line included."""

from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.models.arrays import Array
from bayeszoo.models.formula.evaluation import places_in
from bayeszoo.models.regression.glm.spec import GLMSpec
from bayeszoo.models.regression.multilevel.smooths import SmoothTerm

from ..figures import one_axes, short
from .coefficients import predictor_scale
from .parts import PALETTE, add_heading, by_dashes, colour, draw_curve, legend_label
from .scene import Scene
from .ticks import logged_column, spans_decades, use_log_scale

_GRID, _MOST_DRAWS, _MOST_ROWS, _MOST_CURVES = 150, 1000, 5000, 30


def lines_of(spec: GLMSpec) -> dict[SmoothTerm, list[int]]:
    """The formula's features that each smooth's curve includes. None is in two curves."""
    formula, lines = spec.formula, {}
    terms = sorted(formula.outline.terms, key=len)
    features = dict(zip(map(frozenset, terms), formula.terms.values(), strict=True))
    for smooth in sorted(spec.smooths, key=lambda smooth: smooth.levels is not None):
        own = [term for term in smooth.written.unpenalised if not _is_shared(spec, smooth, term)]
        lines[smooth] = [j for term in own for j in features.pop(frozenset(term), ())]
    return lines


def draw_smooth(target: Any, scene: Scene, smooth: SmoothTerm, line: list[int], c: int) -> None:
    """A curve for each level of `by`, on the predictor's scale, for outcome c."""
    ax, spec, levels = one_axes(target), scene.model.spec, smooth.levels or (None,)
    places, node = places_in(scene.table.coding), smooth.written.x
    column = places[node.value][0] if node.kind == "column" else None
    is_date = column is not None and column.is_date
    grids, curves = _curves(scene, smooth, line, c, is_date)
    logged = logged_column(node) if not smooth.period else None
    for k, curve in curves.items():
        at = column.decode(grids[k]) if column else np.exp(grids[k]) if logged else grids[k]
        draws = xr.DataArray(curve, dims=("chain", "draw", "x"))
        if len(levels) <= len(PALETTE):
            draw_curve(
                ax, scene, at, draws, colour(k), label=legend_label(short(str(levels[k]), 20))
            )
            continue
        for dashes, part in by_dashes(scene, draws):
            ax.plot(at, scene.interval(part)[1], dashes, color=colour(0), alpha=0.6, linewidth=1)
    title = f"{short(smooth.name, 40)}{scene.versus(c)}"
    if len(levels) > len(PALETTE):
        some = f"{len(curves)} of " * (len(curves) < len(levels))
        title += f"\nmedians for {some}the {len(levels):,} levels"
    else:
        scene.note(f"A smooth is a median in its {scene.level} band, about its mean over the rows.")
        if smooth.levels:
            ax.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=3)
    if logged and spans_decades(scene.table.X[:, places[logged][1]]):
        use_log_scale(ax, "x")
    each = ", each centred" * _is_shared(spec, smooth, (smooth.written.by,))
    ax.set_xlabel(short(logged or smooth.x_name, 30) + ", over one period" * bool(smooth.period))
    ax.set_ylabel(f"effect on {predictor_scale(spec)}{each}")
    add_heading(target, ax, scene, title)


def _curves(
    scene: Scene, smooth: SmoothTerm, line: list[int], c: int, is_date: bool
) -> tuple[dict[int, Array], dict[int, Array]]:
    """Each level's grid and (chain, draw, grid) curve, less the mean over the rows."""
    spec: GLMSpec = scene.model.spec
    posterior = scene.thinned(_MOST_DRAWS)
    posterior = posterior.isel(outcome=c, missing_dims="ignore").transpose("chain", "draw", ...)
    coef = posterior[f"{smooth.name}_coef"].values
    coef = coef.reshape(*coef.shape[:2], -1, smooth.size)
    beta = np.zeros((*coef.shape[:2], len(spec.formula.features)))
    if fixed := list(spec.columns.fixed):
        beta[..., fixed] = np.broadcast_to(spec.columns.values, (len(scene.outcomes), len(fixed)))[
            c
        ]
    if free := spec.columns.free:
        beta[..., free] = posterior["beta"].values
    X = scene.table.X
    x, codes = smooth.x_at(X), smooth.codes_at(X)
    grids, curves, means, counts = {}, {}, {}, np.bincount(codes)
    for k in np.flatnonzero(counts)[:_MOST_CURVES].tolist():
        rows = np.flatnonzero(codes == k)
        low, high = x[rows].min(), x[rows].max()
        if smooth.period:
            low = x.min() if is_date else 0.0
            high = low + smooth.period
        grids[k] = np.linspace(low, high, _GRID)
        rows = rows[np.argsort(x[rows])]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).round().astype(int)]
        # Within a level these features are straight lines in x, which their ends determine.
        first, last = spec.formula.design(X[rows[[0, -1]]])[:, line]
        slope = (last - first) / (np.ptp(x[rows]) or 1.0)
        at = np.concatenate([grids[k], x[rows]])
        basis = np.hstack([first + np.outer(at - x[rows[0]], slope), smooth.basis_at(at)])
        weights = np.concatenate([beta[..., line], coef[:, :, k]], axis=-1)
        curves[k], means[k] = weights @ basis[:_GRID].T, weights @ basis[_GRID:].mean(axis=0)
    if not _is_shared(spec, smooth, (smooth.written.by,)):
        means = dict.fromkeys(means, np.average([*means.values()], 0, counts[list(means)]))
    return grids, {k: curve - means[k][..., None] for k, curve in curves.items()}


def _is_shared(spec: GLMSpec, smooth: SmoothTerm, term: tuple[Any, ...]) -> bool:
    """Whether this is the smooth's `by` alone, and other terms also set those levels' heights."""
    by = smooth.written.by
    if by is None or term != (by,):
        return False
    own = set(map(frozenset, smooth.written.unpenalised))
    return sum(other.written.by == by for other in spec.smooths) > 1 or any(
        by in other and frozenset(other) not in own for other in spec.formula.outline.terms
    )
