"""The `bayeszoo` command. PyMC is imported only once a command runs."""

from pathlib import Path

import click

from . import __version__

EXIT_CODES = {"agree": 0, "disagree": 1, "inconclusive": 3}


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Textbook Bayesian models, fast samplers, and a verdict against NUTS."""


@main.command()
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="bayeszoo-demo.html",
    show_default=True,
    help="Where to write the HTML report.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def demo(report: Path, seed: int) -> None:
    """Fit bundled real data, and check each sampler against NUTS.

    Exits with 0 if all agree, 1 if any disagrees, and 3 if the check is inconclusive.
    """
    if not report.parent.is_dir():
        raise click.BadParameter(f"there is no folder {report.parent}", param_hint="--report")
    from .demo import run_demo

    verdicts = run_demo(report, seed)
    worst = next(v for v in ("disagree", "inconclusive", "agree") if v in verdicts)
    raise SystemExit(EXIT_CODES[worst])
