"""Pages about fits: `bz.report`, and the demo's."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayeszoo.inference import Fit, diagnose, summary, to_tree

from . import pages
from .checking import CheckResult
from .pictures import plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 500


def report(path: str | Path, model: Any, fit: Fit) -> Path:
    """Write a self-contained HTML page: the model, its priors, warnings, a picture and a table."""
    draw = partial(_draw, model, fit)
    posterior, table = to_tree(fit)["posterior"], summary(fit, model=model)
    return pages.write(
        path, "fit.html", model=model, findings=diagnose(fit, model=model), draw=draw,
        run={**posterior.attrs, **posterior.sizes}, table=pages.rounded(table.head(_MOST_ROWS)),
        rows=len(table),
    )  # fmt: skip


def analysis_section(
    title: str, question: str, finding: str, model: Any, fit: Fit, result: CheckResult
) -> str:
    """HTML for `write_analyses`: a fit's picture, what it says, and its sampler's verdict."""
    return pages.render(
        "analysis.html", title=title, question=question, finding=finding, model=model,
        draw=partial(_draw, model, fit), result=result,
    )  # fmt: skip


def write_analyses(path: Path, sections: Sequence[str], terms: Mapping[str, str]) -> Path:
    return pages.write(path, "analyses.html", sections=sections, terms=terms)


def _draw(model: Any, fit: Fit, figure: "Figure") -> None:
    figure.set_size_inches(9, 4.5)
    plot(model, fit, figure=figure)
