"""The checks of a model of whole rows, such as a mixture: its replicates against each column."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from bayeszoo.inference.engines.engine import Engine
from bayeszoo.inference.errors import Finding
from bayeszoo.models.arrays import Array

from . import patterns
from .checks import Check
from .rows import Rows

REPLICATES = 300
_MOST_COLUMNS, _VALUES_A_BLOCK = 20, 4_000_000
_MORE = {
    "gmm": "Try more components, or bz.models.dpmm, which learns their number.",
    "hmm": "Try more states, or bz.models.infinite_hmm, which learns their number.",
}


class ColumnChecks:
    """`data` is (1 + replicate, column, row): the observed data, and then the replicates."""

    def __init__(self, engine: Engine[Any], draws: xr.Dataset, rows: Rows, rng: Generator) -> None:
        self.spec, table = engine.spec, engine.spec.table
        width = table.X.shape[1]
        chosen = np.linspace(0, width - 1, min(width, _MOST_COLUMNS)).round().astype(int)
        self.columns = [table.coding.columns[j] for j in chosen]
        step = max(1, _VALUES_A_BLOCK // table.X.size)
        parts = [table.X[None, rows.positions[:, None], chosen]]
        for start in range(0, draws.sizes["draw"], step):
            new = engine.replicate(draws.isel(draw=slice(start, start + step)), rng)
            parts.append(new[:, rows.positions[:, None], chosen])
        self.data = np.where(np.isnan(parts[0]), np.nan, np.concatenate(parts)).swapaxes(1, 2)
        self.follows = rows.follows
        if self.spec.task == "sequence":
            self.follows = self.follows & (np.diff(self.spec.contexts[rows.positions]) == 0)
        elif not rows.is_dated:
            self.follows = np.zeros_like(self.follows)
        self.checks = list(self._run())

    def _run(self) -> Iterator[Check]:
        means = np.nanmean(self.data, axis=-1, keepdims=True)
        data, names = np.nan_to_num(self.data - means) + means, [c.name for c in self.columns]
        yield _largest("shape", "distance between distributions", _distances(data), names)
        yield _largest("tails", "kurtosis", np.log(patterns.kurtosis(data).clip(1)), names)
        if len(names) > 1:
            first, second = np.triu_indices(len(names), 1)
            with np.errstate(invalid="ignore"):
                pairs = np.nan_to_num([np.corrcoef(each)[first, second] for each in data])
            both = [f"{names[i]} and {names[j]}" for i, j in zip(first, second, strict=True)]
            errors = np.abs(pairs - pairs[1:].mean(axis=0))
            yield _largest("correlation", "error of a correlation", errors, both)
        if self.follows.sum() >= 10:
            serial = patterns.autocorrelation(data, self.follows)
            yield _largest("autocorrelation", "correlation of neighbours", serial, names)

    def findings(self) -> Iterator[Finding]:
        family, is_factors = self.spec.family, self.spec.task in ("factors", "sources")
        more = _MORE.get(family, "Try a transform of the columns.")
        if is_factors:
            more = "Try a transform of it or, if the rows fall into clusters, bz.models.dpmm."
        more_factors = "Try more factors" + ", or bz.models.factor_analysis" * (family == "ppca")
        chain = more if self.spec.task == "sequence" else "Try bz.models.hmm."
        words: dict[str, Callable[[str], Finding]] = {
            "shape": lambda name: Finding(
                "shape", f"The distribution of {name} has another shape than the model's.", more
            ),
            "tails": lambda name: Finding(
                "heavy_tails",
                f"The values of {name} have heavier tails than the model's.",
                f"Look at the rows that lie far out. {more}",
            ),
            "correlation": lambda names: Finding(
                "correlation",
                f"The model does not reproduce the correlation of {names}.",
                f"{more_factors}." if is_factors else more,
            ),
            "autocorrelation": lambda name: Finding(
                "autocorrelation",
                f"Neighbouring values of {name} are more alike than the model can make them.",
                f"{chain} If {name} drifts, model its changes from one row to the next.",
            ),
        }
        return (words[check.name](str(check.column)) for check in self.checks if check.fails)


def _distances(data: Array) -> Array:
    """Kolmogorov's distance of each data set from the pooled replicates, at their percentiles."""
    levels, found = np.linspace(0.01, 0.99, 99), np.empty(data.shape[:2])
    for j, column in enumerate(np.sort(data, axis=-1).swapaxes(0, 1)):
        points = np.quantile(column[1:], levels)
        shares = np.array([each.searchsorted(points) for each in column]) / data.shape[2]
        found[:, j] = np.abs(shares - shares[1:].mean(axis=0)).max(axis=1)
    return found


def _largest(name: str, what: str, values: Array, labels: list[str]) -> Check:
    """The check of the largest of (1 + replicate, column) values, each in its replicates' sds."""
    scores = (values - values[1:].mean(axis=0)) / values[1:].std(axis=0).clip(1e-12)
    largest, column = scores.max(axis=1), labels[int(scores[0].argmax())]
    return Check(name, f"z-score of the {what}", float(largest[0]), largest[1:], column=column)
