"""Group terms and smooths, which are read from the right side before formulaic sees the rest."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from .functions import Speller, read_factor
from .parsing import Term, multiply_out, read_factors
from .syntax import Node

FEWEST_KNOTS = 4


class Bar(NamedTuple):
    """(terms | columns). The intercept is the term with no factors."""

    place: Node
    terms: tuple[Term, ...]
    is_correlated: bool
    columns: tuple[str, ...]


class Smooth(NamedTuple):
    """s(x, by=, period=, k=)."""

    place: Node
    x: Node
    by: Node | None = None
    period: float | None = None
    k: int | None = None

    @property
    def by_name(self) -> str | None:
        return (self.by.parts[0] if self.by.calls("C") else self.by).text if self.by else None

    @property
    def name(self) -> str:
        by = f", by={self.by_name}" if self.by else ""
        period = f", period={self.period:.12g}" if self.period else ""
        return f"s({self.x.text}{by}{period})".replace("/", "_")

    @property
    def unpenalised(self) -> list[Term]:
        """The fixed terms that span the curves which have no roughness."""
        line: list[Term] = [] if self.period else [(self.x,)]
        return [(self.by,), *line, *((*term, self.by) for term in line)] if self.by else line


def split_off(right: Node, mask: str, spelled: Speller) -> tuple[str, list[Bar], list[Smooth]]:
    """The mask with blanks for the group terms and smooths that are added, and those terms."""
    bars, smooths, rest = list[Bar](), list[Smooth](), list(mask)
    for piece in _pieces(right, mask, "+-"):
        found = re.fullmatch(r"(v*)\((.*)\)", mask[piece.start : piece.stop])
        if not found or min(accumulate(map(_depth, found[2]), initial=0)) < 0:
            continue
        inside = replace(piece, start=piece.start + len(found[1]) + 1, stop=piece.stop - 1)
        if piece.source[piece.start : inside.start - 1].strip() == "s":
            smooths.append(_read_smooth(piece, inside, mask, spelled))
        elif not found[1] and len(sides := list(_pieces(inside, mask, "|"))) > 1:
            bars += _read_bars(piece, sides, mask, spelled)
        else:
            continue
        start = len(mask[: piece.start].rstrip("+- "))
        if "-" in mask[start : piece.start]:
            raise piece.error("A group term or a smooth cannot be subtracted. Leave it out.")
        rest[start : piece.stop] = " " * (piece.stop - start)
    if (bars or smooths) and not "".join(rest).strip():
        rest[right.start] = "1"
    return "".join(rest), bars, smooths


def _depth(letter: str) -> int:
    return (letter == "(") - (letter == ")")


def _pieces(place: Node, mask: str, signs: str) -> Iterator[Node]:
    """What stands between those `signs` that are outside parentheses, without spaces around it."""
    depth, start = 0, place.start
    for j in range(place.start, place.stop + 1):
        if j == place.stop or (not depth and mask[j] in signs):
            text = mask[start:j]
            first = j - len(text.lstrip())
            yield replace(place, start=first, stop=first + len(text.strip()))
            start = j + 1
        else:
            depth += _depth(mask[j])


def _read_bars(place: Node, sides: list[Node], mask: str, spelled: Speller) -> Iterator[Bar]:
    """One for each factor, since a/b stands for a and a:b."""
    left, right = sides[0], sides[-1]
    if mask[left.stop : right.start].strip() not in ("|", "||") or left.start == left.stop:
        raise place.error("A group term has terms, a bar and a column, as in (1 + x | g).")
    if not re.fullmatch(r"v+(\s*[:/]\s*v+)*", mask[right.start : right.stop]):
        raise right.error(
            "After the bar comes a column, a:b or a/b. For crossed factors, write "
            "(1 | a) + (1 | b)."
        )
    own = " " * left.start + mask[left.start : left.stop]
    factors = read_factors(left, own, spelled)
    if re.search(r"(?<!\d)\.(?!\d)", own) or any(node.calls("offset") for node in factors):
        raise left.error("A group term cannot hold a dot or an offset. Name each slope.")
    if not (terms := tuple(multiply_out(left, own, factors, ()))):
        raise left.error("This group term has no intercept and no slopes. Write (1 | g).")
    columns: list[str] = []
    for nested in _pieces(right, mask, "/"):
        for node in (read_factor(each, mask, spelled) for each in _pieces(nested, mask, ":")):
            if node.value in columns:
                raise node.error("This grouping column is named twice.")
            columns.append(node.value)
        yield Bar(place, terms, len(sides) == 2, tuple(columns))


def _read_smooth(place: Node, inside: Node, mask: str, spelled: Speller) -> Smooth:
    first, *others = _pieces(inside, mask, ",")
    usage = "A smooth is written s(x), and may have by=, period= and k=, as in s(x, by=g, k=12)."
    if first.start == first.stop:
        raise place.error(usage)
    x, given = read_factor(first, mask, spelled), dict[str, Node]()
    if not x.columns or x.calls("poly", "C", "offset"):
        raise x.error("A smooth is of one column of numbers, or of a function such as log(x).")
    for other in others:
        key, *values = _pieces(other, mask, "=")
        is_one = len(values) == 1 and values[0].start < values[0].stop
        if not is_one or key.text not in {"by", "period", "k"} - set(given):
            raise other.error(usage)
        given[key.text] = read_factor(values[0], mask, spelled)
    by, period, k = map(given.get, ("by", "period", "k"))
    if by and by.kind != "column" and not by.calls("C"):
        raise by.error("by must be a column of categories, or C() of a column of numbers.")
    if period and not (period.kind == "number" and 0 < period.value < float("inf")):
        raise period.error("period must be a positive number, as in period=365.25.")
    if k and not (k.kind == "number" and k.value >= FEWEST_KNOTS and k.value % 1 == 0):
        raise k.error(f"k, the number of knots, must be a whole number, {FEWEST_KNOTS} or more.")
    return Smooth(place, x, by, period.value if period else None, int(k.value) if k else None)
