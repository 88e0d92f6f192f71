"""The spec of `glm`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...data.intake import Table
from ...formula.formula import Formula
from ...formula.intake import require_valid
from ..families.base import Family
from ..multilevel.groups import GroupTerm
from ..multilevel.smooths import SmoothTerm
from ..predictor import LinearPredictor, Term
from ..spec import Regression
from .offset import FormulaColumns
from .slopes import Slopes


@dataclass(frozen=True, eq=False)
class GLMSpec(Regression):
    """A regression from a formula. `distribution` and `link` are the user's names for the family.

    `roles` gives the columns that hold the "weights", "trials" and "se", where there are such.
    `other_terms` holds any offset, then the smooths, and then the group terms.
    """

    family = "glm"
    table: Table
    distribution: str
    link: str
    roles: Mapping[str, str]
    predictor: LinearPredictor
    likelihood: Family
    coefficient_prior: Slopes
    other_terms: tuple[Term, ...] = ()
    has_prior_conflict: bool = False

    @property
    def task(self) -> str:  # type: ignore[override]
        return self.likelihood.task

    @property
    def columns(self) -> FormulaColumns:
        assert isinstance(self.predictor.expansion, FormulaColumns)
        return self.predictor.expansion

    @property
    def formula(self) -> Formula:
        return self.columns.source

    @property
    def groups(self) -> tuple[GroupTerm, ...]:
        return tuple(term for term in self.other_terms if isinstance(term, GroupTerm))

    @property
    def smooths(self) -> tuple[SmoothTerm, ...]:
        return tuple(term for term in self.other_terms if isinstance(term, SmoothTerm))

    @property
    def is_multilevel(self) -> bool:
        return bool(self.groups or self.smooths)

    @property
    def is_smooth(self) -> bool:
        return not self.is_multilevel and super().is_smooth

    @property
    def has_gaussian_priors(self) -> bool:
        groups = self.coefficient_prior.groups
        return super().has_gaussian_priors and all(group.prior.is_gaussian for group in groups)

    def rows_to_predict(self, X: Any, groups: bool = True) -> tuple[Array, Array]:
        """As the table gives them. Without `groups`, new rows need no grouping columns."""
        coding = self.table.coding
        others = tuple(column for column in coding.columns if not column.is_group)
        if groups or X is None or len(others) == len(coding.columns):
            return self.table.rows_to_predict(X)
        rows, labels = replace(coding, columns=others).read(coding.frame(X))
        return np.pad(rows, [(0, 0), (0, len(coding.columns) - len(others))]), labels

    def known_at(self, X: Array, labels: Any) -> dict[str, Array]:
        # A log of a negative value is refused here, where the rows' labels are at hand.
        self.formula.check(X, labels)
        return known_columns(self.formula, self.roles, X, labels)

    def describe(self) -> list[str]:
        predictor, (rows, features) = self.predictor, self.predictor.design.shape
        has_intercept = not predictor.intercept.is_fixed or predictor.intercept.centre.any()
        parts = ["intercept"] * bool(has_intercept) + ["X·beta"] * bool(features)
        parts += [term.formula for term in self.other_terms]
        text = " ".join(self.formula.text.split())
        return [
            f"glm: {text}, {self.distribution}: {rows} rows, {features} feature(s)",
            *self._describe_parameters(),
            *self.coefficient_prior.describe(),
            *predictor.describe() * bool(has_intercept),
            *(line for term in self.other_terms for line in term.describe()),
            *(f"{role} = column {name!r}" for role, name in self.roles.items()),
            self.likelihood.describe(self.table, " + ".join(parts) or "0"),
        ]

    def _describe_parameters(self) -> Iterator[str]:
        predictor = self.predictor
        for name, prior in self.likelihood.parameters.items():
            if name == self.likelihood.location and not prior.is_fixed:
                is_shifted = predictor.is_centred and predictor.x_mean.size
                shift = f" - {predictor.describe_origin()}·beta" if is_shifted else ""
                yield f"{prior.describe(name + shift)}, given that they increase"
            elif name != "sigma" or "se" not in self.roles:
                yield prior.describe(name)


def known_columns(
    formula: Formula, roles: Mapping[str, str], X: Array, labels: Any = None
) -> dict[str, Array]:
    """The trials or the standard errors of the coded rows X."""
    known = {role: formula.column(X, name) for role, name in roles.items() if role != "weights"}
    for role, values in known.items():
        require_valid(role, roles[role], values, labels)
    return known
