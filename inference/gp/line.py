"""Shortcuts to the likelihood of the commonest process: one `exp_quad` term on one feature."""

import numpy as np

from bayeszoo.models import Array, GaussianProcess

from .banded import SortedRows
from .fourier import FourierSums, log_likelihoods
from .hyperparameters import Hyperparameters

# With more signal than this, summed over the rows and in units of the noise, rounding would show.
_MOST_SIGNAL = 1e9


def is_line(process: GaussianProcess) -> bool:
    kinds, X = [term.kind for term in process.terms], process.table.X
    return kinds == ["exp_quad"] and X.shape[1] == 1 and bool(np.ptp(X)) and not process.box


class Line:
    """A Fourier series serves long lengthscales, and a banded factor short ones."""

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        process = hyperparameters.process
        x, y, suffix = process.table.X[:, 0], process.table.y, process.terms[0].suffix
        x = x - x.min()
        self.sums, self.sorted = FourierSums.of(x, y), SortedRows.of(x, y)
        self.level_variance = float(process.level_sd) ** 2
        names = (f"lengthscale{suffix}", f"amplitude{suffix}", "mean")
        self.slots = [hyperparameters.slots[name][0] for name in names]

    def log_likelihoods(self, values: Array, noises: Array) -> Array:
        """For each row of `values`. NaN where neither shortcut is sure to be accurate."""
        lengths, amplitudes, means = values[:, self.slots].T
        cases = np.column_stack([lengths, amplitudes**2, noises, means])
        each = amplitudes**2 + self.level_variance + (means - self.sums.level) ** 2
        is_safe = len(self.sorted.x) * each + self.sums.square < _MOST_SIGNAL * noises
        out = np.full(len(values), np.nan)
        out[is_safe] = log_likelihoods(self.sums, cases[is_safe], self.level_variance)
        for i in np.flatnonzero(is_safe & np.isnan(out)):
            length, variance, noise, mean = cases[i]
            out[i] = self.sorted.log_likelihood(length, variance, noise, mean, self.level_variance)
        return out
