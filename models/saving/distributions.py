"""A prior that only PyMC can evaluate, as its family's name and parameters."""

from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions import continuous
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import constant_fold

from ..arrays import Array
from ..errors import DataError
from ..priors import Prior

_FAMILIES = {name: getattr(continuous, name) for name in continuous.__all__}


def describe_dist(prior: Prior) -> dict[str, Any] | None:
    """With the log density at three points, since PyMC's versions may differ in parameters."""
    if prior.dist is None:
        return None
    node = prior.dist.owner
    points = np.array([prior.centre + share * prior.spread for share in (-0.3, 0, 0.6)])
    check = {"points": points, "logp": _logp(prior.dist, points)}
    op, is_truncated = getattr(node.op, "base_rv_op", node.op), hasattr(node.op, "base_rv_op")
    for name in (name for name, family in _FAMILIES.items() if isinstance(op, family)):
        with suppress(TypeError, ValueError):
            inputs = node.op.dist_params(node) if not is_truncated else node.inputs
            values = [v for v in inputs if getattr(v, "dtype", "").startswith(("float", "int"))]
            if is_truncated:  # Its inputs are the base's, the size among them, and the bounds.
                values = values[-len(op.ndims_params) - 2 :]
            params = [np.array(value) for value in constant_fold(values)]
            record = {"family": name, "params": params, "truncated": is_truncated, **check}
            rebuild_dist(record, prior.centre.shape)
            return record
    raise DataError(
        f"The {prior.family} prior cannot be saved. PyMC's named continuous distributions can, and "
        "so can their truncations. fit.to_netcdf(path) saves the draws alone."
    )


def rebuild_dist(record: dict[str, Any], shape: tuple[int, ...]) -> Any:
    family, params = _FAMILIES[record["family"]], record["params"]
    if record["truncated"]:
        dist = pm.Truncated.dist(family.rv_op(*params[:-2]), *params[-2:])
    else:
        dist = family.rv_op(*params)
    dist = change_dist_size(dist, shape)
    if not np.allclose(_logp(dist, record["points"]), record["logp"]):
        raise DataError(f"this version of PyMC reads the {record['family']} prior differently")
    return dist


def _logp(dist: Any, points: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.array([pm.logp(dist, point).eval(mode="FAST_COMPILE") for point in points])
