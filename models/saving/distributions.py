"""A prior that only PyMC can evaluate, as its family's name and parameters."""

from typing import Any

import numpy as np

from ..errors import DataError
from ..families import Parameters, logp_at, parameters_of
from ..priors import Prior


def describe_dist(prior: Prior) -> dict[str, Any] | None:
    """With the log density at three points, since PyMC's versions may differ in parameters."""
    if prior.dist is None:
        return None
    points = np.array([prior.centre + share * prior.spread for share in (-0.3, 0, 0.6)])
    if (found := parameters_of(prior.dist, points)) is None:
        raise DataError(
            f"The {prior.family} prior cannot be saved. PyMC's named continuous distributions can, "
            "and so can their truncations. fit.to_netcdf(path) saves the draws alone."
        )
    return found._asdict() | {"points": points, "logp": logp_at(prior.dist, points)}


def rebuild_dist(record: dict[str, Any], shape: tuple[int, ...]) -> Any:
    dist = Parameters(record["family"], record["params"], record["truncated"]).dist(shape)
    if not np.allclose(logp_at(dist, record["points"]), record["logp"]):
        raise DataError(f"this version of PyMC reads the {record['family']} prior differently")
    return dist
