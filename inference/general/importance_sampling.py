"""Pareto-smoothed importance sampling, with an estimate of the evidence."""

import numpy as np
import xarray as xr
from numpy.random import Generator

from ..errors import SamplingError
from ..kernel import Draws, Trace
from .batches import BatchKernel, BatchState, Distribution, no_overlap
from .density import Density
from .fitting import FittedProposal, fit_proposal
from .undefined import undefined_attrs
from .weights import effective_size, log_evidence, pareto_smooth, resample


class Importance(BatchKernel):
    """Chains are independent streams of weighted draws, pooled to smooth and to resample."""

    default_tune = 0

    def start(self, rng: Generator, tune: int) -> BatchState:
        return BatchState(np.empty(0))

    def next_batch(self, state: BatchState, rng: Generator) -> Trace:
        points, logp, log_weights = self.propose(state, rng, self.density.batch)
        return {"point": points, "lp": logp, "log_weight": log_weights}

    def finish(self, trace: Trace, rng: Generator) -> Draws:
        raw = trace["log_weight"]
        if not np.isfinite(raw).any():
            raise no_overlap(raw.size)
        smoothed, k = pareto_smooth(raw)
        attrs = undefined_attrs(self.density, trace["undefined"])
        attrs["pareto_k"] = k
        attrs["weight_ess"] = effective_size(smoothed)
        # Raw weights estimate the evidence without bias. Smoothed ones do not.
        attrs["log_evidence"], attrs["log_evidence_se"] = log_evidence(raw)

        variables = self.density.to_draws(trace["point"])
        weights = {"log_weight": smoothed, "raw_log_weight": raw}
        if taken := sorted(variables.keys() & weights.keys()):
            raise SamplingError(f"Rename the variable {taken[0]}: the weights go by that name.")
        weighted = xr.Dataset(
            {
                name: (["chain", "draw", *(f"{name}_dim_{i}" for i in range(v.ndim - 2))], v)
                for name, v in (variables | weights).items()
            }
        )
        chosen = np.unravel_index(resample(smoothed.ravel(), rng).reshape(raw.shape), raw.shape)
        posterior = {name: values[chosen] for name, values in variables.items()}
        return Draws(posterior, {"lp": trace["lp"][chosen]}, attrs, {"importance": weighted})


def importance(
    density: Density, rng: Generator, *, proposal: FittedProposal | Distribution | None = None
) -> Importance:
    """Importance sampling from a fitted Student-t mixture, or from the user's proposal."""
    if proposal is None:
        proposal = fit_proposal(density, rng, thorough=True)
    return Importance(density, proposal)
