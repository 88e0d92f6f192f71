"""A formula as a response, terms and offsets, which needs the columns' names and no data."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from typing import Any
from unicodedata import normalize

from .functions import Speller, read_factor
from .multilevel import Bar, Smooth, split_off
from .parsing import Term, multiply_out, read_factors
from .syntax import Node, masked


@dataclass(frozen=True)
class Outline:
    """`terms` are the fixed ones, in the order of the text and then those that smooths add.

    `dot` holds the columns that a dot stands for, and `bars` the group terms.
    """

    text: str
    response: Node
    has_intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    dot: tuple[str, ...]
    bars: tuple[Bar, ...] = ()
    smooths: tuple[Smooth, ...] = ()

    @property
    def factors(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(chain(*self.terms)))

    @property
    def inputs(self) -> tuple[str, ...]:
        return _columns(self.factors)

    @property
    def expressions(self) -> tuple[Node, ...]:
        """All that the right side evaluates."""
        slopes = (node for bar in self.bars for term in bar.terms for node in term)
        return *self.factors, *self.offsets, *(smooth.x for smooth in self.smooths), *slopes

    @property
    def columns(self) -> tuple[str, ...]:
        """All that the right side reads, other than to tell groups apart."""
        return _columns(self.expressions)

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for bar in self.bars for name in bar.columns))

    def within(self, bar: Bar) -> "Outline":
        """The left side of a group term, as a formula of its own."""
        terms = tuple(filter(None, bar.terms))
        return Outline(self.text, self.response, () in bar.terms, terms, (), ())


def outline_of(
    text: Any, spelled: Speller, names: Sequence[str], reserved: Iterable[str] = ()
) -> Outline:
    """A dot stands for `names`, less those that are `reserved` or that have another use."""
    left, tilde, rest = masked(text).partition("~")
    if not (tilde and left.strip()):
        whole = Node(text, 0, len(text))
        raise whole.error("A formula has a response, then ~, then terms, as in 'y ~ x + z'.")
    text, mask = str(text), " " * len(left + tilde) + rest
    place = Node(text, len(left) - len(left.lstrip()), len(left.rstrip()))
    response = read_factor(place, left, spelled)
    if response.kind not in ("column", "call") or response.calls("poly", "offset"):
        raise response.error(
            "The response must be one column, or a function such as log(y) or I(y / n)."
        )
    right = Node(text, len(mask) - len(mask.lstrip()), len(text))
    mask, bars, smooths = split_off(right, mask, spelled)
    factors = read_factors(right, mask, spelled)
    offsets = tuple(node for node in factors if node.calls("offset"))
    if len(set(offsets)) < len(offsets):
        raise max(offsets, key=offsets.count).error("This offset is given twice.")
    others = _columns(node for node in factors if not node.calls("offset"))
    left_out = {*response.columns, *reserved, *set(_columns(offsets)).difference(others)}
    left_out.update(*(bar.columns for bar in bars))
    left_out.update(_columns(node for each in smooths for node in (each.x, each.by) if node))
    has_dot = re.search(r"(?<!\d)\.(?!\d)", mask)
    dot = tuple(name for name in names if has_dot and name not in left_out)
    if not (everything := multiply_out(right, mask, factors, dot)) and not (bars or smooths):
        raise right.error("The formula has no terms and no intercept, so there is nothing to fit.")
    # What formulaic has no columns for is split off here.
    terms = tuple(term for term in everything if term and not term[0].calls("offset"))
    terms, smooths = _with_smooths(terms, smooths)
    outline = Outline(text, response, () in everything, terms, offsets, dot, (*bars,), (*smooths,))
    for bar in (bar for bar in bars if set(response.columns) <= set(bar.columns)):
        raise bar.place.error(f"The response {response.text!r} cannot also be a grouping column.")
    # A change may be regressed on its baseline, as in I(after - before) ~ before.
    if set(response.columns) <= set(outline.columns):
        nodes = (node for factor in outline.expressions for node in factor.walk())
        again = next(n for n in nodes if n.kind == "column" and n.value in response.columns)
        raise again.error(f"The response {response.text!r} cannot also be on the right side.")
    return outline


def _with_smooths(
    terms: tuple[Term, ...], smooths: list[Smooth]
) -> tuple[tuple[Term, ...], list[Smooth]]:
    """The terms with each smooth's unpenalised part, and the smooths with `by` as terms have it."""
    wrapped = {node.parts[0]: node for node in chain(*terms) if node.calls("C")}
    known, named = {frozenset(term): term for term in terms}, dict[str, Smooth]()
    for smooth in smooths:
        if by := smooth.by:
            smooth = smooth._replace(by=wrapped.get(by.parts[0] if by.calls("C") else by, by))
        if named.setdefault("".join(smooth.name.split()), smooth) is not smooth:
            raise smooth.place.error("This smooth is given twice.")
        for term in smooth.unpenalised:
            known.setdefault(frozenset(term), term)
    return tuple(known.values()), list(named.values())


def speller(names: Sequence[str]) -> Callable[[str], str | None]:
    """Finds a name among `names`, whether its accents are composed or not."""
    known = {normalize("NFC", name): name for name in names} | {name: name for name in names}
    return lambda name: known.get(name, known.get(normalize("NFC", name)))


def no_such_column(name: str, names: Sequence[str]) -> str:
    folded = {each.casefold(): each for each in names}
    near = [folded[each] for each in get_close_matches(name.casefold()[:100], folded)]
    near = near or [each for each in names if each.startswith(name)][:3]
    if not near:
        listed = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
        return f"The data have no column {name!r}. They have {listed}."
    is_plain = all(each.replace(".", "_").isidentifier() for each in near)
    advice = "" if is_plain else " In a formula, a name with spaces or signs goes in backticks."
    return f"The data have no column {name!r}. Did you mean {' or '.join(map(repr, near))}?{advice}"


def _columns(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.columns))
