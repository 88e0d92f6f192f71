"""Log densities from PyMC's own graph, for a fit by any method."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_observations
from pymc.logprob.utils import replace_rvs_by_values
from pymc.stats import compute_log_prior
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.models.arrays import Array
from bayeszoo.models.limits import require_room

from ..chains.results import SAMPLE_DIMS
from ..chains.stacks import from_tree
from ..engines.pointwise import sample_count
from ..errors import SamplingError
from ..fits.effects import with_effects
from .nuts import quietly, with_numbered_coords
from .simulation import in_numpy, without_c

_GROUPS = {"log_likelihood": pm.compute_log_likelihood, "log_prior": compute_log_prior}


def wanted_groups(model: pm.Model, idata_kwargs: Any, draws: int) -> dict[str, list[str]]:
    """The variables of each group that `idata_kwargs` asks for, checked before the run starts."""
    if not isinstance(idata_kwargs, Mapping) or set(idata_kwargs) - set(_GROUPS):
        raise SamplingError(
            f"idata_kwargs is a dict that takes {' and '.join(_GROUPS)} only, not "
            f"{idata_kwargs!r}. Give coords and dims to the model, or use pm.sample."
        )
    wanted = {}
    for group, given in idata_kwargs.items():
        variables = model.observed_RVs if group == "log_likelihood" else model.free_RVs
        known = [variable.name for variable in variables]
        if isinstance(given, str | list | tuple):
            names = [given] if isinstance(given, str) else list(given)
        elif given:
            names = known
        else:
            continue
        if not names or set(names) - set(known):
            raise SamplingError(
                f"{group} was asked for, but the model's variables that have one are {known}."
            )
        wanted[group] = names
    if names := wanted.get("log_likelihood", []):
        size = sum(np.size(values) for n, values in find_observations(model).items() if n in names)
        require_room_for_log_likelihood(draws, size)
    return wanted


def log_densities(
    model: pm.Model, posterior: xr.Dataset, wanted: Mapping[str, list[str]], **options: Any
) -> dict[str, xr.Dataset]:
    """The `wanted` groups, as PyMC computes them. Their coordinates are positions, not labels."""
    _require_draws_of([rv.name for rv in model.free_RVs], posterior, " and ".join(wanted))
    fit, numbered = xr.DataTree.from_dict({"posterior": posterior}), with_numbered_coords(model)
    options |= {"model": numbered, "extend_inferencedata": False, "progressbar": False}
    with quietly():
        return {
            group: _GROUPS[group](from_tree(fit), var_names=names, **options)
            for group, names in wanted.items()
        }


def require_room_for_log_likelihood(draws: int, observations: int) -> None:
    advice = "Lower draws, or use bz.loo, which scores a zoo model's rows a block at a time."
    require_room(2.0 * draws * observations, "The pointwise log likelihood", advice)


def pymc_log_likelihood(model: pm.Model, tree: xr.DataTree, name: str) -> xr.DataArray:
    """One observed variable's pointwise log likelihood, from PyMC's graph but with no compiling."""
    posterior, size = with_effects(tree), np.size(find_observations(model)[name])
    require_room_for_log_likelihood(sample_count(posterior), size)
    wanted = {"log_likelihood": [name]}
    with without_c() as mode:
        group = log_densities(model, posterior, wanted, compile_kwargs={"mode": mode})
    return group["log_likelihood"][name]


def summed_log_density(model: pm.Model, posterior: xr.Dataset, terms: Sequence[Any]) -> Array:
    """(sample,): the sum of these variables' and Potentials' log densities, with no compiling.

    Each is the density of the variable as the model declares it, without any transform's Jacobian.
    """
    # A collapsed sampler keeps as many components as it needs, so lengths are left open.
    values = {rv: rv.type.clone(shape=_open_shape(rv))() for rv in model.free_RVs}
    values |= {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    with quietly():
        logps = [pm.logp(t, values[t], warn_rvs=False) if t in values else t for t in terms]
    total = sum(logp.sum() for logp in replace_rvs_by_values(logps, rvs_to_values=values))
    sources = set(ancestors([total]))
    used = [rv for rv in model.free_RVs if values[rv] in sources]
    _require_draws_of([rv.name for rv in used], posterior, "The log density")
    arrays = [posterior[rv.name].transpose(*SAMPLE_DIMS, ...).values for rv in used]
    lead = [posterior.sizes[dim] for dim in SAMPLE_DIMS]
    with without_c() as mode:
        evaluate = in_numpy([values[rv] for rv in used], [total], None, mode)
        return np.array([evaluate(*(a[at] for a in arrays))[0] for at in np.ndindex(*lead)])


def _open_shape(rv: Any) -> tuple[int | None, ...]:
    """PyTensor must still know which axes broadcast, and a compound variable knows its length."""
    is_simple = isinstance(rv.owner.op, RandomVariable)
    return tuple(None if is_simple and size != 1 else size for size in rv.type.shape)


def _require_draws_of(names: Sequence[str], posterior: xr.Dataset, what: str) -> None:
    if missing := [name for name in names if name not in posterior]:
        raise SamplingError(
            f"{what} needs draws of every free variable, and this method gives none of "
            f"{', '.join(missing)}. Use another method."
        )
