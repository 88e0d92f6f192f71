"""What the packages above this one take from it, beyond the names that are for users."""

from .fit_report import analysis_section, write_analyses
from .pages import rounded

__all__ = ["analysis_section", "rounded", "write_analyses"]
