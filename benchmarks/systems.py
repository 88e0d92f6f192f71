"""The systems that are timed. Each maps (draws, seed) to a posterior and its CPU seconds."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import nutpie
import pymc as pm
import xarray as xr

import bayeszoo as bz
from bayeszoo.inference import comparable, to_tree

CHAINS = 4

System = Callable[[int, int], tuple[xr.Dataset, float]]


@dataclass(frozen=True)
class Variant:
    """Our sampler with something changed by `wrap`."""

    title: str
    wrap: Callable[[System], System]
    must_reach: float
    aim: float | None = None


@dataclass(frozen=True)
class Workload:
    """One posterior, our sampler for it, and its peers. `build` returns the last two.

    `variants` are further rows, by name, that share the peers' runs.
    """

    title: str
    build: Callable[[], tuple[System, dict[str, System]]]
    must_reach: float
    aim: float | None
    peer_draws: int = 1000
    quantities: Callable[[xr.Dataset], xr.Dataset] = field(default=lambda draws: draws)
    variants: dict[str, Variant] = field(default_factory=dict)


def ours(model: pm.Model, method: str = "auto", **options: object) -> System:
    def run(draws: int, seed: int) -> tuple[xr.Dataset, float]:
        start = time.process_time()
        fit = bz.sample(
            model, method, draws=draws, chains=CHAINS, cores=1, random_seed=seed,
            progressbar=False, compute_convergence_checks=False, **options,
        )  # fmt: skip
        return to_tree(fit)["posterior"].to_dataset(), time.process_time() - start

    return run


def nutpie_peers(model: pm.Model, label: str = "nutpie", **options: float) -> dict[str, System]:
    """Both of nutpie's adaptations, with its own default warm-up, and compiled beforehand."""
    compiled = nutpie.compile_pymc_model(model)
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]

    def peer(adaptation: str) -> System:
        def run(draws: int, seed: int) -> tuple[xr.Dataset, float]:
            start = time.process_time()
            fit = nutpie.sample(
                compiled, draws=draws, chains=CHAINS, cores=1, seed=seed,
                adaptation=adaptation, progress_bar=False, save_warmup=False, **options,
            )  # fmt: skip
            return to_tree(fit)["posterior"].to_dataset()[names], time.process_time() - start

        return run

    return {label: peer("diag"), f"{label}, low rank": peer("low_rank")}


def against_nutpie(
    title: str, model: Callable[[], pm.Model], build: Callable | None = None, peer_draws: int = 1000
) -> Workload:
    """A row with a floor of 10×, measured on the model's identified quantities."""
    return Workload(
        title,
        build or (lambda: (ours(model()), nutpie_peers(model()))),
        10,
        None,
        peer_draws,
        quantities=lambda draws: comparable([draws], [], model())[0],
    )
