"""`bz.summary` and `bz.predict`: what users read from a fit."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats import summary as arviz_summary
from numpy.random import Generator

from ..chains.row_index import on_index_of_rows
from ..chains.stacks import Fit, to_tree
from .effects import with_effects
from .pairing import engine_and_posterior, engine_class_for


def summary(
    fit: Fit, var_names: list[str] | None = None, *, model: Any = None, **options: Any
) -> pd.DataFrame:
    """A table of the posterior, with a row for each element of each variable.

    It is ArviZ's table, over quantities that the data identify. So a mixture's components are
    relabelled first, and a factor model's factors are aligned.

    Parameters
    ----------
    fit : DataTree or InferenceData
        A result of `bz.sample` or `pm.sample`.
    var_names : list of str, optional
        The variables to show. By default a zoo model's auxiliary variables are left out. If they
        include effects that `thin_effects` thinned, every row is of the draws that those have.
    model : ZooModel, optional
        The model that was sampled. It is needed only to relabel a fit that `pm.sample` made.
    **options
        Passed to `arviz_stats.summary`. Nothing is rounded unless you pass `round_to`.

    Returns
    -------
    pandas.DataFrame
        Each element's mean, sd, credible interval, effective sample sizes, R-hat and Monte Carlo
        errors.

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
    """
    tree = to_tree(fit)
    draws = tree["posterior"].to_dataset()
    names = [var_names] if isinstance(var_names, str) else var_names or []
    if any(name not in draws and not name.startswith("~") for name in names):
        draws = with_effects(tree)
    if engine := engine_class_for(tree, model):
        reported = engine.reported(draws, tree)
        # A variable that is not usually reported can still be asked for by name.
        draws = draws if any(n in draws and n not in reported for n in names) else reported
    with np.errstate(all="ignore"):
        table = arviz_summary(draws, var_names=var_names, **{"round_to": "none", **options})
    return pd.DataFrame(table)


def predict(
    model: pm.Model,
    fit: Fit,
    X: Any = None,
    *,
    random_seed: int | Generator | None = None,
    joint: bool = True,
    **options: Any,
) -> xr.Dataset:
    """Predict new rows, or the model's own, once for each draw of a fit.

    Parameters
    ----------
    model : ZooModel
        The model that was sampled. It is not changed.
    fit : DataTree or InferenceData
        A fit of that model, by any method.
    X : DataFrame or array, optional
        The new rows. Named columns are matched by name. By default, the model's own rows.
    random_seed : int or numpy.random.Generator, optional
        Makes the predictions repeatable.
    joint : bool, default True
        Whether each draw of a Gaussian process is one function across all rows. False draws each
        row alone, which is quicker and is enough for pointwise bands. Other models ignore it.
    **options
        Each kind of model has its own:

        - Multilevel models: `groups=False` sets every group's effects to zero.
        - Mixtures: `membership=False` leaves that variable out.
        - HDP mixture: `groups=` gives the rows' groups, or `new_group=True` an unseen one. Without
          either, new rows get a density for every group.
        - DDP mixture: `times=`. Without it, new rows get a density for every time.
        - Hidden Markov models: `sequences=`, and `horizon=` to forecast that many steps.
        - Gaussian processes: `moments=True` adds `f_mean` and `f_sd`, the exact mean and sd of f
          given each draw.

    Returns
    -------
    xarray.Dataset
        Variables with dims (chain, draw, obs, ...). A regression gives `f`, without noise, and
        `y`, with it. A classifier gives `probability`. A mixture gives `density`, `log_density`
        and `membership`. A factor model gives `scores`. A hidden Markov model gives `filtered`,
        `smoothed` and `best_path`.

    Raises
    ------
    ValueError
        If the fit is of other data, another basis or other priors than the model's.

    See Also
    --------
    sample : Makes the fit.
    clusters : One partition of a mixture's own rows.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> geyser = bz.datasets.load("faithful")
    >>> model = bz.models.linear_regression(geyser[["eruptions"]], geyser["waiting"])
    >>> fit = bz.sample(model, random_seed=1, progressbar=False)
    >>> predictions = bz.predict(model, fit, [[2.0], [4.5]], random_seed=1)
    >>> predictions["y"].shape
    (4, 1000, 2)
    >>> predictions["f"].mean(("chain", "draw")).values.round()
    array([55., 82.])
    """
    engine, posterior = engine_and_posterior(model, fit, "bz.predict")
    draw = engine.predict if joint else engine.predict_pointwise
    found = draw(posterior, X, np.random.default_rng(random_seed), **options)
    return on_index_of_rows(found, engine.spec.table, X)
