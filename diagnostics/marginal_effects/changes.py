"""What `bz.effects` changes: a slope of a number or a date, or contrasts between two values."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.models.arguments import positive_number
from bayeszoo.models.arrays import Array
from bayeszoo.models.errors import DataError

from .averaging import Change
from .columns import Variable, Variables
from .conditions import Case
from .steps import NoSlope, Steps

_DAYS = {
    "year": 365.25, "month": 365.25 / 12, "week": 7.0, "day": 1.0, "hour": 1 / 24,
    "minute": 1 / 1440, "second": 1 / 86_400,
}  # fmt: skip
_DEFAULT_UNITS = ("year", "day", "hour", "minute", "second")
_BLOCK = 10_000


class Comparison(NamedTuple):
    """A change with its `label` for a table, its `subject` for a sentence, and any `remark`."""

    change: Change
    label: str
    subject: str
    remark: str = ""


def comparisons_of(
    variables: Variables,
    variable: Variable,
    cases: list[Case],
    levels: Array | None,
    per: Any,
    between: Any,
) -> list[Comparison]:
    """`levels` are those of a category that `at` chose."""
    name = variable.name
    is_set = any(each.variable is variable and each.is_set for each in cases[0].conditions)
    if per is not None and (between is not None or variable.levels is not None):
        raise DataError(f"per sets the unit of a slope, and the effect of {name!r} is a contrast.")
    if between is not None:
        if is_set or levels is not None:
            raise DataError(f"between sets {name!r}, so it cannot be in at or by as well.")
        if len(ends := variable.encode(between)) != 2 or len(between) != 2:
            raise DataError(f"between must hold two different values of {name!r}: {between!r}.")
        return [_contrast(variable, *ends)]
    if variable.levels is not None:
        first, *others = variable.levels
        others = others if levels is None else [code for code in levels if code != first]
        if not others:
            raise DataError(
                f"at gives {name!r} only its first level, with which the others are compared."
            )
        return [_contrast(variable, first, code) for code in others]
    steps = Steps(variables.spec, variable)
    if jump := steps.jump():
        reason = f"the response jumps at {jump.text}"
    elif not (reason := _why_no_slope(steps, variables, cases)):
        return [_slope(variable, steps, per)]
    if is_set or per is not None:
        raise DataError(
            f"The effect of {name!r} is not a slope, since {reason}. Compare two of its values "
            "with between=(a, b)."
        )
    low, high = steps.across(jump) if jump else variables.quantiles(variable, [0.25, 0.75])
    if low == high:
        low, high = variables.quantiles(variable, [0, 1])
    remark = f"Two values of {name} are compared in place of a slope, since {reason}."
    return [_contrast(variable, low, high)._replace(remark=remark)]


def _why_no_slope(steps: Steps, variables: Variables, cases: list[Case]) -> str:
    if steps.is_rough:
        return "the exponential kernel has no derivative"
    try:
        for case in cases if steps.variable.factors else ():
            for start in range(0, len(case.rows), _BLOCK):
                steps(case.coded(variables.X, case.rows[start : start + _BLOCK]))
    except NoSlope as error:
        return str(error)
    return ""


def _contrast(variable: Variable, low: float, high: float) -> Comparison:
    name, first, second = variable.name, variable.text(low), variable.text(high)
    return Comparison(
        Change(variable, lambda X: (low, high)),
        f"{name}: {second} vs {first}",
        f"{name} being {second} rather than {first}",
    )


def _slope(variable: Variable, steps: Steps, per: Any) -> Comparison:
    name = variable.name
    if variable.column.is_date:
        size, unit = _duration(variable, per)
        subject = f"each extra {unit} of {name}"
        return Comparison(Change(variable, steps, size), f"{name}, per {unit}", subject)
    size, span = 1.0 if per is None else positive_number(per, "per"), np.ptp(variable.codes)
    # Over a step longer than the data, a probability's slope can come to more than 1.
    remark = f"This is only a rate, since the data span just {span:.3g} units of {name}."
    change, remark = Change(variable, steps, size), remark if span < size else ""
    if size == 1:
        return Comparison(change, name, f"each extra unit of {name}", remark)
    subject = f"each extra {size:g} units of {name}"
    return Comparison(change, f"{name}, per {size:g}", subject, remark)


def _duration(variable: Variable, per: Any) -> tuple[float, str]:
    """In days and in words. The default is the longest unit that the dates span twice."""
    if per is None:
        span = np.ptp(variable.codes)
        per = next((unit for unit in _DEFAULT_UNITS if span >= 2 * _DAYS[unit]), "second")
    if isinstance(per, str) and per in _DAYS:
        return _DAYS[per], per
    if isinstance(per, timedelta | np.timedelta64):
        days = pd.Timedelta(per) / pd.Timedelta(days=1)
        if days > 0:
            unit = next((unit for unit in _DEFAULT_UNITS[1:] if days >= _DAYS[unit]), "second")
            count = f"{days / _DAYS[unit]:g}"
            return days, unit if count == "1" else f"{count} {unit}s"
    raise DataError(
        f"{variable.name!r} holds dates, so per must be a positive timedelta or one of "
        f"{', '.join(map(repr, _DAYS))}, not {per!r}."
    )
