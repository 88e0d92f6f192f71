"""Samplers, relabelling and predictions for mixtures and their relatives."""

from .clustering import clusters, relabel
from .discriminant import DiscriminantEngine
from .engines import FiniteMixtureEngine, StickBreakingEngine
from .random_measure import ProcessEngine

__all__ = [
    "DiscriminantEngine",
    "FiniteMixtureEngine",
    "ProcessEngine",
    "StickBreakingEngine",
    "clusters",
    "relabel",
]
