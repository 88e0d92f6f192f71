"""The linear predictor, intercept + X·beta, and its priors: what all regressions share."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..arrays import Array, frozen
from ..bases import Basis, Expansion
from ..data.intake import Table, refuse_overflow
from ..errors import DataError, warn_about_data
from ..priors import Prior, PriorLike, in_feature_order, make_prior, read_prior, show_numbers
from ..transforms import AboutPriorMean, Rescale
from .row_blocks import MOST_COPIED, gram_root, row_blocks

# The default priors' width, in units of the response for one sd of a predictor given the others.
DEFAULT_WIDTH = 2.5
# Below this share of the largest, a singular value is taken for an exact dependence.
_NEGLIGIBLE = 1e-11
# Fewer residual degrees of freedom say too little about a column's spread given the others.
_LEAST_SPARE_ROWS = 3
DEPENDENT_UNDER_FLAT = (
    "Some features are constant, repeated or combinations of others, or there are more features "
    "than rows. A flat prior on beta then gives no posterior: use a proper one, or leave the "
    "redundant features out."
)


def categories_for(intercept: PriorLike) -> Literal["reference", "first_in_full"]:
    """Only a learned intercept can stand in for a category's reference level."""
    return "first_in_full" if isinstance(intercept, Real) and intercept is not True else "reference"


def no_variation(table: Table) -> DataError:
    """The error for a response that has no spread."""
    cause = "There is only one row" if len(table.y) == 1 else f"{table.target_name!r} is constant"
    return DataError(f"{cause}, so there is no variation to fit or to scale priors by.")


def warn_of_constant(features: list[str]) -> None:
    warn_about_data(
        f"Feature {', '.join(map(repr, features[:5]))} is constant, so the data say nothing about "
        "its coefficient."
    )


class Collinearity(NamedTuple):
    """The dependence among a design's columns.

    `inflation[j]` is column j's sd over the sd of its residual on the other columns: the root of
    its variance inflation factor, corrected for the degrees of freedom. Exact dependences, the
    rows of `null`, do not count towards it, since no width of prior lets data resolve those.
    """

    rank: int
    null: Array
    inflation: Array


class Term(Protocol):
    """One summand of the linear predictor."""

    kind: ClassVar[str]
    """The name under which inference finds its own statement of this term."""

    @property
    def formula(self) -> str:
        """How it is written in the sum."""

    @property
    def priors(self) -> tuple[Prior, ...]:
        """The priors of its coefficients."""

    def declare(self, rows: Array, outcome_dims: tuple[str, ...] = ()) -> Any:
        """Declare its data and coefficients, and return its (obs, ...) part of the predictor."""

    def describe(self) -> list[str]:
        """Its lines of the generative process."""


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """The fixed term: a dense design matrix, and the priors of its coefficients.

    When `is_centred`, the intercept's prior is on intercept + x_mean·beta, the predictor at a
    typical row. The default is of that kind, so it does not depend on where the origin lies. In
    linear regression `x_mean` is the average row; in logistic regression far rows count less.
    `weights` say how many rows each stands for, in these averages as in the likelihood.
    """

    kind: ClassVar[str] = "fixed"
    formula: ClassVar[str] = "intercept + X·beta"
    expansion: Expansion
    design: Array
    x_mean: Array
    x_scale: Array
    y_scale: float
    intercept: Prior
    is_centred: bool
    beta: Prior
    weights: Array | None = None

    @classmethod
    def build(
        cls,
        table: Table,
        basis: Basis | Expansion | None,
        intercept: PriorLike,
        beta: PriorLike,
        *,
        y_mean: float = 0.0,
        y_scale: float = 1.0,
        outcomes: tuple[int, ...] = (),
        weights: Array | None = None,
    ) -> Self:
        """Resolve the priors. `outcomes` is the shape of the intercept."""
        expansion = Expansion.learn(table, basis)
        design = np.asarray(expansion(table.X))
        # Variation that is only rounding error would be standardised into a predictor.
        constant = np.ptp(design, axis=0) <= 8 * np.finfo(float).eps * np.abs(design[0])
        design = np.where(constant, design[0], design) if constant.any() else design.view()
        design.setflags(write=False)
        is_centred = intercept is None or intercept is True
        if is_centred:
            level = make_prior("Normal", outcomes, mu=y_mean, sigma=DEFAULT_WIDTH * y_scale)
        else:
            level = read_prior(0.0 if intercept is False else intercept, "intercept", outcomes)

        share = np.ones(len(design)) if weights is None else weights
        share, x_mean = share / share.sum(), np.zeros(design.shape[1])
        if not level.is_fixed:
            x_mean = design[0] + sum(
                share[i] @ (design[i] - design[0]) for i in row_blocks(len(share))
            )
        x_scale = np.sqrt(sum(share[i] @ (design[i] - x_mean) ** 2 for i in row_blocks(len(share))))
        refuse_overflow(x_scale, expansion.features)
        x_scale = np.where(x_scale > 0, x_scale, np.where(x_mean != 0, np.abs(x_mean), 1.0))

        shape = (*outcomes, design.shape[1])
        if not design.shape[1]:
            slopes = make_prior("Fixed", shape, value=0.0)
        elif beta is None:
            slopes = make_prior("Normal", shape, mu=0.0, sigma=DEFAULT_WIDTH * y_scale / x_scale)
        else:
            slopes = read_prior(in_feature_order(beta, "beta", expansion.features), "beta", shape)
        spreads = frozen(x_mean), frozen(x_scale), y_scale
        predictor = cls(expansion, design, *spreads, level, is_centred, slopes, weights)
        if slopes.is_fixed:
            return predictor
        root = predictor.root(share, x_mean)
        found = predictor.collinearity(root)
        predictor._check_columns(found, root)
        if beta is not None:
            return predictor
        # A least-squares slope is at most sd(y) over its column's sd given the other columns.
        widths = slopes.spread * found.inflation
        return replace(predictor, beta=make_prior("Normal", shape, mu=0.0, sigma=widths))

    @property
    def priors(self) -> tuple[Prior, ...]:
        return self.intercept, self.beta

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.design)) if self.weights is None else self.weights

    @property
    def free_rows(self) -> float:
        """The degrees of freedom that the intercept leaves."""
        rows = len(self.design) if self.weights is None else float(self.weights.sum())
        return rows - (not self.intercept.is_fixed)

    @property
    def standardised(self) -> Array:
        return np.asarray((self.design - self.x_mean) / self.x_scale)

    def root(self, weights: Array, origin: Array, *more: Array) -> Array:
        """R such that RᵀR = Σ_i weights[i] z zᵀ, where z is (row i − origin) / x_scale.

        Any `more` columns are appended to z.
        """

        def block(i: slice) -> Array:
            Z = np.column_stack([(self.design[i] - origin) / self.x_scale, *(c[i] for c in more)])
            return np.asarray(np.sqrt(weights[i, None]) * Z)

        return gram_root(map(block, row_blocks(len(weights))))

    def collinearity(self, Z: Array) -> Collinearity:
        """That of the standardised design `Z`, or of its `root`."""
        rows, features = self.free_rows, Z.shape[1]
        if features > min(rows, len(Z)):
            return Collinearity(0, np.empty((0, features)), np.ones(features))
        root = np.linalg.qr(Z, "r")
        sizes = np.linalg.norm(root, axis=0)
        _, gain, right = np.linalg.svd(root / np.where(sizes > 0, sizes, 1.0))
        # A standardised value's rounding error is large if its column is far from its origin.
        is_varying = np.ptp(self.design, axis=0) > 0
        rounding = np.finfo(float).eps * np.max(np.abs(self.x_mean) / self.x_scale * is_varying)
        kept = gain > max(_NEGLIGIBLE, 30 * rounding) * gain[0]
        spare = rows - int(kept.sum()) + 1
        factors = np.sum((right[kept] / gain[kept, None]) ** 2, axis=0) * spare / rows
        inflation = np.sqrt(np.maximum(factors * (spare >= _LEAST_SPARE_ROWS), 1.0))
        return Collinearity(int(kept.sum()), right[~kept], inflation)

    def _check_columns(self, found: Collinearity, root: Array) -> None:
        names = self.expansion.features
        if found.rank == len(names):
            return
        if self.beta.is_improper:
            raise DataError(DEPENDENT_UNDER_FLAT)
        constant = [name for name, z in zip(names, root.T, strict=True) if not z.any()]
        if constant:
            warn_of_constant(constant)
        elif found.rank and not any(self.expansion.bases):
            null = np.abs(found.null[-1])
            involved = [repr(name) for name, part in zip(names, null, strict=True) if part > 1e-6]
            warn_about_data(
                f"Features {', '.join(involved[:8])} are duplicates or exact combinations of one "
                "another, so only the prior tells their coefficients apart."
            )

    def declare(self, rows: Array, outcome_dims: tuple[str, ...] = (), beta: Any = None) -> Any:
        """Declare the data and coefficients, and return the (obs, ...) predictor.

        `beta` is a function that declares the slopes in place of their own prior.
        """
        model = pm.modelcontext(None)
        model.add_coord("obs", rows)
        fitted, shift = pt.zeros((model.dim_lengths["obs"], *self.intercept.centre.shape)), 0.0
        if self.design.shape[1]:
            model.add_coord("feature", self.expansion.features)
            # pm.Data would copy the design, so it is given a row and then set.
            X = pm.Data("X", self.design[:1], dims=("obs", "feature"))
            X.set_value(self.design, borrow=self.design.size > MOST_COPIED)
            slopes = beta() if beta else self.declare_slopes(self.beta, outcome_dims)
            fitted, shift = pt.dot(X, slopes.T), pt.dot(slopes, self.x_mean)
        if self.is_centred and not self.intercept.is_fixed:
            level = pm.Normal(
                "intercept",
                mu=self.intercept.centre - shift,
                sigma=self.intercept.spread,
                dims=outcome_dims or None,
                default_transform=AboutPriorMean(self.y_scale),
            )
        else:
            unit = np.minimum(self.y_scale, self.intercept.spread)
            level = self.intercept.declare("intercept", outcome_dims, Rescale(unit))
        return level + fitted

    def declare_slopes(self, prior: Prior, outcome_dims: tuple[str, ...]) -> Any:
        unit = np.minimum(self.y_scale / self.x_scale, prior.spread)
        return prior.declare("beta", (*outcome_dims, "feature"), Rescale(unit))

    def describe(self) -> list[str]:
        """The slopes are left to the coefficient prior."""
        return [self.describe_intercept()]

    def describe_intercept(self) -> str:
        if not self.is_centred or not self.x_mean.size:
            return self.intercept.describe("intercept")
        mean, sd = show_numbers(self.intercept.centre), show_numbers(self.intercept.spread)
        return f"intercept ~ Normal(mu={mean} - {self.describe_origin()}·beta, sigma={sd})"

    def describe_origin(self) -> str:
        mean = self.row_weights @ self.design / self.row_weights.sum()
        is_mean = np.allclose((mean - self.x_mean) / self.x_scale, 0, atol=1e-3)
        return "mean(X)" if is_mean else show_numbers(self.x_mean)
