"""The one credible interval that tables and pictures share. ArviZ's settings choose it."""

import numpy as np
from arviz_base import rcParams
from arviz_stats.base import array_stats

from bayeszoo.models.arrays import Array


def interval_probability(prob: float | None = None) -> float:
    """The probability that the user asked for, or else ArviZ's default."""
    if prob is not None and not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, not {prob!r}.")
    return float(rcParams["stats.ci_prob"] if prob is None else prob)


def interval_bounds(draws: Array, prob: float | None = None) -> Array:
    """The lower and the upper ends as (2, ...), from (draw, ...) values."""
    prob = interval_probability(prob)
    if rcParams["stats.ci_kind"] == "hdi":
        return np.moveaxis(np.asarray(array_stats.hdi(draws, prob, axis=0)), -1, 0)
    return np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)


def interval_columns(prob: float | None = None) -> tuple[str, str]:
    """The names that ArviZ's summary gives to the two ends, such as "eti89_lb"."""
    name = f"{rcParams['stats.ci_kind']}{int(100 * interval_probability(prob))}"
    return f"{name}_lb", f"{name}_ub"
