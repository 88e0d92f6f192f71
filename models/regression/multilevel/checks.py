"""Grouping factors that the data cannot tell apart from the noise, or from another term."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import linalg, sparse

from ...arrays import Array
from ...errors import DataError, warn_about_data
from ..predictor import LinearPredictor
from .factors import Factor

_FAR = 3.0  # Sds from zero.
_OF_CLASSES = ("bernoulli", "ordinal", "categorical")


def check_factors(
    factors: Sequence[Factor], predictor: LinearPredictor, family: str, y: Array, has_noise: bool
) -> None:
    """`y` is the response less any offset, and `has_noise` says whether a spread is learned."""
    kept = predictor.row_weights > 0
    weights = predictor.row_weights[kept]
    for factor in factors:
        name, codes, design = factor.name, factor.codes[kept], factor.design(factor.X)[kept]
        counts = np.bincount(codes, weights)
        if (levels := np.count_nonzero(counts)) == 1:
            raise DataError(
                f"The factor {name!r} has one level only, {factor.levels[codes[0]]!r}, so nothing "
                "varies between groups. Leave its group term out."
            )
        _refuse_constant_slopes(factor, design)
        is_single = len(codes) == levels and counts.max() <= 1
        is_gaussian = family == "gaussian" and has_noise
        if is_gaussian and factor.has_intercept and _is_constant_within(y[kept], codes):
            cause = "has one row" if is_single else "has the same response in all its rows"
            raise DataError(
                f"Each level of {name!r} {cause}, so its effects cannot be told from the noise. "
                "If each row's noise sd is known, name its column as se=. Otherwise leave the "
                "group term out."
            )
        if levels <= predictor.design.shape[1] + 1:
            _refuse_spanned(factor, design, predictor, kept, family == "ordinal")
        if is_single and (family in _OF_CLASSES or has_noise):
            warn_about_data(
                f"Each level of {name!r} has one row, so with family={family!r} the data can "
                f"hardly tell {name}_sd from the rows' own noise. Leave the group term out, or "
                "use larger groups."
            )
        elif is_gaussian and max(len(codes), weights.sum()) <= levels * len(factor.terms):
            warn_about_data(
                f"The factor {name!r} has {levels * len(factor.terms)} effects for {len(codes)} "
                "rows, so they can hardly be told from the noise. Give it fewer slopes."
            )
        for term, block, column in zip(factor.terms, factor.blocks, design.T, strict=True):
            if factor.has_intercept and block and abs(column.mean()) > _FAR * column.std():
                warn_about_data(
                    f"The slopes on {term!r} are independent of the intercepts of {name!r} where "
                    f"{term} is 0, far from its values near {column.mean():.4g}. That all but "
                    f"forces them to be equal. Write center({term}), or correlate them with one |."
                )
            if term != "intercept" and _is_constant_within(column, codes):
                warn_about_data(
                    f"{term!r} is constant within every level of {name!r}, so no level has a slope "
                    "of its own. Keep it among the fixed terms, and out of the group term."
                )
    for one, other in combinations(factors, 2):
        first, second = one.codes[kept], other.codes[kept]
        is_nested = {*one.terms} & {*other.terms} and _is_constant_within(first, second)
        if is_nested and _is_constant_within(second, first):
            warn_about_data(
                f"The factors {one.name!r} and {other.name!r} split the rows in the same way, so "
                "only the priors tell their sds apart. Leave one out."
            )


def _is_constant_within(values: Array, codes: Array) -> bool:
    """Up to rounding error."""
    one_of_each = np.zeros(codes.max() + 1)
    one_of_each[codes] = values
    error = 8 * np.finfo(float).eps * np.abs(values).max()
    return bool(np.abs(values - one_of_each[codes]).max() <= error)


def _refuse_constant_slopes(factor: Factor, design: Array) -> None:
    for term, column in list(zip(factor.terms, design.T, strict=True))[factor.has_intercept :]:
        is_constant = _is_constant_within(column, np.zeros(len(column), int))
        if not column.any() or (is_constant and factor.has_intercept):
            cause = "constant, as the intercept is" if column.any() else "zero in every row"
            raise DataError(
                f"{term!r} is {cause}, so it has no slope to vary by {factor.name!r}. Leave it out "
                "of the group term."
            )


def _refuse_spanned(
    factor: Factor, design: Array, predictor: LinearPredictor, kept: Array, has_cutpoints: bool
) -> None:
    """Refuse a term whose column, within each level, is a combination of the fixed columns."""
    fixed, codes = predictor.design[kept], factor.codes[kept]
    if has_cutpoints or not predictor.intercept.is_fixed:
        fixed = np.column_stack([np.ones(len(fixed)), fixed - fixed.mean(axis=0)])
    sizes = np.linalg.norm(fixed, axis=0)
    span = linalg.orth(fixed / np.where(sizes > 0, sizes, 1.0), 1e-10)
    for term, column in zip(factor.terms, design.T, strict=True):
        inside = sparse.csr_array((column, (codes, np.arange(len(codes))))) @ span
        if np.sum(inside**2) >= (1 - 1e-12) * np.sum(column**2):
            what = "an intercept" if term == "intercept" else f"a slope on {term!r}"
            raise DataError(
                f"The fixed terms already give each level of {factor.name!r} {what}, so the data "
                "say nothing about its sd. Leave out either the fixed term or the group term. A "
                "smooth's by= is a fixed term too."
            )
