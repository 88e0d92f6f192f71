"""How it is computed: the sampling driver, the samplers, and prediction."""

from . import classical
from .convergence import diagnose
from .custom import gibbs, model_data
from .errors import SamplingError, SamplingWarning
from .general import target
from .internal import *  # noqa: F403
from .mixtures import clusters, relabel
from .regression import equivalent_kernel
from .sampling import sample
from .saving import FileError, load, save
from .summaries import predict, summary

__all__ = [
    "FileError",
    "SamplingError",
    "SamplingWarning",
    "classical",
    "clusters",
    "diagnose",
    "equivalent_kernel",
    "gibbs",
    "load",
    "model_data",
    "predict",
    "relabel",
    "sample",
    "save",
    "summary",
    "target",
]
