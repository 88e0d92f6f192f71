"""Which factors are drawn together: chains of nested ones, each beside the same dense part."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.multilevel.groups import GroupTerm

# The dense part may grow until factorising a block takes so many operations a row, or so many.
_WORK_A_ROW, _LEAST_WORK = 40, 200_000


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether rows that share an `inner` code share their `outer` code too."""
    parents = np.empty(inner.max() + 1, outer.dtype)
    parents[inner] = outer
    return bool((parents[inner] == outer).all())


def partition(groups: Sequence[GroupTerm], columns: int) -> tuple[list[list[int]], list[int]]:
    """The chains, each from its finest factor up, and the factors that join the dense `columns`.

    A small crossed factor that is drawn apart from a large one mixes slowly, since the large one
    can mimic it. A factor that is in two chains is drawn with each.
    """
    sizes = [len(group.levels) * len(group.terms) for group in groups]
    left, dense = sorted(range(len(groups)), key=lambda k: -len(groups[k].levels)), list[int]()

    def nests(inner: int, outer: int) -> bool:
        return is_nested(groups[inner].codes, groups[outer].codes)

    while not all(nests(*pair) for pair in pairwise(left)):
        smallest = min(left[1:], key=sizes.__getitem__)
        columns += sizes[smallest]
        others = sum(sizes[k] for k in left) - sizes[smallest]
        if columns**2 * (others / 2 + columns) > _WORK_A_ROW * len(groups[0].codes) + _LEAST_WORK:
            break
        left.remove(smallest)
        dense.append(smallest)
    chains: list[list[int]] = []
    for place, first in enumerate(left):
        if not any(first in chain for chain in chains):
            chains.append(chain := [first])
            for outer in left[place + 1 :]:
                chain += [outer] * nests(chain[-1], outer)
    return chains or [[]], dense
