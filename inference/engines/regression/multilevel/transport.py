"""The exact posterior of one block, as a density of its scales and its innovations.

The likelihood is approximated by a Gaussian in each row's predictor. Under that approximation the
block's coefficients are a linear map of standard normal innovations, as `elimination.py` sets out.
The same map serves as a change of variable for the exact posterior, in which the innovations are
then nearly independent of the scales and of one another. A poor approximation slows the chain, and
cannot bias it.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.models.arrays import Array

from ....compiled import leaf, vectorised_leaf
from ....numerics import lapack
from ....numerics.scalar_priors import log_prior
from ....numerics.small import copy_into
from ..families.base import Family
from .covariances import ScalePriors, effects_prior
from .elimination import (
    COEFFICIENTS,
    Block,
    Factors,
    factorise,
    from_innovations,
    to_dense_gradient,
)


class Approximation(NamedTuple):
    """Row i's log likelihood is about (linear[i] η − weights[i] η² / 2) / σ²."""

    weights: Array
    linear: Array


class Design(NamedTuple):
    """The predictor is offset + x·columns + Σ_s values[s] x[places[s]], over each factor's terms s.

    `columns` is (coefficient, row), for the fixed coefficients and the smooths, which begin x.
    `places` and `values` are (term, row), and `is_intercept` marks the terms whose values are ones.
    """

    columns: Array
    places: Array
    values: Array
    is_intercept: Array

    @vectorised_leaf
    def product(self, x: Array, offset: Array, out: Array) -> None:
        """Fill (row,) `out` with the predictor."""
        lapack.multiply_transposed(self.columns, x, out)
        for i in range(len(out)):
            out[i] += offset[i]
        for s in range(len(self.places)):
            places, values = self.places[s], self.values[s]
            if self.is_intercept[s]:
                for i in range(len(out)):
                    out[i] += x[places[i]]
            else:
                for i in range(len(out)):
                    out[i] += values[i] * x[places[i]]

    @vectorised_leaf
    def add_transposed(self, slope: Array, out: Array) -> None:
        """Add the design's transpose times (row,) `slope` to (coefficient,) `out`."""
        for c in range(len(self.columns)):
            column, total = self.columns[c], 0.0
            for i in range(len(slope)):
                total += column[i] * slope[i]
            out[c] += total
        for s in range(len(self.places)):
            places, values = self.places[s], self.values[s]
            for i in range(len(slope)):
                out[places[i]] += values[i] * slope[i]


class FixedPrior(NamedTuple):
    """The fixed coefficients are origin + basis·x, and have these independent `records`."""

    records: Array
    origin: Array
    basis: Array

    @leaf
    def coefficient(self, x: Array, i: int) -> float:
        """Coefficient i. The basis is upper triangular."""
        total = self.origin[i]
        for j in range(i, len(self.origin)):
            total += self.basis[i, j] * x[j]
        return float(total)


class Drift(NamedTuple):
    """The mean of dense innovation i is about Σ_k slopes[i, k] √(bends[k] + scales[slots[k]]²).

    The approximation misses it: under a log link, for one, the intercept falls as an sd grows.
    """

    slots: Array
    bends: Array
    slopes: Array

    @leaf
    def add(self, scales: Array, sign: float, innovations: Array) -> None:
        """Add the drift at these scales, times `sign`, to the (dense,) innovations."""
        for k in range(len(self.slots)):
            size = sign * math.sqrt(self.bends[k] + scales[self.slots[k]] ** 2)
            for i in range(len(self.slopes)):
                innovations[i] += self.slopes[i, k] * size


class Transport(NamedTuple):
    """All of the density but the likelihood, for the block of one outcome.

    A position is the unbounded scales, and then the dense part's innovations less their `drift`.
    Each evaluation leaves the `scales`, the `innovations`, the coefficients `x`, this outcome's
    predictor `eta`, and the effects' prior `gradient` at that position.
    """

    block: Block
    factors: Factors
    priors: ScalePriors
    fixed: FixedPrior
    design: Design
    offset: Array
    drift: Drift
    scales: Array
    innovations: Array
    x: Array
    eta: Array
    gradient: Array

    @leaf
    def move(self) -> None:
        """Renew x from the innovations."""
        sigma = self.scales[self.block.noise]
        from_innovations(self.block, self.factors, sigma, self.innovations, self.x)

    @leaf
    def log_prior(self, position: Array, stage: int) -> float:
        """The log prior of the scales and the block, with the Jacobian. The tree's ε is held."""
        block, factors, fixed = self.block, self.factors, self.fixed
        total = self.priors.place(position, self.scales)
        total += factorise(block, factors, self.scales, stage)
        if stage >= COEFFICIENTS:
            copy_into(self.innovations[: len(factors.mean)], position[len(self.scales) :])
            self.drift.add(self.scales, 1.0, self.innovations)
            self.move()
            self.design.product(self.x, self.offset, self.eta)
        total += effects_prior(block.tree.sets, factors.tree_precisions, self.x, self.gradient)
        total += effects_prior(block.dense.sets, factors.dense_precisions, self.x, self.gradient)
        for i in range(len(fixed.records)):
            total += log_prior(fixed.records[i], fixed.coefficient(self.x, i))
        for k in range(self.priors.cutpoints):
            cutpoint = self.scales[k] - fixed.coefficient(self.x, 0)
            total += log_prior(self.priors.records[k], cutpoint)
        return float(total)

    @leaf
    def pull_back(self, slope: Array, out: Array) -> None:
        """The gradient in the dense part's innovations, given the likelihood's (row,) `slope`.

        The fixed coefficients' priors are taken to be Gaussian, which a Metropolis test allows.
        """
        dense, gradient = self.block.dense, self.gradient
        for i in range(len(dense.linear)):
            gradient[i] = dense.linear[i]
            for j in range(len(dense.linear)):
                gradient[i] -= dense.precision[i, j] * self.x[j]
        self.design.add_transposed(slope, gradient)
        to_dense_gradient(self.block, self.factors, self.scales[self.block.noise], gradient, out)


class ExactDensity(NamedTuple):
    """`eta` and `slope` are (outcome, row), and the transport's predictor is row `outcome`."""

    transport: Transport
    family: Family
    outcome: int
    position: Array
    eta: Array
    slope: Array

    @leaf
    def logp(self, position: Array, stage: int) -> float:
        """The log posterior, at the scales and the dense part's innovations."""
        total = self.transport.log_prior(position, stage)
        if not total > -np.inf:
            return -np.inf
        return total + self.family.value(self.eta, self.transport.scales)

    @leaf
    def value_and_gradient(self, innovations: Array, gradient: Array) -> float:
        """The same, as a function of the dense part's (dense,) innovations alone."""
        transport = self.transport
        copy_into(self.position[len(transport.scales) :], innovations)
        value = self.logp(self.position, COEFFICIENTS)
        self.family.slope(self.eta, transport.scales, self.slope)
        transport.pull_back(self.slope[self.outcome], gradient)
        return value
