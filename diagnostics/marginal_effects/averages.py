"""`bz.effects`: the average change in the expected response that goes with one predictor."""

from itertools import product
from typing import Any

import numpy as np

from bayeszoo.inference.chains.stacks import Fit
from bayeszoo.inference.fits.credible_intervals import (
    interval_probability,
)
from bayeszoo.models.arguments import one_of
from bayeszoo.models.errors import DataError
from bayeszoo.models.regression.glm.spec import GLMSpec

from .averaging import Averager
from .changes import comparisons_of
from .columns import Variable, Variables, listed
from .conditions import cases_of, read_at, read_by
from .expectations import SCALES, Expectation, expectation_of, has_response, require_response
from .result import Effects
from .tabulation import Row, tabulate

__all__ = ["Effects", "effects", "predictors_of"]

_MOST_EFFECTS = 10_000


def effects(
    model: Any,
    fit: Fit,
    variable: Any,
    *,
    by: Any = None,
    at: Any = None,
    scale: str = "difference",
    prob: float | None = None,
    per: Any = None,
    between: Any = None,
    max_draws: int | None = None,
) -> Effects:
    """How the expected response changes with one predictor, on average over the model's rows.

    A number gets its average slope, and a category its contrasts with the first level. A column of
    0 and 1 is a category. Each row keeps its other values and its groups, and counts by its weight.
    For classes and for successes out of trials, the response is a probability.

    Parameters
    ----------
    model : ZooModel
        A regression, a classifier or a Gaussian process from `bz.models`.
    fit : fit
        What `bz.sample` or `bz.simulate` returned for this model.
    variable : str
        A column of the data, whatever transforms, interactions, bases or smooths it enters through.
    by : str or list of str, optional
        Average within each level of these columns. A number with more than six different values
        is set to each of its quartiles instead.
    at : dict, optional
        Set columns to a value, or to each of a list of values, in every row. For `variable`
        itself, these are the places of the slope, or the levels to compare with the first.
    scale : {"difference", "ratio", "odds_ratio"}, default "difference"
        Ratios are averaged on the log scale. Without interactions they therefore equal exp(beta):
        the rate ratio of a log link, or the conditional odds ratio of a logit link. Unordered
        classes have odds against the first class, and ordered ones of each class or above.
    prob : float, optional
        The probability that each interval holds. The default is ArviZ's, 0.89.
    per : float, str or timedelta, optional
        Give the slope for this many units. Dates take a timedelta or a word from "second" to
        "year". By default they get a unit that suits their span, which the result states.
    between : pair, optional
        Compare the second of these values of `variable` with the first. It is the default for a
        number that has no slope, such as x in `I(x > 3)`, and the result then says why.
    max_draws : int, optional
        Thin the draws to at most this many. By default only an exact Gaussian process is thinned,
        to 200,000 divided by its number of rows, or 400 if that is more.

    Returns
    -------
    Effects
        It has `.table`, `.draws`, `.sentences` and `.plot()`.

    See Also
    --------
    plot : With `x`, it draws the fitted curve along one column.
    bayeszoo.predict : The expected response at rows of your own.

    Notes
    -----
    An effect describes the fitted model. It is causal only if the design of the study makes it so.

    Beyond 10,000 rows, a model without group terms evaluates every row under about 16 draws. Those
    guide and correct a systematic sample of 10,000 rows, which all the draws see.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> data = bz.datasets.load("pima")
    >>> model = bz.models.logistic_regression(data[["glucose", "age"]], data["diabetic"])
    >>> fit = bz.sample(model, random_seed=1, progressbar=False)
    >>> bz.effects(model, fit, "age").table["mean"].round(2).to_dict()
    {'age': 0.01}
    >>> odds = bz.effects(model, fit, "glucose", scale="odds_ratio", per=10)
    >>> odds.table["mean"].round(1).to_dict()
    {'glucose, per 10': 1.4}
    """
    require_response(model, "bz.effects")
    one_of(scale, "scale", *SCALES)
    prob, variables = interval_probability(prob), Variables(model.spec)
    focal, given = _predictor(variables, variable), read_at(variables, at)
    levels = given.pop(focal, None) if focal.levels is not None else None
    cases = cases_of(variables, read_by(variables, by), given)
    comparisons = comparisons_of(variables, focal, cases, levels, per, between)
    expectation = expectation_of(model, fit, "bz.effects", max_draws)
    _require_meaning(expectation, scale)
    outcomes = expectation.outcomes(scale) if len(expectation.classes) > 2 else (None,)
    if (count := len(cases) * len(comparisons) * len(outcomes)) > _MOST_EFFECTS:
        raise DataError(
            f"This asks for {count:,} effects, and a table may have {_MOST_EFFECTS:,}. Name fewer "
            "columns in by, or choose some levels with at."
        )
    average = Averager(expectation, variables, scale)
    with np.errstate(over="ignore", invalid="ignore"):
        found = [average(each.change, case) for case, each in product(cases, comparisons)]
        draws, is_mixed = map(np.hstack, zip(*found, strict=True))
        draws = draws if scale == "difference" else np.exp(draws)
        if not np.isfinite(draws.std(axis=0)).all() or (scale != "difference" and not draws.all()):
            raise DataError(
                f"The effect of {focal.name!r} is too large to hold in some draws. If one unit of "
                "it is a long way, give a smaller step as per. If these are prior draws, the "
                "priors are too wide."
            )
    parts = zip(product(cases, comparisons, outcomes), is_mixed, strict=True)
    rows = [Row(case, each, label, bool(mixed)) for (case, each, label), mixed in parts]
    return tabulate(expectation, variables, rows, draws, scale, prob)


def predictors_of(model: Any) -> list[str]:
    """The user's columns that `effects` accepts. A model without a response has none."""
    spec = getattr(model, "spec", None)
    return Variables(spec).predictors() if has_response(spec) else []


def _predictor(variables: Variables, name: Any) -> Variable:
    if isinstance(name, list | tuple):
        raise TypeError("variable must name one column. Call bz.effects once for each.")
    variable = variables.find(name)
    if variable.column.is_group:
        reason = "only tells groups apart. Name it in by, to see another effect in each group"
    elif not variables.enters_terms(variable):
        reason = "is an offset, or holds trials or standard errors, so it has no coefficient"
    elif not np.ptp(variable.codes[variables.rows]):
        reason = "has the same value in every row, so the data show no effect of it"
    else:
        return variable
    known = listed(variables.predictors()) or "none"
    raise DataError(f"Column {variable.name!r} {reason}. The predictors are {known}.")


def _require_meaning(expectation: Expectation, scale: str) -> None:
    spec, name = expectation.spec, expectation.spec.table.target_name
    if scale == "odds_ratio" and not expectation.is_probability:
        raise DataError(
            f"Only a probability has odds, and {name!r} is a count or a measurement. Use "
            "scale='ratio' or scale='difference'."
        )
    is_log = isinstance(spec, GLMSpec) and spec.formula.outline.response.calls("log")
    if scale == "ratio" and is_log:
        raise DataError(
            f"The response {name!r} is a log already, and a ratio of logs has no meaning. Use "
            "scale='difference': np.exp of its draws is the ratio of geometric means."
        )
