"""Samplers that serve any continuous model."""

from collections.abc import Callable
from typing import Any

from ..kernel import Kernel
from .density import Density, Mode
from .fitting import FittedProposal, audited_efficiency, fit_proposal
from .importance_sampling import importance
from .independence import independence_mh
from .metropolis import mh
from .modes import find_modes
from .pymc_target import Target, target
from .weights import pareto_smooth

# Each is called as build(density, rng, **options).
METHODS: dict[str, Callable[..., Kernel[Any]]] = {
    "mh": mh,
    "independence_mh": independence_mh,
    "importance": importance,
}

__all__ = [
    "METHODS",
    "Density",
    "FittedProposal",
    "Mode",
    "Target",
    "audited_efficiency",
    "find_modes",
    "fit_proposal",
    "pareto_smooth",
    "target",
]
