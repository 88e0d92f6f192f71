"""One simulated data set, and what a default fit makes of it."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import bayeszoo as bz


@dataclass(frozen=True)
class Trial:
    """A model at its defaults, and the true values of some quantities.

    `draws(fit)` gives the posterior of those quantities, with shape (..., quantity).
    """

    model: Any
    truth: np.ndarray
    draws: Callable[[Any], np.ndarray]


Kind = Callable[[np.random.Generator], Trial]


def outcome(kind: Kind, name: str, repeat: int) -> tuple[float, bool]:
    """The share of 95% intervals that hold the truth, and whether the fit warns of its prior."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), repeat])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trial = kind(rng)
        fit = bz.sample(
            trial.model,
            random_seed=repeat,
            cores=1,
            progressbar=False,
            compute_convergence_checks=False,
        )
        draws = np.asarray(trial.draws(fit)).reshape(-1, np.size(trial.truth))
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    covered = (low <= np.ravel(trial.truth)) & (np.ravel(trial.truth) <= high)
    return float(covered.mean()), fit.posterior.attrs["prior_findings"] != "[]"
