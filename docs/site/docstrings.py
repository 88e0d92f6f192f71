"""Docstrings set a generative process apart by indenting it. Keep its lines as they are."""

import re
from typing import Any

from sphinx.application import Sphinx

_INDENTED_BLOCK = re.compile(r"^(\S.*):\n\n(?= {4}\S)", re.MULTILINE)


def _mark_blocks(app: Sphinx, *arguments: Any) -> None:
    lines = arguments[-1]
    lines[:] = _INDENTED_BLOCK.sub(r"\1:\n\n.. code-block:: text\n\n", "\n".join(lines)).split("\n")


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _mark_blocks, priority=400)  # before Napoleon
