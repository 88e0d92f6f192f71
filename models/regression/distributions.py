"""Three distributions that PyMC lacks. Each is built on other distributions, given as `.dist()`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.logprob.abstract import _logprob
from scipy import special

from ..arrays import Array


def applied(kind: Any, function: Any, inputs: Sequence[Any], ndim_supp: int) -> Any:
    """The random variable function(*inputs), whose density is found by its `kind`."""
    inputs = [pt.as_tensor(value) for value in inputs]
    inner = [value.type() for value in inputs]
    return kind(inputs=inner, outputs=[function(*inner)], ndim_supp=ndim_supp)(*inputs)


class WeightedRV(SymbolicRandomVariable):  # type: ignore[misc]
    """It draws as its base does, and its log density is the base's times the weights."""

    name, _print_name = "weighted", ("Weighted", r"\operatorname{Weighted}")


def weighted(base: Any, weights: Any) -> Any:
    return applied(WeightedRV, lambda draws, _: draws.copy(), [base, weights], 0)


@_logprob.register(WeightedRV)  # type: ignore[untyped-decorator]
def _weighted_logp(op: Any, values: Any, base: Any, weights: Any, **_: Any) -> Any:
    return weights * pm.logp(base, values[0], warn_rvs=False)


@_support_point.register(WeightedRV)  # type: ignore[untyped-decorator]
def _weighted_point(op: Any, rv: Any, base: Any, weights: Any) -> Any:
    return support_point(base)


class OrderedRV(SymbolicRandomVariable):  # type: ignore[misc]
    """A shift plus independent values that are known to increase."""

    name, _print_name = "ordered", ("Ordered", r"\operatorname{Ordered}")


def ordered(base: Any, shift: Any, start: Array, *, is_exchangeable: bool) -> Any:
    """Sorting gives exact draws only if the base's elements are alike. Otherwise the draws are
    left unsorted, as under PyMC's `ordered` transform. `start` is a point of positive density.
    """

    def draw(values: Any, shift: Any, _: Any) -> Any:
        return shift + pt.specify_shape(values.sort() if is_exchangeable else values, len(start))

    return applied(OrderedRV, draw, [base, shift, start], 1)


@_logprob.register(OrderedRV)  # type: ignore[untyped-decorator]
def _ordered_logp(op: Any, values: Any, base: Any, shift: Any, start: Any, **_: Any) -> Any:
    (x,) = values
    total = pm.logp(base, x - shift, warn_rvs=False).sum() + special.gammaln(
        start.type.shape[0] + 1
    )
    return pt.switch(pt.all(x[1:] > x[:-1]), total, -np.inf)


@_support_point.register(OrderedRV)  # type: ignore[untyped-decorator]
def _ordered_point(op: Any, rv: Any, base: Any, shift: Any, start: Any) -> Any:
    return shift + start


class MappedRV(SymbolicRandomVariable):  # type: ignore[misc]
    """M·z, where z is independent parts end to end, and the determinant of M is ±1."""

    name, _print_name = "mapped", ("LinearMap", r"\operatorname{LinearMap}")


def mapped(matrix: Array, inverse: Array, parts: Sequence[Any]) -> Any:
    def draw(matrix: Any, _: Any, *parts: Any) -> Any:
        return pt.concatenate(parts, axis=-1) @ matrix.T

    return applied(MappedRV, draw, [matrix, inverse, *parts], 1)


@_logprob.register(MappedRV)  # type: ignore[untyped-decorator]
def _mapped_logp(op: Any, values: Any, matrix: Any, inverse: Any, *parts: Any, **_: Any) -> Any:
    z, ends = values[0] @ inverse.T, np.cumsum([0, *(part.type.shape[-1] for part in parts)])
    return sum(
        pm.logp(part, z[..., start:end], warn_rvs=False).sum(axis=-1)
        for part, start, end in zip(parts, ends[:-1], ends[1:], strict=True)
    )


@_support_point.register(MappedRV)  # type: ignore[untyped-decorator]
def _mapped_point(op: Any, rv: Any, matrix: Any, inverse: Any, *parts: Any) -> Any:
    return pt.concatenate([support_point(part) for part in parts], axis=-1) @ matrix.T
