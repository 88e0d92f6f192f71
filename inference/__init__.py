"""How it is computed: the sampling driver, the samplers, and prediction."""

from . import classical, gp
from .convergence import diagnose
from .errors import SamplingError, SamplingWarning
from .general import pareto_smooth, target
from .identified import comparable
from .mixtures import clusters, relabel
from .regression import equivalent_kernel
from .sampling import sample
from .stacks import Fit, to_tree
from .summaries import predict, summary

__all__ = [
    "Fit",
    "SamplingError",
    "SamplingWarning",
    "classical",
    "clusters",
    "comparable",
    "diagnose",
    "equivalent_kernel",
    "gp",
    "pareto_smooth",
    "predict",
    "relabel",
    "sample",
    "summary",
    "target",
    "to_tree",
]
