"""`bz.report`: one page about one fit."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayeszoo.inference import Fit, diagnose, summary, to_tree

from . import pages
from .pictures import plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 500


def report(path: str | Path, model: Any, fit: Fit) -> Path:
    """Write a self-contained HTML page: the model, its priors, warnings, a picture and a table."""

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(9, 4.5)
        plot(model, fit, figure=figure)

    posterior, table = to_tree(fit)["posterior"], summary(fit, model=model)
    return pages.write(
        path, "fit.html", model=model, findings=diagnose(fit, model=model), draw=draw,
        run={**posterior.attrs, **posterior.sizes}, table=pages.rounded(table.head(_MOST_ROWS)),
        rows=len(table),
    )  # fmt: skip
