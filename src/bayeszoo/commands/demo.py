"""The demo: real data, our samplers against NUTS, and a report."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import pandas as pd

from bayeszoo import models
from bayeszoo.diagnostics import CheckResult, check, write_report
from bayeszoo.inference import sample
from bayeszoo.models import ZooModel, datasets


def _galaxies() -> ZooModel:
    return models.dpmm(datasets.load("galaxies"))


def _compile_galaxies() -> None:
    for method in ("gibbs", "nuts"):
        sample(_galaxies(), method, draws=10, tune=10, cores=1, compute_convergence_checks=False)


def _regressions() -> Iterator[tuple[str, ZooModel]]:
    diabetes = datasets.load("diabetes")
    y = diabetes.pop("progression")
    yield "Diabetes progression: lasso", models.lasso_regression(diabetes, y)

    pima = datasets.load("pima")
    y = pima.pop("diabetic")
    yield "Diabetes among Pima women: logistic", models.logistic_regression(pima, y)


def _check_examples(seed: int) -> dict[str, CheckResult]:
    results = {}

    def run(title: str, model: ZooModel, **arguments: Any) -> None:
        click.echo(f"\n{title}\n{model}\n  sampling...", err=True)
        results[title] = check(model, random_seed=seed, **arguments)

    # Compiling uses one core, so another fills the mixture's caches while the regressions run.
    # Any error there is met again, and shown, when the mixture's turn comes.
    code = f"import {__name__} as demo; demo._compile_galaxies()"
    silent = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-P", "-c", code], stdout=silent, stderr=silent):
        for title, model in _regressions():
            run(title, model)

    # To keep the demo short: compile one sampler, and start NUTS at the settings that `check`
    # would otherwise reach after discarding two runs.
    nuts = {"draws": 20_000, "target_accept": 0.95}
    run("Galaxy velocities: DP mixture", _galaxies(), methods="gibbs", options={"nuts": nuts})
    return results


def run_demo(report: Path, seed: int) -> set[str]:
    """Print a table of verdicts and the report's path, and return the verdicts."""
    click.echo("The first run compiles the samplers, which takes most of its time.", err=True)
    results = _check_examples(seed)

    table = pd.concat({title: result.table for title, result in results.items()})
    shown = table[["verdict", "ess", "ess_per_second"]].rename_axis([None, None])
    shown.columns = ["verdict", "ESS", "ESS per second"]
    click.echo("\n" + shown.to_string(float_format="{:,.0f}".format))
    for title, result in results.items():
        for method, comparison in result.comparisons.items():
            if comparison.verdict != "agree":
                click.echo(f"\n{title}, {method}: {comparison.reason}")
    click.echo(f"\nReport: {write_report(report, results).resolve()}")
    return {result.verdict for result in results.values()}
