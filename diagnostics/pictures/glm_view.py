"""Which picture a glm gets: along its one number, by its one category, or its coefficients."""

from typing import NamedTuple

import numpy as np

from bayeszoo.models.regression.glm.spec import GLMSpec

from .glm_rows import Group, Rows
from .parts import PALETTE

MOST_LEVELS, GRID = 30, 150
_MOST_PANELS, _POINTS_A_PERIOD, _FINEST_GRID = 4, 24, 2400
_MOST_LOG = 300  # An exposure with a larger log would overflow.


class View(NamedTuple):
    """The rows, with the names of their one number and their one category. Either may be ""."""

    rows: Rows
    number: str
    by: str
    groups: list[Group]

    @property
    def panels(self) -> int:
        """Several classes along a number need a panel for each level."""
        return len(self.groups) if self.number and len(self.rows.classes) > 1 else 1


def view_of(spec: GLMSpec) -> View | None:
    """None if one picture cannot show the response against all that it depends on."""
    varying = [name for smooth in spec.smooths for name in smooth.written.x.columns]
    varying += [name for slopes in spec.formula.slopes for name in slopes.inputs]
    inputs = list(dict.fromkeys([*spec.formula.inputs, *varying]))
    # An offset from another column moves each row off the curve, unless the link lets it be undone.
    has_offset = len(spec.formula.outline.columns) > len(inputs)
    has_rate = spec.link == "log" and np.abs(spec.formula.offset(spec.table.X)).max() < _MOST_LOG
    if len(inputs) > 2 or (has_offset and not (has_rate or spec.link == "identity")):
        return None
    rows = Rows(spec, per_unit=has_offset)
    found = {name: rows.groups(name) for name in inputs}
    numbers = [name for name, groups in found.items() if groups is None]
    levels = [(name, groups) for name, groups in found.items() if groups is not None]
    by, groups = levels[0] if levels else ("", [Group("all rows", rows.kept)])
    most = _MOST_PANELS if len(rows.classes) > 1 else len(PALETTE)
    if max(len(numbers), len(levels)) > 1 or len(groups) > (most if numbers else MOST_LEVELS):
        return None
    if spec.is_multilevel and not (numbers and grid_size(spec) <= _FINEST_GRID):
        return None
    return View(rows, numbers[0] if numbers else "", by, groups)


def grid_size(spec: GLMSpec) -> int:
    """Enough points to follow every period of a cyclic smooth."""
    cycles = [np.ptp(s.x_at(spec.table.X)) / s.period for s in spec.smooths if s.period]
    return max(GRID, int(_POINTS_A_PERIOD * max(cycles, default=0)))
