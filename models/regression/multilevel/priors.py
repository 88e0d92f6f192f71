"""From the priors that were named, and the defaults, to the group terms and the smooths."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Array, frozen
from ...data.intake import Table, refuse_overflow
from ...errors import DataError
from ...formula.formula import Formula
from ...limits import require_room
from ...priors import Prior, make_prior, read_prior
from ..predictor import DEFAULT_WIDTH, LinearPredictor
from .factors import Factor
from .groups import GroupTerm
from .smooths import SmoothTerm, knots_for, sd_shape
from .splines import basis_values

_LEAST_WIDTH, _MOST_COEFFICIENTS = 1.5, 600


def prior_keys(formula: Formula, factors: Sequence[Factor]) -> Iterator[str]:
    yield from (f"{smooth.name}_sd" for smooth in formula.outline.smooths)
    for factor in factors:
        yield f"{factor.name}_sd"
        yield from (f"{factor.name}_sd[{term}]" for term in factor.terms)
        yield from [f"{factor.name}_corr"] * factor.is_correlated


def information_of(
    family: str, table: Table, known: Mapping[str, Array], predictor: LinearPredictor
) -> Array:
    """(row,): roughly the precision that each row gives its η."""
    each: Any = predictor.y_scale**-2
    if "se" in known:
        each = known["se"] ** -2
    elif family == "poisson":
        each = table.y + 0.5
    elif family in ("bernoulli", "binomial", "ordinal", "categorical"):
        each = known.get("trials", 1.0) / 4
    return frozen(each * predictor.row_weights)


def read_sd(given: Any, name: str, shape: tuple[int, ...]) -> Prior:
    prior = read_prior(given, name, shape, positive=True)
    if prior.is_improper:
        raise DataError(
            f"A flat prior on {name} may give no posterior. Use a wide, proper one, such as "
            "pm.HalfCauchy.dist(...)."
        )
    return prior


def smooth_terms(
    formula: Formula,
    X: Array,
    given: Mapping[str, Any],
    predictor: LinearPredictor,
    information: Array,
) -> Iterator[SmoothTerm]:
    weights, total = predictor.row_weights, 0
    for smooth in formula.outline.smooths:
        x, key = formula.values(smooth.x, X)[weights > 0], f"{smooth.name}_sd"
        knots = knots_for(smooth, x)
        shape = sd_shape(smooth, formula, predictor.intercept.centre.shape)
        size = len(knots) - (1 if smooth.period else 2)
        if (total := total + prod(shape) * size) > _MOST_COEFFICIENTS:
            raise smooth.place.error(
                f"With this one the smooths have {total:,} coefficients, and they may have "
                f"{_MOST_COEFFICIENTS}. Lower k, or use fewer smooths or fewer levels of by."
            )
        require_room(4 * len(X) * size, f"The basis of {smooth.name}", "Lower k.")
        values = frozen(basis_values(knots, smooth.period, x, weights[weights > 0]))
        # A curve with many bends, or an x with a long gap, needs an sd many times its own height.
        default = make_prior("HalfCauchy", shape, beta=DEFAULT_WIDTH * predictor.y_scale)
        sd = read_sd(given.get(key, default), key, shape)
        yield SmoothTerm(smooth, formula, X, knots, values, sd, information)


def group_term(
    factor: Factor,
    given: Mapping[str, Any],
    predictor: LinearPredictor,
    link: str,
    information: Array,
) -> GroupTerm:
    """Unless a prior is named in raw terms, the intercept's is at the means of its slopes."""
    outcomes, weights = predictor.intercept.centre.shape, predictor.row_weights
    named, key = _named_sds(factor, given, outcomes), f"{factor.name}_corr"
    eta = given.get(key, 1.0)
    if isinstance(eta, bool) or not isinstance(eta, Real) or not 0 < float(eta) < np.inf:
        raise DataError(f"The prior for {key} must be a positive number: the eta of an LKJ prior.")
    design = factor.design(factor.X)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.average(design, axis=0, weights=weights)
        sd = np.sqrt(np.average((design - mean) ** 2, axis=0, weights=weights))
    refuse_overflow(sd, factor.terms)
    # A mean that is only rounding error must not decide which variables the model has.
    is_beside = factor.has_intercept & np.equal(factor.blocks, 0) & (np.abs(mean) > 1e-10 * sd)
    is_beside[0] = False
    origin = np.where(is_beside & ("intercept" not in named and key not in given), mean, 0.0)
    width = predictor.y_scale if link == "identity" else max(predictor.y_scale, _LEAST_WIDTH)
    widths = width / np.hypot(sd, mean - origin)
    widths[0] *= np.sqrt(1 + np.sum(((mean - origin)[is_beside] / sd[is_beside]) ** 2))
    pairs = zip(factor.terms, widths, strict=True)
    sds = tuple(named.get(term) or _default(each, outcomes) for term, each in pairs)
    return with_sds(factor, sds, float(eta), frozen(origin), information)


def with_sds(
    factor: Factor, sds: tuple[Prior, ...], eta: float, origin: Array, information: Array
) -> GroupTerm:
    """The term of priors that are all settled, as those of a saved file are too."""
    if len({prior.is_fixed for prior in sds}) > 1:
        raise DataError(
            f"Either all of {factor.name}_sd is fixed or none of it. To hold one sd all but fixed, "
            "give it a very narrow prior."
        )
    count = len(factor.levels) * len(sds) * sds[0].centre.size
    require_room(20 * count, f"The {count:,} effects of {factor.name!r}", "Use fewer terms.")
    return GroupTerm(**vars(factor), sds=sds, eta=eta, origin=origin, information=information)


def widened(predictor: LinearPredictor, link: str) -> LinearPredictor:
    """The default priors where groups differ, from those that are scaled to the pooled rows.

    As the groups' sd grows, the intercept lies further from the pooled level, unless the link is
    the identity. Under logit and probit links the slopes within groups grow too.
    """
    of_level, of_slopes = {"identity": (1, 1), "log": (2, 1)}.get(link, (4, 2))

    def wider(prior: Prior, factor: float) -> Prior:
        return make_prior(
            "Normal", prior.centre.shape, mu=prior.centre, sigma=factor * prior.spread
        )

    beta = predictor.beta if predictor.beta.is_fixed else wider(predictor.beta, of_slopes)
    level = wider(predictor.intercept, of_level) if predictor.is_centred else predictor.intercept
    return replace(predictor, intercept=level, beta=beta)


def _default(width: float, shape: tuple[int, ...]) -> Prior:
    return make_prior("HalfStudentT", shape, nu=3.0, sigma=width)


def _named_sds(
    factor: Factor, given: Mapping[str, Any], outcomes: tuple[int, ...]
) -> dict[str, Prior]:
    """By term. A term's own key prevails over that of all the sds."""
    key, terms = f"{factor.name}_sd", factor.terms
    whole, by_term = given.get(key), dict[str, Any]()
    if isinstance(whole, Mapping | pd.Series):
        by_term = dict(whole.items())
        if unknown := [term for term in by_term if term not in terms]:
            raise DataError(f"{key} has no term {unknown[0]!r}. Its terms are {list(terms)}.")
    elif isinstance(whole, list | tuple) or getattr(whole, "ndim", 0) > 0:
        prior = read_sd(whole, key, (*outcomes, len(terms)))
        if prior.dist is not None:
            raise DataError(f"Give a {prior.family} prior on {key} as a dict, with one for a term.")
        for j, term in enumerate(terms):
            params = {name: value[..., j] for name, value in prior.params.items()}
            by_term[term] = make_prior(prior.family, outcomes, **params)
    elif whole is not None:
        by_term = dict.fromkeys(terms, read_sd(whole, key, outcomes))
    found = {term: given.get(f"{key}[{term}]", by_term.get(term)) for term in terms}
    return {t: read_sd(v, f"{key}[{t}]", outcomes) for t, v in found.items() if v is not None}
