"""What the packages above this one take from it, beyond the names that are for users."""

from .pages import rounded

__all__ = ["rounded"]
