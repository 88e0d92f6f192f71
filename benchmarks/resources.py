"""Time and peak memory as a workload grows tenfold, and the gain from a second core."""

import statistics
import time
import tracemalloc

import pymc as pm
from speed import ROUNDS, claim_memory
from systems import QUIET, Workload

import bayeszoo as bz


def seconds(model: pm.Model, cores: int = 1, draws: int = 1000) -> float:
    claim_memory()
    start = time.perf_counter()
    bz.sample(model, draws=draws, cores=cores, random_seed=1, **QUIET)
    return time.perf_counter() - start


def peak_megabytes(model: pm.Model) -> float:
    """Of what NumPy, Numba and Python allocate during a fit."""
    tracemalloc.start()
    bz.sample(model, cores=1, random_seed=1, **QUIET)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(workload: Workload) -> dict[str, list[float] | float]:
    model, larger = workload.model(1), workload.model(10)
    seconds(model, draws=10)  # Compiles.
    draws = 1000
    while seconds(model, 1, draws) < 1:
        draws *= 2
    gains = [seconds(model, 1, draws) / seconds(model, 2, draws) for _ in range(ROUNDS)]
    return {
        "seconds": [seconds(model), seconds(larger)],
        "megabytes": [peak_megabytes(model), peak_megabytes(larger)],
        "two_cores": statistics.median(gains),
    }
