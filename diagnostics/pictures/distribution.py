"""The picture of a random distribution."""

from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.inference.fits.prediction import predict

from ..figures import one_axes
from .parts import BLUE, INK, draw_curve
from .scene import Scene

_DRAWS_SHOWN = 8


def draw_distribution(target: Any, scene: Scene) -> None:
    ax, draws = one_axes(target), scene.thinned(2000)
    atoms, weights = draws["atoms"].values, draws["weights"].values
    ends = np.quantile(atoms, [0.003, 0.997], weights=weights, method="inverted_cdf")
    pad = 0.03 * (np.ptp(ends) or 1)
    grid = np.linspace(ends[0] - pad, ends[1] + pad, 500)
    has_data = scene.table is not None
    x = scene.in_units(0, grid) if has_data else grid
    fit = xr.DataTree.from_dict({"posterior": draws})
    cdf = predict(scene.model, fit, x, random_seed=0)["cdf"]
    scene.note(
        f"The dark line is the mean, in its {scene.level} band. Thin lines are single draws."
    )
    ax.step(x, cdf[0, :_DRAWS_SHOWN].T, color=BLUE, alpha=0.6, linewidth=0.7)
    draw_curve(ax, scene, x, cdf, INK, use_mean=True)
    ax.set(xlabel=scene.columns[0].name if has_data else "value", ylabel="cumulative probability")
