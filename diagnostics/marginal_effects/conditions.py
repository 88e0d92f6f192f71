"""`by` and `at`, as the cases that a table has rows for and a picture has curves for."""

from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.models.arrays import Array
from bayeszoo.models.errors import DataError

from .columns import Variable, Variables

QUARTILES = (0.25, 0.5, 0.75)
_FEW_VALUES, _MOST_CASES = 6, 5000


class Condition(NamedTuple):
    """A column at one value. Either every row `is_set` to it, or the rows that have it are kept."""

    variable: Variable
    code: float
    is_set: bool

    @property
    def text(self) -> str:
        return f"{self.variable.name} = {self.variable.text(self.code)}"


class Case(NamedTuple):
    """Some conditions, and the positions of the rows that they keep."""

    conditions: tuple[Condition, ...]
    rows: Array

    def coded(self, X: Array, rows: Array) -> Array:
        """A copy of these of the coded rows, with the columns that are set."""
        X = X[rows]
        for variable, code, is_set in self.conditions:
            if is_set:
                variable.put(X, code)
        return X


def read_at(variables: Variables, at: Any) -> dict[Variable, Array]:
    """The codes that `at` gives each column."""
    if at is None:
        return {}
    if not hasattr(at, "items"):
        raise TypeError(f"at must map columns to values, as in at={{'age': [30, 60]}}, not {at!r}.")
    return {(found := variables.find(name)): found.encode(values) for name, values in at.items()}


def read_by(variables: Variables, by: Any) -> list[Variable]:
    if by is None:
        return []
    is_array = pd.api.types.is_array_like(by)
    if is_array and len(by) >= len(variables.X):
        raise TypeError("by must name columns of the model, and not hold their values.")
    names = by if is_array or isinstance(by, list | tuple) else [by]
    return list(dict.fromkeys(map(variables.find, names)))


def cases_of(variables: Variables, by: list[Variable], at: Mapping[Variable, Array]) -> list[Case]:
    """Each combination of levels that the data have, crossed with all the values that are set.

    A `by` column with many values is set to its quartiles, or to what `at` gives it.
    """
    values, splitting = dict(at), []
    for variable in (each for each in by if each not in at):
        if variable.levels is None and len(np.unique(variable.codes)) > _FEW_VALUES:
            values[variable] = np.unique(variables.quantiles(variable, QUARTILES))
        else:
            splitting.append(variable)
    rows = variables.rows
    subsets: list[tuple[dict[Variable, float], Array]] = [({}, rows)]
    if splitting:
        codes = np.column_stack([variable.codes[rows] for variable in splitting])
        levels, places, counts = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
        members = np.split(rows[np.argsort(places.ravel(), kind="stable")], counts.cumsum()[:-1])
        keys = (dict(zip(splitting, each, strict=True)) for each in levels)
        subsets = list(zip(keys, members, strict=True))
    if (count := len(subsets) * prod(map(len, values.values()))) > _MOST_CASES:
        raise DataError(
            f"by and at make {count:,} combinations, and may make {_MOST_CASES:,}. Name fewer "
            "columns or values."
        )
    order, cases = list(dict.fromkeys([*by, *at])), []
    for (kept, own), chosen in product(subsets, product(*values.values())):
        given = kept | dict(zip(values, chosen, strict=True))
        cases.append(Case(tuple(Condition(v, given[v], v in values) for v in order), own))
    return cases
