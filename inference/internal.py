"""What the packages above this one take from it, beyond the names that are for users.

Importing an engine's module is what registers it.
"""

from . import factors, gp, structured, textbook
from .building import automatic_method
from .custom import name_of
from .engine import ENGINES
from .general import LOG_WEIGHT, pareto_smooth
from .identified import comparable
from .parcels import Parcel
from .saving import write_whole
from .simulation import Joint
from .stacks import Fit, to_tree

__all__ = [
    "ENGINES",
    "LOG_WEIGHT",
    "Fit",
    "Joint",
    "Parcel",
    "automatic_method",
    "comparable",
    "factors",
    "gp",
    "name_of",
    "pareto_smooth",
    "structured",
    "textbook",
    "to_tree",
    "write_whole",
]
