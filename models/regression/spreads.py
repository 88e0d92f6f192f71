"""How far each column varies once the others are known, which is what sets its slope's size."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array

# Below this share of the largest, a singular value is taken for an exact dependence.
_NEGLIGIBLE = 1e-11
# Fewer residual degrees of freedom say too little about a column's spread given the others.
_LEAST_SPARE_ROWS = 3
_MAD_TO_SD = 1.4826
_FAR = 3.0  # Robust sds.


@dataclass(frozen=True, eq=False)
class Collinearity:
    """The dependence among a design's columns.

    `inflation[j]` is column j's sd over the sd of its residual on the other columns: the root of
    its variance inflation factor, corrected for the degrees of freedom. Exact dependences, the
    rows of `null`, do not count towards it, since no width of prior lets data resolve those.
    """

    rank: int
    null: Array
    inflation: Array

    @classmethod
    def of(cls, Z: Array, rows: int, rounding: float) -> Self:
        """`Z` has `rows` degrees of freedom, and entries that are accurate to `rounding`."""
        features = Z.shape[1]
        if features > rows:
            return cls(0, np.empty((0, features)), np.ones(features))
        root = np.linalg.qr(Z, "r")
        sizes = np.linalg.norm(root, axis=0)
        _, gain, right = np.linalg.svd(root / np.where(sizes > 0, sizes, 1.0))
        kept = gain > max(_NEGLIGIBLE, 30 * rounding) * gain[0]
        spare = rows - int(kept.sum()) + 1
        factors = np.sum((right[kept] / gain[kept, None]) ** 2, axis=0) * spare / rows
        inflation = np.sqrt(np.maximum(factors * (spare >= _LEAST_SPARE_ROWS), 1.0))
        return cls(int(kept.sum()), right[~kept], inflation)


def typical_weights(design: Array) -> Array:
    """Weights that sum to one, under which no row counts as more than 3 robust sds from the median.

    The robust sd leaves out values at the median, so a dummy or a column of mostly zeros has one.
    """
    distance = np.ones(len(design))
    for column in design.T:
        deviation = np.abs(column - np.median(column))
        if (differs := deviation > 1e-12 * deviation.max()).any():
            reach = _FAR * _MAD_TO_SD * np.median(deviation[differs])
            distance = np.maximum(distance, deviation / reach)
    weights = distance**-2.0
    return np.asarray(weights / weights.sum())
