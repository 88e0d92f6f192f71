"""The zoo's models as scikit-learn estimators. Read more in docs/scikit-learn.md."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401 (It came with version 1.6.)
except ImportError as error:
    raise ImportError(
        "bayeszoo.estimators needs scikit-learn 1.6 or later. Install it with "
        "pip install 'scikit-learn>=1.6', or install bayeszoo with its extra, sklearn."
    ) from error

from .classifier import Classifier
from .clusterer import Clusterer
from .regressor import Regressor

__all__ = ["Classifier", "Clusterer", "Regressor"]
