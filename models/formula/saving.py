"""A formula's record: its text, and the numbers that it learned from the data."""

from collections.abc import Iterator

import numpy as np

from ..data.intake import Table
from ..saving.values import Record, read_array, require
from .evaluation import Places, Rows, places_in
from .formula import Formula
from .syntax import Node
from .terms import Outline, outline_of, speller
from .transforms import LEARNERS, State


def write_formula(formula: Formula) -> Record:
    # The digest passes over "labels", and the features say which columns the dot stood for.
    learned = [node for node in _calls(formula.outline) if node in formula.rows.learned]
    return {
        "text": formula.text,
        "dot": {"labels": list(formula.outline.dot)},
        "features": " + ".join(formula.features),
        "learned": [dict(formula.rows.learned[node]) for node in learned],
    }


def read_saved_formula(record: Record, table: Table) -> Formula:
    """The text is held to the same rules as a formula that is typed."""
    dot, places = list(record["dot"]["labels"]), places_in(table.coding)
    require(all(isinstance(name, str) for name in dot), "the formula's columns are not all text")
    groups = [column.name for column in table.coding.columns if column.is_group]
    spelling = speller([*dot, *places, *groups])
    outline = outline_of(record["text"], lambda node: spelling(node.value) or node.value, dot)
    require(set(outline.columns) <= set(places), "the formula reads a column that the data lack")
    require(list(outline.grouping_columns) == groups, "the grouping columns are not the formula's")
    nodes = [node for node in _calls(outline) if not _is_coded(node, places)]
    require(len(nodes) == len(record["learned"]), "the formula lacks what it learned, or has more")
    learned = {
        node: _state(node, given) for node, given in zip(nodes, record["learned"], strict=True)
    }
    formula = Formula.build(outline, Rows(table.X, places, learned))
    is_same = " + ".join(formula.features) == record["features"]
    require(is_same, "the formula does not give the features that were saved")
    return formula


def _calls(outline: Outline) -> Iterator[Node]:
    """The calls that may learn, each once, in the order of the outline's expressions."""
    nodes = (node for factor in outline.expressions for node in factor.walk())
    return iter(dict.fromkeys(node for node in nodes if node.calls(*LEARNERS)))


def _is_coded(node: Node, places: Places) -> bool:
    """Whether it is C of a column whose levels the table holds."""
    inner = node.parts[0]
    return node.calls("C") and inner.kind == "column" and places[inner.value][0].levels is not None


def _state(node: Node, given: Record) -> State:
    shapes = {"center": (node.degree,), "scale": (node.degree + node.calls("poly"),)}
    if node.calls("C"):
        shapes = {"levels": (max(1, np.size(given.get("levels", ()))),)}
    require(set(given) == set(shapes), f"{node.text} must have {' and '.join(shapes)}")
    state = {
        key: read_array(given[key], f"the {key} of {node.text}", shapes[key]) for key in shapes
    }
    steps = np.diff(state["levels"]) if node.calls("C") else state["scale"]
    require((steps > 0).all(), f"{node.text} has levels out of order, or a scale of 0 or less")
    return state
