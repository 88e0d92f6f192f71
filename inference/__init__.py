"""How it is computed: the sampling driver, the samplers, and prediction."""

from . import classical, factors, gp, structured, textbook
from .convergence import diagnose
from .custom import gibbs, model_data, name_of
from .engine import ENGINES
from .errors import SamplingError, SamplingWarning
from .general import LOG_WEIGHT, pareto_smooth, target
from .identified import comparable
from .mixtures import clusters, relabel
from .parcels import Parcel
from .regression import equivalent_kernel
from .sampling import sample
from .saving import FileError, load, save, write_whole
from .simulation import Joint
from .stacks import Fit, to_tree
from .summaries import predict, summary

__all__ = [
    "ENGINES",
    "LOG_WEIGHT",
    "FileError",
    "Fit",
    "Joint",
    "Parcel",
    "SamplingError",
    "SamplingWarning",
    "classical",
    "clusters",
    "comparable",
    "diagnose",
    "equivalent_kernel",
    "factors",
    "gibbs",
    "gp",
    "load",
    "model_data",
    "name_of",
    "pareto_smooth",
    "predict",
    "relabel",
    "sample",
    "save",
    "structured",
    "summary",
    "target",
    "textbook",
    "to_tree",
    "write_whole",
]
