"""Samplers that users write."""

from .callables import name_of, run_callable
from .conditionals import Gibbs, gibbs
from .data import model_data

__all__ = ["Gibbs", "gibbs", "model_data", "name_of", "run_callable"]
