"""`bz.kfold`: cross-validation by refitting."""

import threading
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats import utils as arviz_utils
from scipy import special

from bayeszoo.inference.chains.driver import one_blas_thread
from bayeszoo.inference.chains.parcels import Parcel
from bayeszoo.inference.chains.row_index import on_index
from bayeszoo.inference.chains.stacks import Fit, to_tree
from bayeszoo.inference.engines.catalogue import engine_for
from bayeszoo.inference.engines.engine import Engine
from bayeszoo.inference.engines.pointwise import effective_draws, sample_count
from bayeszoo.inference.engines.prior_conflict import priors_unchecked
from bayeszoo.inference.errors import Finding, SamplingWarning
from bayeszoo.inference.fits.convergence import diagnose
from bayeszoo.inference.fits.observations import Observations, observations_of
from bayeszoo.inference.fits.pairing import engine_and_posterior
from bayeszoo.inference.sampling.sample import sample
from bayeszoo.models.arguments import whole_number
from bayeszoo.models.arrays import Array
from bayeszoo.models.errors import DataError
from bayeszoo.models.subsets import on_rows
from bayeszoo.models.zoo_model import TableSpec, ZooModel

from ..calibration import with_progress
from ..rule import listing
from .folds import assign_folds

# A mean of fewer terms than this is usually far below the truth.
_LEAST_DRAWS = 3
# Declaring a model may change PyTensor's flags for a moment, and all threads share those.
_DECLARING = threading.Lock()


class _Scores(NamedTuple):
    """Some rows' log predictive densities, and how many of the fit's draws each rests on."""

    values: Array
    effective: Array
    samples: int
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, blocks: Iterable[Array], samples: int, *findings: Finding) -> "_Scores":
        pairs = [
            (special.logsumexp(b, axis=0) - np.log(samples), effective_draws(b)) for b in blocks
        ]
        values, effective = np.hstack(pairs)
        return cls(values, effective, samples, findings)


@dataclass(frozen=True)
class _Plan:
    """All that a worker needs to fit and score any fold."""

    spec: TableSpec
    folds: Array
    method: Any
    options: dict[str, Any]
    checks: bool


def kfold(
    model: pm.Model,
    k: int = 10,
    *,
    groups: Any = None,
    executor: Executor | None = None,
    random_seed: int | np.random.Generator | None = None,
    fit: Fit | None = None,
    method: Any = "auto",
    progressbar: bool = True,
    **options: Any,
) -> Any:
    """Score a model on rows that it has not seen, by K-fold cross-validation.

    The rows are dealt at random into k folds, without regard to their response. For each fold, the
    model is fitted to the other rows, and then each row of the fold gets its log predictive
    density. That is the score of `bz.loo`: of the response given the predictors, or of the whole
    row if there is no response. Use it where `bz.loo` warns that it is unreliable, or to ask how
    well the model predicts new groups.

    Every fold keeps the model's coding, basis and priors, so it may lack a category or a class.
    Whatever was scaled to the data, such as a default prior, a spline's knots or the axes of `ica`,
    stays as all the rows set it. A level of a grouping factor that has rows only in the fold is
    scored as a new group. The folds of a hidden Markov model are whole sequences.

    Read more in docs/model-comparison.md.

    Parameters
    ----------
    model : ZooModel
        A model as its factory built it. A row with a weight of 2 counts as two rows, which stay in
        one fold.
    k : int, default 10
        The number of folds. As many as there are rows gives exact leave-one-out.
    groups : str or array-like, optional
        Rows of one group stay in one fold. Give the name of a column that the model uses, or a
        label for each row. A Series is matched to the rows by its index, and rows that the model
        dropped are passed over. For `hdp_mixture` and `ddp_mixture`, "group" and "time" name the
        model's own.
    executor : concurrent.futures.Executor, optional
        Fits the folds on its threads, processes or machines. The result is the same without it.
    random_seed : int or numpy.random.Generator, optional
        Makes the folds and the fits repeatable. To compare models, give each the same integer, so
        that they get the same folds.
    fit : DataTree or InferenceData, optional
        The model's fit to all the rows, which only `p` needs. Without it, one more fit is made.
    method : str or callable, default "auto"
        The sampler, as in `bz.sample`.
    progressbar : bool, default True
        Whether to show a progress bar.
    **options
        Further arguments of `bz.sample`, such as `draws`.

    Returns
    -------
    arviz_stats.ELPDData
        ArviZ's result, of the kind "loo_kfold", which `arviz.compare` and `bz.rank` accept. `elpd`
        is the sum of the rows' scores, and higher is better. `elpd_i` holds each row's score, with
        its `fold` as a coordinate. `p` is how much better the rows score in a fit that has seen
        them. The standard error `se` takes the rows to be independent, so it is too small if
        those of a group are alike. `warning` says whether a `SamplingWarning` was issued.

    Warns
    -----
    SamplingWarning
        Once, if any fit has a problem that `bz.diagnose` finds, or a row's score rests on too few
        draws.

    See Also
    --------
    loo : Nearly the same score from one fit.
    rank : Compares the scores of several models.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> iris = bz.datasets.load("iris")
    >>> model = bz.models.gda(iris[["sepal_length", "sepal_width"]], iris["species"])
    >>> score = bz.kfold(model, 5, random_seed=1, progressbar=False)
    >>> score.elpd_i.shape, round(score.elpd, -1)
    ((150,), -70.0)
    """
    if hasattr(k, "posterior"):
        raise TypeError("bz.kfold takes the number of folds second. Pass a fit as fit=, or none.")
    engine, k = engine_for(model, "bz.kfold"), whole_number(k, "k", 2)
    observed = observations_of(model)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}.")
    posterior = (
        None if fit is None else engine_and_posterior(model, fit, "bz.kfold", prior=False)[1]
    )
    rng = np.random.default_rng(random_seed)
    folds = assign_folds(model.spec, k, groups, rng)
    checks = options.pop("compute_convergence_checks", True)
    # An executor's workers already fill the cores.
    options = options if executor is None else {"cores": 1, **options}
    plan = _Plan(model.spec, folds, method, options, checks)
    # Fold k has no rows, so its fit is of them all.
    tasks = list(enumerate(rng.integers(2**63, size=k + 1).tolist()))[: k + (fit is None)]
    with one_blas_thread(), closing(_all_scores(plan, tasks, executor)) as running:
        results = list(with_progress(running, "kfold", len(tasks), shown=progressbar))
        if posterior is not None:
            blocks = _own_rows(engine, posterior, observed.weights, rng)
            results.append(_Scores.of(blocks, sample_count(posterior)))
    values, effective = np.empty((2, len(folds)))
    for fold, result in enumerate(results[:k]):
        values[folds == fold], effective[folds == fold] = result.values, result.effective
    doubts = [*_doubts_of_fits(results), *_doubts_of_rows(observed, effective)]
    if doubts:
        warnings.warn("\n".join(doubts), SamplingWarning, stacklevel=2)
    record = {"n_folds": k, "n_samples": results[0].samples, "warning": bool(doubts)}
    return _as_elpd_data(observed, folds, values, results[k].values, **record)


def _all_scores(
    plan: _Plan, tasks: Sequence[tuple[int, int]], executor: Executor | None
) -> Generator[_Scores, None, None]:
    if executor is None:
        yield from (_fit_and_score(plan, *task) for task in tasks)
    else:
        yield from Parcel(plan).map(executor, _fit_and_score, tasks)


def _fit_and_score(plan: _Plan, fold: int, seed: int) -> _Scores:
    """Fit the rows outside the fold, and score its own rows or, if it has none, those fitted."""
    rng, held = np.random.default_rng(seed), np.flatnonzero(plan.folds == fold)
    try:
        spec = on_rows(plan.spec, np.flatnonzero(plan.folds != fold))
    except DataError as error:
        raise DataError(f"Without the rows of fold {fold}, the model has no fit. {error}") from None
    with _DECLARING:
        model = ZooModel(spec)
    quiet: dict[str, Any] = {"progressbar": False, "compute_convergence_checks": False}
    with one_blas_thread(), priors_unchecked():
        fit = to_tree(sample(model, plan.method, random_seed=rng, **quiet, **plan.options))
        if "draws_requested" in fit["posterior"].attrs and not callable(plan.method):
            raise KeyboardInterrupt  # `sample` caught a Ctrl-C.
        engine, posterior = engine_and_posterior(model, fit, "bz.kfold")
        if len(held):
            blocks = engine.held_out(posterior, plan.spec, held, rng)
        else:
            blocks = _own_rows(engine, posterior, observations_of(model).weights, rng)
        findings = diagnose(fit) if plan.checks else ()
        return _Scores.of(blocks, sample_count(posterior), *findings)


def _own_rows(
    engine: Engine[Any], posterior: xr.Dataset, weights: Array, rng: np.random.Generator
) -> Iterator[Array]:
    """The log likelihood of the rows that were fitted, each as one observation."""
    start, powers = 0, np.where(weights > 0, weights, 1)
    for block in engine.log_likelihood(posterior, rng):
        yield block / powers[start : (start := start + block.shape[1])]


def _doubts_of_fits(results: Sequence[_Scores]) -> Iterator[str]:
    """Each kind of finding once, in the words of the first fit that has it."""
    fits: dict[str, dict[int, Finding]] = {}
    for fold, result in enumerate(results):
        for finding in result.findings:
            fits.setdefault(finding.kind, {}).setdefault(fold, finding)
    for found in fits.values():
        fold, finding = next(iter(found.items()))
        where = f"without fold {fold}" if fold < len(results) - 1 else "of all the rows"
        others = f", and likewise in {len(found) - 1} more" * (len(found) > 1)
        yield f"In the fit {where}{others}: {finding}"


def _doubts_of_rows(observed: Observations, effective: Array) -> Iterator[str]:
    if len(rough := observed.labels[(effective < _LEAST_DRAWS) & (observed.weights > 0)]):
        yield (
            f"The scores of {len(rough):,} row(s) each rest on fewer than {_LEAST_DRAWS} draws, so "
            f"they are probably too low: {listing(list(map(str, rough)))}. The other rows predict "
            "these very badly. Check them for errors, or raise draws."
        )


def _as_elpd_data(
    observed: Observations, folds: Array, held_out: Array, fitted: Array, **fields: Any
) -> Any:
    """As `arviz_stats.loo_kfold` builds it, from each row's score without and with its fold."""
    copies, weights = observed.copies, observed.weights
    held_out, fitted = (np.where(weights > 0, scores, 0.0) for scores in (held_out, fitted))
    elpd, count = float(weights @ held_out), int(copies.sum())

    def labelled(scores: Array) -> xr.DataArray:
        coords = {"obs": observed.rows, "fold": ("obs", folds)}
        return on_index(xr.DataArray(weights * scores, coords, "obs"), observed.index)

    # Later versions of ArviZ have a class for each kind of result.
    own = getattr(arviz_utils, "ELPDDataLOOKFold", None)
    result = (own or partial(arviz_utils.ELPDData, kind="loo_kfold"))(
        elpd=elpd, se=float(np.sqrt(copies @ (observed.powers * held_out - elpd / count) ** 2)),
        p=float(weights @ (fitted - held_out)), n_data_points=count, scale="log", good_k=None,
        elpd_i=labelled(held_out), **fields,
    )  # fmt: skip
    result.p_kfold_i, result.observations = labelled(fitted - held_out), observed
    return result
