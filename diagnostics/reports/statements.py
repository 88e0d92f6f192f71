"""What a fit found, in sentences. A predictor's effect words itself, so these are the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.inference.chains.results import SAMPLE_DIMS
from bayeszoo.inference.chains.stacks import Fit
from bayeszoo.inference.fits.clustering import clusters
from bayeszoo.inference.fits.credible_intervals import interval_bounds

from .. import pages
from ..marginal_effects.averages import predictors_of
from ..marginal_effects.wording import joined, number

_MOST_PARTS, _MOST_COLUMNS = 8, 4


def estimate(draws: Any, unit: str = "") -> str:
    """The posterior mean and its interval, with the digits that the interval's width allows."""
    values = np.ravel(draws) * (100 if unit == "%" else 1)
    low, high = interval_bounds(values)
    mean, first, last = (number(value, high - low) + unit for value in (values.mean(), low, high))
    return f"{mean} ({pages.interval_name()} {first} to {last})"


def statements(model: Any, fit: Fit, draws: xr.Dataset) -> Iterator[str]:
    """`draws` are those that a summary reports, so that their labels agree."""
    spec = model.spec
    match spec.task:
        case "clustering" | "groups" | "times":
            yield from _clusters(model, fit)
        case "sequence":
            yield from _states(model, fit, draws)
        case "factors":
            yield from _factors(spec, draws)
        case "sources":
            yield from _sources(draws)
        case "proportion":
            yield f"The probability of a success is {estimate(draws['theta'])}."
        case "location":
            for name in draws["feature"].values:
                yield f"The mean of {name} is {estimate(draws['theta'].sel(feature=name))}."
        case "distribution":
            yield f"The distribution has a mean of {estimate(draws['mean'])}."
            yield f"Its standard deviation is {estimate(draws['sd'])}."
        case _:
            yield from _overall(model, draws)
            yield from _groups(spec, draws)


def _overall(model: Any, draws: xr.Dataset) -> Iterator[str]:
    """Without predictors, as in a meta-analysis, the intercept is the finding."""
    spec, intercept = model.spec, draws.get("intercept")
    has_one = spec.family == "glm" and intercept is not None and intercept.ndim == len(SAMPLE_DIMS)
    if has_one and "beta" not in draws and not predictors_of(model):
        what = f"The overall level of {spec.table.target_name}, which is the intercept,"
        yield f"{what} is {estimate(intercept)}{_scale(spec)}."


def _scale(spec: Any) -> str:
    return "" if spec.link == "identity" else f", on the {spec.link} scale"


def _groups(spec: Any, draws: xr.Dataset) -> Iterator[str]:
    for group in getattr(spec, "groups", ()):
        if (sd := draws.get(f"{group.name}_sd")) is None or "outcome" in sd.dims:
            continue
        for term in group.terms:
            what = "intercept" if term == "intercept" else f"slope of {term}"
            yield (
                f"The {what} varies among the {len(group.levels):,} levels of {group.name} with a "
                f"standard deviation of {estimate(sd.sel({sd.dims[-1]: term}))}{_scale(spec)}."
            )


def _parts(model: Any, labels: Any, word: str) -> Iterator[tuple[int, str]]:
    """Each of the largest clusters, with a sentence on the rows that it holds."""
    table, (names, counts) = model.spec.table, np.unique(labels, return_counts=True)
    means = np.array([np.nanmean(table.X[labels == name], axis=0) for name in names])
    spread = np.nanstd(table.X, axis=0)
    telling = np.sort(np.argsort(-means.std(axis=0) / spread.clip(1e-300))[:_MOST_COLUMNS])
    for k in np.sort(np.argsort(-counts)[:_MOST_PARTS]):
        averages = [
            f"{number(means[k, j], spread[j] / 10)} for {table.coding.features[j]}" for j in telling
        ]
        share = f"{counts[k]:,} of the rows ({counts[k] / len(labels):.0%})"
        yield names[k], f"{word} {names[k]} holds {share}, with a mean of {joined(averages)}."


def _clusters(model: Any, fit: Fit) -> Iterator[str]:
    found = clusters(model, fit)
    labels, unsure = found["cluster"].values, float((found["uncertainty"] > 0.2).mean())
    count = len(np.unique(labels))
    yield (
        f"The rows are best divided into {count} cluster{'s' * (count > 1)}. For {unsure:.0%} of "
        "the rows, the probability of belonging elsewhere is over 20%."
    )
    yield from (sentence for _, sentence in _parts(model, labels, "Cluster"))
    if not np.array_equal(components := np.unique(found["labels"]), np.arange(count)):
        names = joined([str(component) for component in components])
        yield f"In the table of estimates, these clusters are the components {names}."


def _states(model: Any, fit: Fit, draws: xr.Dataset) -> Iterator[str]:
    for state, sentence in _parts(model, clusters(model, fit)["labels"].values, "State"):
        if state not in draws["state"].values:  # A summary leaves out states that are seldom used.
            yield sentence
            continue
        stay = draws["transition"].sel(state=state, next_state=state)
        yield f"{sentence} It lasts into the next row with a probability of {estimate(stay)}."


def _factors(spec: Any, draws: xr.Dataset) -> Iterator[str]:
    shared = draws["loadings"] ** 2
    shares = shared / (shared.sum("factor") + draws["sigma"] ** 2)
    explained = estimate(shares.sum("factor").mean("feature"), "%")
    yield f"On average, the factors explain {explained} of a column's variance."
    for factor in draws["factor"].values[:_MOST_PARTS]:
        each = shares.sel(factor=factor).mean(SAMPLE_DIMS).to_series().nlargest(3)
        names, parts = joined(list(each.index)), joined([f"{share:.0%}" for share in each])
        yield f"Factor {factor} shows most in {names}, where it explains {parts} of the variance."


def _sources(draws: xr.Dataset) -> Iterator[str]:
    shares = draws["mixing"] ** 2 / (draws["mixing"] ** 2).sum("source")
    for source in draws["source"].values[:_MOST_PARTS]:
        name = shares.sel(source=source).mean(SAMPLE_DIMS).to_series().idxmax()
        share = estimate(shares.sel(source=source, feature=name), "%")
        yield f"Source {source} shows most in {name}, where it makes {share} of the variance."
