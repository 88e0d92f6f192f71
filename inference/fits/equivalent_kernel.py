"""A linear model's predictions, as weighted sums of its observations."""

from typing import Any

import pymc as pm
import xarray as xr

from bayeszoo.models.regression.linear import LinearSpec

from ..chains.row_index import on_index, on_index_of_rows
from ..chains.stacks import Fit, require_posterior, to_tree
from ..engines.catalogue import engine_for
from ..engines.regression.assembly import Assembly
from ..engines.regression.density import whitening_of
from .pairing import require_own_fit


def equivalent_kernel(model: pm.Model, X: Any = None, *, fit: Fit = None) -> xr.DataArray:
    """The weight that each observation has in the prediction at each row of `X`.

    It is k(x, x′) = φ(x)ᵀ S φ(x′) / sigma², where S is the coefficients' posterior covariance.
    When the prior's mean is zero, the predictive mean is k @ y.
    Otherwise k @ (y − the prior's prediction) is added to the prior's prediction.

    Parameters
    ----------
    model : ZooModel
        A linear or ridge regression, with Normal or Flat priors on its coefficients.
    X : DataFrame or array, optional
        The rows to predict at. By default they are the model's own.
    fit : DataTree or InferenceData, optional
        A fit of the model. A learned `sigma` or `shrinkage` is set to its posterior median there.

    Returns
    -------
    DataArray
        The weights, with dims (obs, training_obs).

    See Also
    --------
    bayeszoo.predict : The predictions themselves.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> import pymc as pm
    >>> x, y, flat = [0, 1, 2], [1, 3, 4], pm.Flat.dist()
    >>> model = bz.models.linear_regression(x, y, intercept=flat, beta=flat, sigma=1)
    >>> bz.inference.equivalent_kernel(model, [2]).values.round(2).tolist()
    [[-0.17, 0.33, 0.83]]
    """
    spec = engine_for(model, "The equivalent kernel").spec
    if not isinstance(spec, LinearSpec) or (spec.penalty and spec.penalty.kind == "lasso"):
        raise ValueError("The equivalent kernel is defined for linear and ridge regression.")
    assembly = Assembly(spec)
    if not assembly.has_gaussian_priors:
        raise ValueError("The equivalent kernel needs Normal or Flat priors on the coefficients.")
    if fit is not None:
        require_posterior(fit, "The equivalent kernel")
        require_own_fit(model, to_tree(fit))
    elif name := next(iter(assembly.scales.learned), None):
        raise ValueError(f"{name} is learned, so pass fit=, or fix {name} to a number.")

    medians = {name: to_tree(fit)["posterior"][name].median() for name in assembly.scales.learned}
    scales, design = assembly.scales.from_draws(medians), assembly.columns()[0]
    precision = assembly.precision_factors(scales) / assembly.priors["spread"] ** 2
    whitening = whitening_of(design, scales[0] ** -2, precision[0]) / scales[0]
    rows, labels = spec.table.rows_to_predict(X)
    weights = (assembly.columns(rows)[0] @ whitening) @ (design @ whitening).T
    coords = {"obs": labels, "training_obs": spec.table.rows}
    kernel = xr.DataArray(weights, coords, list(coords), name="equivalent_kernel")
    return on_index(on_index_of_rows(kernel, spec.table, X), spec.table.index, ["training_obs"])
