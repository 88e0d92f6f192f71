"""What a sampler offers to the driver."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import xarray as xr
from numpy.random import Generator

from bayeszoo.models.arrays import Array

State = TypeVar("State")
Trace = dict[str, Array]


@dataclass(frozen=True)
class Draws:
    """A finished run, as (chain, draw, ...) arrays under the model's names and in its units.

    `stats` becomes the fit's `sample_stats`, `attrs` its attributes, and `groups` further groups.
    """

    posterior: Trace
    stats: Trace = field(default_factory=dict)
    attrs: dict[str, float | int | str] = field(default_factory=dict)
    groups: dict[str, xr.Dataset] = field(default_factory=dict)


class Kernel(ABC, Generic[State]):
    """A sampler: a small state for each chain, and a loop of steps over it.

    The kernel itself never changes once built, since chains share it. The driver owns seeding,
    chains, threads, progress, interruption and the result.
    """

    default_tune: int = 500
    default_thin: int = 1
    thread_safe: bool = True
    """False keeps the chains on one thread, where more would be unsafe or slower."""
    effects: tuple[str, ...] = ()
    """The keys of the trace that `thin_effects` thins, and that `finish` then gets shorter."""

    @abstractmethod
    def start(self, rng: Generator, tune: int) -> State:
        """A dispersed starting state for a chain whose first `tune` steps will be discarded."""

    def resume(self, values: Mapping[str, Any], rng: Generator) -> State:
        """The state of a chain that is at these values of the model's variables, for Geweke's test.

        Any latent variables are drawn given them. A kernel with no state needs no override.
        """
        state = self.start(rng, 0)
        if state is not None:
            raise NotImplementedError(f"{type(self).__name__} cannot start from given values.")
        return state

    @abstractmethod
    def advance(self, state: State, rng: Generator, steps: int) -> Trace:
        """Take `steps` steps, changing `state` in place, and return (steps, ...) arrays.

        The driver splits a run by the clock, so the draws must not depend on where it splits.
        """

    def finish(self, trace: Trace, rng: Generator) -> Draws:
        """Turn the kept steps of all chains, as (chain, draw, ...) arrays, into named draws."""
        return Draws(trace)


class StatelessKernel(Kernel[None]):
    """A sampler whose draws are independent, so that it needs neither a state nor a warm-up."""

    default_tune = 0

    def start(self, rng: Generator, tune: int) -> None:
        return None
