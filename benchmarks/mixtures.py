"""The mixture workloads. `times` multiplies the rows."""

import numpy as np
import pymc as pm
import xarray as xr
from systems import CHAINS, System, Workload, nutpie_peers, pymc_nuts, r_peer

import bayeszoo as bz

_FRESH_ATOMS = 20


def finite(times: int = 1) -> pm.Model:
    rng, rows = np.random.default_rng(4), 5000 * times
    centres = np.array([[0, 0], [4, 0], [0, 4], [4, 4]])
    # R's peers start from the labels 1, 2, 3, 4, 1, ..., and from a poor start they can stick.
    return bz.models.gmm(centres[np.arange(rows) % 4] + rng.normal(size=(rows, 2)), 4)


def galaxies(times: int = 1) -> pm.Model:
    velocities = np.tile(bz.datasets.load("galaxies").to_numpy(float).ravel(), times)
    velocities[82:] += np.random.default_rng(5).normal(0, 500, len(velocities) - 82)
    return bz.models.dpmm(velocities, alpha=1)


def in_r(model: pm.Model, name: str, draws: int, chains: int = 1) -> System:
    components, base, k = model.spec.components, model.spec.components.base, model.spec.count
    white, root = components.whiten(model.spec.table.X), components.root

    def read(table: np.ndarray) -> xr.Dataset:
        if name == "bayesm_dpmm":
            weights, mu, cov = _given_partitions(table, white[:, 0], base)
        else:
            weights, mu, precision = np.split(table, [k, k + k * len(root)], axis=-1)
            mu = mu.reshape(*weights.shape, -1)
            cov = np.linalg.inv(precision.reshape(*mu.shape, -1))
        dims = ("chain", "draw", "component", "feature", "feature2")
        arrays = {"weights": weights, "mu": base.mean + mu @ root.T, "cov": root @ cov @ root.T}
        return xr.Dataset({key: (dims[: a.ndim], a) for key, a in arrays.items()})

    return r_peer(
        name, {"y": white, "k": k, "kappa": base.kappa, "nu": base.nu}, read, draws, chains
    )


def _given_partitions(labels: np.ndarray, x: np.ndarray, base) -> tuple[np.ndarray, ...]:
    """bayesm returns partitions. Drawing the mixture that goes with each is not charged to it."""
    rng, used = np.random.default_rng(0), int(labels.max())
    members = [labels == k + 1 for k in range(used + _FRESH_ATOMS)]
    n, total, squares = (np.stack([m @ x**power for m in members], -1) for power in range(3))
    shares = rng.standard_gamma(n)
    fresh = bz.models.stick_breaking(1, _FRESH_ATOMS, draws=n[..., 0].size, random_seed=rng)
    shares[..., used:] = (fresh * rng.standard_gamma(1, (len(fresh), 1))).reshape(*n.shape[:2], -1)
    kappa = base.kappa + n
    variance = (1 + squares - total**2 / kappa) / rng.chisquare(base.nu + n)
    mu = rng.normal(total / kappa, np.sqrt(variance / kappa))
    return shares / shares.sum(-1, keepdims=True), mu[..., None], variance[..., None, None]


def finite_peers(model: pm.Model) -> dict[str, System]:
    return {
        **nutpie_peers(model, chains=1),
        **pymc_nuts(model, 1000),
        "bayesm": in_r(model, "bayesm_gmm", 3000, chains=2),
        "JAGS": in_r(model, "jags_gmm", 1000),
    }


def galaxy_peers(model: pm.Model) -> dict[str, System]:
    return {
        **nutpie_peers(model, 2000, chains=1),
        **pymc_nuts(model, 1000),
        "bayesm": in_r(model, "bayesm_dpmm", 10_000, CHAINS),
        "JAGS": in_r(model, "jags_dpmm", 5000),
    }


WORKLOADS = {
    "gmm": Workload("GMM, n=5,000, d=2, k=4", finite, finite_peers),
    "dpmm": Workload("DP mixture, galaxies, α=1", galaxies, galaxy_peers),
}
