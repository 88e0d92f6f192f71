"""A formula that has met its data, and builds the same features at any rows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Any, Self

import numpy as np
from formulaic import ModelSpec

from ..arrays import Array
from ..data.intake import require_room_for
from ..errors import DataError
from .evaluation import Rows
from .layout import lay_out, learned_levels, margins_of
from .parsing import Term
from .syntax import Node
from .terms import Outline

_CELLS, _FEWEST_ROWS = 2**21, 2**11  # What is built at a time, which bounds the copies.


@dataclass(frozen=True, eq=False)
class Formula:
    """Its methods take coded raw rows, as a table holds them, and `labels` to name rows in errors.

    `terms` gives the positions of each term's features. `margins` gives, for each feature, those of
    lower order that it is built on: x:z has x and z, and I(x**2) has x. `inputs` are the raw
    columns that the terms read, and `offsets` the expressions inside offset(). `slopes` holds the
    left side of each group term, as a formula that shares what this one learned.
    """

    text: str
    has_intercept: bool
    features: tuple[str, ...]
    terms: Mapping[str, tuple[int, ...]]
    margins: tuple[tuple[int, ...], ...]
    inputs: tuple[str, ...]
    offsets: tuple[str, ...]
    outline: Outline = field(repr=False)
    rows: Rows = field(repr=False)  # It holds what was learned, and none of the data.
    _spec: ModelSpec | None = field(repr=False)  # None if X starts with the features.
    _offsets: tuple[str, ...] = field(repr=False)  # As code.
    slopes: tuple["Formula", ...] = field(repr=False)
    _smoothed: Mapping[Node, str] = field(repr=False)  # Code for each smooth's x and by.

    @classmethod
    def build(cls, outline: Outline, rows: Rows) -> Self:
        """Learn what `rows` has not learned yet, and refuse values that are not finite."""
        smoothed = dict(_smoothed(outline, rows))
        (spec, layout), positions = lay_out(outline, rows), count()
        features = tuple(feature.name for each in layout.values() for feature in each)
        names = [":".join(node.text for node in term) for term in layout]
        for kind, given in (("features", features), ("terms", names)):
            if repeated := [name for name, times in Counter(given).items() if times > 1]:
                raise DataError(f"Two {kind} would be named {repeated[0]!r}.")
        require_room_for(len(rows.X), len(features))
        offsets = tuple(map(rows.code, outline.offsets))
        for code in (*offsets, *smoothed.values()):
            rows.values(code)
        # A name alone is not enough, since a column may be called log(x).
        coded = [(c.name, name) for c, _ in rows.places.values() for name in c.features]
        made = [(_raw(term), feature.name) for term, each in layout.items() for feature in each]
        spans = (tuple(islice(positions, len(each))) for each in layout.values())
        formula = cls(
            outline.text,
            outline.has_intercept,
            features,
            dict(zip(names, spans, strict=True)),
            margins_of(layout),
            outline.inputs,
            tuple(node.parts[0].text for node in outline.offsets),
            outline,
            Rows(np.empty((0, 0)), rows.places, rows.learned, steps=rows.steps),
            None if made == coded[: len(made)] else spec,
            offsets,
            tuple(cls.build(outline.within(bar), rows) for bar in outline.bars),
            smoothed,
        )
        for _ in formula._blocks(rows.X, rows.labels):
            pass
        formula.offset(rows.X, rows.labels)
        return formula

    def design(self, X: Array, labels: Any = None) -> Array:
        """(row, feature). If those are the leading columns of `X`, they are not copied."""
        X = np.asarray(X, float)
        if self._spec is None:
            return X if X.shape[1] == len(self.features) else X[:, : len(self.features)]
        design = np.empty((len(X), len(self.features)))
        for span, block in self._blocks(X, labels):
            design[span] = block
        return design

    def __call__(self, X: Array) -> Array:
        return self.design(X)

    def offset(self, X: Array, labels: Any = None) -> Array:
        """(row,): the sum of the offsets, or zeros."""
        rows = replace(self.rows, X=X, labels=labels)
        with np.errstate(over="ignore"):
            total = sum(map(rows.values, self._offsets), np.zeros(len(X)))
        return rows.require_finite(total, "The sum of the offsets", ())

    def values(self, node: Node, X: Array, labels: Any = None) -> Array:
        """(row,): a smooth's x, or the positions of its by among `levels_of` it."""
        return replace(self.rows, X=X, labels=labels).values(self._smoothed[node])

    def levels_of(self, by: Node) -> tuple[Any, ...]:
        return _held_levels(by, self.rows) or learned_levels(by, self.rows)

    def check(self, X: Array, labels: Any) -> None:
        """Refuse rows at which any part is undefined, as the log of a negative value is."""
        for formula in (self, *self.slopes):
            formula.design(X, labels)
        for node in self._smoothed:
            self.values(node, X, labels)
        self.offset(X, labels)

    def column(self, X: Array, name: str) -> Array:
        """(row,): a raw column of numbers."""
        column, start = self.rows.places[name]
        if column.levels is not None:
            raise DataError(f"Column {name!r} holds categories, and not numbers.")
        return X[:, start]

    def _blocks(self, X: Array, labels: Any) -> Iterator[tuple[slice, Array]]:
        """Runs of rows, and their (row, feature) values."""
        if self._spec is None:
            return
        labels, width = range(len(X)) if labels is None else labels, len(self.features)
        for start in range(0, len(X), size := max(_FEWEST_ROWS, _CELLS // width)):
            span = slice(start, start + size)
            rows = replace(self.rows, X=X[span], labels=labels[span])
            block = np.asarray(rows.matrix(self._spec))[:, -width:]  # Without the intercept.
            for j in np.flatnonzero(~np.isfinite(block).all(axis=0)):
                terms = zip(sorted(self.outline.terms, key=len), self.terms.values(), strict=True)
                columns = [c for term, own in terms if j in own for n in term for c in n.columns]
                rows.require_finite(block[:, j], self.features[j], columns)
            yield span, block


def _smoothed(outline: Outline, rows: Rows) -> Iterator[tuple[Node, str]]:
    for smooth in outline.smooths:
        yield smooth.x, rows.code(smooth.x)
        if (by := smooth.by) is None:
            continue
        if levels := _held_levels(by, rows):
            start = rows.places[by.columns[0]][1]
            yield by, f"sum([{', '.join(f'{k} * x{start}[{k}]' for k in range(len(levels)))}])"
        elif by.calls("C"):
            yield by, rows.code(by)
        else:
            raise by.error(
                f"by must be categories, and {by.text!r} holds numbers. For a curve at each of its "
                f"values, write by=C({by.text})."
            )


def _held_levels(node: Node, rows: Rows) -> tuple[Any, ...] | None:
    """The levels of a column, bare or in C(), if the table holds it as categories."""
    name = _raw((node,))
    return None if name is None else rows.places[name][0].levels


def _raw(term: Term) -> str | None:
    """The column that a term is, bare or in C()."""
    node = term[0].parts[0] if term[0].calls("C") else term[0]
    return node.value if len(term) == 1 and node.kind == "column" else None
