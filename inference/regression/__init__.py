"""Samplers and predictions for the regression family."""

from .linear import LinearEngine, equivalent_kernel
from .logistic import LogisticEngine

__all__ = ["LinearEngine", "LogisticEngine", "equivalent_kernel"]
