"""The mixture workloads, beside R's bayesm."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pymc as pm
import xarray as xr
from systems import CHAINS, System, Workload, ours

import bayeszoo as bz
from bayeszoo.inference import comparable

_FRESH_ATOMS = 20


def bayesm(model: pm.Model) -> System:
    components, base = model.spec.components, model.spec.components.base
    white, root = components.whiten(model.spec.table.X), components.root

    def run(draws: int, seed: int) -> tuple[xr.Dataset, float]:
        outputs = []
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(Path(folder, "rows.txt"), white)
            for chain in range(CHAINS):
                numbers = (draws, CHAINS * seed + chain, model.spec.count, base.kappa, base.nu)
                script = Path(__file__).with_name("bayesm.R")
                command = ["Rscript", script, model.spec.family, folder, *map(str, numbers)]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                outputs.append(np.fromfile(Path(folder, "draws.bin")))
        table = np.array(outputs)[:, 1:].reshape(CHAINS, draws, -1)
        if model.spec.sticks:
            weights, mu, cov = _given_partitions(table, white[:, 0], base, seed)
        else:
            weights, mu, cov = _from_inverse_roots(table, model.spec.count, len(root))
        dims = ("chain", "draw", "component", "feature", "feature2")
        arrays = {"weights": weights, "mu": base.mean + mu @ root.T, "cov": root @ cov @ root.T}
        posterior = xr.Dataset({name: (dims[: a.ndim], a) for name, a in arrays.items()})
        return posterior, sum(output[0] for output in outputs)

    return run


def _from_inverse_roots(table: np.ndarray, k: int, p: int) -> tuple[np.ndarray, ...]:
    parts = table[..., k:].reshape(*table.shape[:2], k, -1)
    transposed = parts[..., p:].reshape(*parts.shape[:3], p, p)
    return table[..., :k], parts[..., :p], np.linalg.inv(transposed.mT @ transposed)


def _given_partitions(labels: np.ndarray, x: np.ndarray, base, seed: int) -> tuple[np.ndarray, ...]:
    """bayesm returns partitions. Drawing the mixture that goes with each is not charged to it."""
    rng, used = np.random.default_rng(seed), int(labels.max())
    members = [labels == k + 1 for k in range(used + _FRESH_ATOMS)]
    n, total, squares = (np.stack([m @ x**power for m in members], -1) for power in range(3))
    shares = rng.standard_gamma(n)
    fresh = bz.models.stick_breaking(1, _FRESH_ATOMS, draws=n[..., 0].size, random_seed=rng)
    shares[..., used:] = (fresh * rng.standard_gamma(1, (len(fresh), 1))).reshape(*n.shape[:2], -1)
    kappa = base.kappa + n
    variance = (1 + squares - total**2 / kappa) / rng.chisquare(base.nu + n)
    mu = rng.normal(total / kappa, np.sqrt(variance / kappa))
    return shares / shares.sum(-1, keepdims=True), mu[..., None], variance[..., None, None]


@cache
def finite() -> pm.Model:
    rng = np.random.default_rng(4)
    centres = np.array([[0, 0], [4, 0], [0, 4], [4, 4]])
    # bayesm starts from the labels 1, 2, 3, 4, 1, ..., and from a poor start it can stick.
    return bz.models.gmm(centres[np.arange(5000) % 4] + rng.normal(size=(5000, 2)), 4)


@cache
def galaxies() -> pm.Model:
    return bz.models.dpmm(bz.datasets.load("galaxies"), alpha=1)


def workload(title: str, model, must_reach: float, aim: float, peer_draws: int) -> Workload:
    return Workload(
        title,
        lambda: (ours(model()), {"bayesm": bayesm(model())}),
        must_reach,
        aim,
        peer_draws,
        quantities=lambda draws: comparable([draws], [], model())[0],
    )


WORKLOADS = {
    "gmm": workload("GMM, n=5,000, d=2, k=4", finite, 15, 50, peer_draws=3000),
    "dpmm": workload("DP mixture, galaxies, α=1", galaxies, 12, 40, peer_draws=10_000),
}
