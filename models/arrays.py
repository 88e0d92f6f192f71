"""Array types, and the read-only copies that specs hold."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


def frozen(values: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    """A read-only, C-ordered copy."""
    copy = np.array(values, dtype=dtype, order="C")
    copy.setflags(write=False)
    return copy
