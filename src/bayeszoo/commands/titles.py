"""Where a table starts, when a title or an export's details stand above it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

MOST_TITLE_ROWS = 40


def title_length(rows: Sequence[list[Any]]) -> int:
    """How many of these rows, none of them empty, stand above the header.

    The header has words only, is as wide as the next row, and has a number or a date below it.
    Each row above it is a comment, or fills at most half as many cells. Otherwise this gives 0.
    """
    widest = 0
    for at, (row, below) in enumerate(pairwise(rows[: MOST_TITLE_ROWS + 1])):
        names = [cell for cell in row if cell != ""]
        is_comment = str(row[0]).startswith("# ")
        if (
            len(row) == len(below)
            and len(names) >= max(2, 2 * widest, sum(cell != "" for cell in below) - 1)
            and not (is_comment or any(map(is_figure, names)))
            and any(map(is_figure, below))
        ):
            return at
        if not is_comment:
            if names and all(map(is_figure, names)):
                break
            widest = max(widest, len(names))
    return 0


def is_figure(cell: Any) -> bool:
    """Whether a cell holds a number or a date, in any spelling without words."""
    return not isinstance(cell, str) or bool(re.fullmatch(r"\W*\d[\d\WTZeE]*", cell))
