"""The smooths' and the groups' part of the predictor, at any rows."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.glm.spec import GLMSpec
from bayeszoo.models.regression.multilevel.groups import GroupTerm

from ....chains.kernel import Trace
from ....chains.results import SAMPLE_DIMS
from .layout import spreads_in

# No variable's name can hold a slash.
_NORMALS = "{}/normals"


def with_normals(posterior: xr.Dataset, group: GroupTerm, normals: Array) -> xr.Dataset:
    """The draws, with the standard normals from which new groups' effects are to be made.

    These are (chain, draw, outcome, new level, term). One level may stand for them all.
    """
    name = _NORMALS.format(group.name)
    dims = (*SAMPLE_DIMS, *(f"{name}_dim_{axis}" for axis in range(3)))
    return posterior.assign({name: (dims, normals)})


class VaryingPart:
    """It is called with (draw, ...) draws, and gives (draw, outcome, row)."""

    def __init__(self, spec: GLMSpec, X: Array, has_groups: bool, rng: Generator) -> None:
        self.rng, self.outcomes = rng, spec.predictor.intercept.centre.size
        self.smooths = [(each, each.basis(X), each.codes_at(X)) for each in spec.smooths]
        groups = spec.groups if has_groups else ()
        self.groups = [(each, each.design(X), each.codes_at(X)) for each in groups]

    def __call__(self, draws: Trace) -> Any:
        total: Any = 0.0
        for smooth, basis, codes in self.smooths:
            coefficients = draws[f"{smooth.name}_coef"]
            levels = coefficients.reshape(len(coefficients), self.outcomes, -1, smooth.size)
            for level in np.unique(codes):
                total += levels[:, :, level] @ basis.T * (codes == level)
        for group, design, codes in self.groups:
            effects = draws[f"{group.name}_effect"]
            effects = effects.reshape(len(effects), self.outcomes, *effects.shape[-2:])
            if (new := codes.max(initial=0) + 1 - len(group.levels)) > 0:
                if len(codes) < len(group.levels):  # Copy only the levels that are in use.
                    used, codes = np.unique(codes, return_inverse=True)
                    effects = effects[:, :, used[:-new]]
                effects = np.concatenate([effects, self._new(group, draws, len(effects), new)], 2)
            for k, column in enumerate(design.T):
                total += effects[..., codes, k] * column
        return total

    def _new(self, group: GroupTerm, draws: Trace, count: int, levels: int) -> Array:
        """The (draw, outcome, level, term) effects of groups that the fit never saw."""
        (sds, correlation), terms = spreads_in(group, draws), len(group.terms)
        factor = (sds[..., None] * np.linalg.cholesky(correlation)).swapaxes(-1, -2)
        shape, given = (count, self.outcomes, levels, terms), draws.get(_NORMALS.format(group.name))
        noise = self.rng.standard_normal(shape) if given is None else np.broadcast_to(given, shape)
        effects = noise @ factor.reshape(-1, self.outcomes, terms, terms)
        effects[..., 0] -= effects @ group.origin
        return np.asarray(effects)
