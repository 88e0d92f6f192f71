"""The Gaussian conditional of one block of coefficients, factorised in time linear in its levels.

A block is a tree and a dense part. The tree holds the effects of a chain of nested factors, from
the finest up. Each of its variables shares rows with its ancestors and with the dense part alone,
so eliminating them in that order fills nothing in. The dense part holds the fixed coefficients,
the smooths and the small factors.

With the noise σ, row weights W, design Z and prior precision Λ, the block's precision is Q / σ²,
where Q = ZᵀWZ + σ²Λ = LLᵀ. Its mean is Q⁻¹h for a linear term h, so x = L⁻ᵀ(L⁻¹h + σ ε) for
standard normal innovations ε.

References
----------
- Papaspiliopoulos, Stumpf-Fétizon and Zanella (2021). Scalable Bayesian computation for crossed
  and nested hierarchical models. arXiv:2103.10875.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.models.arrays import Array

from ....compiled import leaf, vectorised_leaf
from ....numerics import lapack
from ....numerics.elementary import log1p_nonnegative
from ....numerics.small import copy_into, inner, wide_gram
from .covariances import set_precisions

# How much a change of the scales outdates. Each stage outdates those before it too.
LIKELIHOOD, COEFFICIENTS, DENSE, TREE = range(4)


class Tree(NamedTuple):
    """A layer is one term of one factor. The variables of layer s are `bounds[s]:bounds[s + 1]`.

    Variable j of that layer shares its rows with `ancestors[a, j]` in each layer a ≥ s, and
    `gram[a, j]` is their entry of ZᵀWZ. `coupling` is ZᵀWZ as (dense, variable). `places` are the
    variables' positions among all the coefficients, and a set's `place` is its first layer.
    """

    sets: Array
    places: Array
    bounds: Array
    ancestors: Array
    gram: Array
    coupling: Array


class Dense(NamedTuple):
    """The fixed coefficients come first, with the prior N(P⁻¹m, P⁻¹) for `precision` and `linear`.

    `gram` is ZᵀWZ. A set's `place` is the position of its first effect in this part.
    """

    sets: Array
    places: Array
    gram: Array
    precision: Array
    linear: Array


class Others(NamedTuple):
    """The response z, as `linear` = ZᵀWz and `squares` = zᵀWz, and its coupling to other blocks.

    `starts`, `columns` and `values` are ZᵀWZ by sparse rows, in the columns `places` alone.
    """

    linear: Array
    squares: float
    places: Array
    starts: Array
    columns: Array
    values: Array


class Factors(NamedTuple):
    """A chain's factorisation of one block.

    `conditional` is h for all the coefficients, and then the sum of squares with this block at
    zero. `tree` holds L's columns as `Tree.gram` does Q's, with reciprocals on the diagonal.
    `coupling` is L's dense rows, and then L⁻¹h. `reduced` is its product with its transpose.
    `lower` is L's dense corner, `mean` the rest of L⁻¹h, and `volumes` the tree's and the dense
    part's shares of ½ log |σ²Λ| − log |L|.
    """

    conditional: Array
    tree: Array
    coupling: Array
    reduced: Array
    lower: Array
    mean: Array
    volumes: Array
    tree_roots: Array
    tree_precisions: Array
    dense_roots: Array
    dense_precisions: Array
    tree_work: Array
    dense_work: Array

    @classmethod
    def empty(cls, block: "Block") -> "Factors":
        (size, variables), parts = block.tree.coupling.shape, (block.tree, block.dense)
        sets = [(len(p.sets), *[p.sets["terms"].max(initial=1)] * 2) for p in parts]
        shapes = (
            (len(block.others.linear) + 1,), block.tree.gram.shape, (size + 1, variables),
            (size + 1, size + 1), (size, size), (size,), (2,), sets[0], sets[0], sets[1], sets[1],
            (variables,), (size,),
        )  # fmt: skip
        return cls(*map(np.zeros, shapes))


class Block(NamedTuple):
    """`noise` is the slot of σ among the scales."""

    tree: Tree
    dense: Dense
    others: Others
    noise: int


@vectorised_leaf
def condition(others: Others, x: Array, out: Array) -> None:
    """`Factors.conditional`, given the other blocks' elements of (coefficient,) x."""
    for row in range(len(others.linear)):
        total = 0.0
        for k in range(others.starts[row], others.starts[row + 1]):
            total += others.values[k] * x[others.columns[k]]
        out[row] = others.linear[row] - total
    squares = others.squares
    for row in others.places:
        squares -= x[row] * (others.linear[row] + out[row])
    out[len(others.linear)] = squares


@vectorised_leaf
def _subtract_at(out: Array, places: Array, a: Array, b: Array) -> None:
    """out[places[j]] −= a[j] b[j]. Neighbours often share a place, and are then summed first."""
    place, total = places[0], 0.0
    for j in range(len(places)):
        if places[j] != place:
            out[place] -= total
            place, total = places[j], 0.0
        total += a[j] * b[j]
    out[place] -= total


@vectorised_leaf
def _scale(out: Array, factors: Array) -> None:
    """out[j] *= factors[j]."""
    for j in range(len(factors)):
        out[j] *= factors[j]


@leaf
def _solve_upwards(tree: Tree, L: Array, s: int, h: Array) -> None:
    """Layer s's step of overwriting (variable,) h with L⁻¹h."""
    low, high = tree.bounds[s], tree.bounds[s + 1]
    _scale(h[low:], L[s, low:high])
    for a in range(s + 1, len(L)):
        _subtract_at(h, tree.ancestors[a, low:high], L[a, low:], h[low:])


@vectorised_leaf
def _invert_pivots(pivots: Array, prior: float) -> float:
    """Overwrite each pivot with 1 / √pivot, and give ½ Σ log(prior / pivot)."""
    total = 0.0
    for j in range(len(pivots)):
        total += log1p_nonnegative(pivots[j] / prior - 1)
        pivots[j] = 1 / math.sqrt(pivots[j])
    return -total / 2


@leaf
def _factorise_tree(tree: Tree, factors: Factors, variance: float) -> None:
    """Eliminate the tree's variables, a layer at a time."""
    L, coupling, size = factors.tree, factors.coupling, len(tree.coupling)
    copy_into(L, tree.gram)
    copy_into(coupling[:size], tree.coupling)
    for j in range(len(tree.places)):
        coupling[size, j] = factors.conditional[tree.places[j]]
    factors.volumes[0] = 0.0
    for k in range(len(tree.sets)):
        first, terms = tree.sets[k].place, tree.sets[k].terms
        for s in range(first, first + terms):
            low, high = tree.bounds[s], tree.bounds[s + 1]
            for a in range(s, first + terms):
                column, entry = L[a, low:high], factors.tree_precisions[k, s - first, a - first]
                for j in range(len(column)):
                    column[j] += variance * entry
            prior = variance * factors.tree_roots[k, s - first, s - first] ** 2
            factors.volumes[0] += _invert_pivots(L[s, low:high], prior)
            for a in range(s + 1, len(L)):
                _scale(L[a, low:], L[s, low:high])
            for a in range(s + 1, len(L)):
                for b in range(a, len(L)):
                    _subtract_at(L[b], tree.ancestors[a, low:high], L[a, low:], L[b, low:])
            for c in range(size + 1):
                _solve_upwards(tree, L, s, coupling[c])
    wide_gram(coupling, factors.reduced)


@leaf
def _factorise_dense(dense: Dense, factors: Factors, variance: float) -> None:
    """Factorise what the tree leaves of the dense part."""
    lower, size, volume = factors.lower, len(dense.places), 0.0
    for i in range(size):
        factors.mean[i] = factors.conditional[dense.places[i]] - factors.reduced[i, size]
        for j in range(i + 1):
            lower[i, j] = dense.gram[i, j] - factors.reduced[j, i]
    for i in range(len(dense.linear)):
        factors.mean[i] += variance * dense.linear[i]
        for j in range(i + 1):
            lower[i, j] += variance * dense.precision[i, j]
    for k in range(len(dense.sets)):
        first, levels = dense.sets[k].place, dense.sets[k].levels
        for a in range(dense.sets[k].terms):
            volume += levels * math.log(factors.dense_roots[k, a, a])
            for b in range(a + 1):
                entry = variance * factors.dense_precisions[k, a, b]
                for j in range(first, first + levels):
                    lower[j + a * levels, j + b * levels] += entry
    is_definite = lapack.cholesky(lower)
    lapack.solve_lower(lower, factors.mean, False)
    for i in range(size):
        volume -= math.log(lower[i, i])
    factors.volumes[1] = volume + size * math.log(variance) / 2 if is_definite else np.nan


@leaf
def factorise(block: Block, factors: Factors, scales: Array, stage: int) -> float:
    """Renew what `stage` outdates, and give ½ log |σ²Λ| − log |L|, or NaN if Q is not definite.

    That is the log of the prior's normalising constant times the Jacobian from ε to x, apart from
    the fixed coefficients' constant.
    """
    variance = scales[block.noise] ** 2
    if stage >= DENSE:
        set_precisions(block.tree.sets, scales, factors.tree_roots, factors.tree_precisions)
        set_precisions(block.dense.sets, scales, factors.dense_roots, factors.dense_precisions)
    if stage >= TREE and len(block.tree.places):
        _factorise_tree(block.tree, factors, variance)
    if stage >= DENSE:
        _factorise_dense(block.dense, factors, variance)
    return float(factors.volumes[0] + factors.volumes[1])


@leaf
def least_squares(factors: Factors) -> float:
    """The least sum of squares that the block can leave, with the prior's: zᵀWz − hᵀQ⁻¹h."""
    explained = factors.reduced[-1, -1] + inner(factors.mean, factors.mean)
    return float(factors.conditional[-1] - explained)


@vectorised_leaf
def _subtract_rows(out: Array, rows: Array, weights: Array) -> None:
    """out −= weights·rows, for as many of the (row, element) rows as there are weights."""
    for c in range(len(weights)):
        weight, row = weights[c], rows[c]
        for j in range(len(out)):
            out[j] -= weight * row[j]


@vectorised_leaf
def _subtract_from(out: Array, a: Array, source: Array, places: Array) -> None:
    """out[j] −= a[j] source[places[j]]."""
    for j in range(len(places)):
        out[j] -= a[j] * source[places[j]]


@leaf
def from_innovations(block: Block, factors: Factors, sigma: float, eps: Array, x: Array) -> None:
    """Set the block's elements of x to L⁻ᵀ(L⁻¹h + σ ε). ε has the dense part's first."""
    tree, L, u, v = block.tree, factors.tree, factors.tree_work, factors.dense_work
    size = len(v)
    for i in range(size):
        v[i] = factors.mean[i] + sigma * eps[i]
    lapack.solve_lower(factors.lower, v, True)
    for i in range(size):
        x[block.dense.places[i]] = v[i]
    own = eps[size:]
    for j in range(len(u)):
        u[j] = factors.coupling[size, j] + sigma * own[j]
    _subtract_rows(u, factors.coupling, v)
    for s in range(len(L) - 1, -1, -1):
        low, high = tree.bounds[s], tree.bounds[s + 1]
        for a in range(s + 1, len(L)):
            _subtract_from(u[low:], L[a, low:], u, tree.ancestors[a, low:high])
        _scale(u[low:], L[s, low:high])
    for j in range(len(u)):
        x[tree.places[j]] = u[j]


@leaf
def to_innovations(block: Block, factors: Factors, sigma: float, x: Array, eps: Array) -> None:
    """The inverse of `from_innovations`: ε = (Lᵀx − L⁻¹h) / σ."""
    tree, L, u, v = block.tree, factors.tree, factors.tree_work, factors.dense_work
    size = len(v)
    for i in range(size):
        v[i] = x[block.dense.places[i]]
    for i in range(size):
        eps[i] = factors.mean[i]
        for j in range(i, size):
            eps[i] -= factors.lower[j, i] * v[j]
    own = eps[size:]
    for j in range(len(u)):
        u[j], own[j] = x[tree.places[j]], factors.coupling[size, j]
    _subtract_rows(own, factors.coupling, v)
    for s in range(len(L)):
        low, high = tree.bounds[s], tree.bounds[s + 1]
        for a in range(s + 1, len(L)):
            _subtract_from(own[low:], L[a, low:], u, tree.ancestors[a, low:high])
        for j in range(low, high):
            own[j] -= u[j] / L[s, j]
    for j in range(len(eps)):
        eps[j] /= -sigma


@leaf
def to_dense_gradient(block: Block, factors: Factors, sigma: float, g: Array, out: Array) -> None:
    """From a gradient g in x, that in the dense part's ε: those elements of σ L⁻¹g."""
    tree, u = block.tree, factors.tree_work
    for j in range(len(u)):
        u[j] = g[tree.places[j]]
    for s in range(len(factors.tree)):
        _solve_upwards(tree, factors.tree, s, u)
    for i in range(len(out)):
        out[i] = sigma * (g[block.dense.places[i]] - inner(factors.coupling[i], u))
    lapack.solve_lower(factors.lower, out, False)
