"""The term of a smooth: a penalised spline whose smoothness is learned."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from ...arrays import Array, frozen
from ...formula.formula import Formula
from ...formula.multilevel import FEWEST_KNOTS, Smooth
from ...priors import Prior
from ...transforms import PartlyCentred
from . import splines
from .groups import by_level

_KNOTS, _KNOTS_BY_LEVEL = 20, 12


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """For each outcome, and each level of `by` if there is one:

        sd ~ its prior
        coef[q] ~ Normal(0, sd)
        η[i] += basis(x[i])·coef

    The straight line is among the fixed terms, and sd is the typical size of the departure from
    it. `values` is the basis at the knots, and `X` holds the model's own coded rows. `information`
    is roughly the precision that each row gives η. It sets NUTS's coordinates, not the posterior.
    """

    kind: ClassVar[str] = "smooth"
    written: Smooth
    source: Formula = field(repr=False)
    X: Array = field(repr=False)
    knots: Array
    values: Array = field(repr=False)
    sd: Prior
    information: Array = field(repr=False)

    @property
    def name(self) -> str:
        return self.written.name

    @property
    def formula(self) -> str:
        return self.name

    @property
    def x_name(self) -> str:
        return self.written.x.text

    @property
    def by_name(self) -> str | None:
        return self.written.by_name

    @property
    def period(self) -> float | None:
        return self.written.period

    @property
    def levels(self) -> tuple[Any, ...] | None:
        return self.source.levels_of(self.written.by) if self.written.by else None

    @property
    def size(self) -> int:
        return int(self.values.shape[1])

    @property
    def priors(self) -> tuple[Prior, ...]:
        return (self.sd,)

    def x_at(self, X: Array) -> Array:
        return self.source.values(self.written.x, X)

    def codes_at(self, X: Array) -> Array:
        """(row,): each coded row's position among the levels, or zeros."""
        by = self.written.by
        return (self.source.values(by, X) if by else np.zeros(len(X))).astype(np.int64)

    def basis_at(self, x: Array) -> Array:
        return splines.evaluate(self.knots, self.values, self.period, np.asarray(x, float))

    def basis(self, X: Array) -> Array:
        return self.basis_at(self.x_at(X))

    def declare(self, rows: Array, outcome_dims: tuple[str, ...] = ()) -> Any:
        model, name, dims = pm.modelcontext(None), self.name, outcome_dims
        basis, codes = self.basis(self.X), self.codes_at(self.X)
        # nutpie splits a dim's name at a comma.
        basis_dim, level_dim = (f"{name.replace(',', '')}_{each}" for each in ("basis", "level"))
        model.add_coord(basis_dim, range(self.size))
        count = len(self.levels or [None])
        sums = np.column_stack(
            [np.bincount(codes, self.information * b**2, count) for b in basis.T]
        )
        if self.levels:
            model.add_coord(level_dim, self.levels)
            dims = (*dims, level_dim)
        unit = self.sd.centre[..., None]
        resolution = ((sums if self.levels else sums[0]) + 1e-6 / unit**2) ** -0.5
        coef = pm.Normal(
            f"{name}_coef",
            sigma=self.sd.declare(f"{name}_sd", dims)[..., None],
            shape=resolution.shape,
            dims=(*dims, basis_dim),
            default_transform=PartlyCentred(unit, resolution),
        )
        design = pm.Data(f"{name}_design", basis, dims=("obs", basis_dim))
        if not self.levels:
            return design @ coef.T
        return by_level(coef, pm.Data(f"{name}_code", codes, dims="obs"), design)

    def describe(self) -> list[str]:
        name, kind = self.name, "periodic" if self.period else "natural"
        each = f", for each of {len(self.levels)} levels" if self.levels else ""
        return [
            self.sd.describe(f"{name}_sd"),
            f"{name}_coef ~ Normal(mu=0, sigma={name}_sd){each}",
            f"{name} = basis·{name}_coef, a {kind} cubic spline on {len(self.knots)} knots",
        ]


def sd_shape(smooth: Smooth, formula: Formula, outcomes: tuple[int, ...]) -> tuple[int, ...]:
    return (*outcomes, len(formula.levels_of(smooth.by))) if smooth.by else outcomes


def knots_for(smooth: Smooth, x: Array) -> Array:
    """Refuse an x that has too few different values to show a curve."""
    points, text = splines.distinct_points(x, smooth.period), smooth.x.text
    if len(points) == 1 and smooth.period and np.ptp(x):
        raise smooth.place.error(
            f"All values of {text} coincide modulo the period {smooth.period:.12g}. Give the "
            f"period in the units of {text}. Dates are in days."
        )
    if len(points) < FEWEST_KNOTS:
        raise smooth.place.error(
            f"A smooth needs at least {FEWEST_KNOTS} different values, and {text} has "
            f"{len(points)}{' within a period' * bool(smooth.period)}. Use it as a plain term, or "
            "in C()."
        )
    count = min(smooth.k or (_KNOTS_BY_LEVEL if smooth.by else _KNOTS), len(points))
    return frozen(splines.knots_among(points, count, smooth.period))
