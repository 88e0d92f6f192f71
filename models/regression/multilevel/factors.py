"""A grouping factor as the data give it: its levels, its rows' codes and its columns."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Array, frozen
from ...data.intake import Table
from ...errors import DataError
from ...formula.formula import Formula
from ...formula.multilevel import Bar
from ...limits import require_room

_MOST_CORRELATED, _MOST_TERMS = 12, 50
# The names of the dims and the variables that any glm may have.
_TAKEN = (
    "chain", "draw", "obs", "feature", "outcome", "class", "cutpoint", "intercept", "beta", "sigma",
    "nu", "dispersion", "shape", "cutpoints", "X", "y", "y_observed", "offset", "weights", "se",
    "trials",
)  # fmt: skip
_SUFFIXES = (
    "effect", "sd", "corr", "sd_centred", "corr_centred", "code", "design", "term", "term_other",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Factor:
    """`blocks` gives each term's block of correlated terms, and `dim` names the levels' dim.

    The grouping columns are at `positions` in the coded rows `X`. `combinations` is (level,
    column), and holds each level's codes in them. `slopes` make the terms but for the intercept.
    """

    name: str
    dim: str
    levels: tuple[Any, ...] = field(repr=False)
    terms: tuple[str, ...]
    blocks: tuple[int, ...]
    codes: Array = field(repr=False)
    X: Array = field(repr=False)
    positions: tuple[int, ...]
    combinations: Array = field(repr=False)
    slopes: tuple[Formula, ...] = field(repr=False)

    @property
    def has_intercept(self) -> bool:
        return self.terms[0] == "intercept"

    @property
    def is_correlated(self) -> bool:
        return len(set(self.blocks)) < len(self.blocks)

    def design(self, X: Array) -> Array:
        """(row, term): the raw columns at coded rows, with ones for the intercept."""
        ones = np.ones((len(X), int(self.has_intercept)))
        return np.hstack([ones, *(formula.design(X) for formula in self.slopes)])

    def codes_at(self, X: Array) -> Array:
        """(row,): each coded row's level. New groups are numbered on from the last level."""
        both = np.vstack([self.combinations, X[:, self.positions].astype(np.int64)])
        return _joined(both, sort=False)[len(self.levels) :]


def factors_of(table: Table, formula: Formula) -> list[Factor]:
    """In the order of the text. All the group terms on the same columns make one factor."""
    merged: dict[frozenset[str], list[tuple[Bar, Formula]]] = {}
    for bar, slopes in zip(formula.outline.bars, formula.slopes, strict=True):
        merged.setdefault(frozenset(bar.columns), []).append((bar, slopes))
    # PyMC refuses a slash in a name, and nutpie a comma in a dim's.
    names = [re.sub("[/,]", "_", ":".join(parts[0][0].columns)) for parts in merged.values()]
    counts = Counter([*names, *(smooth.name for smooth in formula.outline.smooths)])
    if repeated := [name for name, times in counts.items() if times > 1]:
        raise DataError(f"Two terms would be named {repeated[0]!r}. Rename a column.")
    taken = {*_TAKEN, *(f"{name}_{suffix}" for name in names for suffix in _SUFFIXES)}
    factors = []
    for name, parts in zip(names, merged.values(), strict=True):
        dim = name
        while dim in taken or (dim != name and dim in names):
            dim += "_level"
        factors.append(_factor(table, name, dim, parts))
    return factors


def _factor(table: Table, name: str, dim: str, parts: list[tuple[Bar, Formula]]) -> Factor:
    columns = parts[0][0].columns
    parts = sorted(parts, key=lambda part: not part[1].has_intercept)
    terms, blocks = zip(*_terms(name, parts), strict=True)
    advice = "Use fewer rows or slopes."
    require_room(4 * len(table.X) * len(terms), f"The terms of {name!r}", advice)
    grouping = [column for column in table.coding.columns if column.is_group]
    places = {c.name: (c.levels or (), j - len(grouping)) for j, c in enumerate(grouping)}
    positions = tuple(table.X.shape[1] + places[column][1] for column in columns)
    own = table.X[:, positions].astype(np.int64)
    codes = _joined(own, sort=True)
    combinations = np.empty((codes.max() + 1, len(columns)), np.int64)
    combinations[codes] = own
    labels = [
        [places[column][0][k] for k in kept.tolist()]
        for column, kept in zip(columns, combinations.T, strict=True)
    ]
    if len(columns) > 1:
        labels = [[":".join(map(str, each)) for each in zip(*labels, strict=True)]]
    return Factor(
        name, dim, tuple(labels[0]), terms, blocks, frozen(codes, np.int64), table.X, positions,
        frozen(combinations, np.int64), tuple(slopes for _, slopes in parts),
    )  # fmt: skip


def _terms(name: str, parts: list[tuple[Bar, Formula]]) -> Iterator[tuple[str, int]]:
    """Each term, and its block."""
    seen, block = set[frozenset[str]](), -1
    for bar, slopes in parts:
        terms = ["intercept"] * slopes.has_intercept + list(slopes.features)
        if "intercept" in slopes.features:
            raise bar.place.error("A slope cannot be called 'intercept'. Rename the column.")
        if bar.is_correlated and len(terms) > _MOST_CORRELATED:
            raise bar.place.error(
                f"This has {len(terms)} correlated terms, and may have {_MOST_CORRELATED}. Use "
                "fewer, or make them independent with ||."
            )
        if len(seen) + len(terms) > _MOST_TERMS:
            raise bar.place.error(f"A factor may have at most {_MOST_TERMS} terms. Use fewer.")
        for j, term in enumerate(terms):
            if (key := frozenset(term.split(":"))) in seen:
                advice = "Write 0 + in all but one." if term == "intercept" else "Leave one out."
                raise bar.place.error(f"Two group terms give {name!r} the term {term!r}. {advice}")
            seen.add(key)
            yield term, (block := block + (not j or not bar.is_correlated))


def _joined(codes: Array, *, sort: bool) -> Array:
    """One code for each distinct row of `codes`, in sorted order or else as they first appear."""
    joined = np.zeros(len(codes), np.int64)
    for column in codes.T:
        joined = pd.factorize(joined * (column.max() + 1) + column, sort=sort)[0]
    return joined.astype(np.int64)
