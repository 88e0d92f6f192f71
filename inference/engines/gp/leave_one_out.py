"""log p(y[i] | the other rows, θ) in GP regression, for each draw of the hyperparameters θ.

With C = K + noise·I and r = y − mean, row i is normal given the others. Its variance is 1 / C⁻¹ᵢᵢ,
and it lies (C⁻¹r)ᵢ / C⁻¹ᵢᵢ from its mean. Dividing the posterior of θ by this density leaves its
posterior without row i, so these serve importance sampling as any pointwise likelihood does.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from bayeszoo.models.arrays import Array
from bayeszoo.models.limits import require_room

from ..pointwise import blocks
from .covariance import Covariance, kernel_inputs
from .hyperparameters import Hyperparameters
from .pivoted_cholesky import pivoted_cholesky
from .solvers import LEAST_ROWS, HilbertSolver
from .weight_space import WeightPosterior, cholesky

# A function whose prior variance over all rows is this share of the noise changes nothing.
_NEGLIGIBLE = 1e-14
# Where the noise is a smaller share of f's variance, a low rank loses too many digits.
_LEAST_NOISE_FOR_LOW_RANK = 1e-6


def exact_scores(hyper: Hyperparameters, values: Array) -> Iterator[Array]:
    """(draw, row) blocks. One factorisation serves all rows, so all are found before the first."""
    table, covariance = hyper.process.table, Covariance.of(hyper)
    distinct, which = np.unique(values, axis=0, return_inverse=True)
    inputs, rows = kernel_inputs(hyper.process, table.X), len(table.y)
    require_room(len(distinct) * rows, "The pointwise log likelihood", "Keep fewer draws.")
    factor = np.empty((rows // 3 * (covariance.is_smooth and rows >= LEAST_ROWS), rows))
    scores = np.empty((len(distinct), rows))
    for out, here in zip(scores, distinct, strict=True):
        kernel, noise, residual = covariance.at(here), hyper.noise(here), table.y - hyper.mean(here)
        points, rank = kernel.warp(inputs), -1
        if noise > _LEAST_NOISE_FOR_LOW_RANK * hyper.variance(here):
            rank = pivoted_cholesky(kernel, points, np.ones(rows), 0.0, factor)
        if rank > 0:
            functions = factor[:rank]
            weights = WeightPosterior(functions @ functions.T / noise, functions @ residual / noise)
            out[:] = _from_weights(weights, functions, residual, noise)
        else:
            inverse = lapack.dtrtri(cholesky(kernel.matrix(points), noise).T, overwrite_c=True)[0]
            precision = np.einsum("ij,ij->i", inverse, inverse)
            out[:] = _log_density(inverse @ (residual @ inverse), precision)
    return (scores[which.ravel(), part] for part in blocks(rows, len(values)))


def hilbert_scores(solver: HilbertSolver, values: Array) -> Iterator[Array]:
    """(draw, row) blocks under the approximation, whose coefficients are integrated out."""
    hyper, y, sizes = solver.hyper, solver.hyper.process.table.y, np.diag(solver.gram)
    distinct, which = np.unique(values, axis=0, return_inverse=True)
    for part in blocks(len(y), max(len(values), len(sizes))):
        unscaled = np.ascontiguousarray(solver.basis.functions(solver.X[part]).T)
        scores = np.empty((len(distinct), unscaled.shape[1]))
        for out, here in zip(scores, distinct, strict=True):
            noise = hyper.noise(here)
            scales, projection, _ = solver.statistics(here, noise)
            shares = scales**2 * sizes
            kept = shares >= min(_NEGLIGIBLE, shares.max())
            scales, gram = scales[kept], solver.gram[np.ix_(kept, kept)]
            weights = WeightPosterior(gram * np.outer(scales, scales), scales * projection[kept])
            functions = unscaled[kept] * (scales * np.sqrt(noise))[:, None]
            out[:] = _from_weights(weights, functions, y[part] - hyper.mean(here), noise)
        yield scores[which.ravel()]


def _from_weights(
    weights: WeightPosterior, functions: Array, residual: Array, noise: float
) -> Array:
    """For K = ΦΦᵀ: C⁻¹r = (r − E f) / noise, and C⁻¹ᵢᵢ = (1 − var(f[i]) / noise) / noise."""
    mean, sd = weights.moments(functions)
    # No row is less certain than it is under the prior, which rounding could make it seem.
    least = 1 / (noise + np.einsum("ji,ji->i", functions, functions))
    return _log_density((residual - mean) / noise, np.maximum((1 - sd**2 / noise) / noise, least))


def _log_density(solved: Array, precision: Array) -> Array:
    """From C⁻¹r and the diagonal of C⁻¹."""
    return np.asarray((np.log(precision / (2 * np.pi)) - solved**2 / precision) / 2)
