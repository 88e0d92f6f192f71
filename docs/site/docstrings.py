"""Docstrings are written for `help`. This adapts them for Sphinx, and lists each name once."""

import re
from typing import Any

from sphinx.application import Sphinx

import bayeszoo

# A generative process is set apart by indenting it, and must keep its lines.
_INDENTED_BLOCK = re.compile(r"^(\S.*\n\n)(?= {4}\S)", re.MULTILINE)
# Without a second blank line, a paragraph after the parameters is taken for one of them.
_END_OF_BLOCK = re.compile(r"^( {4}.*\n\n)(?=\S)", re.MULTILINE)
_SEE_ALSO = re.compile(r"^See Also\n-+\n(?:.+\n?)+", re.MULTILINE)
_SHARED_NOTE = re.compile(r"^([\w.]+(?:, [\w.]+)+)( : .*(?:\n {4}.*)*)", re.MULTILINE)


def _note_for_each(section: re.Match[str]) -> str:
    """Napoleon garbles a note under See Also that several names share, so each gets a copy."""
    return _SHARED_NOTE.sub(lambda m: "\n".join(n + m[2] for n in m[1].split(", ")), section[0])


def _mark_up(app: Sphinx, *arguments: Any) -> None:
    lines = arguments[-1]
    text = "\n".join(lines).replace("::\n\n", ":\n\n")
    text = _SEE_ALSO.sub(_note_for_each, text)
    text = _INDENTED_BLOCK.sub(r"\1.. code-block:: text\n\n", text)
    lines[:] = _END_OF_BLOCK.sub(r"\1\n", text).split("\n")


def _skip_repeats(app: Sphinx, what: str, name: str, member: Any, *rest: Any) -> bool | None:
    """A name that `bayeszoo` itself offers is listed there, and not again in its own package."""
    is_top_level = name in bayeszoo.__all__ and getattr(bayeszoo, name) is member
    return True if is_top_level and app.env.current_document.autodoc_module != "bayeszoo" else None


def _skip_routing(app: Sphinx, what: str, name: str, *rest: Any) -> bool | None:
    """scikit-learn adds these methods to each estimator, with links into its own manual."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def _hide_private_fields(app: Sphinx, what: str, *arguments: Any) -> tuple[str, None] | None:
    """Users never construct a result that has private fields, so its signature is left out."""
    signature = arguments[-2] or ""
    return ("", None) if what == "class" and ", _" in signature else None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _mark_up, priority=400)  # before Napoleon
    app.connect("autodoc-skip-member", _skip_repeats)
    app.connect("autodoc-skip-member", _skip_routing)
    app.connect("autodoc-process-signature", _hide_private_fields)
