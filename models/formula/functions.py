"""The whitelist: what the Python syntax tree of a factor may hold. Nothing is evaluated here."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace

from .syntax import BACKTICKS, DEEPEST, WORD, Node, unquoted

Speller = Callable[[Node], str]
"""Is given a name as it was typed, and returns the data's spelling."""

FUNCTIONS = ("log", "exp", "sqrt", "abs", "center", "scale", "poly", "C", "I", "offset")
_ARITHMETIC = {ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_COMPARISONS = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
_SETTINGS, _HIGHEST_DEGREE = {"poly": "degree", "C": "reference"}, 20
_ADVICE = {
    "cbind": "For counts of successes, name the column of trials with `trials`.",
    "factor": "Write C(x) for categories.",
    "as.factor": "Write C(x) for categories.",
}
_TOO_DEEP = f"The formula is nested more than {DEEPEST} deep."


def read_factor(place: Node, mask: str, spelled: Speller) -> Node:
    """Refuse all but columns, numbers, arithmetic and the listed functions."""
    # Python's ^ is xor, and binds more loosely than +, so it is replaced before it is parsed.
    code = mask[place.start : place.stop].replace("^", "**")
    places = [j for j in range(place.start, place.stop) for _ in range(1 + (mask[j] == "^"))]

    def read(tree: ast.expr, depth: int, may_be_text: bool = False) -> Node:
        here = Node(place.source, places[tree.col_offset], places[tree.end_col_offset - 1] + 1)  # type: ignore[operator]
        if depth > DEEPEST:
            raise here.error(_TOO_DEEP)

        def made(kind: str, value: object = None, *parts: Node) -> Node:
            return replace(here, kind=kind, value=value, parts=parts)

        match tree:
            case ast.Name() if re.fullmatch(WORD, word := here.source[here.start : here.stop]):
                if word[0] not in "'\"":
                    return made("column", spelled(made("column", unquoted(word))))
                if may_be_text:
                    return made("text", word[1:-1])
                raise here.error(f"Quotes mark a category, as in I(colour == 'red'). {BACKTICKS}")
            case ast.Constant(int() | float()):  # As a float, so that no power of it takes long.
                return made("number", float(here.text))
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                part = read(operand, depth + 1)
                return made("-", None, part) if isinstance(sign, ast.USub) else part
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                parts = []  # A long sum is flat, and so is not too deep.
                while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):
                    part = read(tree.right, depth + 1)
                    parts.append(made("-", None, part) if isinstance(tree.op, ast.Sub) else part)
                    tree = tree.left
                return made("+", None, read(tree, depth + 1), *parts[::-1])
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                parts = [read(side, depth + 1) for side in (left, right)]
                return made(_ARITHMETIC[type(op)], None, *parts)
            case ast.Compare(left, [test], [right]) if type(test) in _COMPARISONS:
                is_match = isinstance(test, ast.Eq | ast.NotEq)
                parts = [read(side, depth + 1, is_match) for side in (left, right)]
                return made(_COMPARISONS[type(test)], None, *parts)
            case ast.Compare():
                raise here.error("Comparisons cannot be chained. Write (0 < x) * (x < 1).")
            case ast.Call(ast.Name(word), [first, *others], keywords):
                name = here.source[here.start :][: len(word)].strip()
                _check_name(here, name, depth)
                for keyword in keywords:
                    key = here.source[places[keyword.col_offset] :][: len(keyword.arg or "")]
                    if key != _SETTINGS.get(name):
                        raise here.error(f"{name} has no argument {key!r}.")
                others = [*others, *(keyword.value for keyword in keywords)]
                settings = [read(each, depth + 1, True) for each in others]
                return _with_setting(made("call", name, read(first, depth + 1)), settings)
        raise here.error("A function holds only columns, numbers, + - * / ** and comparisons.")

    try:
        node = read(ast.parse(code, mode="eval").body, 0)
    except SyntaxError:
        raise place.error(f"This cannot be read as arithmetic. {BACKTICKS}") from None
    except (RecursionError, MemoryError):  # Python's parser raises either.
        raise place.error(_TOO_DEEP) from None
    if node.kind == "call" and not (node.columns or node.calls("offset")):
        raise node.error(f"{node.text} reads no column, so it is the same in every row.")
    return node


def _check_name(call: Node, name: str, depth: int) -> None:
    if name == "s":
        raise call.error(
            "A smooth must be added on its own, as in y ~ z + s(x). For a curve in each category, "
            "write s(x, by=g)."
        )
    if name not in FUNCTIONS:
        advice = _ADVICE.get(name, f"It has {', '.join(FUNCTIONS)}, s.")
        raise call.error(f"A formula has no function {name!r}. {advice}")
    if depth and name in ("poly", "C", "offset"):
        raise call.error(f"{name}() cannot stand inside another function.")


def _with_setting(call: Node, given: list[Node]) -> Node:
    """The degree of poly or the reference level of C is the second part, as a number or text."""
    setting = _SETTINGS.get(call.value)
    if extra := given[bool(setting) :]:
        takes = f" and its {setting}" if setting else ""
        raise extra[0].error(f"{call.value} takes one expression{takes}, and nothing more.")
    for part in given:
        if part.kind == "-" and part.parts[0].kind == "number":
            part = Node(part.source, part.start, part.stop, "number", -part.parts[0].value)
        if part.kind not in ("number", "text"):
            raise part.error(f"This must be the {setting} itself, as in poly(x, 2) or C(g, 'a').")
        call = replace(call, parts=(*call.parts, part))
    if call.calls("poly") and call.parts[-1].value not in range(
        1, _HIGHEST_DEGREE * len(given) + 1
    ):
        raise call.error(f"poly needs a degree from 1 to {_HIGHEST_DEGREE}, as in poly(x, 2).")
    return call


def is_comparison(node: Node) -> bool:
    return is_comparison(node.parts[0]) if node.calls("I") else node.kind in _COMPARISONS.values()
