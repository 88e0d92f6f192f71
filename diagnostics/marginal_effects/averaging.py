"""The average over rows of the change in the expected response, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayeszoo.models.arrays import Array

from .columns import Variable, Variables
from .conditions import Case
from .expectations import Expectation

_MOST_ROWS = 10_000
_PILOT_DRAWS, _VALUES_AT_ONCE = 16, 500_000
# Rows differ in direction if a tenth of them go each way, in 97.5% of the draws.
_LEAST_SHARE, _CLEAR_SIGN = 0.1, 0.95


class Change(NamedTuple):
    """`ends` gives the column's two values at coded rows. A slope is for `per` units of it."""

    variable: Variable
    ends: Callable[[Array], tuple[Array | float, Array | float]]
    per: float | None = None


class Average(NamedTuple):
    """(draw, outcome) averages, and for each outcome whether rows clearly differ in direction."""

    draws: Array
    is_mixed: Array


class Averager:
    """Its averages are on the log scale if `scale` is a ratio."""

    def __init__(self, expectation: Expectation, variables: Variables, scale: str) -> None:
        self.expectation, self.variables, self.scale = expectation, variables, scale
        self.outcomes = len(expectation.outcomes(scale)) or 1

    def __call__(self, change: Change, case: Case) -> Average:
        weights = self.variables.weights[case.rows]
        weights = weights / weights.sum()
        # A sample would miss groups, whose effects differ from draw to draw.
        is_small = len(weights) <= _MOST_ROWS or self.expectation.count <= _PILOT_DRAWS
        if is_small or self.variables.grouping:
            return self._total(change, case, weights)
        return self._from_sample(change, case, weights)

    def _from_sample(self, change: Change, case: Case, weights: Array) -> Average:
        """A few draws see every row, and all draws see a sample of the rows.

        The sample is systematic, in the order of the rows' effects. It favours rows by their part
        in the total, which a few of them may carry. What it still misses in those few draws is
        added to all, since so many rows leave the draws close together.
        """
        pilot = slice(None, None, self.expectation.count // _PILOT_DRAWS)
        exact = np.zeros((len(range(self.expectation.count)[pilot]), self.outcomes))
        sizes = np.zeros(len(weights))
        for rows, draws, values in self._blocks(change, case, pilot):
            exact[draws] += weights[rows] @ values
            sizes[rows] += np.abs(values).sum(axis=(0, 2))
        if not np.isfinite(exact).all():  # The caller reports the overflow.
            return self._total(change, case, weights)
        shares = weights * (1 + sizes / (weights @ sizes or 1))
        shares /= shares.sum()
        order = np.argsort(sizes, kind="stable")
        points = (np.arange(_MOST_ROWS) + 0.5) / _MOST_ROWS
        places = np.searchsorted(np.cumsum(shares[order]), points)
        counts = np.bincount(order[places], minlength=len(weights))
        taken = np.flatnonzero(counts)
        sample_weights = (weights * counts / np.where(counts, shares, 1))[taken]
        sample = case._replace(rows=case.rows[taken])
        found, is_mixed = self._total(change, sample, sample_weights / sample_weights.sum())
        # A predictor that a draw leaves out keeps its exact zero.
        missed = np.where(found == 0, 0.0, np.median(exact - found[pilot], axis=0))
        return Average(found + missed, is_mixed)

    def _total(self, change: Change, case: Case, weights: Array) -> Average:
        count = self.expectation.count
        total, signs = np.zeros((count, self.outcomes)), np.zeros((len(weights), self.outcomes))
        for rows, draws, values in self._blocks(change, case, slice(None)):
            total[draws] += weights[rows] @ values
            signs[rows] += np.sign(values).sum(axis=0) / count
        rising, falling = weights @ (signs > _CLEAR_SIGN), weights @ (signs < -_CLEAR_SIGN)
        return Average(total, np.minimum(rising, falling) > _LEAST_SHARE)

    def _blocks(
        self, change: Change, case: Case, among: slice
    ) -> Iterator[tuple[slice, slice, Array]]:
        """Positions in the case's rows and `among` the draws, and their (draw, row, outcome)."""
        expectation, chosen = self.expectation, range(self.expectation.count)[among]
        width = max(expectation.width, self.variables.X.shape[1])
        size = int(np.clip(4 * _VALUES_AT_ONCE // width, 16, _MOST_ROWS))
        for start in range(0, len(case.rows), size):
            rows = slice(start, start + size)
            X = case.coded(self.variables.X, case.rows[rows])
            (low, high), both = change.ends(X), np.vstack([X, X])
            change.variable.put(both[: len(X)], low)
            change.variable.put(both[len(X) :], high)
            # The step is measured as it was stored, which matters far from the origin.
            factor = 1.0 if change.per is None else (change.per / np.subtract(high, low))[:, None]
            evaluate = expectation.at(both, self.scale)
            batch = max(_VALUES_AT_ONCE // (max(len(both), width) * self.outcomes), 1)
            for first in range(0, len(chosen), batch):
                draws = chosen[first : first + batch]
                values = evaluate(slice(draws.start, draws.stop, draws.step))
                changes = (values[:, len(X) :] - values[:, : len(X)]) * factor
                yield rows, slice(first, first + batch), changes
