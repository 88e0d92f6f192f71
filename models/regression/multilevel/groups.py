"""The term of a grouping factor: intercepts and slopes that vary by level."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...arrays import Array
from ...priors import Prior, make_prior
from ...transforms import PartlyCentred, Unmapped
from .correlation import Vine, block_lkj, diagonal
from .distributions import NonCentred, correlated_effects, stacked
from .factors import Factor


@dataclass(frozen=True, eq=False)
class GroupTerm(Factor):
    """For each outcome and each level j, with R block-diagonal:

        sd[t] ~ sds[t]
        each block of R ~ LKJ(eta)
        v[j] ~ Normal(0, diag(sd) R diag(sd))
        η[i] += (design[i] − origin)·v[codes[i]]

    The variable `effect` is v in raw terms: its intercept is v[0] − origin·v. `information` is
    roughly the precision that each row gives η. It sets NUTS's coordinates, not the posterior.
    """

    kind: ClassVar[str] = "group"
    sds: tuple[Prior, ...]
    eta: float
    origin: Array
    information: Array = field(repr=False)

    @property
    def formula(self) -> str:
        return f"{self.name}_effect" + f"·({', '.join(self._columns)})" * (self._columns != ["1"])

    @property
    def priors(self) -> tuple[Prior, ...]:
        return self.sds

    @property
    def is_centred(self) -> bool:
        return bool(self.origin.any())

    @property
    def to_raw(self) -> Array:
        """T, such that a level's effects in raw terms are T·v."""
        eye = np.eye(len(self.terms))
        return np.asarray(eye - np.outer(eye[0], self.origin))

    @property
    def _columns(self) -> list[str]:
        return ["1" if term == "intercept" else term for term in self.terms]

    def declare(self, rows: Array, outcome_dims: tuple[str, ...] = ()) -> Any:
        model, name, design = pm.modelcontext(None), self.name, self.design(self.X)
        model.add_coords({self.dim: self.levels, f"{name}_term": self.terms})
        sd = self._declare_sd((*outcome_dims, f"{name}_term"))
        shape = (*self.sds[0].centre.shape, len(self.levels), len(self.terms))
        if self.is_correlated:
            corr, transform = self._declare_corr(sd, outcome_dims), NonCentred()
            prior = correlated_effects(sd, corr, self.blocks, self.to_raw, shape)
        else:
            unit = self._joined("centre")[..., None, :]
            sums = [np.bincount(self.codes, self.information * z**2) for z in design.T]
            transform = PartlyCentred(unit, (np.column_stack(sums) + 1e-6 / unit**2) ** -0.5)
            prior = pm.Normal.dist(0.0, sd[..., None, :], shape=shape)
        dims = (*outcome_dims, self.dim, f"{name}_term")
        effect = model.register_rv(prior, f"{name}_effect", dims=dims, default_transform=transform)
        codes = pm.Data(f"{name}_code", self.codes.copy(), dims="obs")
        if self.terms == ("intercept",):
            return effect[..., 0].T[codes]
        return by_level(effect, codes, pm.Data(f"{name}_design", design, dims=("obs", dims[-1])))

    def describe(self) -> list[str]:
        name, suffix, lines = self.name, "_centred" * self.is_centred, []
        for term, prior in zip(self.terms, self.sds, strict=True):
            lines.append(prior.describe(f"{name}_sd{suffix}[{term}]"))
        spread = f"sigma={name}_sd"
        if self.is_correlated:
            terms, blocks = np.array(self.terms), np.array(self.blocks)
            shared = [terms[blocks == b] for b in np.flatnonzero(np.bincount(blocks) > 1)]
            listed = " and ".join(f"({', '.join(block)})" for block in shared)
            lines.append(f"{name}_corr{suffix} ~ LKJ(eta={self.eta:.4g}), over {listed}")
            spread += f", corr={name}_corr"
        if self.is_centred:
            pairs = zip(self.terms, self.origin, strict=True)
            at = ", ".join(f"{term} = {value:.6g}" for term, value in pairs if value)
            lines.append(f"{name}_sd, {name}_corr = the same, with the intercept at 0 and not {at}")
        return [*lines, f"{name}_effect ~ Normal(mu=0, {spread}), for {len(self.levels)} levels"]

    def _joined(self, name: str) -> Array:
        """A field of the sds' priors, as (..., term)."""
        return np.stack([getattr(prior, name) for prior in self.sds], axis=-1)

    def _declare_sd(self, dims: tuple[str, ...]) -> Any:
        name, first = f"{self.name}_sd" + "_centred" * self.is_centred, self.sds[0]
        if all(prior.family == first.family and prior.dist is None for prior in self.sds):
            params = {k: np.stack([p.params[k] for p in self.sds], axis=-1) for k in first.params}
            shape = (*first.centre.shape, len(self.sds))
            return make_prior(first.family, shape, **params).declare(name, dims)
        eye, lower = np.eye(len(self.sds)), self._joined("lower")
        transform = Unmapped(eye, eye, self._joined("centre") - lower, lower, self._joined("upper"))
        sd = stacked([prior.as_dist() for prior in self.sds])
        return pm.modelcontext(None).register_rv(sd, name, dims=dims, default_transform=transform)

    def _declare_corr(self, sd: Any, outcome_dims: tuple[str, ...]) -> Any:
        model, name = pm.modelcontext(None), self.name
        dims = (*outcome_dims, f"{name}_term", f"{name}_term_other")
        model.add_coord(dims[-1], self.terms)
        corr = model.register_rv(
            block_lkj(self.blocks, self.eta, self.sds[0].centre.shape),
            f"{name}_corr" + "_centred" * self.is_centred,
            dims=dims,
            default_transform=Vine(self.blocks),
        )
        if self.is_centred:
            scaled = self.to_raw * sd[..., None, :]
            covariance = pt.specify_shape(scaled @ corr @ scaled.mT, corr.type.shape)
            raw = pm.Deterministic(f"{name}_sd", pt.sqrt(diagonal(covariance)), dims=dims[:-1])
            eye, ratio = np.eye(len(self.terms)), covariance / raw[..., None] / raw[..., None, :]
            pm.Deterministic(f"{name}_corr", ratio * (1 - eye) + eye, dims=dims)
        return corr


def by_level(coefficients: Any, codes: Any, design: Any) -> Any:
    """design[i]·coefficients[..., codes[i], :], as (obs, ...)."""
    design = design if coefficients.ndim == 2 else design[:, None, :]
    return (pt.moveaxis(coefficients, -2, 0)[codes] * design).sum(axis=-1)
