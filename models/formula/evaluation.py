"""Checked factors as code for formulaic, and the context in which it runs at coded rows.

The code is written afresh from a factor's tree, so no name or text that was typed is part of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec
from formulaic.errors import FactorEvaluationError
from formulaic.utils.stateful_transforms import stateful_eval

from ..arrays import Array
from ..data.coding import Coding, Column
from ..data.frames import row_among
from ..data.levels import positions_among
from ..errors import DataError
from . import transforms
from .syntax import Node

Places = Mapping[str, tuple[Column, int]]
"""Each raw column but those of groups, and where its features start in the coded rows."""

_FUNCTIONS = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}


def places_in(coding: Coding) -> Places:
    starts = np.cumsum([0, *(len(column.features) for column in coding.columns)]).tolist()
    pairs = zip(coding.columns, starts, strict=False)
    return {column.name: (column, j) for column, j in pairs if not column.is_group}


def plain_number(value: float) -> float:
    """A whole number as an int, so that a level is called 6 and not 6.0."""
    return int(value) if value % 1 == 0 and abs(value) < 1e16 else float(value)


def level_position(levels: tuple[Any, ...], node: Node) -> int:
    """Where a level that the formula names is. It may be spelled as features spell it."""
    position = int(positions_among(levels, pd.Series([node.value], dtype=object))[0])
    spelled = [str(each) for each in levels]
    level = node.value if node.kind == "text" else plain_number(node.value)
    if position < 0 and str(level) not in spelled:
        listed = ", ".join(spelled[:20]) + ", ..." * (len(levels) > 20)
        raise node.error(f"There is no category {level!r}. The categories are {listed}.")
    return position if position >= 0 else spelled.index(str(level))


@dataclass
class Rows:
    """Code is run at the rows `X`. What `learned` lacks is learned from them.

    `steps` are the operations that the code refers to by number.
    """

    X: Array
    places: Places
    learned: dict[Node, transforms.State]
    labels: Any = None
    weights: Array | None = None
    steps: list[Node] = field(default_factory=list)

    def code(self, node: Node) -> str:
        """Code for finite numbers, as (row,). poly gives (row, degree), and C their positions."""
        if node.kind == "column":
            column, start = self.places[node.value]
            if column.levels is None:
                return f"x{start}"
            raise node.error(
                f"Column {node.value!r} holds categories, such as {column.levels[0]!r}, and this "
                "place needs numbers."
            )
        if node.kind == "text":
            raise node.error("What this is compared with does not hold categories.")
        if node.kind == "number":
            code = repr(node.value)
        elif node.kind == "call":
            code = f"{node.value if node.value in _FUNCTIONS else ''}({self.code(node.parts[0])})"
        elif node.kind in ("+", "-"):
            code = f"{node.kind}sum([{', '.join(map(self.code, node.parts))}])"
        else:
            code = self._match(node) or node.kind.join(map(self.code, node.parts))
        self.steps.append(node)
        return f"step({len(self.steps) - 1}, {code})"

    def values(self, code: str) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(stateful_eval(code, self._context, None, None, None))

    def matrix(self, spec: ModelSpec) -> Any:
        try:
            with np.errstate(all="ignore"):
                return spec.get_model_matrix(pd.DataFrame(index=range(len(self.X))), self._context)
        except FactorEvaluationError as error:
            raise error.__cause__ or error from None

    def require_finite(self, values: Array, text: str, columns: Sequence[str]) -> Array:
        if (is_finite := np.isfinite(values)).all():
            return values
        row = int(np.argwhere(~is_finite)[0, 0])
        places = [self.places[name] for name in dict.fromkeys(columns)][:5]
        given = [f"{c.name} is {self.X[row, j]:.12g}" for c, j in places if c.levels is None]
        what = "undefined" if np.isnan(values[row]).any() else "infinite"
        where = f", where {' and '.join(given)}" if given else ""
        raise DataError(f"{text} is {what} in {row_among(self.labels, row)}{where}.")

    @cached_property
    def _context(self) -> dict[str, Any]:
        """A column of categories is a list of indicators, one for each level."""
        columns: dict[str, Any] = {}
        for column, start in self.places.values():
            block = self.X[:, start : start + len(column.features)].T
            first = [1 - block.sum(axis=0)] if column.levels and column.has_reference else []
            columns[f"x{start}"] = block[0] if column.levels is None else [*first, *block]
        return columns | _FUNCTIONS | {"inf": np.inf, "step": self._step, "C": _categories}

    def _match(self, node: Node) -> str | None:
        """Code for a comparison of a column of categories with one of them."""
        name, level = sorted(node.parts, key=lambda part: part.kind != "column")
        if node.kind in ("==", "!=") and name.kind == "column" and level.kind in ("text", "number"):
            column, start = self.places[name.value]
            if column.levels is not None:
                indicator = f"x{start}[{level_position(column.levels, level)}]"
                return indicator if node.kind == "==" else f"1 - {indicator}"
        return None

    def _step(self, number: int, given: Any) -> Array:
        """Each operation is checked, since a comparison or a division would hide what it gave."""
        node, x = self.steps[number], np.broadcast_to(np.asarray(given, float), len(self.X))
        if node.calls(*transforms.LEARNERS):
            if node not in self.learned:
                self.learned[node] = transforms.learn(node, x, self.weights)
            state = self.learned[node]
            if node.calls("C") and (is_unseen := ~np.isin(x, state["levels"])).any():
                row, known = int(np.argmax(is_unseen)), [*map(plain_number, state["levels"])]
                raise DataError(
                    f"{node.text} has the unseen category {plain_number(x[row])} in "
                    f"{row_among(self.labels, row)}. The model knows {known}."
                )
            x = transforms.apply(node, x, state)
        return x if np.isfinite(x).all() else self.require_finite(x, node.text, node.columns)


def _categories(given: list[Array] | Array, count: int, first: int) -> FactorValues:
    """Indicators, or positions among `count` levels, as a factor whose reference is `first`."""
    order = sorted(range(count), key=lambda k: k != first)
    columns = {k: given[k] if isinstance(given, list) else given == k for k in order}
    return FactorValues(
        columns, kind="categorical", spans_intercept=count > 1, drop_field=first, encoded=True
    )
