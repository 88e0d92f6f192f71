"""How often `bz.assess` names a planted misfit, and how often it finds one that is not there.

    python benchmarks/misfits.py [SETS [CASE ...]]

It prints a row for each case. docs/model-checks.md holds the figures for 200 sets.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import signal, special

import bayeszoo as bz

ROWS = 400


class Case(NamedTuple):
    """`respond` makes y from a linear predictor and the data.

    `planted` is None if the model suits them. The model is `glm`, unless `build` makes another.
    """

    planted: str | None
    family: str
    respond: Callable[[Generator, Any, pd.DataFrame], Any]
    formula: str = "y ~ x + z + kind"
    rows: int = ROWS
    build: Callable[[pd.DataFrame], Any] | None = None


def _counts(rng: Generator, eta: Any, dispersion: float | None = None) -> Any:
    extra = 1 if dispersion is None else rng.gamma(dispersion, 1 / dispersion, ROWS)
    return rng.poisson(np.exp(1 + eta) * extra)


def _noisy(rng: Generator, eta: Any) -> Any:
    return eta + rng.normal(size=ROWS)


def _toss(rng: Generator, eta: Any) -> Any:
    return rng.random(ROWS) < special.expit(eta)


def _serial(rng: Generator, correlation: float) -> Any:
    return signal.lfilter([1], [1, -correlation], rng.normal(size=ROWS))


def _by_group(rng: Generator, data: pd.DataFrame) -> Any:
    return rng.normal(0, 0.6, ROWS)[data["g"]]


GROUPED = "y ~ x + z + kind + (1 | g)"
CASES = {
    "gaussian": Case(None, "gaussian", lambda r, eta, d: _noisy(r, eta)),
    "student_t": Case(None, "student_t", lambda r, eta, d: eta + r.standard_t(3, ROWS)),
    "gamma": Case(None, "gamma", lambda r, eta, d: r.gamma(2, np.exp(eta) / 2)),
    "poisson": Case(None, "poisson", lambda r, eta, d: _counts(r, eta)),
    "rare counts": Case(None, "poisson", lambda r, eta, d: _counts(r, eta - 3)),
    "negative_binomial": Case(None, "negative_binomial", lambda r, eta, d: _counts(r, eta, 2)),
    "binomial": Case(None, "binomial", lambda r, eta, d: r.binomial(d["n"], special.expit(eta))),
    "bernoulli": Case(None, "bernoulli", lambda r, eta, d: _toss(r, eta)),
    "ordinal": Case(
        None, "ordinal", lambda r, eta, d: np.digitize(eta + r.logistic(size=ROWS), [-1, 0, 1.5])
    ),
    "groups": Case(None, "gaussian", lambda r, eta, d: _noisy(r, eta + _by_group(r, d)), GROUPED),
    "smooth": Case(
        None,
        "gaussian",
        lambda r, eta, d: _noisy(r, eta + np.sin(2 * d["x"])),
        "y ~ s(x) + z + kind",
    ),
    "25 rows": Case(None, "gaussian", lambda r, eta, d: _noisy(r, eta), rows=25),
    "40 yes/no rows, nearly separated": Case(
        None, "bernoulli", lambda r, eta, d: _toss(r, 8 * eta), rows=40
    ),
    "three classes": Case(
        None,
        "categorical",
        lambda r, eta, d: (np.outer(eta, [0, 1, -1]) + r.gumbel(size=(ROWS, 3))).argmax(axis=1),
    ),
    "counts in groups": Case(
        None, "poisson", lambda r, eta, d: _counts(r, eta + _by_group(r, d)), GROUPED
    ),
    "Gaussian process": Case(
        None,
        "",
        lambda r, eta, d: _noisy(r, 2 * np.sin(2 * d["x"])),
        rows=80,
        build=lambda d: bz.models.gp_regression(d[["x"]], d["y"]),
    ),
    "mixture": Case(
        None,
        "",
        lambda r, eta, d: _noisy(r, 4 * (d["kind"] == "b")),
        build=lambda d: bz.models.gmm(d[["x", "y"]], 2),
    ),
    "counts with dispersion 4": Case(
        "overdispersion", "poisson", lambda r, eta, d: _counts(r, eta, 4)
    ),
    "trials with an sd of 0.6 in the log odds": Case(
        "overdispersion",
        "binomial",
        lambda r, eta, d: r.binomial(d["n"], special.expit(r.normal(eta, 0.6))),
    ),
    "15% extra zeros, Poisson": Case(
        "zeros", "poisson", lambda r, eta, d: _counts(r, eta) * (r.random(ROWS) > 0.15)
    ),
    "20% extra zeros, negative binomial": Case(
        "zeros",
        "negative_binomial",
        lambda r, eta, d: _counts(r, eta + 1, 4) * (r.random(ROWS) > 0.2),
    ),
    "Student-t noise with nu 4": Case(
        "heavy_tails", "gaussian", lambda r, eta, d: eta + r.standard_t(4, ROWS)
    ),
    "0.25 x² in the mean": Case(
        "curve", "gaussian", lambda r, eta, d: _noisy(r, eta + 0.25 * d["x"] ** 2)
    ),
    "0.2 x² in the log rate": Case(
        "curve", "poisson", lambda r, eta, d: _counts(r, eta - 0.2 * d["x"] ** 2)
    ),
    "0.7 x² in the log odds": Case(
        "curve", "bernoulli", lambda r, eta, d: _toss(r, eta + 0.7 * (d["x"] ** 2 - 1))
    ),
    "noise sd of exp(0.25 x)": Case(
        "spread", "gaussian", lambda r, eta, d: r.normal(eta, np.exp(0.25 * d["x"]))
    ),
    "twice the noise sd in one category": Case(
        "spread", "gaussian", lambda r, eta, d: r.normal(eta, 1 + (d["kind"] == "b"))
    ),
    "noise with autocorrelation 0.25": Case(
        "autocorrelation", "gaussian", lambda r, eta, d: eta + _serial(r, 0.25)
    ),
    "gamma noise with shape 3": Case(
        "skew", "gaussian", lambda r, eta, d: eta + r.gamma(3, 1, ROWS)
    ),
}


def kinds_found(case: Case, seed: int) -> list[str]:
    """The findings on one simulated data set."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=ROWS), "z": rng.uniform(0, 100, ROWS)})
    data["kind"], data["g"] = rng.choice(list("abc"), ROWS), np.arange(ROWS) // 10
    data["n"] = rng.integers(5, 20, ROWS)
    eta = 0.5 * data["x"] + 0.01 * (data["z"] - 50) + 0.4 * (data["kind"] == "b")
    data["y"] = case.respond(rng, eta, data)
    trials = "n" if case.family == "binomial" else None
    with warnings.catch_warnings(action="ignore"):
        build = case.build or partial(
            bz.models.glm, case.formula, family=case.family, trials=trials
        )
        model = build(data.head(case.rows))
        fit = bz.sample(
            model, draws=200, chains=1, random_seed=seed, progressbar=False,
            compute_convergence_checks=False,
        )  # fmt: skip
    return [finding.kind for finding in bz.assess(model, fit, random_seed=seed).findings]


def main(sets: int, names: list[str]) -> None:
    for name in names or CASES:
        case = CASES[name]
        found = [kinds_found(case, seed) for seed in range(sets)]
        named = sum(case.planted in kinds for kinds in found)
        others = sum(any(kind != case.planted for kind in kinds) for kinds in found)
        counts = dict(Counter(kind for kinds in found for kind in kinds))
        print(
            f"{name:42} named {named / sets:4.0%}  others {others / sets:5.1%}  {counts}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:])
