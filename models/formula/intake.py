"""From a formula and the user's data to a checked table, and the formula that reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arguments import one_of
from ..arrays import Array, frozen
from ..data import dates, frames
from ..data.groups import tidy_labels
from ..data.intake import Missing, Table, code_columns, complete_rows
from ..data.levels import Labels, distinct_values
from ..errors import DataError
from .evaluation import Rows, level_position, places_in
from .formula import Formula
from .functions import is_comparison
from .syntax import Node
from .terms import Outline, no_such_column, outline_of, speller

_RULES: dict[str, tuple[str, Any]] = {
    "weights": ("0 or more", lambda values: values >= 0),
    "trials": ("whole numbers, 0 or more", lambda values: (values >= 0) & (values % 1 == 0)),
    "se": ("positive", lambda values: values > 0),
}


def read_formula(
    formula: str,
    data: Any,
    *,
    target: Literal["numbers", "classes"],
    missing: Missing = "raise",
    weights: str | None = None,
    trials: str | None = None,
    se: str | None = None,
    needs_intercept: bool = False,
) -> tuple[Table, Formula, Array | None]:
    """The table, the formula, and the weights of the rows that are kept.

    The table's X holds the raw columns that the right side reads, then `trials` and `se`, and last
    the codes of the grouping columns.
    """
    one_of(missing, "missing", "raise", "drop")
    frame = frames.read_frame(data, "data")
    if not frame.has_names:
        raise DataError("A formula needs data with named columns, such as a DataFrame or a dict.")
    outline, roles = read_outline(formula, frame.labels, weights=weights, trials=trials, se=se)
    if needs_intercept and not outline.has_intercept:
        raise DataError(
            "This model's cutpoints take the place of the intercept, so it cannot be left out. "
            "Remove the 0 + or the - 1 from the formula."
        )
    response = outline.response
    if target == "numbers" and response.calls("C"):
        raise response.error("This family needs a response of numbers, and C() makes categories.")
    stored = [*outline.columns, *(name for role, name in roles.items() if role != "weights")]
    stored = list(dict.fromkeys(stored))
    used = dict.fromkeys([*stored, *roles.values(), *response.columns])
    columns = {name: frames.tidy(frame.rows[name]) for name in used}
    for name in _only_categories(outline, roles):
        columns[name] = _as_categories(columns[name])
    numeric = {name: frames.means_numbers(column) for name, column in columns.items()}
    for role, name in roles.items():
        if not numeric[name] or dates.is_date(columns[name]):
            raise DataError(f"{role} must name a column of numbers, and {name!r} is not one.")
    if response.kind == "column":
        is_float = pd.api.types.is_float_dtype(columns[response.value].dtype)
        numeric[response.value] = target == "numbers" or is_float
    groups = [tidy_labels(frame.rows[name]) for name in outline.grouping_columns]
    are_numbers = [False] * len(groups) + list(numeric.values())
    keep = complete_rows([*groups, *columns.values()], are_numbers, missing)
    index = frame.rows.index
    labels = index if keep.all() else index[keep]

    def coded(names: Sequence[str], **options: Any) -> Table:
        chosen, kinds = [columns[name] for name in names], [numeric[name] for name in names]
        return code_columns(chosen, kinds, keep, index, **options)

    given = {role: frozen(frames.as_numbers(columns[name])[keep]) for role, name in roles.items()}
    for role, values in given.items():
        require_valid(role, roles[role], values, labels)
    if (counts := given.get("weights")) is not None and not counts.any():
        raise DataError(f"The weights in {weights!r} are all zero, so no rows are left.")

    inner = response.parts[0] if response.calls("C") else response
    if inner.kind == "column":
        y = columns[inner.value][keep]
    else:
        own = coded(inner.columns)
        rows = Rows(own.X, places_in(own.coding), {}, labels, counts)
        y = pd.Series(rows.values(rows.code(inner)), labels, copy=True)
        y = y.astype(bool) if is_comparison(inner) else _whole_as_integers(y)
    y = y.rename(response.text)
    outcome = frozen(frames.as_numbers(y)) if target == "numbers" else _classes(response, y)
    table = coded(stored, first_in_full=not outline.has_intercept, groups=groups)
    rows = Rows(table.X, places_in(table.coding), {}, labels, counts)
    table = replace(table, target_name=response.text, target=outcome)
    return table, Formula.build(outline, rows), counts


def read_outline(
    formula: Any, names: Sequence[str], **given: Any
) -> tuple[Outline, dict[str, str]]:
    """The formula's outline, and the column of each role that is given: weights, trials or se."""
    roles, spelling = {}, speller(names)
    for role, name in given.items():
        if name is None:
            continue
        if not isinstance(name, str):
            raise DataError(
                f"{role} must be the name of a column of the data, but it is of the type "
                f"{type(name).__name__}. Add the values to the data as a column."
            )
        if (found := spelling(name)) is None:
            raise DataError(f"{role} must name a column. {no_such_column(name, names)}")
        roles[role] = found

    def spelled(node: Node) -> str:
        if (name := spelling(node.value)) is None:
            raise node.error(no_such_column(node.value, names))
        return name

    outline = outline_of(formula, spelled, names, roles.values())
    for role, name in roles.items():
        if outline.response.columns == (name,):
            raise DataError(f"Column {name!r} cannot be both the response and the {role}.")
    return outline, roles


def require_valid(role: str, name: str, values: Array, labels: Any = None) -> None:
    """Refuse "weights", "trials" or "se" that are out of range. `name` is their column."""
    rule, holds = _RULES[role]
    if not (is_valid := holds(values)).all():
        row = int(np.argmin(is_valid))
        raise DataError(
            f"{role} must be {rule}, but column {name!r} has {values[row]:.12g} in "
            f"{frames.row_among(labels, row)}."
        )


def _only_categories(outline: Outline, roles: Mapping[str, str]) -> set[str]:
    """Columns that are read only as C(column), which the table can then hold as categories."""
    wrapped, others = set[str](), set(roles.values())
    for node in (outline.response, *outline.expressions):
        is_wrapped = node.calls("C") and node.parts[0].kind == "column"
        (wrapped if is_wrapped else others).update(node.columns)
    return wrapped - others


def _as_categories(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f":
        column = _whole_as_integers(column.where(np.isfinite(frames.as_numbers(column))))
    return column.astype("category")


def _whole_as_integers(column: pd.Series) -> pd.Series:
    """So that a level is called 6 and not 6.0, though a missing value made floats of the column."""
    present = frames.as_numbers(column.dropna())
    return column.astype("Int64") if ((present % 1 == 0) & (abs(present) < 1e16)).all() else column


def _classes(response: Node, y: pd.Series) -> Labels:
    if response.calls("C"):
        y = _as_categories(y).cat.remove_unused_categories()
        if response.parts[1:]:
            levels = list(y.cat.categories)
            first = levels.pop(level_position(distinct_values(y), response.parts[1]))
            y = y.cat.reorder_categories([first, *levels])
    return Labels.learn(y)
