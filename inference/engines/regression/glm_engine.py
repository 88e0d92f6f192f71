"""The engine of `glm`, which adds group terms and smooths to what any regression has."""

from collections.abc import Iterable
from functools import cached_property, reduce
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.glm.spec import GLMSpec
from bayeszoo.models.regression.spec import Regression

from ...chains.kernel import Kernel, Trace
from ...errors import Finding
from ..pointwise import effective_draws
from .assembly import Assembly
from .engine import RegressionEngine
from .glm_checks import glm_findings
from .multilevel import quantities
from .multilevel.checks import multilevel_findings
from .multilevel.layout import Layout, fixed_part
from .multilevel.prediction import VaryingPart
from .multilevel.starts import multilevel_kernel
from .response import Response

_ENOUGH_DRAWS, _MORE_EFFECTS = 400, 32


class GLMEngine(RegressionEngine):
    """Its `assembly` is that of the fixed part alone."""

    spec: GLMSpec

    @cached_property
    def assembly(self) -> Assembly:
        return Assembly(fixed_part(self.spec))

    def kernel(self, method: str, rng: Generator) -> Kernel[Any]:
        if not self.spec.is_multilevel:
            return super().kernel(method, rng)
        return multilevel_kernel(Layout(self.spec, self.assembly), rng)

    def prior_findings(self, posterior: xr.Dataset) -> Iterable[Finding]:
        check = multilevel_findings if self.spec.is_multilevel else glm_findings
        return check(self.spec, self.assembly, posterior)

    def response(self, rows: Array, labels: Any, rng: Generator, groups: bool = True) -> Response:
        return Response(self.assembly, rows, labels, VaryingPart(self.spec, rows, groups, rng))

    def predict(
        self, posterior: xr.Dataset, X: Any, rng: Generator, groups: bool = True
    ) -> xr.Dataset:
        if not isinstance(groups, bool):
            raise TypeError(
                "groups must be True or False. The rows' groups are read from their own columns."
            )
        rows, labels = self.spec.rows_to_predict(X, groups)
        return self._predict_at(posterior, self.response(rows, labels, rng, groups), labels, rng)

    def _score(self, draws: Trace, whole: Regression, rows: Array, rng: Generator) -> Array:
        """A new group's effect is drawn from its population.

        Where groups differ far more than their rows do, few such draws come near a row. Its
        likelihood is then averaged over several effects for each draw.
        """
        score, X = super()._score, whole.table.X[rows]
        logs, is_new = score(draws, whole, rows, rng), np.zeros(len(rows), bool)
        for group in self.spec.groups if whole is not self.spec else ():
            is_new |= group.codes_at(X) >= len(group.levels)
        if is_new.any() and (is_rough := is_new & (effective_draws(logs) < _ENOUGH_DRAWS)).any():
            more = (score(draws, whole, rows[is_rough], rng) for _ in range(_MORE_EFFECTS))
            logs[:, is_rough] = reduce(np.logaddexp, more) - np.log(_MORE_EFFECTS)
        return logs

    @classmethod
    def identified(cls, draws: xr.Dataset, fit: xr.DataTree) -> xr.Dataset:
        return quantities.distinct(draws)

    @classmethod
    def reported(cls, draws: xr.Dataset, fit: xr.DataTree) -> xr.Dataset:
        return quantities.without_effects(quantities.distinct(draws))
