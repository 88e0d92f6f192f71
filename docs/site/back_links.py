"""A factory's API entry links back to the pages and notebooks that the manual lists for it.

Each model's page has a table whose rows start with a link to a factory and end with its notebooks.
"""

import re
from pathlib import Path
from typing import Any

_DOCS = Path(__file__).parents[1]
_ROW = re.compile(r"^\| \[`(\w+)`\]\(\.\./models/[\w/]+\.py\)(.*)", re.MULTILINE)
_NOTEBOOK = re.compile(r"\]\(\.\./gallery/([\w-]+)\.ipynb\)")


def pages_about(factory: str) -> dict[str, list[str]]:
    """The name of each page that lists a factory, with the names of the notebooks beside it."""
    return {
        page.stem: _NOTEBOOK.findall(rest)
        for page in sorted(_DOCS.glob("*.md"))
        for name, rest in _ROW.findall(page.read_text(encoding="utf-8"))
        if name == factory
    }


def add_links(app: Any, what: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """Put the links at the end of a docstring's description, before its parameters."""
    package, _, factory = name.rpartition(".")
    if package == "bayeszoo.models" and (pages := pages_about(factory)):
        guides = ", ".join(f":doc:`/docs/{page}`" for page in pages)
        notebooks = ", ".join(f":doc:`/gallery/{n}`" for names in pages.values() for n in names)
        place = lines.index("Parameters")
        lines[place:place] = [f"In the manual: {guides}. In the gallery: {notebooks}.", ""]


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", add_links, priority=300)  # before Napoleon
