import subprocess
import sys

from click.testing import CliRunner

from bayeszoo.cli import main


def test_help_imports_nothing_heavy():
    code = "import sys, bayeszoo.cli; sys.exit(any(m in sys.modules for m in ('pymc', 'numpy')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert "demo" in CliRunner().invoke(main, ["--help"]).output


def test_the_demo_refuses_a_missing_folder_before_it_samples(tmp_path):
    result = CliRunner().invoke(main, ["demo", "--report", str(tmp_path / "no" / "report.html")])
    assert result.exit_code == 2
    assert "there is no folder" in result.output
