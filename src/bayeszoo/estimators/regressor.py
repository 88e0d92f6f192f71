"""`bz.estimators.Regressor`."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from bayeszoo.inference.chains.stacks import Fit
from bayeszoo.inference.fits.credible_intervals import interval_bounds
from bayeszoo.models import DataError, DataWarning, ZooModel
from bayeszoo.models.arrays import Array

from .base import ZooEstimator

_EXACT = "The predictors give the response exactly"
_LEAST_NOISE = 1e-6  # As a share of the sd of y.


class Regressor(RegressorMixin, ZooEstimator):  # type: ignore[misc]
    """A Bayesian regression as a scikit-learn estimator, with predictive intervals.

    If a row has a level of a category that the training rows lacked, its prediction averages over
    the fitted levels, with a warning. Read more in docs/scikit-learn.md.

    Parameters
    ----------
    factory : str
        "linear_regression", "ridge_regression", "lasso_regression", "sparse_regression",
        "gp_regression" or "glm".
    model_options : dict, optional
        Keyword arguments of the factory. For "glm", `formula` needs no left side, and by default
        it has every column. An array's columns are called x0, x1 and so on.
    sample_options : dict, optional
        Keyword arguments of `bz.sample`, such as `draws` or `method`. No progress is shown unless
        they ask for it.
    random_state : int or numpy.random.RandomState, optional
        Makes the fit repeatable. Once it is fitted, an estimator always predicts the same values.

    Attributes
    ----------
    model_ : ZooModel
        The model that the factory built.
    fit_ : DataTree or InferenceData
        Its fit. With `model_`, it serves `bz.summary`, `bz.plot` and the like.

    See Also
    --------
    Classifier : For a response of classes.
    bayeszoo.predict : Joint draws at new rows, from `model_` and `fit_`.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> geyser = bz.datasets.load("faithful")
    >>> X, y = geyser[["eruptions"]], geyser["waiting"]
    >>> regressor = bz.estimators.Regressor("linear_regression", random_state=1).fit(X, y)
    >>> mean, sd = regressor.predict(X[:2], return_std=True)
    >>> mean.round(), sd.round()
    (array([72., 53.]), array([6., 6.]))
    """

    _factories = (
        "linear_regression", "ridge_regression", "lasso_regression", "sparse_regression",
        "gp_regression", "glm",
    )  # fmt: skip
    model_: ZooModel
    fit_: Fit

    def fit(self, X: Any, y: Any) -> Self:
        """Build the model, and sample from its posterior.

        Parameters
        ----------
        X : DataFrame or array
            The predictors. A data frame may have columns of text, categories or dates.
        y : array
            The response, paired with the rows of `X` by position.

        Returns
        -------
        self
            This estimator.
        """
        frame = self._begin(X)
        values = check_array(self._target(frame, y), ensure_2d=False, dtype=float, input_name="y")
        try:
            model = self._build(frame, values, y, self._options("model_options"))
        except DataError as error:
            if _EXACT not in str(error):
                raise
            model = self._without_noise(frame, values, y)
        if model.spec.task == "classification":
            raise ValueError("This family is for a response of classes, so it needs a Classifier.")
        self._sample(model)
        return self

    def _without_noise(self, frame: pd.DataFrame, values: Array, y: Any) -> ZooModel:
        """An exact fit leaves sigma no posterior, but scikit-learn expects an answer."""
        options, sigma = self._options("model_options"), _LEAST_NOISE * float(values.std())
        if self.factory == "glm":
            options["priors"] = {**(options.get("priors") or {}), "sigma": sigma}
        else:
            options["sigma"] = sigma
        warnings.warn(
            f"{_EXACT}, so sigma is fixed at {sigma:.2g}. Check that y is not among them.",
            DataWarning,
            stacklevel=3,
        )
        return self._build(frame, values, y, options)

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The posterior mean of the response.

        Parameters
        ----------
        X : DataFrame or array
            The rows.
        return_std : bool, default False
            Whether to give the sd of a new observation too. It includes the noise.

        Returns
        -------
        array or tuple of arrays
            The mean of each row, and perhaps its sd.
        """
        draws = self._draws(X)
        mean = draws.summarised(draws.expected, lambda f: f.mean(axis=0))
        if not return_std:
            return mean
        return mean, draws.summarised(draws.response, lambda y: y.std(axis=0))

    def predict_interval(self, X: Any, prob: float | None = None) -> Array:
        """An interval for a new observation at each row. It includes the noise.

        Parameters
        ----------
        X : DataFrame or array
            The rows.
        prob : float, optional
            The interval's probability. The default is ArviZ's setting, which starts as 0.89.

        Returns
        -------
        array
            The lower and the upper ends, as (row, 2).
        """
        draws = self._draws(X)
        return draws.summarised(draws.response, lambda y: np.transpose(interval_bounds(y, prob)))
