"""The LKJ distribution of a block-diagonal correlation matrix, with its transform for NUTS.

Both go through the partial correlations of a C-vine (Lewandowski, Kurowicka and Joe, 2009).
`blocks` gives the block of each row, and each block's rows are adjacent.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from scipy import special

from ...arrays import Array
from ..distributions import applied


def steps_of(blocks: Any) -> list[Array]:
    """For each j, a (term, term) mask of column j of every block, on and below the diagonal."""
    within = np.tril(np.equal.outer(blocks, blocks))
    places = within.sum(axis=1) - 1
    return [within & (places == j) for j in range(places.max() + 1)]


def diagonal(matrix: Any) -> Any:
    return (matrix * np.eye(matrix.type.shape[-1])).sum(axis=-1)


def cholesky(matrix: Any, blocks: Any) -> Any:
    """Unrolled over the columns of a block, so that a singular matrix gives NaN and no error."""
    matrix = pt.specify_shape(matrix, (*matrix.type.shape[:-2], len(blocks), len(blocks)))
    root = pt.zeros_like(matrix)
    for step in steps_of(blocks):
        pivots = pt.where(step.diagonal(), diagonal(matrix), 1.0)
        columns = matrix * step / pt.sqrt(pivots)[..., None, :]
        root, matrix = root + columns, matrix - columns @ columns.mT
    return root


class Vine(Transform):  # type: ignore[misc]
    """The partial correlations within the blocks are tanh(u).

    `later` is m − j for a pair in column j of a block of m.
    """

    name = "vine"
    ndim_supp = 2

    def __init__(self, blocks: Any) -> None:
        self.blocks, within = blocks, np.equal.outer(blocks, blocks)
        self.is_pair = np.tril(within, -1)
        self.rows, self.columns = np.nonzero(self.is_pair)
        self.later = np.tril(within).sum(axis=0)[self.columns].astype(float)
        self.before = np.triu(np.ones(within.shape), 1)

    def concentrations(self, eta: float) -> Array:
        """Under LKJ(eta), each partial correlation is Beta(b, b) on (−1, 1) with these b."""
        return np.asarray(eta + (self.later - 2) / 2)

    def forward(self, value: Any, *inputs: Any) -> Any:
        root = cholesky(value, self.blocks)
        pairs = (..., self.rows, self.columns)
        return pt.arctanh(root[pairs] / pt.sqrt(1 - (root**2 @ self.before)[pairs]))

    def backward(self, value: Any, *inputs: Any) -> Any:
        eye, places = np.eye(len(self.blocks)), np.zeros(self.is_pair.shape, int)
        places[self.is_pair] = np.arange(len(self.rows))
        u = value[..., places] * self.is_pair
        root = (pt.tanh(u) + eye) * pt.exp(_log_sech(u) @ self.before)
        return root @ root.mT * (1 - eye) + eye

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.sum(self.later * _log_sech(value), axis=-1)


def _log_sech(u: Any) -> Any:
    return np.log(2) - u - pt.softplus(-2 * u)


class CorrelationRV(SymbolicRandomVariable):  # type: ignore[misc]
    """A correlation matrix whose blocks are independent, each with density ∝ det^(eta − 1)."""

    name, _print_name = "block_lkj", ("BlockLKJ", r"\operatorname{BlockLKJ}")


def block_lkj(blocks: Any, eta: float, outcomes: tuple[int, ...] = ()) -> Any:
    """(*outcomes, term, term)."""
    vine = Vine(blocks)
    b, shape = vine.concentrations(eta), (*outcomes, len(blocks), len(blocks))

    def draw(shares: Any, *_: Any) -> Any:
        shares = pt.clip(shares, 1e-12, 1 - 1e-12)
        return pt.specify_shape(vine.backward(pt.log(shares / (1 - shares)) / 2), shape)

    shares = pm.Beta.dist(b, b, shape=(*outcomes, len(b)))
    return applied(CorrelationRV, draw, [shares, np.array(blocks), np.float64(eta)], 2)


@_logprob.register(CorrelationRV)  # type: ignore[untyped-decorator]
def _correlation_logp(op: Any, values: Any, shares: Any, blocks: Any, eta: Any, **_: Any) -> Any:
    b = Vine(blocks.data).concentrations(float(eta.data))
    normaliser = np.sum((2 * b - 1) * np.log(2) + special.betaln(b, b))
    pivots = diagonal(cholesky(values[0], blocks.data))
    density = 2 * (eta - 1) * pt.log(pivots).sum(axis=-1) - normaliser
    return pt.switch(pt.all(pivots > 0, axis=-1), density, -np.inf)


@_support_point.register(CorrelationRV)  # type: ignore[untyped-decorator]
def _correlation_point(op: Any, rv: Any, *inputs: Any) -> Any:
    return pt.constant(np.zeros(rv.type.shape) + np.eye(rv.type.shape[-1]))
