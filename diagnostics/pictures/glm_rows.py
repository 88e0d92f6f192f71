"""A glm's rows and predictions, on a scale that rows of any exposure or trials can share."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bayeszoo.inference.chains.results import SAMPLE_DIMS
from bayeszoo.models.arrays import Array
from bayeszoo.models.formula.evaluation import places_in
from bayeszoo.models.regression.glm.spec import GLMSpec

from .parts import MOST_POINTS
from .scene import Scene, level_codes

_BLOCK = 20_000


class Group(NamedTuple):
    """The positions of the rows that share a level."""

    label: str
    rows: Array


class Rows:
    """With `per_unit`, the offset is taken out of the response. Successes are always proportions.

    `kept` are the rows that count: those with some weight and some trials. `mass` is how much each
    row stands for, and `mass_names` says what it is made of. One row in `stride` is drawn.
    """

    def __init__(self, spec: GLMSpec, *, per_unit: bool) -> None:
        self.spec, self.table, self.per_unit = spec, spec.table, per_unit
        self.places = places_in(self.table.coding)
        self.has_classes = self.spec.task == "classification"
        self.mass = self.spec.predictor.row_weights * self._units(self.table.X)[1]
        self.kept = np.flatnonzero(self.mass > 0)
        self.stride = -(-len(self.kept) // MOST_POINTS)
        self.mass_names = [name for role, name in self.spec.roles.items() if role != "se"]
        if per_unit and self.spec.link == "log":
            self.mass_names.append(self._exposure)

    @property
    def name(self) -> str:
        """What `observed` measures."""
        name, offsets = self.table.target_name, self.spec.formula.offsets
        if "trials" in self.spec.roles:
            return f"{name} / {self.spec.roles['trials']}"
        if self.per_unit and self.spec.link == "log":
            return f"{name} per unit of {self._exposure}"
        return f"{name} − offset({' + '.join(offsets)})" if self.per_unit else name

    @property
    def classes(self) -> range:
        """The classes to draw. One of two says it all, and a response of numbers is one pass."""
        count = len(self.table.classes) if self.has_classes else 1
        return range(count == 2, count)

    def expected(self, predicted: xr.Dataset, c: int) -> xr.DataArray:
        """The probability of class c, or else the expected response."""
        return predicted["probability"].isel({"class": c}) if self.has_classes else predicted["f"]

    def observed(self, rows: Array) -> Array:
        shift, size = self._units(self.table.X[rows])
        return np.asarray((self.table.y[rows] - shift) / size)

    def known(self, role: str) -> Array:
        return self.spec.formula.column(self.table.X, self.spec.roles[role])

    def groups(self, name: str) -> list[Group] | None:
        """The kept rows by level, or None for a quantity. Two values, as 0 and 1, are levels."""
        column, start = self.places[name]
        if column.levels is not None:
            codes = level_codes(column, start, self.table.X)[self.kept]
            return [Group(str(column.levels[k]), self.kept[codes == k]) for k in np.unique(codes)]
        x = self.table.X[self.kept, start]
        if len(values := np.unique(x)) > 2 or column.is_date:
            return None
        return [Group(f"{value:.12g}", self.kept[x == value]) for value in values]

    def predict(
        self, scene: Scene, X: Array, max_draws: int = 2000, *, groups: bool = False
    ) -> xr.Dataset:
        """Predictions at coded rows, on the scale of `observed`. `groups` adds their effects."""
        found = scene.predict(X, max_draws, groups=groups)
        if self.has_classes:
            return found
        shift, size = (xr.DataArray(part, dims="obs") for part in self._units(X))
        return (found - shift) / size

    def fitted(self, scene: Scene) -> Array:
        """Each kept row's median f, or its mean probabilities, which sum to one."""
        parts = []
        for rows in np.array_split(self.kept, -(-len(self.kept) // _BLOCK)):
            found = self.predict(scene, self.table.X[rows])
            if self.has_classes:
                parts.append(found["probability"].mean(SAMPLE_DIMS).values)
            else:
                parts.append(found["f"].median(SAMPLE_DIMS, skipna=False).values)
        return np.concatenate(parts)

    @property
    def _exposure(self) -> str:
        offset, *others = (node.parts[0] for node in self.spec.formula.outline.offsets)
        if offset.calls("log") and not others:
            return offset.parts[0].text
        return f"exp({' + '.join(self.spec.formula.offsets)})"

    def _units(self, X: Array) -> tuple[Array, Array]:
        """What to subtract from each row's response, and what to divide it by."""
        shift, size, formula = np.zeros(len(X)), np.ones(len(X)), self.spec.formula
        if "trials" in self.spec.roles:
            return shift, formula.column(X, self.spec.roles["trials"])
        if self.per_unit and self.spec.link == "log":
            return shift, np.exp(formula.offset(X))
        return formula.offset(X) if self.per_unit else shift, size
