"""formulaic parses a formula's right side and multiplies it out, within guards of ours.

It is shown the mask, and then a name of our own for each factor, so it has nothing to evaluate.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from formulaic.errors import FormulaSyntaxError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Operator, Token

from .functions import Speller, read_factor
from .syntax import BACKTICKS, DEEPEST, Node

Term = tuple[Node, ...]
"""Factors that are multiplied. The intercept has none."""

_MOST_TERMS = 10_000  # Beside those that a dot stands for.
_SUMS, _POWERS = ("", "+", "-", "+-"), ("**", "^")
_NO_OPERATOR = f"The formula needs an operator here: one of + - : * and /. {BACKTICKS}"
_ARITHMETIC = (
    "Arithmetic goes inside I(), as in I(x**2) or I(2 * x). Outside it, the only numbers are a "
    "lone 0 or 1, for the intercept, and the power of a sum, as in (a + b + c)**2."
)


def read_factors(right: Node, mask: str, spelled: Speller) -> list[Node]:
    """Each factor where it stands. What formulaic would take in an unexpected sense is refused."""
    with _pointing(right):
        tokens = list(tokenize(mask))
    if bar := next((token for token in tokens if token.token in ("|", "||")), None):
        raise _place(right, bar).error(
            "A group term must be added on its own, in parentheses, as in y ~ x + (1 + x | g)."
        )
    if not tokens or (tokens[-1].kind is Token.Kind.OPERATOR):
        raise replace(right, start=right.stop).error("The formula ends where it needs a column.")
    factors, depth, padded = [], 0, [Token(), *tokens, Token()]
    for before, token, after in zip(padded, tokens, padded[2:], strict=False):
        word, here = token.token, _place(right, token)
        is_alone = not depth and before.token in _SUMS and after.token in _SUMS
        if (depth := depth + (word == "(") - (word == ")")) > DEEPEST:
            raise here.error(f"The formula is nested more than {DEEPEST} deep.")
        if word in _POWERS:
            if before.token not in (")", ".") or not re.fullmatch("[1-9]", after.token):
                raise _place(right, before, token, after).error(_ARITHMETIC)
        elif token.kind is Token.Kind.OPERATOR:
            if word not in (*_SUMS, "*", "/", ":"):
                raise here.error(_NO_OPERATOR)
        elif not (word in "()." or before.token in _POWERS or (is_alone and word in ("0", "1"))):
            factors.append(node := read_factor(here, mask, spelled))
            if after.kind not in (None, Token.Kind.OPERATOR) and after.token != ")":
                raise _place(right, after).error(_NO_OPERATOR)
            if node.kind not in ("column", "call"):
                raise node.error(_ARITHMETIC)
            if node.calls("offset") and "-" in before.token:
                raise node.error("An offset cannot be subtracted. Write + offset(-x).")
            if node.calls("offset") and not is_alone:
                raise node.error("An offset must be added on its own, as in y ~ x + offset(t).")
    return factors


def multiply_out(right: Node, mask: str, factors: list[Node], dot: Sequence[str]) -> list[Term]:
    """The terms, in the order of the text. `dot` holds the columns that a dot stands for."""
    dotted, letters = [replace(right, kind="column", value=name) for name in dot], list(mask)
    names = {node: f"f{j}" for j, node in enumerate(dict.fromkeys([*factors, *dotted]))}
    for node in factors:
        letters[node.start : node.stop] = "v" * (node.stop - node.start)
    available, at = [names[node] for node in dotted], {node.start: names[node] for node in factors}
    # It does no harm to take out the intercept twice, or a column that a dot has left out already.
    spare = {names[node] for node in factors if dot and node.kind == "column"} - {*available}
    parser = DefaultFormulaParser(_Guarded(right, _MOST_TERMS + len(dot), {"1", *spare}))
    context = {"__formulaic_variables_available__": available}
    with _pointing(right):
        tokens = list(parser.get_tokens_from_formula("".join(letters), context=context))
        for token in tokens:
            token.token = at.get(token.source_start, token.token)
        tree = parser.get_ast_from_tokens(tokens, context=context)
        terms = parser.get_terms_from_ast(tree, context=context).root
    nodes = {name: node for node, name in names.items()}
    return [tuple(nodes[each.expr] for each in term.factors if each != "1") for term in terms]


class _Guarded(DefaultOperatorResolver):  # type: ignore[misc]
    """formulaic's operators. `room` counts down, so that a formula is refused before it is slow."""

    def __init__(self, right: Node, most: int, spare: set[str]) -> None:
        self.right, self.most, self.room, self.spare = right, most, 100 * most, spare

    @property
    def operators(self) -> list[Operator]:
        def guarded(op: Operator) -> Operator:
            kept = {key: getattr(op, key) for key in ("arity", "precedence", "associativity")}
            return Operator(op.symbol, fixity=op.fixity, to_terms=partial(self.apply, op), **kept)

        return [guarded(op) if op.arity else op for op in super().operators]

    def apply(self, operator: Operator, *sides: Any) -> Any:
        sign, left, right = operator.symbol, sides[0], sides[-1]
        if sign == "+":  # In place, since a copy for each term would take quadratic time.
            left.values.update(right.values)
            return self.within_limits(left)
        if sign == "-":
            if not any(str(t) in self.spare or (len(sides) > 1 and t in left) for t in right):
                raise self.place(right).error(
                    "A minus takes out a term that comes before it, and this one does not. For a "
                    "difference, write I(x - z)."
                )
            self.room -= len(left)
        elif not (left and right):
            raise self.place(*sides).error("This is crossed with something that has no terms.")
        elif len(left) == 1 and (left == right or sign in _POWERS):
            raise self.place(*sides).error(
                "A term crossed with itself is only itself. For a square, use I(x**2)."
            )
        else:
            crossed = [left] * int(str(*right)) if sign in _POWERS else sides
            longest = sum(max(len(term.factors) for term in side) for side in crossed)
            self.room -= prod(map(len, crossed)) * longest + (sign == "/") * len(left) ** 2
        return self.within_limits(operator.to_terms(*sides) if self.room >= 0 else None)

    def within_limits(self, terms: Any) -> Any:
        if terms is None or len(terms) > self.most + 1:
            raise self.right.error(
                f"The formula multiplies out to too many terms. It may have {self.most:,}."
            )
        return terms

    def place(self, *sides: Any) -> Node:
        return _place(self.right, *(f.token for side in sides for t in side for f in t.factors))


def _place(right: Node, *tokens: Token | None) -> Node:
    """From the first token to the last, or the whole right side if none of them was typed."""
    ends = [end for token in tokens if token and token.source for end in token.source_loc]
    return replace(right, start=min(ends), stop=max(ends) + 1) if ends else right


@contextmanager
def _pointing(right: Node) -> Iterator[None]:
    """formulaic's errors speak of the mask, so only their kind and their place are kept."""
    try:
        yield
    except FormulaSyntaxError as error:
        said, _, shown = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n\n")
        if "⧛" in shown:
            right = replace(right, start=shown.index("⧛"), stop=shown.index("⧚") - 1)
        message = "This operator needs a term on each side."
        if "Missing operator" in said:
            message = _NO_OPERATOR
        elif "context" in said:
            message = "A parenthesis here is never closed, or was never opened."
        raise right.error(message) from None
