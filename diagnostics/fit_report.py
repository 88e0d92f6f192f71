"""`bz.report`: an HTML page about a fit."""

from functools import partial
from pathlib import Path
from typing import Any

import pymc as pm

from bayeszoo.inference.chains.stacks import Fit, to_tree
from bayeszoo.inference.fits.convergence import diagnose
from bayeszoo.inference.fits.summaries import summary
from bayeszoo.models.zoo_model import ZooModel

from . import pages
from .pictures import plot
from .pictures.marginals import draw_marginals

_MOST_ROWS = 500


def report(path: str | Path, model: Any, fit: Fit) -> Path:
    """Write one HTML page about a fit: the model, its priors, warnings, a picture and a table.

    The page needs no other file, and runs no script.

    Read more in docs/files.md.

    Parameters
    ----------
    path : str or Path
        The file to write. Missing folders are made, and an existing file is replaced.
    model : pm.Model
        The model that was fitted. A zoo model gets the picture that `bz.plot` draws. Any other
        model, or a zoo model that has been changed, gets histograms.
    fit : fit
        What `bz.sample` returned for this model.

    Returns
    -------
    Path
        The file that was written.

    See Also
    --------
    plot : The picture alone.
    bayeszoo.summary : The table alone.
    bayeszoo.save : Keeps the draws themselves.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> model = bz.models.beta_bernoulli([1, 0, 1, 1])
    >>> fit = bz.sample(model, random_seed=1, progressbar=False)
    >>> bz.report("coin.html", model, fit).name
    'coin.html'
    """
    if not isinstance(model, pm.Model):
        raise TypeError(f"bz.report needs a PyMC model, not {type(model).__name__}.")
    posterior, table = to_tree(fit)["posterior"].to_dataset(), summary(fit, model=model)
    effects = model.spec.effects if isinstance(model, ZooModel) else ()
    left_out = [name for name in effects if not table.index.str.startswith(f"{name}[").any()]
    draw: partial[Any]
    if isinstance(model, ZooModel) and not model.is_stale:
        name, priors, draw = model.spec.family, str(model), partial(plot, model, fit)
    else:
        names = [v.name for v in (*model.free_RVs, *model.deterministics) if v.name in posterior]
        if not names:
            raise ValueError("This fit is of another model: it has none of this one's variables.")
        name, priors = model.name or "a PyMC model", model.str_repr()
        draw = partial(draw_marginals, posterior=posterior[names])
    return pages.write(
        path, "fit.html", name=name, priors=priors, findings=diagnose(fit, model=model), draw=draw,
        run={**posterior.attrs, **posterior.sizes}, table=pages.rounded(table.head(_MOST_ROWS)),
        rows=len(table), left_out=left_out,
    )  # fmt: skip
