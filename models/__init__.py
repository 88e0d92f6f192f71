"""What is believed: data intake, priors, and one PyMC factory for each model.

The factories and bases are for users. The remaining names join the packages together.
"""

from . import datasets
from .arguments import one_of, positive_number, whole_number
from .arrays import Array
from .bases import GaussianBasis, PolynomialBasis
from .data import Coding, Missing, Table, read_table
from .errors import DataError, DataWarning
from .factors.axes import Axes, signs
from .factors.gaussian import FactorSpec, factor_analysis, ppca
from .factors.independent import ICASpec, ica
from .factors.secant import secant_logp
from .gp.classification import GPClassificationSpec, gp_classification
from .gp.hilbert import HilbertSpace
from .gp.process import GaussianProcess
from .gp.regression import GPRegressionSpec, gp_regression
from .gp.terms import STATIONARY, Term
from .limits import require_room
from .mixtures.base import NormalInverseWishart
from .mixtures.components import Components
from .mixtures.discriminant import DiscriminantSpec, gda
from .mixtures.gaussian import MixtureSpec, dpmm, gmm
from .mixtures.processes import chinese_restaurant, cluster_count_prior, stick_breaking
from .mixtures.random_measure import ProcessSpec, dirichlet_process
from .mixtures.sticks import Sticks, log_gamma_draws
from .priors import Prior, make_prior
from .regression.linear import LinearSpec, lasso_regression, linear_regression, ridge_regression
from .regression.logistic import LogisticSpec, logistic_regression
from .regression.predictor import LinearPredictor
from .saving.records import decode, encode
from .structured.dirichlet import LEAST_SHAPE, raw_given_weights
from .structured.forward import LEAST_WEIGHT
from .structured.grouped import hdp_mixture
from .structured.markov import hmm, infinite_hmm, read_sequences
from .structured.spec import StructuredSpec
from .structured.timed import ddp_mixture
from .textbook.bivariate import BivariateSpec, bivariate_normal
from .textbook.coin import CoinSpec, beta_bernoulli, polya_urn
from .zoo_model import Spec, ZooModel

__all__ = [
    "LEAST_SHAPE",
    "LEAST_WEIGHT",
    "STATIONARY",
    "Array",
    "Axes",
    "BivariateSpec",
    "Coding",
    "CoinSpec",
    "Components",
    "DataError",
    "DataWarning",
    "DiscriminantSpec",
    "FactorSpec",
    "GPClassificationSpec",
    "GPRegressionSpec",
    "GaussianBasis",
    "GaussianProcess",
    "HilbertSpace",
    "ICASpec",
    "LinearPredictor",
    "LinearSpec",
    "LogisticSpec",
    "Missing",
    "MixtureSpec",
    "NormalInverseWishart",
    "PolynomialBasis",
    "Prior",
    "ProcessSpec",
    "Spec",
    "Sticks",
    "StructuredSpec",
    "Table",
    "Term",
    "ZooModel",
    "beta_bernoulli",
    "bivariate_normal",
    "chinese_restaurant",
    "cluster_count_prior",
    "datasets",
    "ddp_mixture",
    "decode",
    "dirichlet_process",
    "dpmm",
    "encode",
    "factor_analysis",
    "gda",
    "gmm",
    "gp_classification",
    "gp_regression",
    "hdp_mixture",
    "hmm",
    "ica",
    "infinite_hmm",
    "lasso_regression",
    "linear_regression",
    "log_gamma_draws",
    "logistic_regression",
    "make_prior",
    "one_of",
    "polya_urn",
    "positive_number",
    "ppca",
    "raw_given_weights",
    "read_sequences",
    "read_table",
    "require_room",
    "ridge_regression",
    "secant_logp",
    "signs",
    "stick_breaking",
    "whole_number",
]
