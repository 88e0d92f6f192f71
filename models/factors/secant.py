"""Vaughan's (2002) generalised secant hyperbolic law, with mean 0 and variance 1.

Its density is proportional to 1 / (cosh(rate·s) + cosh √q), where q may be negative. One smooth
family thus runs from the uniform (kurtosis 1.8), through infomax's logistic (4.2, at q = 0), to
tails of any weight.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator

from ..arrays import Array


def secant_logp(s: Any, kurtosis: Any, xp: Any = pt) -> Any:
    """`xp` is PyTensor's tensor module, or NumPy."""
    rate, is_light, angle = _shape(kurtosis, xp)
    turn = xp.minimum(angle, np.pi)  # Keeps the branch that is not taken finite.
    peak = xp.where(is_light, xp.cosh(angle / 2), xp.cos(turn / 2)) ** 2
    level = xp.log(rate * xp.where(is_light, xp.sinh(angle), xp.sin(turn)) / angle)
    far = rate * xp.abs(s)
    decay = xp.exp(-far)
    return level - far - xp.log((1 - decay) ** 2 + 4 * peak * decay)


def secant_draws(kurtosis: Array, rng: Generator, size: tuple[int, ...]) -> Array:
    (rate, is_light, angle), u = _shape(kurtosis, np), rng.random(size)
    low, high = (np.where(is_light, np.sinh(angle * v), np.sin(angle * v)) for v in (u, 1 - u))
    return np.asarray(np.log(low / high) / rate)


def _shape(kurtosis: Any, xp: Any) -> tuple[Any, Any, Any]:
    squared_rate = 4 * np.pi**2 / (5 * kurtosis - 9)
    q = 3 * squared_rate - np.pi**2
    return xp.sqrt(squared_rate), q > 0, xp.sqrt(xp.abs(q) + 1e-30)
