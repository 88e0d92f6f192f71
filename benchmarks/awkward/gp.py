"""Data for Gaussian process regression. The truth is f at ten of the rows, and sigma."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from trial import Kind, Trial

import bayeszoo as bz

YEAR = 365 * 86400
_ROWS_CHECKED = 10


def regression(rng: Generator, X: Any, f: np.ndarray, sigma: float, **options: Any) -> Trial:
    model = bz.models.gp_regression(X, f + rng.normal(0, sigma, len(f)), **options)
    rows = rng.choice(len(f), _ROWS_CHECKED, replace=False)

    def draws(fit: Any) -> np.ndarray:
        few = fit.isel(draw=slice(None, None, 10))  # Each draw of f costs a factorisation.
        curve = bz.predict(model, few, X[rows], random_seed=0)["f"].values
        return np.concatenate([curve, few.posterior["sigma"].values[..., None]], axis=-1)

    return Trial(model, np.append(f[rows], sigma), draws)


def _recordings(rng: Generator, rows: int) -> np.ndarray:
    return rng.uniform(0, 600, rows) + YEAR * (np.arange(rows) % 2)


def two_recordings(rng: Generator) -> Trial:
    t = _recordings(rng, 60)
    return regression(rng, t, np.sin(t / 50), 0.3)


def two_recordings_as_dates(rng: Generator) -> Trial:
    t = _recordings(rng, 60)
    dates = pd.Series(pd.Timestamp("2023-05-01") + pd.to_timedelta(t, unit="s"))
    return regression(rng, dates, np.sin(t / 50), 0.3)


def short_bursts(rng: Generator) -> Trial:
    t = np.repeat(rng.uniform(0, 1e6, 8), 8) + np.tile(np.arange(8), 8)
    return regression(rng, t, np.sin(t / 1.5), 0.2)


def dense_among_sparse(rng: Generator) -> Trial:
    t = np.append(rng.uniform(0, 600, 30), rng.uniform(0, YEAR, 35))
    return regression(rng, t, np.sin(t / 50), 0.2)


def outlying_x(rng: Generator) -> Trial:
    x = np.append(rng.uniform(0, 10, 59), 9_999_999)
    return regression(rng, x, np.sin(x), 0.3)


def skewed_x(rng: Generator) -> Trial:
    x = rng.lognormal(0, 3, 60)
    return regression(rng, x, np.sin(x), 0.3)


def quick_wave(rng: Generator) -> Trial:
    x = np.arange(90.0)
    return regression(rng, x, np.sin(2 * np.pi * x / 9), 0.3)


def near_copies(rng: Generator) -> Trial:
    x = np.repeat(rng.uniform(0, 10, 21), 3) + rng.normal(0, 1e-6, 63)
    return regression(rng, x, np.sin(x), 0.3)


def huge_trend(rng: Generator) -> Trial:
    x = rng.uniform(0, 10, 60)
    return regression(rng, x, 100 * x + 5 * x**2, 0.5)


def wave_on_a_huge_trend(rng: Generator) -> Trial:
    x = rng.uniform(0, 10, 80)
    return regression(rng, x, 300 * x + np.sin(3 * x), 0.3, kernel="exp_quad + linear")


def collinear(rng: Generator) -> Trial:
    start, duration = rng.normal(0, 1000, 60), rng.normal(5, 1, 60)
    X = np.column_stack([start, start + duration])
    return regression(rng, X, duration, 0.5, kernel="linear")


def recordings_and_an_irrelevant_feature(rng: Generator) -> Trial:
    t = _recordings(rng, 80)
    return regression(rng, np.column_stack([t, rng.normal(size=80)]), np.sin(t / 50), 0.3)


def approximate_with_a_gap(rng: Generator) -> Trial:
    x = rng.uniform(0, 2, 100) + 8 * (np.arange(100) % 2)
    return regression(rng, x, np.sin(2 * x), 0.3, approximation=bz.models.HilbertSpace(100))


def smooth_curve(rng: Generator) -> Trial:
    x = rng.uniform(0, 10, 100)
    return regression(rng, x, np.sin(x) + 0.1 * x, 0.3)


def straight_line(rng: Generator) -> Trial:
    x = rng.normal(size=60)
    return regression(rng, x, 2 * x, 0.5)


def noise(rng: Generator) -> Trial:
    return regression(rng, rng.uniform(0, 10, 60), np.zeros(60), 1.0)


def irrelevant_feature(rng: Generator) -> Trial:
    X = rng.normal(size=(80, 2))
    return regression(rng, X, np.sin(2 * X[:, 0]), 0.3)


AWKWARD: dict[str, Kind] = {
    "Two recordings, a year apart": two_recordings,
    "The same, as dates": two_recordings_as_dates,
    "The same, with an irrelevant feature": recordings_and_an_irrelevant_feature,
    "Eight bursts of eight rows": short_bursts,
    "One recording among sparse rows": dense_among_sparse,
    "One x of 9,999,999": outlying_x,
    "x ~ LogNormal(0, 3)": skewed_x,
    "Nine rows to a cycle": quick_wave,
    "Three near copies of each x": near_copies,
    "A trend 900 times the noise": huge_trend,
    "A small wave on a huge trend": wave_on_a_huge_trend,
    "Collinear columns, linear kernel": collinear,
    "Two clusters, approximated": approximate_with_a_gap,
}
ORDINARY: dict[str, Kind] = {
    "a smooth curve": smooth_curve,
    "a straight line": straight_line,
    "noise alone": noise,
    "an irrelevant feature": irrelevant_feature,
}
