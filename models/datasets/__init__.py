"""Small real data sets for trying the models: `names()`, `load(name)` and `describe(name)`."""

from .catalogue import describe, load, names

__all__ = ["describe", "load", "names"]
