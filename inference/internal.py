"""What the packages above this one take from it, beyond the names that are for users.

Importing an engine's module is what registers it.
"""

from . import factors, gp, structured, textbook
from .building import automatic_method
from .chains import RESEED, TRANSPOSE, copied_chains, in_separate_modes, is_transposed
from .custom import name_of
from .engine import ENGINES
from .general import LOG_WEIGHT, MOST_MISSED_MASS, pareto_smooth
from .identified import comparable
from .parcels import Parcel
from .prior_conflict import priors_unchecked
from .results import FREE_VARIABLES
from .saving import write_whole
from .simulation import Joint
from .stacks import Fit, to_tree
from .summaries import engine_and_posterior

__all__ = [
    "ENGINES",
    "FREE_VARIABLES",
    "LOG_WEIGHT",
    "MOST_MISSED_MASS",
    "RESEED",
    "TRANSPOSE",
    "Fit",
    "Joint",
    "Parcel",
    "automatic_method",
    "comparable",
    "copied_chains",
    "engine_and_posterior",
    "factors",
    "gp",
    "in_separate_modes",
    "is_transposed",
    "name_of",
    "pareto_smooth",
    "priors_unchecked",
    "structured",
    "textbook",
    "to_tree",
    "write_whole",
]
