"""The user's columns, read from and written into a model's coded rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.models.arrays import Array
from bayeszoo.models.data import dates, frames
from bayeszoo.models.data.coding import Column
from bayeszoo.models.data.groups import group_codes, tidy_labels
from bayeszoo.models.data.levels import positions_among
from bayeszoo.models.errors import DataError
from bayeszoo.models.formula.evaluation import level_position, plain_number
from bayeszoo.models.formula.functions import is_comparison
from bayeszoo.models.formula.syntax import Node
from bayeszoo.models.formula.terms import speller
from bayeszoo.models.regression.glm.spec import GLMSpec
from bayeszoo.models.regression.spec import Regression

_MOST_LISTED = 30


@dataclass(frozen=True, eq=False)
class Variable:
    """One of the user's columns, which starts at position `start` of the coded rows `X`.

    A row's code is its number, its date in days, or the position of its level. `factors` are the
    parts of a formula that read the column.
    """

    column: Column
    start: int
    X: Array
    factors: tuple[Node, ...] = ()

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def _features(self) -> slice:
        return slice(self.start, self.start + len(self.column.features))

    @cached_property
    def codes(self) -> Array:
        return self.column.collapse(self.X[:, self._features])

    @cached_property
    def levels(self) -> Array | None:
        """The codes of a category, the reference first, and None for a quantity."""
        if self.column.levels is not None:
            levels, named = np.arange(len(self.column.levels)), self.column.levels
        elif self._is_in_c or (not self.column.is_date and np.isin(self.codes, (0, 1)).all()):
            levels = np.unique(self.codes)
            named = tuple(map(plain_number, levels.tolist()))
        else:
            return None
        for node in self.factors:
            if node.calls("C") and node.parts[0].kind == "column" and node.parts[1:]:
                first = level_position(named, node.parts[1])
                return np.append(levels[first], np.delete(levels, first))
        return levels

    @property
    def _is_in_c(self) -> bool:
        """Whether the formula knows only the values that the data had."""
        return any(node.calls("C") and not is_comparison(node.parts[0]) for node in self.factors)

    def put(self, X: Array, codes: Any) -> None:
        """Overwrite this column of the coded rows, with one code or with one for each row."""
        X[:, self._features] = self.column.expand(np.atleast_1d(codes))

    def encode(self, given: Any) -> Array:
        """The distinct codes of one value or a list of them, in the order given."""
        is_list = pd.api.types.is_list_like(given)
        values = pd.Series(list(given) if is_list else [given], name=self.name)
        if values.empty or values.isna().any():
            raise DataError(f"The values given for {self.name!r} are empty or missing: {given!r}.")
        if (levels := self.column.levels) is None:
            return np.asarray(pd.unique(self.column.encode(frames.tidy(values))[:, 0]))
        if self.column.is_group:
            codes = group_codes(levels, tidy_labels(values))
        else:
            codes = positions_among(levels, frames.tidy(values))
        if (is_unseen := (codes < 0) | (codes >= len(levels))).any():
            raise DataError(
                f"Column {self.name!r} has no level {values.tolist()[is_unseen.argmax()]!r}. Its "
                f"levels are {listed(levels)}."
            )
        return np.asarray(pd.unique(codes))

    def decode(self, code: float) -> Any:
        if self.column.levels is not None:
            return self.column.levels[int(code)]
        if self.column.is_date:
            return dates.from_days(np.array([code]), self.column.zone)[0]
        return plain_number(code)

    def text(self, code: float) -> str:
        value = self.decode(code)
        if isinstance(value, pd.Timestamp):
            return str(value.date() if value == value.normalize() else value.round("ms"))
        if self.column.levels is not None:
            return str(value)
        # Enough digits to tell apart values that lie close together, far from zero.
        far = abs(code) / (np.ptp(self.codes) or np.inf)
        digits = 4 + int(np.log10(max(far, 1)))
        is_short = float(f"{value:.8g}") == value or isinstance(value, int)
        return f"{value:.{15 if is_short else digits}g}"


class Variables:
    """A model's columns by name. `weights` say how much each row counts, its trials included.

    A column may be both a predictor and a grouping column. It is then in `plain` and in `grouping`.
    """

    def __init__(self, spec: Any) -> None:
        self.spec, self.X = spec, spec.table.X
        self.plain, self.grouping = dict[str, Variable](), dict[str, Variable]()
        readers: dict[str, list[Node]] = {}
        for node in spec.formula.outline.expressions if isinstance(spec, GLMSpec) else ():
            for name in node.columns:
                readers.setdefault(name, []).append(node)
        start = 0
        for column in spec.table.coding.columns:
            kind = self.grouping if column.is_group else self.plain
            factors = () if column.is_group else tuple(readers.get(column.name, ()))
            kind[column.name] = Variable(column, start, self.X, factors)
            start += len(column.features)
        is_regression = isinstance(spec, Regression)
        self.weights: Array = spec.predictor.row_weights if is_regression else np.ones(len(self.X))
        if isinstance(spec, GLMSpec) and "trials" in spec.roles:
            self.weights = self.weights * self.plain[spec.roles["trials"]].codes
        self.rows = np.flatnonzero(self.weights > 0)

    def find(self, name: Any) -> Variable:
        known = self.grouping | self.plain
        if (found := speller(list(known))(str(name))) is None:
            names = listed([*dict.fromkeys([*self.plain, *self.grouping])])
            others = f"Its columns are {names}." if names else "It reads no columns."
            raise DataError(f"The model has no predictor {name!r}. {others}")
        return known[found]

    def enters_terms(self, variable: Variable) -> bool:
        """Whether it has coefficients, as an exposure, trials or a grouping column has not."""
        is_read = any(not node.calls("offset") for node in variable.factors)
        return is_read or not isinstance(self.spec, GLMSpec)

    def predictors(self) -> list[str]:
        return [
            name
            for name, variable in self.plain.items()
            if self.enters_terms(variable) and np.ptp(variable.codes[self.rows])
        ]

    def quantiles(self, variable: Variable, shares: Any) -> Array:
        """Values that occur in the data, so that the model is defined at them."""
        codes, weights = variable.codes[self.rows], self.weights[self.rows]
        return np.asarray(np.quantile(codes, shares, weights=weights, method="inverted_cdf"))

    def typical(self, variable: Variable) -> float:
        """The median of a quantity, or the most common level."""
        if variable.levels is None:
            return float(self.quantiles(variable, 0.5))
        levels, places = np.unique(variable.codes, return_inverse=True)
        return float(levels[np.bincount(places, self.weights).argmax()])


def listed(names: Any) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" * (len(names) > _MOST_LISTED)
    return ", ".join(map(repr, names[:_MOST_LISTED])) + more
