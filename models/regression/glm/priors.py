"""From a formula's table and the priors that were named, to the whole spec."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from ...arrays import Array, frozen
from ...data.intake import Table
from ...errors import DataError, warn_about_data
from ...formula.formula import Formula
from ...limits import require_room
from ...priors import Prior, make_prior, read_prior
from ..default_priors import log_odds_of, with_default_priors
from ..least_squares import LeastSquares
from ..multilevel.checks import check_factors
from ..multilevel.factors import factors_of
from ..multilevel.priors import group_term, information_of, prior_keys, smooth_terms, widened
from ..predictor import DEPENDENT_UNDER_FLAT, LinearPredictor, Term, no_variation
from ..separation import refuse_unbounded
from .named_priors import read_named_priors
from .offset import FormulaColumns, Offset
from .responses import FAMILIES, require_support, require_usable
from .slopes import Group, Slopes
from .spec import GLMSpec, known_columns

_LOGIT_TO_PROBIT = 0.6
_WIDEST_LOG_RATIO = 28.0
_ZERO = make_prior("Fixed", value=0.0)


def outcomes_of(name: str, table: Table) -> tuple[int, ...]:
    """The shape of the intercept."""
    return (len(table.classes) - 1,) if name == "categorical" and len(table.classes) > 2 else ()


def with_priors(
    table: Table,
    formula: Formula,
    name: str,
    link: str,
    roles: Mapping[str, str],
    weights: Array | None,
    priors: Any,
) -> GLMSpec:
    """`name` is the family's. Whatever `priors` does not give takes its default."""
    choice, outcomes = FAMILIES[name], outcomes_of(name, table)
    known = known_columns(formula, roles, table.X)
    require_support(name, table, known.get("trials"))
    if outcomes and formula.offsets:
        raise DataError("With three or more classes, it is not clear which an offset() applies to.")
    own = [each for each in choice.parameters if each != "sigma" or "se" not in known]
    variables = ["intercept"] * (formula.has_intercept and name != "ordinal") + own
    factors = factors_of(table, formula)
    variables += prior_keys(formula, factors)
    given, named = read_named_priors(priors, formula, variables, outcomes)
    columns, named = _without_fixed(table, formula, named, outcomes)
    offset = frozen(columns.known(table.X))
    if link == "log":
        _warn_of_unlogged(formula, formula.offset(table.X))
    size = len(columns.features) * int(np.prod(outcomes))
    advice = "Use fewer terms, or bz.models.sparse_regression."
    require_room(10 * size**2, f"The covariance of {size:,} coefficients", advice)

    intercept = given.get("intercept", None if formula.has_intercept else False)
    y_scale = 1.0
    if link == "identity":
        y_scale = _y_scale(table, offset, weights, known.get("se"), intercept)
    elif link == "log":
        # No slope on a standardised column exceeds the sd of the log response.
        logs = np.log(table.y + 0.5 * (name != "gamma")) - offset
        variance = np.average((logs - np.average(logs, weights=weights)) ** 2, weights=weights)
        y_scale = max(1.0, float(np.sqrt(variance)) / 2)
    predictor = LinearPredictor.build(
        table, columns, intercept, None, y_scale=y_scale, outcomes=outcomes, weights=weights
    )
    parameters = {each: _parameter(each, given.get(each), table, y_scale) for each in own}
    parameters |= {"sigma": make_prior("Fixed", value=1.0)} if "se" in known else {}
    has_noise = any(not parameters[k].is_fixed for k in parameters if k not in ("nu", "cutpoints"))
    y = table.y - offset if link == "identity" else table.y
    check_factors(factors, predictor, name, y, has_noise)
    information = information_of(name, table, known, predictor)
    terms: list[Term] = [*smooth_terms(formula, table.X, given, predictor, information)]
    terms += [group_term(factor, given, predictor, link, information) for factor in factors]
    counts = choice.build(link=link, **parameters, **known).class_counts(table)
    counts = None if counts is None else counts * predictor.row_weights[:, None]
    level = _level(link, table.y, counts, offset, predictor.row_weights, name != "gamma")
    predictor, mixing = with_default_priors(
        predictor, level, counts, margins=columns.margins, offset=offset,
        discounts_far_rows=name != "gaussian",
    )  # fmt: skip
    predictor = widened(predictor, link) if factors else predictor
    if name == "ordinal":
        # The default cutpoints stand where the default intercept would: at the typical row.
        if is_default := "cutpoints" not in given:
            middle, shape = np.average(offset, weights=weights), (len(table.classes) - 1,)
            parameters["cutpoints"] = make_prior(
                "Normal", shape, mu=middle, sigma=predictor.intercept.spread
            )
        predictor = replace(predictor, intercept=_ZERO, is_centred=is_default)

    taken = {j for group in named for j in group.positions}
    if rest := tuple(j for j in range(len(columns.features)) if j not in taken):
        sds = predictor.beta.params["sigma"][..., rest]
        named.append(Group(rest, make_prior("Normal", sds.shape, mu=0.0, sigma=sds), True))
    slopes = Slopes.of(columns.features, named, mixing)
    spec = assembled(table, name, link, roles, predictor, slopes, parameters, terms)
    require_a_posterior(spec)
    return spec


def assembled(
    table: Table,
    name: str,
    link: str,
    roles: Mapping[str, str],
    predictor: LinearPredictor,
    slopes: Slopes,
    parameters: Mapping[str, Prior],
    terms: Sequence[Term] = (),
) -> GLMSpec:
    """The spec of priors that are all settled, as those of a saved file are too."""
    columns = predictor.expansion
    assert isinstance(columns, FormulaColumns)
    known = {k: frozen(v) for k, v in known_columns(columns.source, roles, table.X).items()}
    likelihood = FAMILIES[name].build(link=link, **parameters, **known)
    if slopes.groups and slopes.is_plain:
        predictor = replace(predictor, beta=slopes.groups[0].prior)
    has_offset = columns.fixed or columns.source.offsets
    others = (Offset(columns, frozen(columns.known(table.X))),) if has_offset else ()
    spec = GLMSpec(table, name, link, dict(roles), predictor, likelihood, slopes, (*others, *terms))
    # Least squares knows nothing of groups or curves, so its standard errors would mislead.
    return replace(spec, has_prior_conflict=not terms and _conflicts(spec))


def _without_fixed(
    table: Table, formula: Formula, named: list[Group], outcomes: tuple[int, ...]
) -> tuple[FormulaColumns, list[Group]]:
    """The features that have coefficients to learn, and the groups by their places among those."""
    fixed = [group for group in named if group.prior.is_fixed]
    values = np.concatenate([np.zeros((*outcomes, 0)), *(g.prior.centre for g in fixed)], axis=-1)
    positions = tuple(j for group in fixed for j in group.positions)
    columns = FormulaColumns(table.coding.features, (), formula, positions, frozen(values))
    places = {j: k for k, j in enumerate(columns.free)}
    learned = (group for group in named if not group.prior.is_fixed)
    return columns, [g._replace(positions=tuple(places[j] for j in g.positions)) for g in learned]


def _warn_of_unlogged(formula: Formula, offset: Array) -> None:
    """A log exposure is seldom whole throughout, and seldom spans a ratio of a trillion."""
    is_whole = np.ptp(offset) > 1 and not (offset % 1).any()
    if offset.min() >= 0 and (is_whole or np.ptp(offset) > _WIDEST_LOG_RATIO):
        text = formula.offsets[0]
        warn_about_data(
            f"The offset runs from {offset.min():.4g} to {offset.max():.4g}, and is added to the "
            f"log of the mean. If {text} is an exposure, write offset(log({text}))."
        )


def _y_scale(
    table: Table, offset: Array, weights: Array | None, se: Array | None, intercept: Any
) -> float:
    """The response's spread about its mean, or about an intercept that is fixed."""
    y = table.y - offset
    is_fixed = isinstance(intercept, Real) and intercept is not True
    origin = float(intercept if is_fixed else np.average(y, weights=weights))
    scale = float(
        np.sqrt(np.average((y - origin) ** 2 + (0 if se is None else se**2), weights=weights))
    )
    if not np.isfinite(scale):
        raise DataError(
            f"The values of {table.target_name!r} are too large to square. Rescale them."
        )
    if scale <= 1e-15 * abs(origin):
        raise no_variation(table)
    return scale


def _parameter(name: str, given: Any, table: Table, y_scale: float) -> Prior:
    """The user's prior, or the default. That of the cutpoints awaits the pilot fit."""
    if given is not None:
        shape = (len(table.classes) - 1,) if name == "cutpoints" else ()
        prior = read_prior(given, name, shape, positive=name != "cutpoints")
        require_usable(name, prior)
        return prior
    if name == "sigma":
        return make_prior("Exponential", lam=1 / y_scale)
    if name == "nu":
        return make_prior("Gamma", alpha=2.0, beta=0.1)
    return make_prior("LogNormal", mu=1.0, sigma=3.0)


def _level(
    link: str, y: Array, counts: Array | None, offset: Array, weights: Array, are_counts: bool
) -> Any:
    """Roughly the intercept of a model without predictors."""
    mean_offset = np.average(offset, axis=0, weights=weights)
    if counts is not None:
        return log_odds_of(counts) * (_LOGIT_TO_PROBIT if link == "probit" else 1) - mean_offset
    if link == "identity":
        return np.average(y, weights=weights) - mean_offset
    return np.log(weights @ y + 0.5 * are_counts) - special.logsumexp(offset, b=weights)


def _least_squares(spec: GLMSpec) -> LeastSquares:
    return LeastSquares.fit(spec.table.y - spec.columns.known(spec.table.X), spec.predictor)


def _conflicts(spec: GLMSpec) -> bool:
    """Whether a prior that was given lies so far from the data that noise may explain the gap."""
    predictor, slopes = spec.predictor, spec.coefficient_prior
    is_light = [
        not (group.is_default or "Cauchy" in group.prior.family or "StudentT" in group.prior.family)
        for group in slopes.groups
        for _ in group.positions
    ]
    given = ["intercept"] * (not predictor.is_centred) + ["beta"] * any(is_light)
    if spec.distribution != "gaussian" or spec.scales["sigma"].is_fixed or not given:
        return False
    fit = _least_squares(spec)
    if any(is_light):
        back, spread = np.argsort(slopes.order), np.where(is_light, slopes.joined("spread"), np.inf)
        beta = replace(predictor.beta, centre=slopes.joined("centre")[back], spread=spread[back])
        predictor = replace(predictor, beta=beta)
    return any(fit.warn_of_conflict(predictor, name) for name in given)


def require_a_posterior(spec: GLMSpec) -> None:
    predictor, groups = spec.predictor, spec.coefficient_prior.groups
    priors = (predictor.intercept, predictor.beta, *spec.scales.values())
    if all(prior.is_fixed for prior in priors) and not spec.is_multilevel:
        raise DataError("Every parameter is fixed, so there is nothing to infer.")
    flat = np.flatnonzero([group.prior.is_improper for group in groups for _ in group.positions])
    directions, lower = np.zeros((len(predictor.x_mean), 0)), np.zeros(0)
    if flat.size:
        slopes, root = (
            spec.coefficient_prior,
            predictor.root(predictor.row_weights, predictor.x_mean),
        )
        directions, lower = slopes.maps[0][:, flat], np.atleast_2d(slopes.joined("lower"))[0, flat]
        if predictor.collinearity(root[:, slopes.order[flat]]).rank < flat.size:
            raise DataError(DEPENDENT_UNDER_FLAT)
    sides, level = (
        spec.likelihood.bounded_sides(spec.table),
        spec.scales.get("cutpoints", predictor.intercept),
    )
    if (flat.size or level.is_improper) and not sides.all():
        cause = "pick out rows that are all zero" if spec.link == "log" else "separate the classes"
        refuse_unbounded(predictor, level, directions, lower, sides, cause)
    if "sigma" in spec.scales and not spec.scales["sigma"].is_fixed:
        _least_squares(spec).check_noise(spec.scales["sigma"], predictor, flat.size)
