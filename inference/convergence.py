"""The quick check that follows every fit."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayeszoo.models import Array, ZooModel

from .engine import ENGINES, engine_class_for
from .errors import Finding, SamplingWarning
from .identified import comparable
from .prior_conflict import from_attributes
from .results import posterior_names
from .stacks import Fit, to_tree

_MOST_R_HAT = 1.01
_LEAST_ESS = 400
_MOST_PARETO_K = 0.7
_LEAST_DRAWS = 8


class Diagnosis(tuple[Finding, ...]):
    """The findings about a fit. It is empty when nothing was found."""

    def warn(self) -> None:
        if self:
            warnings.warn("\n".join(map(str, self)), SamplingWarning, stacklevel=3)

    def __repr__(self) -> str:
        return "\n".join(f"- {finding}" for finding in self) or "No problems found."


def diagnose(fit: Fit, *, model: Any = None) -> Diagnosis:
    """Look for reasons to doubt a fit, and say what to do about each.

    It checks R-hat, effective sample size, divergences, frozen chains, Pareto k, undefined
    densities and, for a zoo model, whether a prior overrides the data. An empty result is no
    proof: chains can agree and all miss the same region. Pass a zoo `model` with a fit that
    `pm.sample` made, so that its priors are checked and swapped labels raise no alarm.
    """
    tree = to_tree(fit)
    attrs = tree["posterior"].attrs
    posterior = tree["posterior"].to_dataset()
    findings = [*_about_priors(posterior, model), *_from_attributes(attrs), *_divergences(tree)]
    if engine := engine_class_for(tree, model):
        findings += engine.findings(posterior, tree)
    # A population's members are kin, unlike other weighted draws, so their mixing is checked.
    is_independent = "importance" in tree.children and "population" not in attrs
    if not is_independent and not attrs.get("approximate"):
        (draws,) = comparable([posterior], [tree], model)
        findings += _mixing(draws)
    return Diagnosis(findings)


def _about_priors(posterior: xr.Dataset, model: Any) -> Iterable[Finding]:
    """As `bz.sample` recorded them, or else from the model."""
    recorded = from_attributes(posterior.attrs)
    if recorded is not None or not isinstance(model, ZooModel) or model.is_stale:
        return recorded or ()
    if set(posterior_names(model)) - set(posterior):
        return ()
    return ENGINES[model.spec.family](model.spec).prior_findings(posterior)


def _from_attributes(attrs: Mapping[Any, Any]) -> Iterator[Finding]:
    if "draws_requested" in attrs:
        yield Finding(
            "interrupted",
            f"The run was interrupted short of its {attrs['draws_requested']} draws.",
            "The draws made so far are kept.",
        )
    if attrs.get("approximate"):
        stopped = "" if attrs.get("converged", 1) else " It also ran out of iterations."
        yield Finding(
            "approximate",
            "These draws come from a variational approximation, which is usually narrower than "
            f"the posterior and sees one mode.{stopped}",
            "Use method='gibbs' or 'nuts' for the posterior itself.",
        )
    if attrs.get("nan_count", 0):
        yield Finding(
            "undefined_density",
            f"The log density was NaN at {attrs['nan_count']} points, such as "
            f"{attrs['nan_point']}. They were given zero probability, which may bias the result.",
            "Mend the model, or bound the parameters, so that it is defined everywhere.",
        )
    if attrs.get("zero_density_count", 0):
        yield Finding(
            "zero_density",
            f"{attrs['zero_density_count']} R-type proposals had zero density. Beside such a wall "
            "that move is biased.",
            "Give the bound to the variable's distribution, so that PyMC transforms it away, or "
            "use method='importance' or 'slice'.",
        )
    if not attrs.get("pareto_k", 0.0) <= _MOST_PARETO_K:
        yield Finding(
            "pareto_k",
            f"Pareto k is {attrs['pareto_k']:.2f}, above {_MOST_PARETO_K}: the proposal misses "
            "part of the posterior, and more draws will not mend that.",
            "Give a wider proposal, or use method='gibbs' or 'nuts'.",
        )
    if attrs.get("weight_ess", np.inf) < _LEAST_ESS:
        yield Finding(
            "ess",
            f"The importance weights are worth only {attrs['weight_ess']:.0f} independent draws.",
            "Raise draws, or give a closer proposal.",
        )


def _divergences(tree: xr.DataTree) -> Iterator[Finding]:
    if "sample_stats" not in tree.children or "diverging" not in tree["sample_stats"]:
        return
    diverging = tree["sample_stats"]["diverging"]
    if count := int(diverging.sum()):
        yield Finding(
            "divergences",
            f"{count} of {diverging.size} NUTS draws diverged, so part of the posterior may be "
            "missing.",
            "Pass target_accept=0.95 or more, or reparametrise the model.",
        )


def _mixing(draws: xr.Dataset) -> Iterator[Finding]:
    if draws.sizes["draw"] < _LEAST_DRAWS:
        yield Finding("ess", "There are too few draws to check convergence.", "Raise draws.")
        return
    stuck: dict[str, Array] = {}
    r_hats: dict[str, float] = {}
    sizes: dict[str, float] = {}
    for name, variable in draws.items():
        values = variable.transpose(..., "chain", "draw").values
        values = values.reshape(-1, *values.shape[-2:])
        is_continuous, values = values.dtype.kind == "f", values.astype(float, copy=False)
        if not np.isfinite(values).all():
            yield Finding(
                "not_finite", f"Some draws of {name} are NaN or infinite.", "Check its priors."
            )
            continue
        still = (np.ptp(values, axis=2) == 0).all(axis=0)
        if still.any() and is_continuous:
            stuck[str(name)] = still
        moving = values[np.ptp(values, axis=(1, 2)) > 0]
        if len(moving):
            r_hats[str(name)], sizes[str(name)] = _worst_r_hat_and_ess(moving, is_continuous)

    if stuck:
        chains = np.flatnonzero(np.any(list(stuck.values()), axis=0))
        yield Finding(
            "frozen",
            f"Chain {', '.join(map(str, chains))} is frozen: it never moved in {', '.join(stuck)}.",
            "Do not use these draws. Raise tune, or try another method.",
        )
    if r_hats and max(r_hats.values()) > _MOST_R_HAT:
        worst = max(r_hats, key=r_hats.__getitem__)
        yield Finding(
            "r_hat",
            f"The chains disagree: R-hat is {r_hats[worst]:.3f} for {worst}, above {_MOST_R_HAT}.",
            "Raise draws and tune. If that does not help, the posterior may have several modes.",
        )
    if sizes and min(sizes.values()) < _LEAST_ESS:
        worst = min(sizes, key=sizes.__getitem__)
        needed = draws.sizes["draw"] * 2 * _LEAST_ESS / max(sizes[worst], 1.0)
        yield Finding(
            "ess",
            f"The effective sample size is {sizes[worst]:.0f} for {worst}, below {_LEAST_ESS}.",
            f"Raise draws to about {float(f'{needed:.1g}'):.0f}, or try another method.",
        )


def _worst_r_hat_and_ess(values: Array, is_continuous: bool) -> tuple[float, float]:
    """Over (quantity, chain, draw) values."""
    with np.errstate(all="ignore"):
        ess = [array_stats.ess(values, method="bulk")]
        if is_continuous:
            ess.append(array_stats.ess(values, method="tail", prob=(0.05, 0.95)))
        if values.shape[1] == 1:
            half = values.shape[2] // 2
            values = values[:, 0, : 2 * half].reshape(-1, 2, half)
        r_hat = array_stats.rhat(values, method="rank")
    return float(np.nanmax(r_hat, initial=1.0)), float(np.nanmin(ess, initial=np.inf))
