"""Whether to trust it: verdicts, plots and reports."""

from .checking import CheckResult, check, write_report
from .comparison import Comparison, compare
from .pictures import plot

__all__ = ["CheckResult", "Comparison", "check", "compare", "plot", "write_report"]
