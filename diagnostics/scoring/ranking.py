"""`bz.rank`: which of several models predicts the same rows best."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import rcParams
from arviz_stats import compare as arviz_compare
from arviz_stats.utils import ELPDData

from bayeszoo.inference.errors import SamplingWarning
from bayeszoo.models.limits import require_room

from .comparability import difference
from .leave_one_out import leave_one_out


def rank(models: Mapping[Any, Any], **options: Any) -> pd.DataFrame:
    """Rank models by how well they predict rows that were left out of their fits.

    The models must be fitted to the same rows of the same response. They may differ in all else,
    so a discriminant analysis compares with a logistic regression and a Gaussian process.

    Read more in docs/model-comparison.md.

    Parameters
    ----------
    models : dict
        From a name to a pair (model, fit), which `bz.loo` then scores, or to a result of `bz.loo`
        or `bz.kfold`.
    **options
        Passed to `arviz_stats.compare`. `method` sets how the weights are found, and is "stacking"
        by default. Nothing is rounded unless you pass `round_to`.

    Returns
    -------
    pandas.DataFrame
        ArviZ's table, with the best model first. `elpd` is each model's score, `elpd_diff` its
        difference from the best, and `dse` the standard error of that difference. `weight` is the
        model's share in the blend of all of them that predicts best.

    Raises
    ------
    ValueError
        If two models were fitted to different rows, responses or weights, or if one gives
        probabilities and another densities.

    See Also
    --------
    loo : The score of one model, row by row.
    kfold : A score that is reliable where Pareto k is high.
    compare : Whether two samplers of one model agree.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> patients = bz.datasets.load("diabetes")
    >>> pairs = {}
    >>> for column in ["age", "bmi"]:
    ...     model = bz.models.linear_regression(patients[[column]], patients["progression"])
    ...     pairs[column] = model, bz.sample(model, random_seed=1, progressbar=False)
    >>> bz.rank(pairs).index.tolist()
    ['bmi', 'age']
    """
    if not isinstance(models, Mapping):
        raise TypeError(
            'bz.rank takes a dict such as {"a": (model_a, fit_a), "b": (model_b, ...)}.'
        )
    if len(models) < 2:
        raise ValueError("bz.rank needs two models or more. bz.loo scores one.")
    results, doubts = {}, []
    for name, given in models.items():
        results[name], doubt = _scored(name, given)
        doubts += [f"{name!r}: {doubt}"] * bool(doubt)
    known = {n: r.observations for n, r in results.items() if hasattr(r, "observations")}
    for (first, one), (second, other) in combinations(known.items(), 2):
        if found := difference(one, other, repr(first), repr(second)):
            raise ValueError(f"{first!r} and {second!r} cannot be ranked. {found}")
    if unknown := [repr(name) for name in results if name not in known]:
        doubts.append(
            f"The result for {', '.join(unknown)} does not record which rows it scored, so check "
            "that all models were fitted to the same rows of the same response."
        )
    folds = [r.elpd_i["fold"].values for r in results.values() if "fold" in r.elpd_i.coords]
    if any(not np.array_equal(folds[0], other) for other in folds[1:]):
        doubts.append(
            "These results of bz.kfold have different folds, which may be what sets them apart. "
            "Give every model the same k, groups and random_seed."
        )
    copies = next(iter(known.values())).copies if known else None
    # Rounded to their own errors, two scores that differ by 1 can seem to differ by 10.
    if "round_to" in inspect.signature(arviz_compare).parameters:
        options = {"round_to": "none", **options}
    results = {name: _by_copy(result, copies) for name, result in results.items()}
    method = options.get("method", "stacking") or rcParams["stats.ic_compare_method"]
    if str(method).lower() == "stacking":
        results = _relative_to_best(results)
    with np.errstate(divide="ignore"):  # The search for weights may try one that rules out a row.
        table = arviz_compare(results, **options)
    if doubts:
        warnings.warn("\n".join(doubts), SamplingWarning, stacklevel=2)
    return pd.DataFrame(table)


def _scored(name: Any, given: Any) -> tuple[Any, str]:
    if isinstance(given, ELPDData):
        if given.elpd_i is None:
            raise ValueError(f"The result for {name!r} has no score for each row. Use bz.loo.")
        return given, ""
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError(
            f"{name!r} must be a pair (model, fit), or a result of bz.loo or bz.kfold, not "
            f"{type(given).__name__}."
        )
    try:
        return leave_one_out(given[0], given[1], None, "bz.rank")
    except (TypeError, ValueError) as error:
        error.add_note(f"This arose in scoring {name!r}.")
        raise


def _by_copy(result: Any, copies: Any) -> Any:
    """The result with a score for each observation, of which a row with a weight has several.

    ArviZ takes its standard errors and its weights from those.
    """
    scores = result.elpd_i.values.ravel()
    if copies is None or len(copies) != len(scores):
        copies = np.ones(len(scores), int)
    advice = "Each row counts as often as its weight says. bz.loo scores one model in less memory."
    require_room(20.0 * copies.sum(), f"Ranking {copies.sum():,} observations", advice)
    each = (scores / copies.clip(min=1)).repeat(copies)
    k = None if result.pareto_k is None else xr.DataArray(result.pareto_k.values)
    return replace(result, elpd_i=xr.DataArray(each), pareto_k=k)


def _relative_to_best(results: dict[Any, Any]) -> dict[Any, Any]:
    """The results with each row's best score taken from its scores, which changes no difference.

    Stacking exponentiates them. The density of a row of many columns would underflow or overflow,
    and ArviZ would then give every model the same weight.
    """
    if len({result.elpd_i.size for result in results.values()}) > 1:
        return results  # ArviZ refuses these.
    best = np.max([result.elpd_i.values for result in results.values()], axis=0)
    return {name: replace(result, elpd_i=result.elpd_i - best) for name, result in results.items()}
