"""Samplers that serve any continuous model."""

from collections.abc import Callable
from typing import Any

from ..kernel import Kernel
from .coverage import MOST_MISSED_MASS
from .density import Density, Mode
from .dynamic_importance import dynamic_importance
from .fitting import FittedProposal, audited_efficiency, fit_proposal
from .frames import Explorer, Frame
from .importance_sampling import LOG_WEIGHT, importance, weighted_draws
from .independence import IndependenceMH, independence_mh
from .metropolis import mh
from .modes import find_modes
from .pymc_target import Target, numpy_mode, target
from .slice_sampling import slice_sampler
from .student import Mixture
from .tilting import tilted_proposal
from .weights import pareto_smooth

# Each is called as build(density, rng, **options).
METHODS: dict[str, Callable[..., Kernel[Any]]] = {
    "mh": mh,
    "independence_mh": independence_mh,
    "slice": slice_sampler,
    "importance": importance,
    "dynamic_importance": dynamic_importance,
}

__all__ = [
    "LOG_WEIGHT",
    "METHODS",
    "MOST_MISSED_MASS",
    "Density",
    "Explorer",
    "FittedProposal",
    "Frame",
    "IndependenceMH",
    "Mixture",
    "Mode",
    "Target",
    "audited_efficiency",
    "find_modes",
    "fit_proposal",
    "numpy_mode",
    "pareto_smooth",
    "target",
    "tilted_proposal",
    "weighted_draws",
]
