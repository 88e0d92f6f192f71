"""Samplers that users write."""

from .callables import name_of, run_callable
from .conditionals import Gibbs, gibbs
from .data import FREE_VARIABLES, model_data

__all__ = ["FREE_VARIABLES", "Gibbs", "gibbs", "model_data", "name_of", "run_callable"]
