"""Point estimators, each with the trace of the objective that it optimises."""

from .expectation_maximisation import GaussianMixtureEstimate, gmm_em
from .k_means import KMeansEstimate, kmeans

__all__ = ["GaussianMixtureEstimate", "KMeansEstimate", "gmm_em", "kmeans"]
