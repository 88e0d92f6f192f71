"""A glm's rows and predictions, on a scale that rows of any exposure or trials can share."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference.fits.summaries import predict
from bayeszoo.models.arrays import Array
from bayeszoo.models.formula.evaluation import places_in
from bayeszoo.models.regression.glm.spec import GLMSpec

from .parts import Scene

_MAX_VALUES, _BLOCK, _MOST_POINTS = 4_000_000, 20_000, 20_000


class Group(NamedTuple):
    """The positions of the rows that share a level."""

    label: str
    rows: Array


class Rows:
    """With `per_unit`, the offset is taken out of the response. Successes are always proportions.

    `kept` are the rows that count: those with some weight and some trials. `mass` is how much each
    row stands for, and `mass_names` says what it is made of. One row in `stride` is drawn.
    """

    def __init__(self, scene: Scene, *, per_unit: bool) -> None:
        self.scene, self.table, self.per_unit = scene, scene.table, per_unit
        self.spec: GLMSpec = scene.model.spec
        self.places = places_in(self.table.coding)
        self.has_classes = self.spec.task == "classification"
        self.mass = self.spec.predictor.row_weights * self._units(self.table.X)[1]
        self.kept = np.flatnonzero(self.mass > 0)
        self.stride = -(-len(self.kept) // _MOST_POINTS) if self.spec.is_multilevel else 1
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

    def observed(self, rows: Array) -> Array:
        shift, size = self._units(self.table.X[rows])
        return np.asarray((self.table.y[rows] - shift) / size)

    def known(self, role: str) -> Array:
        return self.spec.formula.column(self.table.X, self.spec.roles[role])

    def groups(self, name: str) -> list[Group] | None:
        """The kept rows by level, or None for a quantity. Two values, as 0 and 1, are levels."""
        column, start = self.places[name]
        if column.levels is not None:
            codes = self._codes(self.table.X, name)[self.kept]
            return [Group(str(column.levels[k]), self.kept[codes == k]) for k in np.unique(codes)]
        x = self.table.X[self.kept, start]
        if len(values := np.unique(x)) > 2 or column.is_date:
            return None
        return [Group(f"{value:.12g}", self.kept[x == value]) for value in values]

    def predict(self, X: Array, max_draws: int = 2000, *, groups: bool = False) -> xr.Dataset:
        """Predictions at coded rows, on the scale of `observed`. `groups` adds their effects."""
        given = pd.DataFrame({name: self._raw(X, name) for name in self.places}, range(len(X)))
        grouping = [column for column in self.table.coding.columns if column.is_group and groups]
        for j, column in enumerate(grouping, -len(grouping)):
            given[column.name] = [(column.levels or ())[k] for k in X[:, j].astype(int)]
        fit = self.scene.thinned(min(max_draws, max(_MAX_VALUES // len(X), 100)))
        found = predict(self.scene.model, fit, given, random_seed=0, groups=groups)
        if self.has_classes:
            return found
        shift, size = (xr.DataArray(part, dims="obs") for part in self._units(X))
        return (found - shift) / size

    def fitted(self) -> Array:
        """Each kept row's median f, or its mean probabilities, which sum to one."""
        parts = []
        for rows in np.array_split(self.kept, -(-len(self.kept) // _BLOCK)):
            found, dims = self.predict(self.table.X[rows]), ("chain", "draw")
            if self.has_classes:
                parts.append(found["probability"].mean(dims).values)
            else:
                parts.append(found["f"].median(dims, skipna=False).values)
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

    def _codes(self, X: Array, name: str) -> Array:
        column, start = self.places[name]
        count = len(column.features)
        codes = X[:, start : start + count] @ (np.arange(count) + column.has_reference)
        return np.asarray(codes, int)

    def _raw(self, X: Array, name: str) -> Any:
        column, start = self.places[name]
        if column.levels is None:
            return column.decode(X[:, start])
        return pd.Categorical.from_codes(self._codes(X, name), pd.Index(column.levels))
