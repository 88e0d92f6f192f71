"""`bz.loo`: leave-one-out cross-validation from one fit, by Pareto-smoothed importance sampling."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats import utils as arviz_utils
from arviz_stats.base import array_stats
from pymc.backends.arviz import find_observations
from scipy import special

from bayeszoo.inference.chains.results import SAMPLE_DIMS, as_coordinate, evenly
from bayeszoo.inference.chains.row_index import on_index
from bayeszoo.inference.chains.stacks import Fit, require_posterior, to_tree
from bayeszoo.inference.engines.catalogue import current_engine
from bayeszoo.inference.engines.pointwise import blocks, sample_count
from bayeszoo.inference.errors import SamplingWarning
from bayeszoo.inference.fits.observations import (
    Observations,
    log_likelihood_blocks,
    observations_of,
    without_constants,
)
from bayeszoo.inference.fits.pairing import engine_and_posterior, require_same_data
from bayeszoo.inference.sampling.log_densities import pymc_log_likelihood
from bayeszoo.models.arrays import Array

from ..rule import listing

# With fewer draws, the tail to which the Pareto distribution is fitted holds fewer than five.
_LEAST_DRAWS = 25
_MOST_ELEMENTS_FOR_ESS, _MOST_REPEATED = 1000, 10_000_000
# A class that is all but certain has weights within this of one another on the log scale. Their
# tail can be heavy, and their k high, though the weights change nothing.
_HARMLESS_SPREAD = 0.1


class _Rows(NamedTuple):
    """The observations, their log likelihood in blocks, and the layout of a value for each."""

    observed: Observations
    blocks: Iterable[tuple[slice, Array]]
    layout: xr.DataArray


def loo(model: pm.Model, fit: Fit, *, var_name: str | None = None) -> Any:
    """Estimate how well a model predicts each row when that row is left out of the fit.

    The score is the expected log predictive density (ELPD) of the response given the predictors,
    summed over the rows. Higher is better. A model with no response is scored on whole rows.
    Nothing is fitted again, and a zoo model's rows are scored a block at a time, in little memory.

    Read more in docs/model-comparison.md.

    Parameters
    ----------
    model : pymc.Model
        The model that was sampled. A zoo model's row with a weight of 2 counts as two rows, which
        are left out one at a time.
    fit : DataTree or InferenceData
        A fit of that model, by any method. It needs no `log_likelihood` group.
    var_name : str, optional
        The observed variable to score, for a PyMC model of your own that has several.

    Returns
    -------
    arviz_stats.ELPDData
        `elpd` is the score, `se` its standard error, and `p` the effective number of parameters.
        `elpd_i` holds each row's part of the score, and `pareto_k` how hard the row was to leave
        out. Their `to_series()` is on the data's index.

    Warns
    -----
    SamplingWarning
        If some rows have a Pareto k above `good_k`, so that their scores cannot be trusted.

    See Also
    --------
    kfold : Fits the model again without each part of the data.
    rank : Compares the scores of several models.

    References
    ----------
    - Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
      cross-validation and WAIC. Statistics and Computing 27, as ArviZ implements it.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> geyser = bz.datasets.load("faithful")
    >>> model = bz.models.linear_regression(geyser[["eruptions"]], geyser["waiting"])
    >>> result = bz.loo(model, bz.sample(model, random_seed=1, progressbar=False))
    >>> round(result.elpd, -1), round(result.p)
    (-870.0, 3)
    """
    result, doubts = leave_one_out(model, fit, var_name, "bz.loo")
    if doubts:
        warnings.warn(doubts, SamplingWarning, stacklevel=2)
    return result


def leave_one_out(model: pm.Model, fit: Fit, var_name: str | None, purpose: str) -> tuple[Any, str]:
    """The result of `loo`, with its `observations`, and the reasons to doubt it in words."""
    if not isinstance(model, pm.Model):
        raise TypeError(f"{purpose} needs a PyMC model and its fit, not {type(model).__name__}.")
    posterior = require_posterior(fit, purpose)
    if current_engine(model) is None:
        rows = _rows_by_pymc(model, to_tree(fit), var_name)
    else:
        engine, posterior = engine_and_posterior(model, fit, purpose)
        observed = observations_of(model)
        if var_name not in (None, observed.variable):
            raise ValueError(f"This model is scored on {observed.variable!r}, not {var_name!r}.")
        layout = xr.DataArray(observed.weights, {"obs": observed.rows}, "obs")
        rows = _Rows(observed, log_likelihood_blocks(engine, posterior, observed), layout)
    if (samples := sample_count(posterior)) < _LEAST_DRAWS:
        raise ValueError(f"{purpose} needs {_LEAST_DRAWS} draws or more, and has {samples}.")

    observed, copies = rows.observed, rows.observed.copies
    left_out, fitted, k, spread = _pointwise(rows, _efficiency(posterior))
    good_k = float(min(1 - 1 / np.log10(samples), 0.7))

    def labelled(values: Array) -> xr.DataArray:
        return on_index(rows.layout.copy(data=values.reshape(rows.layout.shape)), observed.index)

    result = _result(
        elpd=float(copies @ left_out), se=_standard_error(left_out, copies), scale="log",
        p=float(copies @ (fitted - left_out)), n_samples=samples, n_data_points=int(copies.sum()),
        warning=bool((k > good_k).any()), good_k=good_k, elpd_i=labelled(copies * left_out),
        pareto_k=labelled(k),
    )  # fmt: skip
    result.observations = observed
    doubted = np.where(spread > _HARMLESS_SPREAD, k, -np.inf)
    return result, " ".join(_doubts(observed, doubted, good_k, posterior))


def _standard_error(scores: Array, copies: Array) -> float:
    """Of the sum over all copies. Versions of ArviZ differ by 1 in n, so it is left to ArviZ."""
    if copies.sum() > _MOST_REPEATED:
        return float(np.sqrt(copies @ (scores - np.average(scores, weights=copies)) ** 2))
    each = scores.repeat(copies)
    return float(array_stats.loo_summary(each, each)[1]) if len(each) > 1 else 0.0


def _result(**fields: Any) -> Any:
    """Later versions of ArviZ have a class for each kind of result."""
    if kind := getattr(arviz_utils, "ELPDDataLOO", None):
        return kind(**fields)
    return arviz_utils.ELPDData(kind="loo", **fields)


def _pointwise(rows: _Rows, efficiency: float) -> Array:
    """(4, row): a copy's score left out and in the fit, Pareto k, and the log weights' range."""
    powers = rows.observed.powers
    out = np.zeros((4, len(powers)))
    for part, block in rows.blocks:
        at = part.start + np.flatnonzero(powers[part])
        logs, power = np.ascontiguousarray(block.T[at - part.start]), powers[at]
        if not (is_finite := np.isfinite(logs).all(axis=1)).all():
            label = rows.observed.labels[at[np.argmin(is_finite)]]
            raise ValueError(
                f"The log likelihood of row {label} is not finite in some draws, so they are not "
                "draws from this model's posterior."
            )
        log_weights = np.empty_like(logs)
        for i, row in enumerate(logs):
            log_weights[i], out[2, at[i]] = _smoothed(row, efficiency)
        out[3, at] = np.ptp(logs, axis=1)
        logs /= power[:, None]
        out[0, at] = power * special.logsumexp(logs + log_weights, axis=1)
        out[1, at] = power * (special.logsumexp(logs, axis=1) - np.log(len(block)))
    return out


def _smoothed(logs: Array, efficiency: float) -> tuple[Array, float]:
    """The normalised log weights that undo a row's log likelihood, and their Pareto k."""
    try:
        with np.errstate(all="ignore"):
            log_weights, k = array_stats.psislw(logs, r_eff=efficiency)
    except ValueError:  # The largest weights are all one draw, repeated. They have no tail to fit.
        return special.log_softmax(-logs), np.inf
    return log_weights, float(k)


def _efficiency(posterior: xr.Dataset) -> float:
    """The mean effective sample size for each draw, as ArviZ finds it for the same purpose."""
    chains, draws = (posterior.sizes[dim] for dim in SAMPLE_DIMS)
    if chains == 1:
        return 1.0
    means, sizes = [], []
    for variable in posterior.transpose(*SAMPLE_DIMS, ...).values():
        flat = variable.values.reshape(chains, draws, -1)
        some = flat[..., evenly(flat.shape[-1], _MOST_ELEMENTS_FOR_ESS)] if flat.size else flat
        with np.errstate(all="ignore"):
            ess = array_stats.ess(np.moveaxis(some, -1, 0).astype(float), method="mean")
        if np.isfinite(ess).any():
            means.append(np.nanmean(ess))
            sizes.append(flat.shape[-1])
    return float(np.average(means, weights=sizes)) / (chains * draws) if means else 1.0


def _doubts(observed: Observations, k: Array, good_k: float, posterior: xr.Dataset) -> list[str]:
    doubts, worst = [], np.argsort(-k, kind="stable")[: np.count_nonzero(k > good_k)]
    if len(worst):
        pairs = zip(observed.labels[worst], k[worst], strict=True)
        named = [f"{label} (k = {value:.2f})" for label, value in pairs]
        doubts.append(
            f"Pareto k is above {good_k:.2f} in {len(worst):,} of {len(k):,} rows: "
            f"{listing(named, 5)}. The fit leans so much on such a row that its draws cannot show "
            "a fit without it, and the score is probably too high. Look at those rows, and use "
            "bz.kfold, which fits the model again."
        )
    if posterior.attrs.get("approximate"):
        doubts.append(
            "These draws come from a variational approximation, so the score is only that of the "
            "approximation, and is probably too high. Sample with another method."
        )
    return doubts


def _rows_by_pymc(model: pm.Model, tree: xr.DataTree, var_name: str | None) -> _Rows:
    """Any PyMC model's observations. Each term of its log likelihood counts as a row."""
    known = [rv.name for rv in model.observed_RVs]
    if not known:
        raise ValueError("This model observes nothing, so it has no rows to leave out.")
    if var_name not in known and (var_name is not None or len(known) > 1):
        raise ValueError(f"Pass the observed variable to score as var_name. There are {known}.")
    name = var_name or known[0]
    require_same_data(model, tree)
    if "log_likelihood" in tree.children and name in tree["log_likelihood"]:
        logs = tree["log_likelihood"].to_dataset()[name]
    else:
        logs = pymc_log_likelihood(model, tree, name)
    logs = logs.transpose(*SAMPLE_DIMS, ...)
    layout, values = logs.isel(chain=0, draw=0, drop=True), find_observations(model)[name]
    if layout.size < 2 or np.size(values) % layout.size:
        raise ValueError(
            f"The log likelihood of {name} has {layout.size} term(s) for {np.size(values)} values, "
            "so no row can be left out. Write it with one term for each row."
        )
    labels = None
    if layout.ndim == 1 and (coords := model.coords.get(layout.dims[0])):
        layout = layout.assign_coords({layout.dims[0]: as_coordinate(coords)})
        labels = layout.to_series().index
    kind = "numbers" if model[name].dtype.startswith("float") else "counts"
    observed = Observations(
        name, (name,), np.reshape(values, (layout.size, -1)), kind, np.arange(layout.size), labels,
        np.ones(layout.size),
    )  # fmt: skip
    flat, parts = (
        logs.values.reshape(-1, layout.size),
        blocks(layout.size, logs.size // layout.size),
    )
    return _Rows(
        observed, ((p, without_constants(flat[:, p].astype(float))) for p in parts), layout
    )
