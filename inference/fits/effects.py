"""Effects that are thinned alone, and so lie in a group of their own beside the posterior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from ..chains.kernel import Draws
from ..chains.results import SAMPLE_DIMS, as_slice, assemble
from ..chains.stacks import draws_of

EFFECTS = "effects"


def assemble_apart(
    model: pm.Model, draws: Draws, attrs: Mapping[str, Any], every: int
) -> xr.DataTree:
    """The fit of a zoo model whose effects were kept only at the draws 0, `every`, and so on."""
    rest = dict(draws.posterior)
    thinned = Draws({name: rest.pop(name) for name in model.spec.effects})
    tree = assemble(model, replace(draws, posterior=rest), {**attrs, "thin_effects": every})
    effects = assemble(model, thinned, {})["posterior"].to_dataset().drop_attrs(deep=False)
    tree[EFFECTS] = effects.assign_coords(draw=every * effects["draw"].values)
    return tree


def with_effects(tree: xr.DataTree) -> xr.Dataset:
    """The posterior with its effects. If they were thinned, it has the draws that both share.

    For what `bz.simulate` returned, it is the prior's draws.
    """
    posterior = draws_of(tree)
    if EFFECTS not in tree.children:
        return posterior
    effects = tree[EFFECTS].to_dataset()
    # By label, since `fit.isel` takes the same positions of both groups, which are other draws.
    for dim in SAMPLE_DIMS:
        _, here, there = np.intersect1d(posterior[dim], effects[dim], return_indices=True)
        if not len(here):
            raise ValueError(
                f"This fit's thinned effects share no {dim} with its posterior. Select draws by "
                "their labels, as in fit.sel(draw=slice(500, None)), and keep some at which the "
                "effects were kept."
            )
        posterior, effects = posterior.isel({dim: here}), effects.isel({dim: as_slice(there)})
    return posterior.assign(effects.data_vars)
