"""The families of `glm` by name: their links, their parameters, and the responses they accept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Array, frozen
from ...data import frames
from ...data.intake import Table
from ...data.levels import Labels, distinct_values
from ...errors import DataError
from ...priors import Prior
from ..families.base import Family
from ..families.binomial import Binomial, Probit
from ..families.categorical import Categorical
from ..families.counts import NegativeBinomial, Poisson
from ..families.gamma import Gamma
from ..families.gaussian import Gaussian
from ..families.ordinal import Ordinal
from ..families.student_t import StudentT

_LARGEST_COUNT = 2.0**53


class Choice(NamedTuple):
    """One value of `family`. Its first link is the default.

    `build` takes the link, the parameters' priors and the known columns by their names. `takes`
    names the known column, if any. Each of `rules` is what the response must be, and a test of it.
    """

    build: Callable[..., Family]
    links: tuple[str, ...]
    parameters: tuple[str, ...] = ()
    target: Literal["numbers", "classes"] = "numbers"
    takes: str | None = None
    rules: Mapping[str, Callable[[Array], Array]] = {}


_COUNTS: dict[str, Callable[[Array], Array]] = {
    "a whole number, 0 or more": lambda y: (y >= 0) & (y % 1 == 0),
    "small enough to be held exactly": lambda y: y <= _LARGEST_COUNT,
}
_IDENTITY, _LOG, _BINARY = ("identity",), ("log",), ("logit", "probit")


def _linkless(family: Callable[..., Family]) -> Callable[..., Family]:
    return lambda link, **parts: family(**parts)


FAMILIES = {
    "gaussian": Choice(_linkless(Gaussian), _IDENTITY, ("sigma",), takes="se"),
    "student_t": Choice(_linkless(StudentT), _IDENTITY, ("sigma", "nu"), takes="se"),
    "bernoulli": Choice(
        lambda link: Categorical() if link == "logit" else Probit(), _BINARY, target="classes"
    ),
    "binomial": Choice(Binomial, _BINARY, takes="trials", rules=_COUNTS),
    "poisson": Choice(_linkless(Poisson), _LOG, rules=_COUNTS),
    "negative_binomial": Choice(_linkless(NegativeBinomial), _LOG, ("dispersion",), rules=_COUNTS),
    "gamma": Choice(_linkless(Gamma), _LOG, ("shape",), rules={"positive": lambda y: y > 0}),
    "ordinal": Choice(Ordinal, _BINARY, ("cutpoints",), "classes"),
    "categorical": Choice(_linkless(Categorical), ("logit",), target="classes"),
}


def require_support(name: str, table: Table, trials: Array | None) -> None:
    """Refuse a response that the family cannot give, by its first such row."""
    rules = dict(FAMILIES[name].rules)
    if trials is not None:
        rules["at most its row's trials"] = lambda y: y <= trials
    for rule, holds in rules.items():
        if not (is_valid := holds(table.y)).all():
            first = int(np.argmin(is_valid))
            row = frames.row_among(table.index, table.rows[first])
            raise DataError(
                f"With family={name!r}, {table.target_name!r} must be {rule}, but it is "
                f"{table.y[first]:.12g} in {row}."
            )
    if name == "bernoulli" and len(table.classes) > 2:
        labels = np.array(table.classes, object)[table.y]
        index = table.rows if table.index is None else table.index[table.rows]
        require_two_classes(pd.Series(labels, index, name=table.target_name).infer_objects())


def refuse_classes(y: pd.Series, name: str) -> None:
    """Refuse a response of words, under a family of numbers."""
    if not frames.is_text(y) and y.dtype != "category":
        return
    values = pd.Series(y.dropna().unique(), dtype=object)
    if len(values) > 1 and pd.to_numeric(values, "coerce").isna().all():
        better = "'bernoulli'" if len(values) == 2 else "'categorical', or 'ordinal' for a scale"
        row = frames.row_name(y, int(y.notna().argmax()))
        raise DataError(
            f"Column {y.name!r} has {values[0]!r} in {row}, which is not a number, and "
            f"family={name!r} needs numbers. For classes use family={better}."
        )


def require_two_classes(y: pd.Series) -> None:
    """Refuse a third value, or a fraction. Numbers are expected to be 0 and 1."""
    y = y.dropna()
    if pd.api.types.is_numeric_dtype(y.dtype):
        y = y[np.isfinite(frames.as_numbers(y))]
        is_stray = ~y.isin([0, 1]) if y.nunique() > 2 else frames.as_numbers(y) % 1 != 0
    elif len(distinct_values(y)) > 2:
        is_stray = ~y.isin(y.value_counts().index[:2])
    else:
        return
    if is_stray.any():
        first = int(np.argmax(is_stray))
        raise DataError(
            f"With family='bernoulli', {y.name!r} must be 0 or 1, or one of two labels, but it is "
            f"{y.iloc[[first]].tolist()[0]!r} in {frames.row_name(y, first)}. For successes out of "
            "several trials use family='binomial', and for more classes 'categorical' or 'ordinal'."
        )


def in_order(table: Table, order: str | Sequence[Any] | None, is_declared: bool) -> Table:
    """The classes from lowest to highest. Text that merely sorts is not taken to be in order."""
    classes = table.classes
    if order is None:
        is_text = all(isinstance(label, str) for label in classes)
        if is_text and not is_declared and list(classes) == sorted(classes):
            raise DataError(
                f"The classes of {table.target_name!r} are text, so their order is unknown: "
                f"{list(classes)}. List them from lowest to highest as order=, or make the "
                "column an ordered pandas Categorical."
            )
        return table
    listed = order.split(",") if isinstance(order, str) else order
    ranks = {str(label).strip(): rank for rank, label in enumerate(listed)}
    if unlisted := [label for label in classes if str(label) not in ranks]:
        raise DataError(f"order lacks the class {unlisted[0]!r} of {table.target_name!r}.")
    if len(ranks) < len(listed):
        raise DataError(f"order lists a class twice: {list(listed)}.")
    places = np.argsort([ranks[str(label)] for label in classes])
    codes = frozen(np.argsort(places)[table.y], np.int64)
    return replace(table, target=Labels(tuple(classes[k] for k in places), codes))


def require_usable(name: str, prior: Prior) -> None:
    """Refuse a prior on a family's parameter that leaves no posterior, or no order."""
    if prior.is_improper and name != "sigma":
        raise DataError(f"A flat prior on {name} may give no posterior. Use a wide, proper one.")
    steps = np.diff(np.ravel(prior.centre))
    if (steps < 0).any() or (prior.is_fixed and not steps.all()):
        raise DataError(f"{name} must increase, but the prior is {prior.describe(name)}.")
