"""Imports run diagnostics -> inference -> models, and take only what a package exports."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ("models", "inference", "diagnostics")  # each may use those before it
FRONT = "src/bayeszoo"  # the public names and the command line, which may use them all


def exported_names(package: Path) -> set[str]:
    """Those for users, and those for the packages above."""
    return {
        name
        for file in ("__init__.py", "internal.py")
        for node in ast.parse((package / file).read_bytes()).body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        for name in ast.literal_eval(node.value)
    }


def fault(root: Path, home: str, module: str, name: str | None) -> str | None:
    """What is wrong with `from module import name`, or `import module`, in the package `home`."""
    top, *below = module.split(".")
    if top in LAYERS:
        return f"{top} is not a top-level package once installed"
    if top != "bayeszoo":
        return None
    if not below or below[0] not in LAYERS:
        return None if home == FRONT else "imports the front package, which is above it"
    layer = below[0]
    if layer == home:
        return "needs a relative import inside its own package"
    if home != FRONT and LAYERS.index(layer) > LAYERS.index(home):
        return f"{home} may not import {layer}"
    if len(below) > 1 or name is None:
        return f"must have the form `from bayeszoo.{layer} import X`"
    if name not in exported_names(root / layer):
        return f"{name} is not in the __all__ of {layer} or of {layer}.internal"
    return None


def faults(root: Path, home: str, path: Path, node: ast.AST) -> list[str | None]:
    if isinstance(node, ast.Import):
        return [fault(root, home, alias.name, None) for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    module = node.module or ""
    if node.level > len(path.relative_to(root / home).parts):
        return ["a relative import leaves its package"]
    if node.level:
        if home != FRONT:
            return []
        module = f"bayeszoo.{module}"
    return [fault(root, home, module, alias.name) for alias in node.names]


def violations(root: Path) -> list[str]:
    return [
        f"{path.relative_to(root).as_posix()}:{node.lineno}: {message}"
        for home in (*LAYERS, FRONT)
        for path in sorted((root / home).rglob("*.py"))
        for node in ast.walk(ast.parse(path.read_bytes()))
        for message in faults(root, home, path, node)
        if message
    ]


def test_source_imports_run_one_way():
    assert all((ROOT / home / "__init__.py").is_file() for home in (*LAYERS, FRONT))
    found = violations(ROOT)
    assert not found, "\n".join(found)


def project_with(root: Path, path: str, source: str) -> Path:
    files = {f"{layer}/__init__.py": "__all__ = ['Public']" for layer in LAYERS}
    files |= {f"{layer}/internal.py": "__all__ = ['Shared']" for layer in LAYERS}
    for name, text in (files | {path: source}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("path", "source", "message"),
    [
        ("models/a.py", "from bayeszoo.inference import Public", "may not import inference"),
        ("inference/a/b.py", "def f():\n  import bayeszoo.diagnostics", "may not import"),
        ("models/a.py", "from ..inference import Public", "leaves its package"),
        ("inference/a/__init__.py", "from ...models import Public", "leaves its package"),
        ("inference/a.py", "from bayeszoo.models import Public, Hidden", "Hidden is not in"),
        ("inference/a.py", "from bayeszoo.models import *", "is not in"),
        ("inference/a.py", "from bayeszoo.models.b import Public", "must have the form"),
        ("models/a.py", "from bayeszoo.inference import Shared", "may not import inference"),
        ("inference/a.py", "import bayeszoo.models", "must have the form"),
        ("inference/a.py", "import models", "not a top-level package"),
        ("diagnostics/a.py", "from inference.b import Public", "not a top-level package"),
        ("models/a.py", "from bayeszoo import inference", "front package"),
        ("models/a.py", "import bayeszoo as bz", "front package"),
        ("models/a.py", "from bayeszoo.models import Public", "needs a relative import"),
        ("src/bayeszoo/a.py", "from .models import Hidden", "Hidden is not in"),
    ],
)
def test_violation_is_caught(tmp_path, path, source, message):
    (found,) = violations(project_with(tmp_path, path, source))
    assert found.startswith(path)
    assert message in found


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("diagnostics/a.py", "from bayeszoo.models import Public, Shared"),
        ("inference/a/b.py", "from ..c import hidden\nimport numpy"),
        ("src/bayeszoo/a.py", "from bayeszoo.diagnostics import Public\nfrom . import b"),
    ],
)
def test_proper_import_is_allowed(tmp_path, path, source):
    assert violations(project_with(tmp_path, path, source)) == []
