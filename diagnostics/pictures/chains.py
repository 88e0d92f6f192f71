"""Whether a fit's chains differ by enough to show in a picture."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayeszoo.inference.chains.results import SAMPLE_DIMS, evenly
from bayeszoo.inference.fits.convergence import comparable
from bayeszoo.models.arrays import Array

MOST_CHAINS = 4
# Here the chains' means scatter by a third of a posterior sd, which the eye begins to see.
_MOST_R_HAT = 1.05
# The worst R-hat of many quantities stays below 1 + this / draws, if the draws are independent.
_CHANCE_EXCESS = 12
_LEAST_DRAWS, _FEWEST_KEPT, _MOST_KEPT = 8, 60, 250  # Of each chain.
_MOST_VALUES, _SUSPECTS = 4_000_000, 20


class Disagreement(NamedTuple):
    """The worst R-hat, and the positions of a few chains that span the disagreement."""

    r_hat: float
    chains: list[int]


def r_hat_limit(draws: int) -> float:
    """The R-hat above which chains of so many draws are said to disagree."""
    return max(_MOST_R_HAT, 1 + _CHANCE_EXCESS / draws)


def find_disagreement(model: Any, posterior: xr.Dataset) -> Disagreement | None:
    """By the R-hat of the quantities that no arbitrary label affects, in a few hundred draws."""
    chains, draws = (posterior.sizes[dim] for dim in SAMPLE_DIMS)
    if chains < 2 or draws < _LEAST_DRAWS:
        return None
    size = sum(variable.size for variable in posterior.values()) // draws
    kept = evenly(draws, int(np.clip(_MOST_VALUES // max(size, 1), _FEWEST_KEPT, _MOST_KEPT)))
    (identified,) = comparable([posterior.isel(draw=kept)], [], model)
    suspects = [each for variable in identified.values() for each in _suspects(variable)]
    if not suspects:
        return None
    with np.errstate(all="ignore"):
        r_hats = np.fmax(array_stats.rhat(np.array(suspects), method="rank"), 1.0)
    if r_hats.max() <= r_hat_limit(len(kept)):
        return None
    order = np.argsort(suspects[r_hats.argmax()].mean(axis=1))
    shown = order[np.linspace(0, chains - 1, min(chains, MOST_CHAINS)).round().astype(int)]
    return Disagreement(float(r_hats.max()), sorted(shown.tolist()))


def _suspects(variable: xr.DataArray) -> Array:
    """The (element, chain, draw) values whose chains differ most in centre or in spread.

    R-hat sorts the draws, which would be slow for every element of a large model.
    """
    values = np.asarray(variable.transpose(..., *SAMPLE_DIMS), float)
    values = values.reshape(-1, *values.shape[-2:])
    values = values[np.isfinite(values).all(axis=(1, 2))]
    values = values[np.ptp(values, axis=(1, 2)) > 0]
    if len(values) <= 2 * _SUSPECTS:
        return values
    with np.errstate(all="ignore"):
        means, variances = values.mean(axis=2), values.var(axis=2)
        measures = np.array([means.var(axis=1), variances.std(axis=1)]) / variances.mean(axis=1)
    return np.asarray(values[np.unique(np.argsort(-measures, axis=1)[:, :_SUSPECTS])])
