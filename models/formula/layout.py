"""The ModelSpec of a formula's terms, and the names and the margins of the features it makes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import NamedTuple

from formulaic import ModelSpec, SimpleFormula
from formulaic.parser import types

from .evaluation import Rows, level_position, plain_number
from .functions import is_comparison
from .parsing import Term
from .syntax import Node
from .terms import Outline

_MOST_FEATURES, _MOST_CROSSED = 100_000, 6


class Feature(NamedTuple):
    name: str
    degree: int


class _Factor(NamedTuple):
    """`features` are under formulaic's names. `levels_of` is the expression that has categories."""

    code: str
    features: dict[str, Feature]
    levels_of: Node | None = None


def lay_out(outline: Outline, rows: Rows) -> tuple[ModelSpec, dict[Term, list[Feature]]]:
    """Main effects come first, then products of two factors, and so on."""
    factors = {node: _factor(node, rows) for node in outline.factors}
    sets = {node for node, each in factors.items() if each.levels_of and len(each.features) > 1}
    written: dict[Node | None, Node] = {}
    for node in (node for node, each in factors.items() if each.levels_of):
        if (first := written.setdefault(factors[node].levels_of, node)) != node:
            raise node.error(
                f"{first.text} and {node.text} are the same categories. Write them in one way."
            )
    terms, count = sorted(outline.terms, key=len), 0
    for term in terms:
        if len(sets.intersection(term)) > _MOST_CROSSED:
            raise term[-1].error(f"A term may cross at most {_MOST_CROSSED} sets of categories.")
        if (count := count + prod(len(factors[node].features) for node in term)) > _MOST_FEATURES:
            raise term[-1].error(f"The formula makes more than {_MOST_FEATURES:,} features.")
    # Categories of one level are a column of ones, which does an intercept's work.
    alone = [term[0] for term in terms if len(term) == 1 and factors[term[0]].levels_of]
    has_ones = outline.has_intercept or not terms or (bool(alone) and alone[0] not in sets)
    made = {
        node: types.Factor(code, eval_method="lookup" if code.isidentifier() else "python")
        for node, (code, *_) in factors.items()
    }
    given = [types.Term([types.Factor("1", eval_method="literal")])] * has_ones
    given += [types.Term(map(made.get, term)) for term in terms]
    spec = ModelSpec(SimpleFormula(given), output="numpy", na_action="ignore")
    spec = replace(rows, X=rows.X[:0]).matrix(spec).model_spec
    known = {key: each for factor in factors.values() for key, each in factor.features.items()}

    def feature(column: str) -> Feature:
        names, degrees = zip(*(known[key] for key in column.split(":")), strict=True)
        return Feature(":".join(names), sum(degrees))

    columns = (list(map(feature, each.columns)) for each in spec.structure[has_ones:])
    return spec, dict(zip(terms, columns, strict=True))


def _factor(node: Node, rows: Rows) -> _Factor:
    """It learns what the factor needs, and refuses values that are not finite."""
    inner = node.parts[0] if node.calls("C") else node
    column, start = rows.places[inner.value] if inner.kind == "column" else (None, 0)
    if column and column.levels is not None:
        code, levels = f"x{start}", column.levels
    else:
        code, degree = rows.code(node), _degree(node)
        if node.kind == "call":
            rows.values(code)
        if node.calls("poly"):
            powers = {
                k: Feature(f"{node.text}[{k + 1}]", (k + 1) * degree) for k in range(node.degree)
            }
            return _Factor(code, {f"{code}[{k}]": each for k, each in powers.items()})
        if not node.calls("C"):
            return _Factor(code, {code: Feature(node.text, degree)})
        levels = learned_levels(node, rows)
    first = level_position(levels, node.parts[1]) if node.parts[1:] else 0
    code, stem = f"C({code}, {len(levels)}, {first})", inner.text
    features = {f"{code}[{k}]": Feature(f"{stem}={level}", 1) for k, level in enumerate(levels)}
    return _Factor(code, features, inner)


def learned_levels(node: Node, rows: Rows) -> tuple[float, ...]:
    """Those of C() of numbers."""
    spell = bool if is_comparison(node.parts[0]) else plain_number
    return tuple(map(spell, rows.learned[node]["levels"]))


def _degree(node: Node) -> int:
    """A constant has 0, and a column or any function that is not a polynomial has 1."""
    if not node.columns:
        return 0
    degrees = [_degree(part) for part in node.parts]
    if node.kind in ("+", "-") or node.calls("I", "center", "scale", "poly"):
        return max(degrees)
    if node.kind == "*" or (node.kind == "/" and not degrees[1]):
        return sum(degrees)
    if node.kind == "**" and (power := node.parts[1]).kind == "number":
        return degrees[0] * int(power.value) if power.value >= 1 and power.value % 1 == 0 else 1
    return 1


def margins_of(layout: Mapping[Term, list[Feature]]) -> tuple[tuple[int, ...], ...]:
    """For each feature, those of lower degree whose terms read no other columns than its own."""
    kinds = [
        (columns, feature.degree)
        for term, features in layout.items()
        for columns in [frozenset(name for node in term for name in node.columns)]
        for feature in features
    ]
    members, by_column = defaultdict(list), defaultdict(list)
    for position, kind in enumerate(kinds):
        members[kind].append(position)
    for kind in members:
        by_column[min(kind[0])].append(kind)
    margins = {
        (columns, degree): tuple(
            sorted(
                position
                for name in columns
                for other in by_column[name]
                if other[1] < degree and other[0] <= columns
                for position in members[other]
            )
        )
        for columns, degree in members
    }
    return tuple(margins[kind] for kind in kinds)
