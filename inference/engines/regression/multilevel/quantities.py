"""Which of a multilevel fit's variables are checked, and which a summary shows."""

import numpy as np
import xarray as xr

from ....chains.results import SAMPLE_DIMS


def distinct(draws: xr.Dataset) -> xr.Dataset:
    """Each correlation once, and none that is fixed. Scales about an origin repeat the others."""
    draws = draws.drop_vars([name for name in draws.data_vars if str(name).endswith("_centred")])
    for name in (str(name) for name in draws.data_vars if str(name).endswith("_corr")):
        matrix, dim = draws[name].transpose(*SAMPLE_DIMS, ...), f"{name[:-5]}_pair"
        terms, (rows, columns) = (
            matrix[matrix.dims[-1]].values,
            np.triu_indices(matrix.shape[-1], 1),
        )
        values = matrix.values[..., rows, columns]
        is_free = values.reshape(-1, len(rows)).any(axis=0)
        pairs = [
            f"{terms[a]}, {terms[b]}" for a, b in zip(rows[is_free], columns[is_free], strict=True)
        ]
        draws = draws.assign({name: ((*matrix.dims[:-2], dim), values[..., is_free])})
        draws = draws.assign_coords({dim: pairs})
    return draws


def without_effects(draws: xr.Dataset) -> xr.Dataset:
    """Less the groups' effects and the smooths' coefficients, unless nothing else is learned."""
    names = [name for name in draws.data_vars if not str(name).endswith(("_effect", "_coef"))]
    return draws[names] if names else draws
