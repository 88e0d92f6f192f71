"""Whether the chains agree about what is shown, so that they are never pooled in silence."""

import numpy as np
from arviz_stats.base import array_stats

from bayeszoo.models.arrays import Array

from ..pictures.chains import r_hat_limit

_FEWEST_DRAWS = 50


def r_hats_of(draws: Array) -> Array:
    """Of (chain, draw, effect) values. It is 1 where the chains agree, or are too short to tell."""
    r_hats = np.ones(draws.shape[2])
    varies = np.ptp(draws, axis=(0, 1)) > 1e-6 * np.abs(draws).max(axis=(0, 1))
    if len(draws) > 1 and draws.shape[1] >= _FEWEST_DRAWS and varies.any():
        with np.errstate(all="ignore"):
            r_hats[varies] = array_stats.rhat(np.moveaxis(draws[..., varies], -1, 0))
    return np.where(r_hats > r_hat_limit(draws.shape[1]), r_hats, 1.0)


def disagreement(r_hat: float) -> list[str]:
    """A sentence if the chains disagree, and else none."""
    if r_hat == 1:
        return []
    return [f"The chains disagree (R-hat is {r_hat:.2f}), so do not rely on this."]
