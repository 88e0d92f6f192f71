"""The table of parts, and a regression's posterior as the samplers assemble it from them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.models.arrays import Array
from bayeszoo.models.regression.families.ordinal import Ordinal
from bayeszoo.models.regression.row_blocks import MOST_COPIED, gram_root, row_blocks
from bayeszoo.models.regression.spec import Regression

from ...chains.kernel import Draws, Trace
from ...numerics.scalar_priors import PriorTable
from .coefficient_priors import CoefficientPrior, IndependentPrior, LassoPrior, RidgePrior
from .families.base import Family
from .families.binomial import BinomialFamily
from .families.categorical import CategoricalFamily
from .families.counts import NegativeBinomialFamily, PoissonFamily
from .families.gamma import GammaFamily
from .families.gaussian import GaussianFamily
from .families.ordinal import OrdinalFamily
from .families.student_t import StudentTFamily
from .scales import Scales
from .sparse.horseshoe import HorseshoePrior
from .sparse.spike_slab import SpikeSlabPrior
from .terms import FixedTerm, OffsetTerm, Term

# Each part of a model, by its `kind`, and the statement of it that the samplers use.
PARTS: dict[str, Any] = {
    "fixed": FixedTerm,
    "offset": OffsetTerm,
    "gaussian": GaussianFamily,
    "student_t": StudentTFamily,
    "binomial": BinomialFamily,
    "poisson": PoissonFamily,
    "negative_binomial": NegativeBinomialFamily,
    "gamma": GammaFamily,
    "ordinal": OrdinalFamily,
    "categorical": CategoricalFamily,
    "independent": IndependentPrior,
    "ridge": RidgePrior,
    "lasso": LassoPrior,
    "horseshoe": HorseshoePrior,
    "spike_slab": SpikeSlabPrior,
}
# Few enough that the predictors of several points at once stay in the processor's cache.
_MOST_ROWS_A_BLOCK = 5120


class Likelihood(NamedTuple):
    """The family at η = offset + coefficients·designᵀ, which is (outcome, row)."""

    family: Family
    design: Array
    offset: Array


class RegressionState(NamedTuple):
    """A chain's coefficients, flat in the order (outcome, coefficient), and its scales.

    `local` holds the local scale of each slope.
    """

    x: Array
    scales: Array
    local: Array


def family_of(spec: Regression, rows: slice | Array, *, weighted: bool = True) -> Family:
    """The family of some of the model's own rows, with their response."""
    weights = spec.predictor.weights if weighted else None
    known = spec.likelihood.known | ({} if weights is None else {"weights": weights})
    known = {key: v[rows] if isinstance(v, np.ndarray) else v for key, v in known.items()}
    kind: type[Family] = PARTS[spec.likelihood.kind]
    return kind.of(spec.table.with_target(spec.table.y[rows]), **known)


class Assembly:
    """The parts of one model. Its coefficients are those of all the terms, side by side."""

    def __init__(self, spec: Regression) -> None:
        self.spec, self.scales = spec, Scales(spec)
        self.terms: list[Term] = [PARTS[term.kind](term, spec) for term in spec.terms]
        self.family: Family = family_of(spec, slice(None))
        self.prior: CoefficientPrior = PARTS[spec.coefficient_prior.kind]()
        assert isinstance(self.terms[0], FixedTerm)
        self.fixed, self.outcomes = self.terms[0], spec.predictor.intercept.centre.size

    def family_at(self, rows: int, known: Mapping[str, Array]) -> Any:
        """The family of so many new rows, which serves for their `mean` and `draw` alone."""
        table, given = self.spec.table, self.spec.likelihood
        return PARTS[given.kind].of(table.with_target(np.ones(rows)), **{**given.known, **known})

    @cached_property
    def _tables(self) -> list[PriorTable]:
        return [PriorTable(prior) for term in self.terms for prior in term.priors]

    @property
    def priors(self) -> Array:
        """(outcome, coefficient) records, before the coefficient prior scales the slopes'."""
        return np.hstack([table.rows.reshape(self.outcomes, -1) for table in self._tables])

    @property
    def is_ordered(self) -> bool:
        """Whether the family's parameters are cutpoints."""
        return self.spec.likelihood.location is not None

    @property
    def has_joint_density(self) -> bool:
        """Whether one mode of the coefficients alone falls short: scales vary, or modes abound."""
        return bool(self.scales.learned) or isinstance(self.family, StudentTFamily)

    @property
    def is_one_term(self) -> bool:
        """Whether all the coefficients are the fixed term's."""
        return not any(term.priors for term in self.terms[1:])

    @property
    def has_gaussian_priors(self) -> bool:
        """Given the scales."""
        return all(prior.is_gaussian for term in self.terms for prior in term.priors)

    def columns(self, X: Array | slice | None = None) -> tuple[Array, Array]:
        """The design and the offset, at the rows X, or at some or all of the model's own."""
        if X is not None:
            designs, offsets = zip(*(term.columns(X) for term in self.terms), strict=True)
            return np.ascontiguousarray(np.hstack(designs)), np.asarray(sum(offsets))
        rows = len(self.spec.table.y)
        design, offset = np.empty((rows, self.priors.shape[1])), np.empty((self.outcomes, rows))
        for part in row_blocks(rows):
            design[part], offset[:, part] = self.columns(part)
        return design, offset

    @cached_property
    def likelihood(self) -> Likelihood:
        """A Gaussian's rows are rotated into one more than there are coefficients."""
        if not isinstance(family := self.family, GaussianFamily):
            return Likelihood(family, *self.columns())

        def block(part: slice) -> Array:
            design, offset = self.columns(part)
            joined = np.column_stack([design, family.y[part] - offset[0]])
            return np.asarray(np.sqrt(family.precision[part, None]) * joined)

        joined = gram_root(map(block, row_blocks(len(family.y))))
        reduced = GaussianFamily(joined[:, -1].copy(), family.rows, *np.ones((2, len(joined))))
        return Likelihood(reduced, joined[:, :-1].copy(), np.zeros((1, len(joined))))

    @cached_property
    def _families(self) -> list[tuple[slice, Family]]:
        rows = len(self.spec.table.y)
        parts = row_blocks(rows, -(-rows // -(-rows // _MOST_ROWS_A_BLOCK)))
        return [(part, family_of(self.spec, part)) for part in parts]

    def blocks(self) -> Iterator[Likelihood]:
        """The likelihood as a product over runs of rows. A large design is made afresh for each."""
        rows = len(self.spec.table.y)
        if rows <= _MOST_ROWS_A_BLOCK or isinstance(self.family, GaussianFamily):
            yield self.likelihood
        elif self.spec.predictor.design.size > MOST_COPIED:
            yield from (Likelihood(family, *self.columns(i)) for i, family in self._families)
        else:
            _, design, offset = self.likelihood
            yield from (Likelihood(f, design[i], offset[:, i].copy()) for i, f in self._families)

    @cached_property
    def level(self) -> float:
        """A value of η at which the likelihood is not absurd."""
        return self.spec.likelihood.level(self.spec.table)

    def level_at(self, block: Likelihood) -> Array:
        return np.full(block.offset.shape, self.level)

    @cached_property
    def root(self) -> Array:
        """A few rows that stand for all of [design, level − offsetᵀ] in least squares."""
        return gram_root(np.hstack([b.design, self.level - b.offset.T]) for b in self.blocks())

    def guess_scales(self) -> Array:
        """Their priors' centres, or for a Gaussian's sigma the noise that least squares leaves."""
        scales = self.scales.centre.copy()
        if isinstance(self.family, GaussianFamily) and "sigma" in self.scales.learned:
            family, design, _ = self.likelihood
            assert isinstance(family, GaussianFamily)
            spare, spread = family.rows - design.shape[1], self.spec.predictor.y_scale
            is_reduced = len(design) > design.shape[1] and spare > 0
            scales[0] = max(
                abs(family.y[-1]) / np.sqrt(spare) if is_reduced else spread, 1e-12 * spread
            )
        if isinstance(given := self.spec.likelihood, Ordinal):
            scales[:-1] = given.increasing_cutpoints
        return scales

    def precision_factors(self, scales: Array) -> Array:
        """(outcome, coefficient) multiples of the records' precisions, when local scales are 1."""
        factors = np.ones(self.priors.shape)
        if self.spec.coefficient_prior.scales:
            noise, shared = scales[self.scales.noise], scales[self.scales.first_shared :]
            factors[:, self.fixed.slopes] = self.prior.precision(noise, shared, 1.0)
        return factors

    def to_draws(self, values: Array) -> Trace:
        """The model's variables, from (..., outcome, coefficient) values."""
        sizes = [sum(prior.centre.size for prior in term.priors) for term in self.terms]
        parts = np.split(values, np.cumsum(sizes[:-1], dtype=int) // self.outcomes, axis=-1)
        named = (term.to_draws(part) for term, part in zip(self.terms, parts, strict=True))
        return {name: array for draws in named for name, array in draws.items()}

    def from_draws(self, draws: Mapping[str, Any], lead: tuple[int, ...] = ()) -> Array:
        return np.concatenate([term.from_draws(draws, lead) for term in self.terms], axis=-1)

    def state(self, x: Array, scales: Array) -> RegressionState:
        """A sweep begins by drawing the local scales afresh, so any values of those serve."""
        return RegressionState(x.ravel(), scales, np.ones(self.priors[:, self.fixed.slopes].size))

    def state_at(self, values: Mapping[str, Any]) -> RegressionState:
        """The state in which the model's variables have these values."""
        return self.state(self.from_draws(values), self.scales_from(values))

    def scales_from(self, draws: Mapping[str, Any], lead: tuple[int, ...] = ()) -> Array:
        """The (..., slot) scales that go with `from_draws`."""
        return self.scales.from_draws({**draws, **self._shifted(draws, -1)}, lead)

    def named(self, values: Array, scales: Array) -> Trace:
        """All of the model's variables, from (..., outcome, coefficient) and (..., slot) values."""
        draws = self.to_draws(values) | self.scales.to_draws(scales)
        return draws | self._shifted(draws, 1)

    def _shifted(self, draws: Mapping[str, Any], sign: int) -> Trace:
        """The samplers measure η from the origin, and so a family's location too."""
        name = self.spec.likelihood.location
        if name is None or name not in draws or "beta" not in draws:
            return {}
        return {name: draws[name] + sign * (draws["beta"] @ self.fixed.origin)[..., None]}

    def finished(self, x: Array, scales: Array) -> Draws:
        """All of the model's variables, from the (chain, draw, ...) parts of the states."""
        return Draws(self.named(x.reshape(*x.shape[:2], self.outcomes, -1), scales))
