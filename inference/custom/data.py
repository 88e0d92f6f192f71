"""What a user's sampler needs to know of a model: its data, and the variables to return."""

import json

import numpy as np
import pymc as pm
from pymc.backends.arviz import find_constants, find_observations

from bayeszoo.models import Array

FREE_VARIABLES = "free_variables"


def free_variables(model: pm.Model) -> dict[str, float | int | str]:
    """An attribute for a fit, by which `bz.compare` tells the free variables from the rest."""
    return {FREE_VARIABLES: json.dumps([rv.name for rv in model.free_RVs])}


def model_data(model: pm.Model) -> dict[str, Array]:
    """Read-only copies of a model's observations and `pm.Data`, by the variables' names.

    A sampler that takes its data from here sees each new data set that `sbc` simulates.
    """
    found = find_constants(model) | find_observations(model)
    arrays = {name: np.array(values) for name, values in found.items()}
    for array in arrays.values():
        array.setflags(write=False)
    return arrays
