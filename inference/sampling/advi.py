"""`method="variational"` for a model with no approximation of its own: PyMC's automatic
differentiation variational inference (ADVI).

References
----------
- Kucukelbir, Tran, Ranganath, Gelman and Blei (2017). Automatic differentiation variational
  inference. Journal of Machine Learning Research 18(14), 1-45.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

from bayeszoo.models.arguments import whole_number

from ..chains.driver import Run
from ..chains.kernel import Draws
from ..chains.results import posterior_names
from ..chains.stacks import to_tree
from ..errors import SamplingError
from .nuts import quietly

_FIRST_RATE, _LAST_RATE = 0.1, 0.001


def sample_advi(
    model: pm.Model, run: Run, *, iterations: int = 20_000, full_rank: bool = False
) -> Draws:
    """Fit a Gaussian on the unconstrained scale by Adam, and draw from it.

    The step size falls geometrically, since a fixed one either stops short or never settles. The
    fit has converged if the mean ELBO of the last fifth of the steps is hardly above that of the
    fifth before.
    """
    if run.thin not in (None, 1) or run.executor is not None:
        raise SamplingError("ADVI takes neither thin nor executor.")
    chains, draws, seed = run.chains, run.draws, run.seed % 2**32  # PyMC's ADVI takes no more.
    iterations = whole_number(iterations, "iterations", 100)
    if model.discrete_value_vars:
        raise SamplingError("ADVI needs continuous variables. Sum the discrete ones out.")
    rate = pytensor.shared(_FIRST_RATE)

    def slow_down(approximation: Any, losses: Any, step: int) -> None:
        rate.set_value(_FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** (step / iterations))

    with quietly(), model:
        try:
            fitted = pm.fit(
                iterations, "fullrank_advi" if full_rank else "advi", random_seed=seed,
                obj_optimizer=pm.adam(learning_rate=rate, beta2=0.99), callbacks=[slow_down],
                progressbar=run.progressbar,
            )  # fmt: skip
        except FloatingPointError as error:
            raise SamplingError(f"ADVI failed, so use method='nuts'. {error}") from error
        posterior = to_tree(fitted.sample(draws * chains, random_seed=seed))["posterior"]
    elbo = -np.asarray(fitted.hist)
    earlier, last = np.array_split(elbo, 5)[-2:]
    noise = np.sqrt(earlier.var() / len(earlier) + last.var() / len(last))
    has_converged = len(elbo) == iterations and last.mean() - earlier.mean() < 0.5 + 3 * noise
    arrays = {name: np.asarray(posterior[name])[0] for name in posterior_names(model)}
    return Draws(
        {name: values.reshape(chains, draws, *values.shape[1:]) for name, values in arrays.items()},
        attrs={"approximate": 1, "elbo": float(last.mean()), "converged": int(has_converged)},
        groups={"variational": xr.Dataset({"elbo": ("iteration", elbo)})},
    )
