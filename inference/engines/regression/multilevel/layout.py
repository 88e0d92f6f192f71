"""Where the samplers keep a multilevel model's coefficients and scales, and their names."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeszoo.models.arrays import Array
from bayeszoo.models.priors import make_prior
from bayeszoo.models.regression.glm.spec import GLMSpec
from bayeszoo.models.regression.multilevel.groups import GroupTerm

from ....chains.kernel import Trace
from ....numerics.scalar_priors import FIXED, PriorTable
from ..assembly import Assembly
from .covariances import EFFECTS, ScalePriors, correlation_factor, partial_correlations


def fixed_part(spec: GLMSpec) -> GLMSpec:
    """The model without its group terms and smooths."""
    return replace(spec, other_terms=tuple(t for t in spec.other_terms if t.kind == "offset"))


def _concentrations(group: GroupTerm) -> Array:
    """Of each partial correlation's Beta prior, by rows. It is zero between independent terms."""
    blocks, (rows, columns) = np.array(group.blocks), np.tril_indices(len(group.terms), -1)
    later = np.array([np.sum(blocks[j + 1 :] == blocks[j]) for j in columns])
    return np.where(blocks[rows] == blocks[columns], group.eta + (later - 1) / 2, 0.0)


class Layout:
    """Each outcome has a vector of coefficients, and all share one vector of scales.

    The coefficients are the `fixed` ones, the smooths' up to `columns`, and then each factor's
    effects, measured from its origin. The scales are those of the `plain` model, and then each
    outcome's sds and partial correlations. `sets` is (outcome, set): the smooths, a level of `by`
    at a time, and then the factors.

    Learned cutpoints are measured from the middle one. Its negative is then the first coefficient,
    and does the work of an intercept.
    """

    def __init__(self, spec: GLMSpec, plain: Assembly) -> None:
        self.spec, self.plain, self.outcomes = spec, plain, plain.outcomes
        self.shape = spec.predictor.intercept.centre.shape
        self.cutpoints = len(plain.scales.free) * plain.is_ordered
        self.fixed = plain.priors.shape[1] + bool(self.cutpoints)
        sizes = [(s.size, 1, False) for s in spec.smooths for _ in s.levels or [None]]
        self.curves = len(sizes)
        sizes += [(len(g.levels), len(g.terms), g.is_correlated) for g in spec.groups]
        self.sets = np.zeros((self.outcomes, len(sizes)), EFFECTS)
        start, slot = self.fixed, len(plain.scales.centre)
        for k, (levels, terms, is_correlated) in enumerate(sizes):
            for c in range(self.outcomes):
                self.sets[c, k] = (start, levels, terms, slot, -1, 0)
                self.sets[c, k]["correlation"] = slot + terms if is_correlated else -1
                slot += terms + is_correlated * terms * (terms - 1) // 2
            start += levels * terms
        self.size, self.slots = start, slot
        self.columns = self.fixed + int(self.sets["levels"][0, : self.curves].sum())

    def _smooths(self) -> Iterator[tuple[Any, Array, slice]]:
        """Each smooth, its sds' slots in their shape, and its span of the coefficients."""
        first = 0
        for smooth in self.spec.smooths:
            sets = self.sets[:, first : (first := first + len(smooth.levels or [None]))]
            start = sets["start"][0, 0]
            span = slice(start, start + sets["levels"][0].sum())
            yield smooth, sets["sd"].reshape(smooth.sd.centre.shape), span

    def _groups(self) -> Iterator[tuple[GroupTerm, Array, Array, slice]]:
        """Each factor, the slots of its sds and its partial correlations, and its span."""
        for group, sets in zip(self.spec.groups, self.sets.T[self.curves :], strict=True):
            terms, start = len(group.terms), sets["start"][0]
            first = sets["sd"].reshape(*self.shape, 1)
            pairs = terms + np.arange(group.is_correlated * terms * (terms - 1) // 2)
            span = slice(start, start + terms * len(group.levels))
            yield group, first + np.arange(terms), first + pairs, span

    @cached_property
    def _table(self) -> tuple[PriorTable, Array]:
        """The sds' priors, and their slots."""
        pairs = [(smooth.sd, slots) for smooth, slots, _ in self._smooths()]
        for group, slots, _, _ in self._groups():
            pairs += [(sd, slots[..., k]) for k, sd in enumerate(group.sds)]
        priors, slots = zip(*pairs, strict=True)
        return PriorTable(*priors), np.concatenate([np.ravel(each) for each in slots])

    def __getstate__(self) -> dict[str, Any]:
        """Records may point to callbacks of this process, so another makes them afresh."""
        return {name: value for name, value in vars(self).items() if name != "scale_priors"}

    @cached_property
    def scale_priors(self) -> ScalePriors:
        (table, slots), own = self._table, self.plain.scales.table.rows
        records, concentration = np.zeros(self.slots, own.dtype), np.zeros(self.slots)
        records[: len(own)], records[slots] = own, table.rows
        for group, _, pairs, _ in self._groups():
            concentration[pairs] = _concentrations(group) if group.is_correlated else 0.0
        is_free = (records["form"] != FIXED) | (concentration > 0)
        is_positive = (records["form"] != FIXED) & (records["lower"] >= 0)
        is_positive[: self.cutpoints] = False
        is_free[self.cutpoints // 2] &= not self.cutpoints
        return ScalePriors(
            records, np.flatnonzero(is_free), is_positive, concentration, self.cutpoints
        )

    def fixed_records(self) -> Array:
        """(outcome, fixed) priors. The cutpoints' prior stands in for that of their intercept."""
        if not self.cutpoints:
            return self.plain.priors
        level, own = PriorTable(make_prior("Flat")).rows, self.plain.scales.table.rows
        level["centre"] = -own["centre"][self.cutpoints // 2]
        level["spread"] = np.sum(own["spread"][: self.cutpoints] ** -2) ** -0.5
        return np.hstack([level[None], self.plain.priors])

    def unbounded(self, scales: Array) -> Array:
        """The position of (..., slot) scales. A fixed slot keeps its value."""
        priors, position = self.scale_priors, scales.copy()
        position[..., priors.is_positive] = np.log(scales[..., priors.is_positive])
        pairs = priors.concentration > 0
        position[..., pairs] = np.arctanh(scales[..., pairs])
        return position

    def bounded(self, position: Array) -> Array:
        """The inverse of `unbounded`."""
        priors, scales = self.scale_priors, position.copy()
        scales[..., priors.is_positive] = np.exp(position[..., priors.is_positive])
        pairs = priors.concentration > 0
        scales[..., pairs] = np.tanh(position[..., pairs])
        return scales

    def shift_intercepts(self, effects: Array, sign: int) -> None:
        """Measure (..., outcome, effect) effects from zero (−1) or their origins (1), in place."""
        for group, _, _, span in self._groups():
            if group.is_centred:
                own = self._of_group(effects, group, span)
                own[..., 0] += sign * own @ group.origin

    def _of_group(self, effects: Array, group: GroupTerm, span: slice) -> Array:
        """A (..., [outcome], level, term) view."""
        own = effects[..., span.start - self.columns : span.stop - self.columns]
        return own.reshape(*own.shape[:-2], *self.shape, len(group.terms), -1).swapaxes(-1, -2)

    def named(self, scales: Array, columns: Array, effects: Array) -> Trace:
        """The model's variables, from (..., slot) scales and (..., outcome, coefficient) values.

        The effects are measured from zero.
        """
        own, fixed = scales[..., : len(self.plain.scales.centre)].copy(), columns[..., : self.fixed]
        if self.cutpoints:
            own[..., : self.cutpoints] -= fixed[..., 0, :1]
        draws = self.plain.named(fixed[..., bool(self.cutpoints) :], own)
        for smooth, slots, span in self._smooths():
            if not smooth.sd.is_fixed:
                draws[f"{smooth.name}_sd"] = scales[..., slots]
            shape = (*columns.shape[:-2], *slots.shape, smooth.size)
            draws[f"{smooth.name}_coef"] = columns[..., span].reshape(shape)
        for group, slots, pairs, span in self._groups():
            draws |= _spreads(group, scales[..., slots], scales[..., pairs])
            draws[f"{group.name}_effect"] = self._of_group(effects, group, span)
        return draws

    def values(self, draws: Mapping[str, Any]) -> tuple[Array, Array]:
        """The scales and the (outcome, coefficient) values of one draw, for the samplers."""
        scales, x = self.scale_priors.records["centre"].copy(), np.zeros((self.outcomes, self.size))
        scales[: len(self.plain.scales.centre)] = self.plain.scales_from(draws)
        x[:, bool(self.cutpoints) : self.fixed] = self.plain.from_draws(draws)
        if self.cutpoints:
            x[0, 0] = -scales[self.cutpoints // 2]
            scales[: self.cutpoints] += x[0, 0]
        for smooth, slots, span in self._smooths():
            scales[slots] = draws.get(f"{smooth.name}_sd", smooth.sd.centre)
            x[:, span] = np.reshape(draws[f"{smooth.name}_coef"], (self.outcomes, -1))
        for group, slots, pairs, span in self._groups():
            scales[slots], correlation = spreads_in(group, draws)
            scales[pairs] = partial_correlations(correlation) if group.is_correlated else 0.0
            self._of_group(x[:, self.columns :], group, span)[:] = draws[f"{group.name}_effect"]
        self.shift_intercepts(x[:, self.columns :], 1)
        return scales, x


def _spreads(group: GroupTerm, sds: Array, partials: Array) -> Trace:
    """A factor's sds and correlations, about its origin and about zero."""
    suffix = "_centred" * group.is_centred
    draws = {} if group.sds[0].is_fixed else {f"{group.name}_sd{suffix}": sds}
    if not group.is_correlated:
        return draws
    factor = correlation_factor(partials, len(group.terms))
    draws[f"{group.name}_corr{suffix}"] = factor @ factor.swapaxes(-1, -2)
    if group.is_centred:
        factor *= sds[..., None]
        factor[..., 0, :] -= group.origin @ factor
        draws[f"{group.name}_sd"] = raw = np.linalg.norm(factor, axis=-1)
        factor /= raw[..., None]
        draws[f"{group.name}_corr"] = factor @ factor.swapaxes(-1, -2)
    return draws


def spreads_in(group: GroupTerm, draws: Mapping[str, Any]) -> tuple[Array, Array]:
    """The (..., term) sds and (..., term, term) correlations of its effects about its origin."""
    suffix, fixed = "_centred" * group.is_centred, np.stack([sd.centre for sd in group.sds], -1)
    correlation = draws.get(f"{group.name}_corr{suffix}", np.eye(len(group.terms)))
    return draws.get(f"{group.name}_sd{suffix}", fixed), correlation
