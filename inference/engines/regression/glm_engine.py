"""The engine of `glm`, which adds group terms and smooths to what any regression has."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import xarray as xr
from numpy.random import Generator

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.glm.spec import GLMSpec

from ...chains.kernel import Kernel
from ...errors import Finding
from .assembly import Assembly
from .engine import RegressionEngine
from .glm_checks import glm_findings
from .multilevel import quantities
from .multilevel.checks import multilevel_findings
from .multilevel.layout import Layout, fixed_part
from .multilevel.prediction import VaryingPart
from .multilevel.starts import multilevel_kernel
from .response import Response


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

    @classmethod
    def identified(cls, draws: xr.Dataset, fit: xr.DataTree) -> xr.Dataset:
        return quantities.distinct(draws)

    @classmethod
    def reported(cls, draws: xr.Dataset, fit: xr.DataTree) -> xr.Dataset:
        return quantities.without_effects(quantities.distinct(draws))
