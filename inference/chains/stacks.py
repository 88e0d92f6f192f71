"""Reads a fit. It is the one place that knows how the results of PyMC 6 and PyMC 5 differ."""

from typing import Any

import pymc as pm
import xarray as xr

IS_PYMC_5: bool = pm.__version__.startswith("5.")

# What the installed `pm.sample` returns.
Fit = Any

AS_PRIOR = {"distribution": "prior"}
"""The attribute that marks the draws of `bz.simulate`, whichever group they are put in."""


def to_tree(fit: Fit) -> xr.DataTree:
    """View a result of either type as a `DataTree`."""
    if isinstance(fit, xr.DataTree):
        return fit
    if not hasattr(fit, "to_datatree"):
        raise TypeError(f"Expected what bz.sample or pm.sample returns, not {type(fit).__name__}.")
    tree = xr.DataTree.from_dict({group: fit[group] for group in fit.groups()})
    tree.attrs.update(fit.attrs)
    return tree


def draws_of(tree: xr.DataTree) -> xr.Dataset:
    """The posterior, or the draws of `bz.simulate`, which `is_prior` tells apart."""
    if "posterior" in tree.children:
        return tree["posterior"].to_dataset()
    if "prior" in tree.children and is_prior(prior := tree["prior"].to_dataset()):
        return prior
    # PyMC's own prior draws ignore the order of cutpoints, and a Dirichlet process's hold the data.
    raise ValueError("This result has no posterior. Pass what bz.sample or bz.simulate returns.")


def is_prior(draws: xr.Dataset) -> bool:
    """Whether these draws, or predictions marked like them, came from `bz.simulate`."""
    return bool(draws.attrs.get("distribution") == "prior")


def require_posterior(fit: Fit, purpose: str) -> xr.Dataset:
    """The posterior. `purpose` names what has no use for prior draws, in the error."""
    if is_prior(draws := draws_of(to_tree(fit))):
        raise ValueError(
            f"{purpose} needs a fit from bz.sample, and these are prior draws from bz.simulate. "
            "bz.predict, bz.plot and bz.summary accept those."
        )
    return draws


def from_tree(tree: xr.DataTree) -> Fit:
    """Convert to the type that the installed `pm.sample` returns."""
    if not IS_PYMC_5:
        return tree
    import arviz as az

    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    return az.InferenceData(attrs=dict(tree.attrs), **groups)


def nuts_arguments(
    sampler: str, cores: int, for_engine: dict[str, Any], given: dict[str, Any]
) -> dict[str, Any]:
    """`pm.sample`'s keywords, with the options for NUTS itself where this version wants them."""
    key = "nuts"
    if IS_PYMC_5 and sampler == "nutpie":
        key, for_engine = "nuts_sampler_kwargs", {"cores": cores, **for_engine}
    merged = {**for_engine, **given.get(key, {})}
    return {**given, key: merged} if merged else given
