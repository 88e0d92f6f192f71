"""The code in the README and the manual runs, and the generated table is current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import bayeszoo as bz
from bayeszoo.cli import main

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
