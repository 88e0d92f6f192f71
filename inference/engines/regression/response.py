"""The distribution of a regression's response at given rows, under given draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.models.arrays import Array

from ...chains.kernel import Trace
from ...chains.results import SAMPLE_DIMS
from .assembly import Assembly

OtherTerms = Callable[[Trace], Array | float]


def stacked(posterior: xr.Dataset) -> Trace:
    """Each variable as (draw, ...), with one chain after another."""
    arrays = {str(k): v.values for k, v in posterior.transpose(*SAMPLE_DIMS, ...).items()}
    return {k: v.reshape(v.shape[0] * v.shape[1], *v.shape[2:]) for k, v in arrays.items()}


class Response:
    """y ~ family(η) at coded rows, which `labels` name in errors.

    `family` holds the rows' trials or standard errors, but no response and no weights. So it
    serves for `mean` and `draw`. `others` gives the smooths' and the groups' part of η.
    """

    def __init__(
        self, assembly: Assembly, rows: Array, labels: Any, others: OtherTerms | None = None
    ) -> None:
        self.assembly, self.others = assembly, others
        self.family = assembly.family_at(len(rows), assembly.spec.known_at(rows, labels))
        self.design, self.offset = assembly.columns(rows)

    def arguments(self, draws: Trace) -> tuple[Array, Array]:
        """A family's arguments: η as (draw, outcome, row), and (parameter, draw, 1, 1)."""
        assembly, count = self.assembly, len(next(iter(draws.values())))
        coefficients = assembly.from_draws(draws, (count,)).reshape(count, assembly.outcomes, -1)
        eta = self.offset + np.tensordot(coefficients, self.design.T, 1)
        if self.others is not None:
            eta += self.others(draws)
        return eta, assembly.scales_from(draws, (count,)).reshape(count, -1).T[..., None, None]
