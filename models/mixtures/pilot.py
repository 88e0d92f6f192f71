"""A rough partition of rows that needs no prior, and finds groups of any scale.

Rows are split in two for as long as two Gaussians fit them clearly better than one. Each part is
standardised afresh, so a group may be a million times tighter than its neighbour. A split starts
from the best cut along an axis or from the densest ball, and is refined by classification EM.
Nothing is random.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import digamma

from ..arrays import Array
from .columns import least_variance
from .groups import FEWEST_ROWS, Group

_ROWS, _VALUES = 2000, 20_000  # It reads so many of whichever gives more rows.
_MOST_SPLITS, _MOST_ROUNDS, _SEEDS = 24, 8, 48
_LEAST_ROWS = 8
# Values closer than this are equal, so that rounding cannot choose among them.
_TIE = 1e-6


def rough_groups(scores: Array, *, diagonal: bool) -> list[Group]:
    """The groups among standardised rows, but for the smallest."""
    some = some_rows(scores, max(_ROWS, _VALUES // scores.shape[1]))
    rows, noise, each = scores[some], least_variance(scores)[some], len(scores) / len(some)
    groups = [
        Group.of(rows[part], noise[part].mean(axis=0), diagonal=diagonal)
        for part in partition(rows, noise, diagonal=diagonal)
    ]
    return [replace(g, count=each * g.count) for g in groups if g.count >= FEWEST_ROWS]


def some_rows(rows: Array, most: int) -> Array:
    """The positions of up to `most` rows, evenly spaced in sorted order."""
    return np.lexsort(rows.T)[np.linspace(0, len(rows) - 1, min(most, len(rows)), dtype=int)]


def partition(rows: Array, noise: Array, *, diagonal: bool) -> list[Array]:
    """The positions of each group's rows. `noise` is a positive variance for each value."""
    waiting, done = [np.arange(len(rows))], []
    for _ in range(2 * _MOST_SPLITS):
        if not waiting:
            break
        part = waiting.pop(int(np.argmax([len(part) for part in waiting])))
        side = split(rows[part], noise[part], diagonal=diagonal)
        if side is None:
            done.append(part)
        else:
            waiting += [part[side], part[~side]]
    return done + waiting


def split(rows: Array, noise: Array, *, diagonal: bool) -> Array | None:
    """Which rows are on one side of the best split, or None if one Gaussian serves."""
    count, size = rows.shape
    if count < _LEAST_ROWS:
        return None
    sd = np.sqrt(rows.var(axis=0) + noise.mean(axis=0))
    sides = _Sides((rows - rows.mean(axis=0)) / sd, noise / sd**2 + 1e-13, diagonal)
    (cut_gain, cut), by_chance = sides.cut(), 2 * np.log(count) + 3
    gain, side = max(map(sides.refined, (cut, sides.ball())), key=lambda pair: pair[0])
    parameters = size + size * (sides.width + 1) / 2
    if gain > by_chance + parameters / 2:
        return side
    # In many dimensions, a gap along one axis may be too little to pay for a second covariance.
    return cut if cut_gain > by_chance + size else None


class _Sides:
    """Standardised rows, and the ways to divide them in two."""

    def __init__(self, rows: Array, noise: Array, diagonal: bool) -> None:
        self.rows, self.noise = rows, noise
        self.width = 1 if diagonal else rows.shape[1]
        self.kept = np.eye(rows.shape[1]) if diagonal else 1.0
        self.cov = rows.T @ rows / len(rows) * self.kept + np.diag(noise.mean(axis=0))
        self.whole = self._gaussian(np.ones(len(rows), bool))

    def cut(self) -> tuple[float, Array]:
        """The best threshold on a feature or principal axis: its gain there alone, and its side."""
        count, size = self.rows.shape
        axes = np.eye(size)
        axes = np.hstack([axes, np.linalg.eigh(self.cov)[1]]) if self.width > 1 else axes
        places = self.rows @ axes
        order = np.argsort(places, axis=0)
        values, noise = (np.take_along_axis(a, order, 0) for a in (places, self.noise @ axes**2))
        whole, sizes = values.var(axis=0) + noise.mean(axis=0), np.arange(1, count)[:, None]
        gains = np.zeros((count - 1, axes.shape[1]))
        for way in (np.s_[:], np.s_[::-1]):
            gaps = values[way] - values[way][0]
            mean, square = (np.cumsum(a, axis=0)[:-1] / sizes for a in (gaps, gaps**2 + noise[way]))
            share = np.where(sizes < 5, 1, (square - mean**2).clip(min=1e-13) / whole)
            gains += (sizes * (np.log(sizes) - np.log(share) / 2))[way]
        gains[np.diff(values, axis=0) < _TIE**2] = -np.inf
        at, axis = divmod(int(np.argmax(gains >= gains.max() - _TIE)), axes.shape[1])
        return gains[at, axis] - count * np.log(count), places[:, axis] <= values[at, axis]

    def ball(self) -> Array:
        """The tightest neighbourhood of one of some rows."""
        count = len(self.rows)
        white = self.rows @ np.linalg.inv(np.linalg.cholesky(self.cov)).T
        distances = cdist(white[:: -(-count // _SEEDS)], white)
        neighbours = min(max(count // 20, 2 * self.width + 8), count // 2)
        reach = np.partition(distances, neighbours, axis=1)[:, neighbours]
        seed = np.argmax(reach <= reach.min() * (1 + _TIE))
        return np.asarray(distances[seed] <= reach[seed] * (1 + _TIE))

    def refined(self, side: Array) -> tuple[float, Array]:
        """The best gain in log likelihood that classification EM meets, and its side."""
        best = -np.inf, side
        for _ in range(_MOST_ROUNDS):
            if side.all() or not side.any():
                break
            (first, own), (second, other) = self._gaussian(side), self._gaussian(~side)
            if first + second - self.whole[0] < best[0] + 0.1:
                break
            best, side = (first + second - self.whole[0], side), own > other
        return best

    def _gaussian(self, side: Array) -> tuple[float, Array]:
        """A side's expected log likelihood, and every row's log of weight × density under it."""
        count, size = int(side.sum()), self.rows.shape[1]
        gaps, cov, optimism = self.rows - self.rows[side].mean(axis=0), self.cov, 0.0
        # A side with too few rows for a covariance of its own takes that of the whole.
        if count >= self.width + 4:
            own, noise = gaps[side], self.noise[side].mean(axis=0)
            cov = own.T @ own / count * self.kept + np.diag(noise)
            # A sample covariance's log determinant is too low by this much.
            halves = (count - 1 - np.arange(self.width)) / 2
            optimism = size * (np.log(count / 2) - digamma(halves).mean())
        root = np.linalg.cholesky(cov)
        level = np.log(count) - np.log(root.diagonal()).sum()
        white = gaps @ np.linalg.inv(root).T
        return count * (level - optimism / 2), level - np.einsum("ij,ij->i", white, white) / 2
