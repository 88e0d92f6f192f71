"""The code in the README and the manual runs, and every model is shown and linked."""

import inspect
import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.inference.engines.catalogue import ZOO
from bayeszoo.inference.sampling.building import METHODS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def run_python(code, filename, namespace):
    """Tests that a block defines are run too."""
    before = set(namespace)
    exec(compile(code, filename, "exec"), namespace)
    for name in sorted(namespace.keys() - before):
        if name.startswith("test_"):
            namespace[name]()


def run_shell(code):
    for line in code.strip().splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "make":  # CI's own stages run these.
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text(), line
        else:
            assert program == "bayeszoo", f"no way to run: {line}"
            result = CliRunner().invoke(main, arguments)
            assert result.exit_code == 0, f"{line}\n{result.output}"


def run_page(page):
    """In order and in one namespace, as a reader would."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # Blank lines make a traceback give the page's own line numbers.
            run_python("\n" * text.count("\n", 0, block.start(2)) + code, str(page), namespace)
        elif language == "sh" and "pip install" in code:
            assert page.name == "README.md", "CI follows the README's installation, and no other"
        elif language == "sh":
            run_shell(code)
        else:
            assert language == "text", f"mark each block of {page.name} as python, sh or text"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```" in p.read_text(encoding="utf-8")], ids=lambda p: p.stem
)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name == "README.md":  # It speaks of the reader's own files.
        patients = bz.datasets.load("diabetes")
        patients.to_csv("patients.csv", index=False)
        patients.head().drop(columns="progression").to_csv("new.csv", index=False)
    run_page(page)


@pytest.mark.parametrize(
    "block",
    [
        "python\nassert False",
        "python\ndef test_it():\n    assert False",
        "sh\nbayeszoo fit gmm absent.csv",
        "sh\nmake nothing",
        "py\npass",
    ],
)
def test_a_broken_block_is_noticed(block, tmp_path):
    (page := tmp_path / "page.md").write_text(f"Text.\n\n```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(page)


def test_the_table_of_models_and_samplers_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "model_table.py"))
    stored = script["PAGE"].read_text(encoding="utf-8")
    assert stored == script["current_page"](), "run python docs/model_table.py"


BACK_LINKS = runpy.run_path(str(ROOT / "docs" / "site" / "back_links.py"))


def notebook_text(name, kind):
    notebook = json.loads((ROOT / "gallery" / f"{name}.ipynb").read_text(encoding="utf-8"))
    return "\n".join("".join(c["source"]) for c in notebook["cells"] if c["cell_type"] == kind)


@pytest.mark.parametrize("factory", ZOO)
def test_a_factory_has_an_example_and_links_both_ways(factory):
    function = ZOO[factory].factory
    source = function.__module__.removeprefix("bayeszoo.").replace(".", "/")
    entry = f"[`{factory}`](../{source}.py)"
    docstring = inspect.getdoc(function).splitlines()
    BACK_LINKS["add_links"](None, "function", f"bayeszoo.models.{factory}", function, {}, docstring)
    on_the_site = "\n".join(docstring)

    pages = BACK_LINKS["pages_about"](factory)
    assert pages, "add a row for it to the table at the top of its page"
    for page, notebooks in pages.items():
        text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
        code = "".join(code for language, code in BLOCK.findall(text) if language == "python")
        assert f"bz.models.{factory}(" in code
        assert entry in text
        assert f":doc:`/docs/{page}`" in on_the_site
        assert notebooks
        for name in notebooks:
            assert f"bz.models.{factory}" in notebook_text(name, "code")
            assert f"](../docs/{page}.md)" in notebook_text(name, "markdown")
            assert entry in notebook_text(name, "markdown")
            assert f":doc:`/gallery/{name}`" in on_the_site


@pytest.mark.parametrize(
    "method", ["auto", "nuts", "exact", "gibbs", "collapsed", "variational", *METHODS]
)
def test_the_glossary_explains_every_method(method):
    assert f"`{method}`" in (ROOT / "docs" / "glossary.md").read_text(encoding="utf-8")


def test_every_picture_has_a_sentence_of_alt_text():
    text = "\n".join(p.read_text(encoding="utf-8") for p in [*PAGES, ROOT / "gallery/README.md"])
    pictures = re.findall(r"!\[([^]]*)\]\(([^)]+)\)", text)
    assert pictures
    assert not [path for alt, path in pictures if len(alt.split()) < 8 or not alt.endswith(".")]
    assert "<img" not in text, "use Markdown, which this test reads"
