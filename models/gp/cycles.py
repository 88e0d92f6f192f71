"""The periods that the data suggest, which place a periodic kernel's prior and its search."""

import numpy as np
from scipy import signal

from ..arrays import Array, frozen

LEAST_POINTS = 8
_MOST_CYCLES = 2500
_STEPS_A_CYCLE = 8
_KEPT = 3


def strongest_periods(X: Array, y: Array, shortest: float = 0.0, longest: float = np.inf) -> Array:
    """The highest peaks of each feature's Lomb-Scargle periodogram, strongest first."""
    periods, powers = np.hstack([_peaks(x, y, shortest, longest) for x in X.T])
    return frozen(periods[np.argsort(-powers)[:_KEPT]])


def _peaks(x: Array, y: Array, shortest: float, longest: float) -> Array:
    gaps, span = np.diff(np.unique(x)), np.ptp(x)
    if len(gaps) + 1 < LEAST_POINTS:
        return np.empty((2, 0))
    # The small gaps set the limit: uneven rows can show a cycle shorter than their mean spacing.
    fewest, most = max(1.5, span / longest), span / max(2 * np.quantile(gaps, 0.1), shortest)
    cycles = np.arange(fewest, min(most, fewest + _MOST_CYCLES), 1 / _STEPS_A_CYCLE)
    if not cycles.size:
        return np.empty((2, 0))
    position = (x - x.min()) / span
    rest = y - np.polynomial.Polynomial.fit(position, y, 2)(position)
    # SciPy holds several arrays of rows by frequencies.
    parts = np.array_split(cycles, -(-cycles.size * x.size // 1_000_000))
    power = np.hstack([signal.lombscargle(position, rest, 2 * np.pi * part) for part in parts])
    peaks = signal.find_peaks(np.pad(power, 1))[0] - 1
    return np.array([span / cycles[peaks], power[peaks]])
