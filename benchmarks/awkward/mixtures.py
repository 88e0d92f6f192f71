"""Awkward and ordinary data for mixtures, hidden Markov models and discriminant analysis.

The truth is each group's mean and sd in each feature, and in some kinds its sd along a thin
direction. In each draw, a group is matched to the component that best explains its rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from trial import Kind, Trial

from bayeszoo import models

_EVERY = 8  # Only one draw in so many is matched.


@dataclass(frozen=True)
class Gaussian:
    """`root` is an sd, an sd for each feature, or a matrix that turns standard normal rows."""

    rows: int
    mean: Any
    root: Any = 1.0

    @property
    def matrix(self) -> np.ndarray:
        return self.root if np.ndim(self.root) == 2 else self.root * np.eye(np.size(self.mean))

    def draw(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return self.mean + rng.normal(size=(rows, np.size(self.mean))) @ self.matrix


def trial(
    model: Any, groups: Sequence[Gaussian], samples: Sequence[np.ndarray], thin: Any
) -> Trial:
    """`thin` holds further directions, as rows, along which the sd is checked."""
    size = samples[0].shape[1]
    directions = np.vstack([np.eye(size), np.reshape(thin, (-1, size))])
    truth = [np.append(g.mean, np.linalg.norm(directions @ g.matrix.T, axis=1)) for g in groups]

    def draws(fit: Any) -> np.ndarray:
        posterior = fit.posterior.isel(draw=np.s_[::_EVERY])
        count = posterior["mu"].shape[2]
        mu = posterior["mu"].values.reshape(-1, count, size)
        cov = posterior["cov"].values
        cov = cov if "feature2" in posterior["cov"].dims else cov[..., None] * np.eye(size)
        cov = np.broadcast_to(cov.reshape(len(mu), -1, size, size), (*mu.shape, size))
        # A Markov chain's states count as equally likely.
        weights = posterior["weights"].values if "weights" in posterior else np.ones(mu.shape[:2])
        weights = weights.reshape(len(mu), -1, count).mean(axis=1).clip(min=1e-300)
        inverse, found = np.linalg.inv(np.linalg.cholesky(cov)), []
        level = np.log(weights) + np.log(inverse.diagonal(0, 2, 3)).sum(axis=-1)
        for rows in samples:
            white = (rows[:20] - mu[:, :, None]) @ inverse.swapaxes(2, 3)
            best = np.arange(len(mu)), (level - (white**2).sum(-1).mean(-1) / 2).argmax(axis=1)
            found += [
                mu[best],
                np.sqrt(np.einsum("ij,djk,ik->di", directions, cov[best], directions)),
            ]
        return np.hstack(found)

    return Trial(model, np.concatenate(truth), draws)


def mixture(
    factory: Callable[..., Any], *groups: Gaussian, extra: Any = (), step: float = 0, thin: Any = ()
) -> Kind:
    """`factory` takes the rows and their labels. `extra` rows belong to no group."""

    def kind(rng: np.random.Generator) -> Trial:
        samples = [group.draw(rng, group.rows) for group in groups]
        X = np.vstack([*samples, np.reshape(extra, (-1, samples[0].shape[1]))])
        labels = np.repeat(range(len(groups)), [group.rows for group in groups])
        return trial(
            factory(np.round(X / step) * step if step else X, labels), groups, samples, thin
        )

    return kind


def markov(factory: Callable[..., Any], *states: Gaussian) -> Kind:
    """A chain that draws a state afresh at one step in ten."""

    def kind(rng: np.random.Generator) -> Trial:
        steps = sum(state.rows for state in states)
        path = rng.integers(len(states), size=steps)[np.cumsum(rng.random(steps) < 0.1) % steps]
        path[: 10 * len(states)] = np.repeat(range(len(states)), 10)
        X = np.array([state.draw(rng, steps) for state in states])[path, np.arange(steps)]
        return trial(factory(X), states, [X[path == s] for s in range(len(states))], ())

    return kind


def gmm(k: int, **options: Any) -> Callable[..., Any]:
    return lambda X, _: models.gmm(X, k, **options)


def dpmm(X: np.ndarray, _: np.ndarray) -> Any:
    return models.dpmm(X)


def hdp(X: np.ndarray, _: np.ndarray) -> Any:
    return models.hdp_mixture(X, np.arange(len(X)) % 2, truncation=8)


G, hmm = Gaussian, partial(models.hmm, k=2)
TIGHT_AND_WIDE = G(50, 1, 0.1), G(150, 1000, 200)
TWO = G(150, 0), G(150, 6)
RISING, FALLING = (np.array([[3, 3 * sign], [0, 0.01]]) for sign in (1, -1))
UNITS = np.array([1e-6, 1, 1e6])

AWKWARD: dict[str, Kind] = {
    "A tight cluster and a wide one": mixture(gmm(2), *TIGHT_AND_WIDE),
    "The same, `dpmm`": mixture(dpmm, *TIGHT_AND_WIDE),
    "The same, `hdp_mixture`": mixture(hdp, *TIGHT_AND_WIDE),
    "One row of 9,999,999": mixture(gmm(3), *TWO, extra=9_999_999),
    "One row of 9,999,999, `dpmm`": mixture(dpmm, *TWO, extra=9_999_999),
    "Thirty rows coded −999": mixture(gmm(3), *TWO, extra=[-999] * 30),
    "Sds of 0.001, 1 and 1,000": mixture(gmm(3), G(50, 0, 1e-3), G(50, 10), G(50, 1e4, 1e3)),
    "Sds that differ tenfold": mixture(gmm(2), G(30, 0, 0.1), G(100, 6)),
    "A tight cluster inside a wide one": mixture(gmm(2), G(50, [0, 0], 0.01), G(100, [0, 0])),
    "Two near clusters and a far one": mixture(gmm(3), G(60, 0), G(60, 8), G(60, 1e4)),
    "Nearly collinear columns": mixture(
        gmm(2), G(60, [0, 0], RISING), G(60, [20, 20], RISING), thin=[1, -1]
    ),
    "Thin clusters that cross": mixture(
        gmm(2), G(60, [0, 0], RISING), G(60, [0, 0], FALLING), thin=[[1, -1], [1, 1]]
    ),
    "Wild units and a far origin": mixture(
        gmm(2), G(60, 1e9 * UNITS, UNITS), G(60, (1e9 + 20) * UNITS, UNITS / 10)
    ),
    "Clusters of 1,000 rows and 12": mixture(gmm(2), G(1000, 0), G(12, 50, 0.5)),
    "Rounded to half an sd": mixture(gmm(2), G(60, 0), G(100, 300, 30), step=0.5),
    "Twenty features": mixture(gmm(2), G(100, np.zeros(20)), G(100, np.full(20, 1.6))),
    "Diagonal, each tight in one feature": mixture(
        gmm(2, covariance="diag"), G(60, [0, 0], [0.01, 10]), G(60, [50, 5], [10, 0.01])
    ),
    "A tight class, `gda`": mixture(models.gda, G(20, [1, 1], 0.01), G(100, [500, 50], [100, 10])),
    "A quiet state and a loud one, `hmm`": markov(hmm, G(100, 0, 0.01), G(100, 0, 5)),
}

ORDINARY: dict[str, Kind] = {
    "two clusters": mixture(gmm(2), G(80, 0), G(120, 5, 1.3)),
    "three clusters in three features": mixture(
        gmm(3), G(60, [0, 0, 0]), G(40, [6, 0, 2], 0.7), G(80, [0, 6, 2], 1.3)
    ),
    "`dpmm`": mixture(dpmm, G(60, 0), G(40, 7)),
    "`gda`": mixture(models.gda, G(40, [0, 0]), G(60, [2, 1], [1.5, 0.8])),
    "`hmm`": markov(hmm, G(75, 0), G(75, 4)),
}
