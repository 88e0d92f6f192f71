"""How large the weights of a linear or basis term may have to be."""

import numpy as np
from scipy import special

from ..arrays import Array

# A direction this much weaker than the strongest is lost under the noise floor.
_WEAKEST = 1e-6
_HEAVY_TAIL = 3.0


def plausible_weights(functions: Array, response: Array) -> Array:
    """For each (row, function) column, √(b² + (2 se)²) of its least-squares weight b.

    Nearly collinear functions may need weights far above what their own sizes suggest. It is zero
    if the rows are too few to tell.
    """
    sizes = np.sqrt(np.mean(functions**2, axis=0))
    sizes[sizes == 0] = 1.0
    left, singular, right = np.linalg.svd(functions / sizes, full_matrices=False)
    kept = singular > _WEAKEST * singular[0]
    if (freedom := len(response) - kept.sum() - 1) < 2:
        return np.zeros(len(sizes))
    inverse, projection = right[kept].T / singular[kept], response @ left[:, kept]
    noise_sd = np.linalg.norm(response - left[:, kept] @ projection) / np.sqrt(freedom)
    errors = noise_sd * np.linalg.norm(inverse, axis=1)
    return np.asarray(np.hypot(inverse @ projection, 2 * errors) / sizes)


def bulk_of(x: Array) -> tuple[float, float]:
    """The mean and sd, or their robust versions if a heavy tail has inflated the sd."""
    median = np.median(x)
    deviations = np.abs(x - median)[x != median]
    robust = np.median(deviations) / special.ndtri(0.75) if deviations.size else np.inf
    return (median, robust) if x.std() > _HEAVY_TAIL * robust else (x.mean(), x.std())
