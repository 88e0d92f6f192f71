"""Sphinx's settings for `make site`. The source is the repository, so links are a forge's."""

import logging
import shutil
import sys
from pathlib import Path

from sphinx.application import Sphinx

from bayeszoo import __version__

sys.path.insert(0, str(Path(__file__).parent))
logging.basicConfig()  # First, or the theme's colour package turns on every library's INFO lines.

project = html_title = "bayeszoo"
release = __version__
root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/*.md", "docs/*.rst", "gallery/*.md"]
include_patterns += ["gallery/*.ipynb"]
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.mathjax",
    "sphinx.ext.napoleon",
    "sphinx-mathjax-offline",
    "api_links",
    "back_links",
    "docstrings",
    "downloads",
    "navigation",
    "source_links",
]

nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 3

smartquotes_action = "De"  # Quotes stay straight, as values like "agree" are copied into code.
default_role = "literal"
add_module_names = False
autodoc_default_options = {"members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_param = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_show_copyright = html_copy_source = False


def _copy_front_page(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("build-finished", _copy_front_page)
