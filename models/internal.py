"""What the packages above this one take from it, beyond the names that are for users."""

from .arguments import one_of, positive_number, whole_number
from .arrays import Array
from .data import Coding, Missing, Table, read_table
from .digest import differing_parts, digest_of
from .factors.axes import Axes, signs
from .factors.gaussian import FactorSpec
from .factors.independent import ICASpec
from .factors.secant import secant_logp
from .gp.classification import GPClassificationSpec
from .gp.process import GaussianProcess
from .gp.regression import GPRegressionSpec
from .gp.terms import STATIONARY, Term
from .limits import require_room
from .mixtures.components import Components
from .mixtures.discriminant import DiscriminantSpec
from .mixtures.gaussian import MixtureSpec
from .mixtures.random_measure import ProcessSpec
from .mixtures.sticks import Sticks, log_gamma_draws
from .priors import Prior, make_prior
from .regression.linear import LinearSpec
from .regression.logistic import LogisticSpec
from .regression.predictor import LinearPredictor
from .saving.consistency import check_consistency
from .saving.records import decode, encode
from .structured.dirichlet import LEAST_SHAPE, raw_given_weights
from .structured.forward import LEAST_WEIGHT
from .structured.markov import read_sequences
from .structured.spec import StructuredSpec
from .textbook.bivariate import BivariateSpec
from .textbook.coin import CoinSpec
from .zoo_model import Spec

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
    "DiscriminantSpec",
    "FactorSpec",
    "GPClassificationSpec",
    "GPRegressionSpec",
    "GaussianProcess",
    "ICASpec",
    "LinearPredictor",
    "LinearSpec",
    "LogisticSpec",
    "Missing",
    "MixtureSpec",
    "Prior",
    "ProcessSpec",
    "Spec",
    "Sticks",
    "StructuredSpec",
    "Table",
    "Term",
    "check_consistency",
    "decode",
    "differing_parts",
    "digest_of",
    "encode",
    "log_gamma_draws",
    "make_prior",
    "one_of",
    "positive_number",
    "raw_given_weights",
    "read_sequences",
    "read_table",
    "require_room",
    "secant_logp",
    "signs",
    "whole_number",
]
