"""A multilevel model's design, and the sums over its rows that make each block."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.row_blocks import gram_root, row_blocks

from ..density import whitening_of
from .covariances import sd_slots
from .elimination import DENSE, LIKELIHOOD, TREE, Block, Dense, Others, Tree
from .layout import Layout
from .partition import partition
from .transport import Approximation, Design


class Blocks:
    """The predictor is `offset` plus the `design`'s product with each outcome's x.

    Blocks are factorised through sums of products, which lose precision if columns are nearly
    dependent or the response is far from zero. So the fixed coefficients are origin + basis·x,
    where `origin` is their least-squares fit, and the `basis` makes their columns orthogonal.
    """

    def __init__(self, layout: Layout, response: Array | float) -> None:
        self.layout, spec = layout, layout.spec
        X, offset = spec.table.X, np.empty((layout.outcomes, len(spec.table.y)))
        columns = np.zeros((layout.columns, len(X)))
        fixed = columns[: layout.fixed]
        fixed[0] = 1.0
        for rows in row_blocks(len(X)):
            design, offset[:, rows] = layout.plain.columns(rows)
            fixed[bool(layout.cutpoints) :, rows] = design.T
        self._whiten(fixed, offset, response)
        start = layout.fixed
        for smooth in spec.smooths:
            basis, codes = smooth.basis(X).T, smooth.codes_at(X)
            for level in range(len(smooth.levels or [None])):
                columns[start : (start := start + smooth.size)] = basis * (codes == level)
        self.sets = layout.sets[:, layout.curves :]
        self.first_terms = np.cumsum([0, *self.sets["terms"][0]])
        places = np.empty((self.first_terms[-1], len(X)), np.uint32)
        values = np.empty(places.shape)
        for k, group in enumerate(spec.groups):
            starts = self.sets["start"][0, k] + len(group.levels) * np.arange(len(group.terms))
            places[self._terms([k])] = starts[:, None] + group.codes
            values[self._terms([k])] = (group.design(X) - group.origin).T
        self.design, self.offset = (
            Design(columns, places, values, (values == 1).all(axis=1)),
            offset,
        )
        self.chains, self.small = partition(spec.groups, layout.columns)

    def _whiten(self, fixed: Array, offset: Array, response: Array | float) -> None:
        """Put the (fixed, row) columns in the new basis, and add the origin's fit to the offset."""
        records, weight = self.layout.fixed_records(), self.layout.spec.predictor.y_scale**-2
        self.precision, parts = records["spread"] ** -2, list(row_blocks(fixed.shape[1]))
        root = gram_root(fixed[:, rows].T for rows in parts)
        self.basis = np.ascontiguousarray(whitening_of(root, weight, self.precision.max(axis=0)))
        offset += records["centre"] @ fixed
        for rows in parts:
            fixed[:, rows] = self.basis.T @ fixed[:, rows]
        self.fitted = weight * (response - offset) @ fixed.T
        self.origin = records["centre"] + self.fitted @ self.basis.T
        offset += self.fitted @ fixed

    def coefficients(self, x: Array) -> Array:
        """The (..., outcome, column) coefficients of the dense columns, in the model's units."""
        values, fixed = x[..., : self.layout.columns].copy(), self.layout.fixed
        values[..., :fixed] = self.origin + np.einsum("ij,...j", self.basis, x[..., :fixed])
        return values

    def whitened(self, values: Array) -> Array:
        """The x of (outcome, coefficient) values."""
        x, fixed = values.copy(), self.layout.fixed
        x[:, :fixed] = linalg.solve_triangular(self.basis, (x[:, :fixed] - self.origin).T).T
        return x

    def predictor(self, x: Array) -> Array:
        """(outcome, row), from (outcome, coefficient) x."""
        eta = np.empty(self.offset.shape)
        for own, offset, out in zip(x, self.offset, eta, strict=True):
            self.design.product(own, offset, out)
        return eta

    def _terms(self, factors: list[int]) -> list[int]:
        """Their rows of the design's `places` and `values`."""
        return [s for k in factors for s in range(*self.first_terms[k : k + 2])]

    def _places(self, factors: list[int]) -> Array:
        sets = self.sets[0, factors]
        spans = (start + np.arange(levels * terms) for start, levels, terms, *_ in sets.tolist())
        return np.concatenate([np.zeros(0, int), *spans])

    @cached_property
    def _dense_places(self) -> Array:
        return np.append(np.arange(self.layout.columns), self._places(self.small))

    def axes(self, c: int, chain: list[int]) -> tuple[Array, Array]:
        """The (axis, slot) directions in which a block moves the scales, and what each outdates.

        The family's parameters go with the first chain. The tree's factors depend only on the sds'
        ratios to the noise, so the noise's axis carries those sds along, if they are free.
        """
        layout, noise = self.layout, self.layout.plain.scales.noise
        axes, stages, priors = np.eye(layout.slots), np.full(layout.slots, -1), layout.scale_priors
        for stage, sets in ((DENSE, self._dense_sets(c)), (TREE, self.sets[c, chain])):
            for _, _, terms, sd, correlation, _ in sets.tolist():
                stages[sd : sd + terms + (correlation >= 0) * terms * (terms - 1) // 2] = stage
        if chain == self.chains[0]:
            sds = sd_slots(self.sets[c, chain])
            is_carried = priors.is_positive[sds].all()
            stages[: len(layout.plain.scales.centre)] = LIKELIHOOD
            axes[noise, sds], stages[noise] = is_carried, DENSE if is_carried else TREE
        slots = priors.free[stages[priors.free] >= 0]
        return axes[slots], stages[slots]

    def _dense_sets(self, c: int) -> Array:
        sets = np.append(self.layout.sets[c, : self.layout.curves], self.sets[c, self.small])
        sizes = sets["levels"] * sets["terms"]
        sets["place"] = self.layout.fixed + np.cumsum(sizes) - sizes
        return sets

    def build(self, c: int, approximation: Approximation) -> list[Block]:
        """Outcome c's block for each chain."""
        (columns, places, values, _), weights = self.design, approximation.weights
        rows, size = len(weights), self.layout.size
        response = approximation.linear - weights * self.offset[c]
        linear = np.zeros(size)
        self.design.add_transposed(response, linear)
        squares = float(np.sum(response**2 / np.where(weights > 0, weights, 1.0)))
        starts = np.arange(rows + 1) * len(places)
        Z = sparse.csr_array((values.T.ravel(), places.T.ravel(), starts), (rows, size))
        weighted = (Z * weights[:, None]).T.tocsr()
        crossed, beside = weighted @ Z, weighted @ columns.T
        # Rows of ZᵀWZ, in the columns of the dense part.
        products = np.hstack([beside, crossed[:, self._places(self.small)].toarray()])
        products[: len(columns), len(columns) :] = beside[self._places(self.small)].T
        products[: len(columns), : len(columns)] = columns * weights @ columns.T
        precision = self.basis.T * self.precision[c] @ self.basis
        dense = Dense(
            self._dense_sets(c),
            self._dense_places,
            products[self._dense_places],
            np.ascontiguousarray(precision),
            -precision @ self.fitted[c],
        )
        blocks = []
        for chain in self.chains:
            tree = self._tree(c, chain, weights, products)
            rest = np.setdiff1d(np.arange(size), np.append(dense.places, tree.places), True)
            others = Others(linear, squares, rest, *_columns_of(crossed, beside, rest))
            blocks.append(Block(tree, dense, others, self.layout.plain.scales.noise))
        return blocks

    def _tree(self, c: int, chain: list[int], weights: Array, products: Array) -> Tree:
        sets, places, terms = self.sets[c, chain], self._places(chain), self._terms(chain)
        sets["place"] = np.cumsum(sets["terms"]) - sets["terms"]
        local = np.zeros(self.layout.size, np.uint32)
        local[places] = np.arange(len(places))
        variables, values = local[self.design.places[terms]], self.design.values[terms]
        gram = np.zeros((len(terms), len(places)))
        ancestors = np.zeros(gram.shape, np.uint32)
        for s, own in enumerate(variables):
            for a in range(s, len(terms)):
                ancestors[a, own] = variables[a]
                gram[a] += np.bincount(own, weights * values[s] * values[a], len(places))
        bounds = np.cumsum([0, *np.repeat(sets["levels"], sets["terms"])])
        return Tree(sets, places, bounds, ancestors, gram, products[places].T.copy())


def _columns_of(crossed: sparse.csr_array, beside: Array, kept: Array) -> tuple[Array, ...]:
    """The sparse rows of ZᵀWZ, with zeros outside the columns `kept`, which are of effects."""
    if not kept.size:
        return np.zeros(len(beside) + 1, np.uint64), np.zeros(0, np.uint32), np.zeros(0)
    matrix = sparse.vstack([sparse.csr_array(beside[kept].T), crossed[beside.shape[1] :, kept]])
    matrix = matrix.tocsr().sorted_indices()
    return matrix.indptr.astype(np.uint64), kept.astype(np.uint32)[matrix.indices], matrix.data
