"""The one data intake that every factory uses."""

from .coding import Coding
from .intake import Missing, Table, read_table
from .labels import Labels

__all__ = ["Coding", "Labels", "Missing", "Table", "read_table"]
