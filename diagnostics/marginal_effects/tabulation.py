"""From the draws of some effects to their table and their sentences."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference.fits.credible_intervals import interval_bounds, interval_columns
from bayeszoo.models.arrays import Array

from . import wording
from .chain_agreement import disagreement, r_hats_of
from .changes import Comparison
from .columns import Variables
from .conditions import Case
from .expectations import Expectation
from .result import Effects

# A mean this far from the median, as a share of the interval's width, is not a typical value.
_MOST_SKEW = 0.15


class Row(NamedTuple):
    """What one effect is of. `label` is its class, where there are more than two."""

    case: Case
    comparison: Comparison
    label: Any
    is_mixed: bool


def tabulate(
    expectation: Expectation,
    variables: Variables,
    rows: list[Row],
    draws: Array,
    scale: str,
    prob: float,
) -> Effects:
    """`draws` is (sample, effect)."""
    first, is_ratio = rows[0].comparison, scale != "difference"
    name, (index, labels) = first.change.variable.name, _index(rows)
    by_chain = draws.reshape(*map(len, expectation.coords.values()), -1)
    mean, median, (low, high) = draws.mean(0), np.median(draws, 0), interval_bounds(draws, prob)
    numbers = np.column_stack([mean, draws.std(axis=0, ddof=int(len(draws) > 1)), low, high])
    table = pd.DataFrame(numbers, index, ["mean", "sd", *interval_columns(prob)])

    a, b, c, d = np.log([mean, median, low, high]) if is_ratio else (mean, median, low, high)
    is_skewed = np.abs(a - b) > _MOST_SKEW * (d - c) + 1e-6 * np.abs(a)
    others = ", other predictors being equal" * (len(variables.predictors()) > 1)
    groups = wording.joined(list(variables.grouping))
    sentences, r_hats = [], r_hats_of(by_chain)
    for k, row in enumerate(rows):
        what = wording.quantity(expectation, scale, row.label)
        centre = median[k] if is_skewed[k] else mean[k]
        parts = [
            f"{wording.opening(row.case.conditions, expectation.is_prior)}, "
            f"{row.comparison.subject} "
            f"{wording.estimate(what, centre, low[k], high[k], is_ratio, prob)}{others}.",
            wording.doubt(low[k], high[k], is_ratio, row.is_mixed),
            "This is the median, since the draws are skewed." * bool(is_skewed[k]),
            f"It describes the levels of {groups} in the data, and not new ones." * bool(groups),
            row.comparison.remark,
            *disagreement(r_hats[k]),
        ]
        sentences.append(" ".join(filter(None, parts)))

    title = f"{'Ratio of' if is_ratio else 'Change in'} {wording.quantity(expectation, scale)}"
    title += f" for {first.subject}" if first.change.per else f" between values of {name}"
    title += ", under the prior" * expectation.is_prior
    coords = expectation.coords | {"effect": labels}
    array = xr.DataArray(by_chain, coords, list(coords), name=scale)
    cautions = ["An average hides a rise in some rows and a fall in others."]
    cautions = cautions * any(row.is_mixed for row in rows) + disagreement(r_hats.max())
    shown = [_tick(row) for row in rows], cautions, bool(is_skewed.any())
    return Effects(table, array, sentences, name, scale, prob, title, *shown)


def _tick(row: Row) -> str:
    """What tells a row apart in a picture, whose title names the predictor and the unit."""
    change, label = row.comparison.change, row.comparison.label
    parts = [each.text for each in row.case.conditions]
    parts += [label.removeprefix(f"{change.variable.name}: ")] * (change.per is None)
    return ", ".join(parts + [str(row.label)] * (row.label is not None)) or label


def _index(rows: list[Row]) -> tuple[pd.Index, list[str]]:
    """The table's index, and each of its rows as text."""
    case, comparison, label, _ = rows[0]
    has_class = label is not None
    is_plain = comparison.label == comparison.change.variable.name
    has_effect = not (is_plain and (case.conditions or has_class))
    names = [each.variable.name for each in case.conditions]
    names += ["effect"] * has_effect + ["class"] * has_class
    keys, texts = [], []
    for case, comparison, label, _ in rows:
        own = [comparison.label] * has_effect + [label] * has_class
        keys.append((*(c.variable.decode(c.code) for c in case.conditions), *own))
        texts.append(", ".join([*(c.text for c in case.conditions), *map(str, own)]))
    if len(names) == 1:
        return pd.Index([key[0] for key in keys], name=names[0], tupleize_cols=False), texts
    return pd.MultiIndex.from_tuples(keys, names=names), texts
