"""Textbook Bayesian models, fast samplers for them, and a verdict against NUTS."""

from importlib import import_module
from typing import Any

# Names load on first use, so that the command line answers before PyMC is imported.
_PACKAGES = ("models", "inference", "diagnostics")
_HOMES = {
    "DataError": "models",
    "DataWarning": "models",
    "datasets": "models",
    "SamplingWarning": "inference",
    "FileError": "inference",
    "load": "inference",
    "save": "inference",
    "classical": "inference",
    "clusters": "inference",
    "relabel": "inference",
    "diagnose": "inference",
    "predict": "inference",
    "sample": "inference",
    "summary": "inference",
    "check": "diagnostics",
    "compare": "diagnostics",
    "plot": "diagnostics",
    "report": "diagnostics",
}

__all__ = [*_PACKAGES, *_HOMES]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"bayeszoo.{name}")
    if name in _HOMES:
        return getattr(import_module(f"bayeszoo.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bayeszoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
