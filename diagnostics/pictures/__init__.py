"""`bz.plot`: the picture that suits a model, chosen by what the model predicts."""

from typing import TYPE_CHECKING, Any

from bayeszoo.inference.chains.stacks import Fit
from bayeszoo.inference.fits.credible_intervals import interval_probability

from ..figures import drawing, figure_of
from . import classification, clustering, distribution, factors, regression, structured, textbook
from .glm import draw_glm
from .parts import Scene
from .sparse import draw_sparse

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BY_TASK = {
    "regression": regression.draw_regression,
    "classification": classification.draw_classification,
    "clustering": clustering.draw_clustering,
    "distribution": distribution.draw_distribution,
    "factors": factors.draw_loadings,
    "sources": factors.draw_sources,
    "groups": structured.draw_groups,
    "times": structured.draw_times,
    "sequence": structured.draw_sequence,
    "proportion": textbook.draw_proportion,
    "location": textbook.draw_location,
}
_BY_FACTORY = {"glm": draw_glm, "sparse_regression": draw_sparse}


def plot(
    model: Any,
    fit: Fit,
    *,
    x: Any = None,
    by: Any = None,
    at: Any = None,
    horizon: Any = None,
    prob: float | None = None,
    ax: "Axes | None" = None,
    figure: "Figure | None" = None,
) -> "Figure":
    """Draw a zoo model's fit over its data.

    The picture suits the model: a curve with bands or the coefficients for a regression, regions
    for a classifier, clusters for a mixture, and loadings for a factor model. A multilevel or
    additive regression gets its sds, caterpillar plots of its effects, and its smooths' curves.

    Parameters
    ----------
    model : ZooModel
        A model from `bz.models`. ArviZ can plot the fit of any other.
    fit : fit
        What `bz.sample` returned for this model.
    prob : float, default 0.9
        The posterior probability that each band and interval holds.
    figure : Figure or SubFigure, optional
        Where to draw. The default is a fresh pyplot figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn in.

    See Also
    --------
    report : A page with this picture and a summary.
    bayeszoo.predict : The predictions that the picture shows.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> model = bz.models.beta_bernoulli([1, 0, 1, 1])
    >>> fit = bz.sample(model, random_seed=1, progressbar=False)
    >>> figure = bz.plot(model, fit, prob=0.8)
    >>> [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    ['draws', 'exact posterior', 'prior', '80% interval']
    """
    prob = interval_probability(prob)
    if not hasattr(model, "spec"):
        raise TypeError("bz.plot needs a model from bz.models. ArviZ can plot any other fit.")
    with drawing(ax, figure) as target:
        if x is not None:
            from ..marginal_effects.curves import draw_conditional  # It imports this package.

            draw_conditional(target, model, fit, x, by=by, at=at, prob=prob)
        else:
            scene = Scene(model, fit, prob)
            _BY_FACTORY.get(model.spec.family, _BY_TASK[model.spec.task])(target, scene)
    drawn: Figure = figure_of(target)
    return drawn


def caption(model: Any) -> str:
    """One or two sentences that say what the model's default picture shows."""
    return f"The fit of the {model.spec.family} model, drawn over its data."
