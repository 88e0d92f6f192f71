"""Draws of f as whole functions, which can be evaluated again at any rows.

A slope or a contrast subtracts f at nearby rows, so a draw must be the same function at all of
them, however many there are and in whatever blocks they come.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.random import Generator
from scipy import special

from bayeszoo.models.arrays import Array
from bayeszoo.models.gp.classification import GPClassificationSpec
from bayeszoo.models.gp.regression import GPRegressionSpec

from ...chains.stacks import is_prior
from ..mixtures.draws import pooled_arrays
from .covariance import Covariance, kernel_inputs
from .hilbert_space import HilbertBasis
from .hyperparameters import Hyperparameters
from .prediction import _check_reach
from .solvers import HilbertSolver
from .weight_space import cholesky, solve

GPSpec = GPRegressionSpec | GPClassificationSpec

_FREQUENCIES, _CHOICES = 192, 32
# The degrees of freedom of each stationary kernel's spectrum, in the order of `STATIONARY`.
_DEGREES = (np.inf, 1.0, 3.0, 5.0)


class HilbertPaths:
    """The approximation is a finite sum of functions already, so a draw is its weights."""

    def __init__(
        self, spec: GPSpec, hyper: Hyperparameters, draws: xr.Dataset, rng: Generator
    ) -> None:
        self.basis, self.values = HilbertBasis(hyper), hyper.from_posterior(draws)
        self.width = spec.process.function_count
        if isinstance(spec, GPClassificationSpec):
            (coefficients,) = pooled_arrays(draws, "coefficients")
        else:
            coefficients = rng.standard_normal((len(self.values), self.width))
            if not is_prior(draws):
                solver = HilbertSolver(hyper).given(spec.table.y)
                for values, normals in zip(self.values, coefficients, strict=True):
                    normals[:] = solver.weight_posterior(values, hyper.noise(values)).draw(normals)
        self.weights = coefficients * np.array([self.basis.scales(each) for each in self.values])

    def at(self, X: Array) -> Callable[[slice], Array]:
        """A function that gives some of the draws of f at the coded rows, as (draw, row)."""
        _check_reach(self.basis, self.values, X)
        functions, mean = self.basis.functions(X).T, self.basis.hyper.mean(self.values)
        return lambda draws: mean[draws, None] + self.weights[draws] @ functions


class ExactPaths:
    """Matheron's rule, which turns a draw g of the prior into one of the posterior:

        f(x) = g(x) + K(x, X) (K(X, X) + noise·I)⁻¹ (observed − g(X) − ε),  ε ~ N(0, noise·I)

    g is a sum of random Fourier features. Each draw takes fresh frequencies from the kernel's
    spectrum, so the mean and the covariance of f are those of the exact process.
    """

    def __init__(
        self, spec: GPSpec, hyper: Hyperparameters, draws: xr.Dataset, rng: Generator
    ) -> None:
        self.hyper, self.values = hyper, hyper.from_posterior(draws)
        self.covariance = Covariance.of(hyper)
        self.inputs = kernel_inputs(spec.process, spec.table.X)
        self.width = len(spec.table.X) + _FREQUENCIES
        self.seeds = rng.integers(2**63, size=len(self.values))
        self.spectra = [
            _stratified_spectrum(_DEGREES[form], stop - start)
            for form, start, stop, _ in self.covariance.terms[:-1]
        ]
        self.updates: Array | None = None
        if isinstance(spec, GPClassificationSpec):
            jitter = spec.jitter * hyper.variance(self.values)
            self.updates = self._updates(pooled_arrays(draws, "f")[0], jitter, rng)
        elif not is_prior(draws):
            observed = np.broadcast_to(spec.table.y, (len(self.values), len(spec.table.y)))
            self.updates = self._updates(observed, hyper.noise(self.values), rng)

    def at(self, X: Array) -> Callable[[slice], Array]:
        """A function that gives some of the draws of f at the coded rows, as (draw, row)."""
        distinct, places = np.unique(X, axis=0, return_inverse=True)
        inputs = kernel_inputs(self.hyper.process, distinct)

        def path(draw: int) -> Array:
            kernel = self.covariance.at(self.values[draw])
            points = kernel.warp(inputs)
            f = self._prior(draw, points)
            if self.updates is not None:
                f += kernel.matrix(points, kernel.warp(self.inputs)) @ self.updates[draw]
            return f[places.ravel()]

        return lambda draws: np.array([path(draw) for draw in range(len(self.values))[draws]])

    def _updates(self, observed: Array, noise: Array, rng: Generator) -> Array:
        """What multiplies K(x, X) in each draw, as (draw, row)."""
        updates = np.sqrt(noise)[:, None] * rng.standard_normal(observed.shape)
        for draw, values in enumerate(self.values):
            if not draw or (values != self.values[draw - 1]).any():
                kernel = self.covariance.at(values)
                points = kernel.warp(self.inputs)
                root = cholesky(kernel.matrix(points), noise[draw])
            left = observed[draw] - self._prior(draw, points) - updates[draw]
            updates[draw] = solve(root, solve(root, left), transposed=True)
        return updates

    def _prior(self, draw: int, points: Array) -> Array:
        """g at (coordinate, n) points that the draw's kernel has warped."""
        rng, values = np.random.default_rng(self.seeds[draw]), self.values[draw]
        *stationary, (_, first, last, _) = self.covariance.terms
        g = self.hyper.mean(values) + rng.standard_normal(last - first) @ points[first:last]
        for (_, start, stop, slot), spectrum in zip(stationary, self.spectra, strict=True):
            chosen = rng.integers(_CHOICES, size=_FREQUENCIES)
            radii, shares = spectrum[:, np.arange(_FREQUENCIES), chosen]
            frequencies = rng.standard_normal((_FREQUENCIES, stop - start))
            frequencies *= (radii / np.linalg.norm(frequencies, axis=1))[:, None]
            angles = frequencies @ points[start:stop]
            angles += rng.uniform(0, 2 * np.pi, (_FREQUENCIES, 1))
            # With a uniform phase, a Rayleigh amplitude makes each feature Gaussian.
            g += values[slot] * rng.rayleigh(np.sqrt(shares)) @ np.cos(angles, out=angles)
        return np.asarray(g)


def _stratified_spectrum(degrees: float, dim: int) -> Array:
    """Lengths of frequencies and their shares of the variance, as (2, stratum, choice).

    The spectrum is a multivariate t, or a normal. What data leave in doubt lies far in its tail,
    where plain draws would seldom fall, so the strata are even in the fourth root of the tail's
    probability.
    """
    edges = np.linspace(0, 1, _FREQUENCIES * _CHOICES + 1)
    tails = ((edges[1:] + edges[:-1]) / 2) ** 4
    if np.isinf(degrees):
        squares = special.chdtri(dim, tails)
    else:
        squares = degrees * (1 / special.betaincinv(degrees / 2, dim / 2, tails) - 1)
    return np.reshape([np.sqrt(squares), _CHOICES * np.diff(edges**4)], (2, _FREQUENCIES, _CHOICES))
