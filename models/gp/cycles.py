"""The periods that the data suggest, which place a periodic kernel's prior and its search."""

import numpy as np
from scipy import signal

from ..arrays import Array, frozen

LEAST_POINTS = 8
_MOST_CYCLES = 1000
_STEPS_A_CYCLE = 8
_KEPT = 3


def strongest_periods(x: Array, y: Array) -> Array:
    """The highest peaks of the Lomb-Scargle periodogram, strongest first, with a trend removed."""
    distinct = len(np.unique(x))
    if distinct < LEAST_POINTS:
        return frozen([])
    position = (x - x.min()) / np.ptp(x)
    rest = y - np.polynomial.Polynomial.fit(position, y, 2)(position)
    cycles = np.arange(1.5, min(distinct / 2, _MOST_CYCLES), 1 / _STEPS_A_CYCLE)
    # SciPy holds several arrays of rows by frequencies.
    parts = np.array_split(cycles, -(-cycles.size * x.size // 1_000_000))
    power = np.hstack([signal.lombscargle(position, rest, 2 * np.pi * part) for part in parts])
    peaks = signal.find_peaks(np.pad(power, 1))[0] - 1
    return frozen(np.ptp(x) / cycles[peaks[np.argsort(-power[peaks])[:_KEPT]]])
