"""Links between the guide and the API reference, made from text that reads well without them.

Code such as `bz.compare` or `lasso(X, y, penalty)` links to its entry in the reference, and a path
such as docs/verdicts.md in a docstring links to that page of the guide. A link from a factory's
name to its file shows the docstring on a forge, and here it opens the factory's entry.
"""

import re
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.nodes import make_refnode

from bayeszoo.inference.engines.catalogue import ZOO

_GUIDE_PAGE = re.compile(r"`?\bdocs/([\w-]+)\.md\b`?")
# A bare word, such as `load` or `check`, could mean anything. It needs a dot, "_" or "(" to count.
_NAME = re.compile(r"(?=.*[._(])([\w.]+)(?:\(.*\))?")


def _link_guide_pages(app: Sphinx, *arguments: Any) -> None:
    lines = arguments[-1]
    lines[:] = [_GUIDE_PAGE.sub(r":doc:`/docs/\1`", line) for line in lines]


def _link_factories(app: Sphinx, doctree: nodes.document) -> None:
    for link in list(doctree.findall(addnodes.download_reference)):
        if (factory := link.astext()) in ZOO:
            entry = addnodes.pending_xref("", *link.children, refdomain="py", reftype="func")
            entry.attributes.update(
                reftarget=f"bayeszoo.models.{factory}", refdoc=app.env.docname, refwarn=True
            )
            link.replace_self(entry)


def _entry(env: BuildEnvironment, name: str) -> str | None:
    """The one documented name that `name` means. Some names have a second, shorter path."""
    documented = env.domains["py"].objects
    name = re.sub(r"^bz\.", "bayeszoo.", name)
    if name.startswith("bayeszoo."):
        paths = [name, re.sub(r"\.(models|inference|diagnostics)\.", ".", name)]
        found = [path for path in paths if path in documented][:1]
    else:  # A bare `predict(X)` or `plot()` is a method, and not the top-level function.
        found = [
            path
            for path, entry in documented.items()
            if path.endswith(f".{name}") and entry.objtype == "function" and not entry.aliased
            if path.count(".") > 1
        ]
    return found[0] if len(found) == 1 else None


def _link(app: Sphinx, here: str, name: str, text: nodes.Node) -> nodes.reference | None:
    if (path := _entry(app.env, name)) is None:
        return None
    entry = app.env.domains["py"].objects[path]
    return make_refnode(app.builder, here, entry.docname, entry.node_id, text, path)


def _link_see_also(
    app: Sphinx, env: BuildEnvironment, node: addnodes.pending_xref, text: nodes.Node
) -> nodes.reference | None:
    """Resolve a name of a docstring's own package that is documented under another path."""
    if node.get("refdomain") != "py":
        return None
    here, name = node["refdoc"], node["reftarget"]
    return _link(app, here, f"{node.get('py:module')}.{name}", text) or _link(app, here, name, text)


def _is_in_link(node: nodes.Node | None) -> bool:
    return node is not None and (isinstance(node, nodes.reference) or _is_in_link(node.parent))


def _link_code(app: Sphinx, doctree: nodes.document, here: str) -> None:
    for code in list(doctree.findall(nodes.literal)):
        if _is_in_link(code) or isinstance(code.parent, nodes.title):
            continue
        name = _NAME.fullmatch(code.astext())
        if name and (link := _link(app, here, name[1], code.deepcopy())):
            code.parent.replace(code, link)


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _link_guide_pages)
    app.connect("doctree-read", _link_factories, priority=300)  # before links to source files
    app.connect("missing-reference", _link_see_also)
    app.connect("doctree-resolved", _link_code)
