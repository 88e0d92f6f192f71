"""Kinds of data for the regressions. The quantities are the slopes that carry the signal."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special
from trial import Kind, Trial

from bayeszoo import models

# Each gives the columns, and the slopes of as many of the first columns as have any.
Design = Callable[[Generator], tuple[np.ndarray, list[float]]]


def start_and_end(rng: Generator, others: int = 0) -> tuple[np.ndarray, list[float]]:
    start = rng.normal(0, 1000, 100)
    end = start + rng.normal(5, 1, 100)
    return np.column_stack([start, end, rng.normal(size=(100, others))]), [-1, 1]


def twins(rng: Generator, rows: int = 40, slope: float = 15) -> tuple[np.ndarray, list[float]]:
    return rng.multivariate_normal([0, 0], [[1, 0.998], [0.998, 1]], rows), [slope, -slope]


def year_by_firm(rng: Generator) -> tuple[np.ndarray, list[float]]:
    year, firm = np.tile(np.arange(1935.0, 1955), 2), np.repeat([0.0, 1.0], 20)
    return np.column_stack([year, firm, year * firm]), [0.1, -0.15 * 1945, 0.15]


def raw_cubic(rng: Generator) -> tuple[np.ndarray, list[float]]:
    x = rng.uniform(8, 12, 80)  # The curve is (x − 10)³.
    return np.column_stack([x, x**2, x**3]), [300, -30, 1]


def shares(rng: Generator) -> tuple[np.ndarray, list[float]]:
    """Four of five shares, where the one that is left out is tiny and is what matters."""
    return rng.dirichlet([20, 20, 20, 20, 1], 80)[:, :4], [80] * 4


def skewed(rng: Generator, rows: int = 1000) -> tuple[np.ndarray, list[float]]:
    return rng.lognormal(0, 3, (rows, 1)), [1]


def mostly_zeros(rng: Generator) -> tuple[np.ndarray, list[float]]:
    return rng.lognormal(0, 2.5, (600, 1)) * (rng.random((600, 1)) < 0.3), [1]


def one_wild_value(rng: Generator) -> tuple[np.ndarray, list[float]]:
    X = rng.normal(size=(200, 2))
    X[0, 0] = 99_999
    return X, [1, -1]


def wild_units(rng: Generator) -> tuple[np.ndarray, list[float]]:
    return rng.normal(size=(60, 3)) * [1e-8, 1, 1e8] + [0, 1e6, 0], [1e8, 1, 1e-8]


def plain(
    rng: Generator, rows: int = 100, columns: int = 4, slope: float = 1, correlation: float = 0.0
) -> tuple[np.ndarray, list[float]]:
    shared = np.sqrt(correlation) * rng.normal(size=(rows, 1))
    return shared + np.sqrt(1 - correlation) * rng.normal(size=(rows, columns)), [slope, -slope / 2]


def _trial(model: models.ZooModel, slopes: list[float]) -> Trial:
    return Trial(model, np.array(slopes), lambda fit: fit.posterior["beta"][..., : len(slopes)])


def gaussian(factory: Callable[..., models.ZooModel], design: Design, noise: float = 0.5) -> Kind:
    def kind(rng: Generator) -> Trial:
        X, slopes = design(rng)
        return _trial(factory(X, rng.normal(X[:, : len(slopes)] @ slopes, noise)), slopes)

    return kind


def logistic(design: Design, median_log_odds: float = 0.0) -> Kind:
    def kind(rng: Generator) -> Trial:
        X, slopes = design(rng)
        signal = X[:, : len(slopes)] @ slopes
        y = rng.random(len(X)) < special.expit(signal - np.median(signal) + median_log_odds)
        return _trial(models.logistic_regression(X, y), slopes)

    return kind


def rare_reference(rng: Generator) -> Trial:
    level = np.repeat(list("abcd"), [3, 100, 100, 100])
    y = rng.normal(np.repeat([2.5, 0.2, 0, -0.3], [3, 100, 100, 100]), 0.8)
    return _trial(models.ridge_regression(pd.DataFrame({"g": level}), y), [-2.3, -2.5, -2.8])


linear, ridge, lasso = (
    partial(gaussian, factory)
    for factory in (models.linear_regression, models.ridge_regression, models.lasso_regression)
)

AWKWARD = {
    "Linear: start and end times": linear(start_and_end),
    "Linear: correlation 0.998": linear(twins),
    "Linear: correlation 0.998, weak signal": linear(partial(twins, slope=3)),
    "Linear: year by firm, uncentred": linear(year_by_firm),
    "Linear: raw cubic": linear(raw_cubic),
    "Linear: shares that nearly sum to one": linear(shares),
    "Linear: log-normal column": linear(skewed),
    "Linear: units 16 powers of ten apart": linear(wild_units),
    "Ridge: start and end times": ridge(start_and_end),
    "Ridge: start and end times among 20 idle columns": ridge(partial(start_and_end, others=20)),
    "Ridge: almost no noise": ridge(partial(plain, rows=15), 1e-5),
    "Ridge: a rare reference level": rare_reference,
    "Lasso: start and end times": lasso(start_and_end),
    "Lasso: correlation 0.998": lasso(twins),
    "Logistic: log-normal column": logistic(skewed, -1),
    "Logistic: skewed column of mostly zeros": logistic(mostly_zeros, -1),
    "Logistic: one value of 99,999": logistic(one_wild_value),
    "Logistic: start and end times": logistic(start_and_end),
    "Logistic: steep slope": logistic(partial(plain, rows=400, columns=2, slope=8)),
    "Logistic: rare events": logistic(partial(plain, rows=2000, columns=2, slope=2), -7),
}
ORDINARY = {
    "linear": linear(plain),
    "linear, correlated, 25 rows": linear(partial(plain, rows=25, columns=8, correlation=0.6)),
    "ridge, 30 columns": ridge(partial(plain, columns=30), 1),
    "lasso, 30 columns": lasso(partial(plain, columns=30), 1),
    "logistic": logistic(partial(plain, rows=200)),
    "logistic, correlated, 60 rows": logistic(partial(plain, rows=60, columns=6, correlation=0.6)),
}
