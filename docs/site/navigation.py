"""The sidebar follows the tables in the two READMEs, so a page that neither lists is an error."""

import re

from sphinx.application import Sphinx

_LISTED = {
    "README": re.compile(r"^\| \[[^]]+\]\(([\w/-]+)\.(?:md|rst)\)", re.MULTILINE),
    "gallery/README": re.compile(r"""[("]([\w-]+)\.ipynb[)"]"""),
}


def _add_toctree(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname in _LISTED:
        pages = "\n".join(dict.fromkeys(_LISTED[docname].findall(source[0])))
        source[0] += f"\n```{{toctree}}\n:hidden:\n\n{pages}\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_toctree)
