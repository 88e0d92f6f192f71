"""Each notebook's page offers the notebook itself, and says how to open it."""

import shutil
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

_OFFER = (
    '<p class="download"><a href="{name}" download>Download this notebook</a>. To open it where '
    "bayeszoo is installed, run <code>pip install jupyterlab</code> and then "
    "<code>jupyter lab {name}</code>.</p>"
)


def _offer(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    source = Path(app.env.doc2path(docname))
    if source.suffix == ".ipynb":
        copy = app.outdir / f"{docname}.ipynb"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
        title = next(doctree.findall(nodes.title))
        offer = nodes.raw("", _OFFER.format(name=source.name), format="html")
        title.parent.insert(title.parent.index(title) + 1, offer)


def setup(app: Sphinx) -> None:
    app.connect("doctree-resolved", _offer)
