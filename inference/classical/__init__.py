"""The classical point estimator beside each Bayesian model."""

from .classifiers import ClassifierEstimate, gda, logistic_regression, plug_in
from .cross_validation import CrossValidation, cross_validate
from .empirical_risk import LinearRule, erm
from .expectation_maximisation import GaussianMixtureEstimate, gmm_em
from .factors import FactorEstimate, PCAEstimate, factor_analysis, pca
from .infomax import ICAEstimate, ica
from .k_means import KMeansEstimate, kmeans
from .linear import LinearEstimate, least_squares, pcr, ridge
from .sparse import best_subset, forward_stepwise, lasso, lasso_path

__all__ = [
    "ClassifierEstimate",
    "CrossValidation",
    "FactorEstimate",
    "GaussianMixtureEstimate",
    "ICAEstimate",
    "KMeansEstimate",
    "LinearEstimate",
    "LinearRule",
    "PCAEstimate",
    "best_subset",
    "cross_validate",
    "erm",
    "factor_analysis",
    "forward_stepwise",
    "gda",
    "gmm_em",
    "ica",
    "kmeans",
    "lasso",
    "lasso_path",
    "least_squares",
    "logistic_regression",
    "pca",
    "pcr",
    "plug_in",
    "ridge",
]
