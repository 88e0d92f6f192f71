"""The workloads of mixtures by group, by time and along a sequence."""

from functools import partial

import numpy as np
import pymc as pm
from systems import System, Workload, nutpie_peers

import bayeszoo as bz

_MEANS = np.array([-5.0, 0.0, 5.0])


def _rows(weights: np.ndarray, each: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(7)
    labels = np.concatenate([rng.choice(3, each, p=row / row.sum()) for row in weights])
    return rng.normal(_MEANS[labels]), np.arange(len(labels)) // each


def _sequence(steps: int) -> np.ndarray:
    rng = np.random.default_rng(7)
    return rng.normal(_MEANS[rng.choice(3, steps, p=[0.9, 0.05, 0.05]).cumsum() % 3])


def hdp() -> pm.Model:
    return bz.models.hdp_mixture(*_rows(1.0 - np.eye(3), 30), truncation=6)


def ddp() -> pm.Model:
    rise = np.linspace(0, 1, 6)
    return bz.models.ddp_mixture(
        *_rows(np.column_stack([1 - rise, 0 * rise + 1, rise]), 15), truncation=6
    )


def hmm() -> pm.Model:
    return bz.models.hmm(_sequence(500), 3)


def infinite_hmm() -> pm.Model:
    return bz.models.infinite_hmm(_sequence(30), truncation=4)


def careful(model: pm.Model) -> dict[str, System]:
    """At its default step size nutpie diverges and sticks here, with low-rank adaptation most."""
    return {"nutpie": nutpie_peers(model, 2000, target_accept=0.95)["nutpie"]}


WORKLOADS = {
    "hdp": Workload("HDP mixture, 3 groups of 30, L=6", hdp, careful),
    "ddp": Workload("DDP mixture, 6 times of 15, L=6", ddp, partial(nutpie_peers, draws=2000)),
    "hmm": Workload("HMM, 500 steps, k=3", hmm, nutpie_peers),
    "infinite-hmm": Workload("Infinite HMM, 30 steps, L=4", infinite_hmm, careful),
}
