"""An exponential that the compiler can vectorise, which the C library's prevents."""

from typing import Any

import numpy as np

from ..compiled import inline_leaf


@inline_leaf
def exp_nonpositive(x: float) -> Any:
    """exp(x) for x ≤ 0, to a relative error of 1e-13. Below −700 it gives exp(−700)."""
    halvings = max(x, -700.0) * 1.4426950408889634
    whole = np.rint(halvings)
    r = (halvings - whole) * 0.6931471805599453
    r2 = r * r
    odd = 1 + r2 * (1 / 6 + r2 * (1 / 120 + r2 * (1 / 5040 + r2 * (1 / 362880 + r2 / 39916800))))
    even = 1 + r2 * (1 / 2 + r2 * (1 / 24 + r2 * (1 / 720 + r2 * (1 / 40320 + r2 / 3628800))))
    power_of_two = np.int64((np.int64(np.int32(whole)) + 1023) << 52).view(np.float64)
    return (even + r * odd) * power_of_two
