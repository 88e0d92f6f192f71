"""What the samplers need to know of a response's distribution."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.random import Generator

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.intake import Table


class Family(Protocol):
    """A `NamedTuple` of the observed response.

    `value`, `row_values`, `slope` and `augment` are compiled.
    The linear predictor `eta` is (outcome, row). `parameters[k]` is the k-th of the family's own
    parameters, in the order in which the model lists them. `mean`, `draw` and `pointwise` take any
    leading axes on `eta`, against which `parameters[k]` broadcasts. Each row's log likelihood,
    pointwise too, is multiplied by its weight.
    """

    @property
    def is_augmented(self) -> bool:
        """Whether it is an `AugmentedFamily`."""

    @classmethod
    def of(cls, table: Table, weights: Any = None) -> Self:
        """The family of this table's response, which also takes the model's `known` by keyword."""

    def value(self, eta: Array, parameters: Array) -> float:
        """The log likelihood, up to a constant that depends on neither argument."""

    def row_values(self, eta: Array, parameters: Array, out: Array) -> None:
        """Fill (row,) `out` with each row's log likelihood, less any terms that are free of η."""

    def slope(self, eta: Array, parameters: Array, out: Array) -> None:
        """Fill (outcome, row) `out` with the derivative of `value` in η."""

    def curvature(self, eta: Array, parameters: Array) -> Array:
        """Each row's observed or expected information about η, as (outcome, outcome, row)."""

    def pointwise(self, eta: Array, parameters: Array) -> Array:
        """Each row's normalised log likelihood, as (..., row)."""

    def mean(self, eta: Array, parameters: Array) -> Array:
        """The expected response as (..., row), or the chances of classes as (..., row, class)."""

    def draw(self, rng: Generator, eta: Array, parameters: Array) -> Array:
        """A new response for each row, as (..., row)."""


class AugmentedFamily(Family, Protocol):
    def augment(
        self, rng: Generator, eta: Array, parameters: Array, c: int, weights: Array, working: Array
    ) -> None:
        """Draw latent variables under which the likelihood of outcome c is Gaussian in η.

        For each row i, it is then that of working[i] ~ N(η[c, i], 1 / weights[i]).
        """


def per_row(table: Table, values: Array | None) -> Array:
    """A float for each row, which is 1 unless given."""
    return np.ones(len(table.y)) if values is None else np.array(values, float)


def differenced_curvature(family: Family, eta: Array, parameters: Array) -> Array:
    """The observed information of a concave family with one outcome, from its slope."""
    step, slopes = 1e-4, np.empty((2, *eta.shape))
    family.slope(eta - step, parameters, slopes[0])
    family.slope(eta + step, parameters, slopes[1])
    return np.asarray((slopes[:1] - slopes[1:]).clip(min=0) / (2 * step))
