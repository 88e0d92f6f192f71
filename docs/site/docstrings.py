"""Docstrings are written for `help`. Two of their habits need marking up for Sphinx."""

import re
from typing import Any

from sphinx.application import Sphinx

# A generative process is set apart by indenting it, and must keep its lines.
_INDENTED_BLOCK = re.compile(r"^(\S.*:\n\n)(?= {4}\S)", re.MULTILINE)
# Without a second blank line, a paragraph after the parameters is taken for one of them.
_END_OF_BLOCK = re.compile(r"^( {4}.*\n\n)(?=\S)", re.MULTILINE)


def _mark_up(app: Sphinx, *arguments: Any) -> None:
    lines = arguments[-1]
    text = _INDENTED_BLOCK.sub(r"\1.. code-block:: text\n\n", "\n".join(lines))
    lines[:] = _END_OF_BLOCK.sub(r"\1\n", text).split("\n")


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _mark_up, priority=400)  # before Napoleon
