"""How a glm's own rows are drawn, and the words for its curves and intervals."""

from typing import Any

import numpy as np

from bayeszoo.models.arrays import Array

from .classification import probability_name
from .glm_rows import Rows
from .parts import MANY_POINTS
from .scene import Scene

_BINS, _ROWS_A_BIN = 8, 10


def draw_observed(ax: Any, rows: Rows, members: Array, x: Any, ink: str) -> None:
    members, x = members[:: rows.stride], x[:: rows.stride]
    y, many = rows.observed(members), len(rows.kept) > MANY_POINTS
    area: Any = 2 if many else 14
    if rows.mass_names:
        area = area * (0.2 + 6 * rows.mass[members] / rows.mass.max())
    ax.scatter(x, y, area, ink, alpha=0.2 if many else 0.6, linewidths=0, rasterized=many)
    if "se" in rows.spec.roles:
        se = rows.known("se")[members]
        ax.vlines(x, y - se, y + se, color=ink, alpha=0.4, linewidth=0.8)


def observed_shares(rows: Rows, members: Array, x: Array, c: int) -> tuple[Array, Array]:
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


def response_name(rows: Rows) -> str:
    return probability_name(rows.table) if rows.has_classes else rows.name


def note_estimates(scene: Scene, rows: Rows, marks: str, spans: str) -> None:
    what = "the probability" if rows.has_classes else "the expected value"
    if rows.spec.distribution == "student_t":  # It has no mean when nu is 1 or less.
        what = "the centre"
    what += " with every group effect at 0" * bool(rows.spec.groups)
    scene.note(f"{marks} are medians of {what}, in {scene.level} {spans}.")


def note_observed(scene: Scene, rows: Rows) -> None:
    if rows.has_classes:
        return scene.note("Crosses are observed shares.")
    scene.note(
        f"Points grow with {' × '.join(rows.mass_names)}." * bool(rows.mass_names),
        f"One row in {rows.stride:,} is drawn." * (rows.stride > 1),
        f"Thin bars are ± {rows.spec.roles.get('se')}." * ("se" in rows.spec.roles),
    )
