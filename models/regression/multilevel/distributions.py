"""The distributions of correlated effects, and of sds whose priors differ in family."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform

from ...arrays import Array
from ..distributions import applied
from .correlation import cholesky, diagonal, steps_of


class EffectsRV(SymbolicRandomVariable):  # type: ignore[misc]
    """(..., level, term): each level's effects are M·z, where z is standard normal.

    Its inputs are z, M, the inverse of M, and log |det M|.
    """

    name, _print_name = "effects", ("MvNormal", r"\operatorname{MvNormal}")


def correlated_effects(
    sd: Any, corr: Any, blocks: Any, to_raw: Array, shape: tuple[int, ...]
) -> Any:
    """Normal(0, T D R D Tᵀ), with D = diag(sd), R = corr and T = `to_raw`, where (T − I)² = 0."""
    eye = np.eye(len(blocks))
    root = sd[..., :, None] * cholesky(corr, blocks)
    pivots, inverse = diagonal(root), pt.as_tensor(2 * eye - to_raw)
    for step in steps_of(blocks)[:-1]:  # Forward substitution.
        inverse -= (root * np.tril(step, -1) / pivots[..., None, :]) @ inverse
    inputs = [to_raw @ root, inverse / pivots[..., :, None], pt.log(pivots).sum(axis=-1)]

    def draw(z: Any, matrix: Any, *_: Any) -> Any:
        return pt.specify_shape(z @ matrix.mT, shape)

    return applied(EffectsRV, draw, [pm.Normal.dist(shape=shape), *inputs], 1)


@_logprob.register(EffectsRV)  # type: ignore[untyped-decorator]
def _effects_logp(
    op: Any, values: Any, z: Any, M: Any, inverse: Any, log_det: Any, **_: Any
) -> Any:
    squares = (values[0] @ inverse.mT) ** 2 + np.log(2 * np.pi)
    return -squares.sum(axis=-1) / 2 - log_det[..., None]


@_support_point.register(EffectsRV)  # type: ignore[untyped-decorator]
def _effects_point(op: Any, rv: Any, *inputs: Any) -> Any:
    return pt.zeros(rv.type.shape)


class NonCentred(Transform):  # type: ignore[misc]
    """From an `EffectsRV` to its standard normal z."""

    name = "noncentred"
    ndim_supp = 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.specify_shape(value @ inputs[2].mT, value.type.shape)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.specify_shape(value @ inputs[1].mT, value.type.shape)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return inputs[3][..., None] + pt.zeros_like(value[..., 0])


class StackedRV(SymbolicRandomVariable):  # type: ignore[misc]
    """Independent parts of one shape, stacked along a last axis."""

    name, _print_name = "stacked", ("Stacked", r"\operatorname{Stacked}")


def stacked(parts: Sequence[Any]) -> Any:
    return applied(StackedRV, lambda *parts: pt.stack(parts, axis=-1), parts, 1)


@_logprob.register(StackedRV)  # type: ignore[untyped-decorator]
def _stacked_logp(op: Any, values: Any, *parts: Any, **_: Any) -> Any:
    return sum(pm.logp(part, values[0][..., j], warn_rvs=False) for j, part in enumerate(parts))


@_support_point.register(StackedRV)  # type: ignore[untyped-decorator]
def _stacked_point(op: Any, rv: Any, *parts: Any) -> Any:
    return pt.stack([support_point(part) for part in parts], axis=-1)
