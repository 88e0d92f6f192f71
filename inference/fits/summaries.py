"""`bz.summary`."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import summary as arviz_summary

from ..chains.results import SAMPLE_DIMS
from ..chains.stacks import Fit, draws_of, is_prior, to_tree
from .effects import with_effects
from .pairing import engine_class_for
from .prediction_tables import prediction_table

# Version 0.8, which Python 3.11 gets, computes an equal-tailed interval whatever it calls it.
_MISLABELS_HDI = version("arviz-stats").startswith("0.")


def summary(
    fit: Fit, var_names: list[str] | None = None, *, model: Any = None, **options: Any
) -> pd.DataFrame:
    """A table of a posterior, of prior draws, or of predictions.

    For a fit it is ArviZ's table, with a row for each element of each variable. It covers
    quantities that the data identify, so a mixture's components are relabelled first, and a factor
    model's factors are aligned.

    For predictions it has a row for each row that was predicted, on that row's own index. If they
    hold a forecast, it has a row for each step ahead instead. Read more in docs/predictions.md.

    Parameters
    ----------
    fit : DataTree, InferenceData or Dataset
        A result of `bz.sample`, `pm.sample`, `bz.simulate` or `bz.predict`.
    var_names : list of str, optional
        The variables to show. By default a zoo model's auxiliary variables are left out. If they
        include effects that `thin_effects` thinned, every row is of the draws that those have.
    model : ZooModel, optional
        The model that was sampled. It is needed only to relabel a fit that `pm.sample` made.
    **options
        Passed to `arviz_stats.summary`. Nothing is rounded unless you pass `round_to`. For
        predictions, the options are `ci_prob`, `ci_kind` and `round_to`.

    Returns
    -------
    pandas.DataFrame
        Each element's mean, sd, credible interval, effective sample sizes, R-hat and Monte Carlo
        errors. Prior draws are independent, so they get only the first three. Predictions get those
        three for each variable, in columns such as `f_mean`, `y_sd` and `f_eti89_lb`.

    See Also
    --------
    diagnose : Reasons to doubt a fit, in words.
    relabel : The relabelled draws themselves.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> model = bz.models.beta_bernoulli([1, 0, 1, 1, 1, 0, 1, 1])
    >>> fit = bz.sample(model, random_seed=1, progressbar=False)
    >>> bz.summary(fit)[["mean", "sd"]].round(1)
           mean   sd
    theta   0.7  0.1

    The chance of each outcome in two further tosses:

    >>> table = bz.summary(bz.predict(model, fit, 2, random_seed=1))
    >>> table[["probability_0_mean", "probability_1_mean"]].round(1)
       probability_0_mean  probability_1_mean
    0                 0.3                 0.7
    1                 0.3                 0.7
    """
    names = [var_names] if isinstance(var_names, str) else list(var_names or [])
    if isinstance(fit, xr.Dataset | xr.DataArray):
        return prediction_table(fit, names, options)
    tree = to_tree(fit)
    if is_prior(draws := draws_of(tree)):
        options = {"kind": "stats"} | options
    if any(name not in draws and not name.startswith("~") for name in names):
        draws = with_effects(tree)
    if engine := engine_class_for(tree, model):
        reported = engine.reported(draws, tree)
        # A variable that is not usually reported can still be asked for by name.
        draws = draws if any(n in draws and n not in reported for n in names) else reported
    options = {"var_names": var_names, "round_to": "none"} | options
    with np.errstate(all="ignore"):
        table = pd.DataFrame(arviz_summary(draws, **options))
        return _with_true_hdi(table, draws, options) if _MISLABELS_HDI else table


def _with_true_hdi(table: pd.DataFrame, draws: xr.Dataset, options: dict[str, Any]) -> pd.DataFrame:
    """Replace any ends that are named as an HDI's. ArviZ lays each out as the mean of one draw."""
    is_long = options.get("fmt") == "long"
    ends = [name for name in (table.index if is_long else table) if name.startswith("hdi")]
    if not ends:
        return table
    dims = options.get("sample_dims") or SAMPLE_DIMS
    dims = [dims] if isinstance(dims, str) else list(dims)
    bounds = draws.azstats.hdi(options.get("ci_prob"), dims, skipna=options.get("skipna", False))
    for name in dict.fromkeys(ends):
        end = bounds.isel(ci_bound=int(name.endswith("_ub")), drop=True).expand_dims(dims)
        found = arviz_summary(end, **options | {"kind": "stats"})
        if is_long:
            table.loc[name] = found.loc["mean"].to_numpy()
        else:
            table[name] = found["mean"].to_numpy()
    return table
