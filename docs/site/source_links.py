"""A link to a source file or a folder opens a page that shows it, as it does on a forge."""

import html
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from pygments.lexers import find_lexer_class_for_filename
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.osutil import relative_uri

# Filled as pages are read, so `make site` always reads them all.
_linked: set[Path] = set()


def _page(app: Sphinx, path: Path) -> str:
    return f"source/{path.relative_to(app.srcdir).as_posix()}"


def _redirect(app: Sphinx, doctree: nodes.document) -> None:
    here = app.env.docname
    kinds = (addnodes.download_reference, addnodes.pending_xref)
    for link in list(doctree.findall(lambda node: isinstance(node, kinds))):
        if link.get("reftype") != "myst" or link.get("refdomain") == "doc":
            continue
        path = ((app.srcdir / here).parent / link["reftarget"].partition("#")[0]).resolve()
        if link["reftarget"][:1] != "#" and path.exists():
            _linked.add(path)
            address = relative_uri(f"{here}.html", f"{_page(app, path)}.html")
            link.replace_self(nodes.reference("", "", *link.children, refuri=address))


def _pages(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
    for path in sorted(_linked):
        title = path.relative_to(app.srcdir).as_posix()
        files = [path] if path.is_file() else sorted(path.glob("[!._]*"))
        shown = (_shown(app, file, heading=file != path) for file in files)
        body = f"<h1>{html.escape(title)}</h1>{''.join(shown)}"
        yield _page(app, path), {"title": title, "body": body}, "page.html"


def _shown(app: Sphinx, path: Path, *, heading: bool) -> str:
    """A file's text, or a folder's names."""
    if path.is_dir():
        text = "\n".join(sorted(entry.name for entry in path.glob("[!._]*")))
    else:
        content = path.read_bytes()
        text = f"{len(content):,} bytes" if b"\0" in content else content.decode(errors="replace")
    lexer = find_lexer_class_for_filename(path.name)
    block = app.builder.highlighter.highlight_block(text, lexer.aliases[0] if lexer else "text")
    return f"<h2>{html.escape(path.name)}</h2>" * heading + block


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _redirect, priority=400)  # before files are copied for download
    app.connect("html-collect-pages", _pages)
