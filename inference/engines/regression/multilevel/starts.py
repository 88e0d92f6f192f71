"""Where the pilot runs start, and what is done if two of them settle in different modes.

All chains start from one pilot run, so R-hat alone could not see a mode that it missed. A second
run is made for the models that are known to have one.

References
----------
- Gelman and Rubin (1992). Inference from iterative simulation using multiple sequences.
  Statistical Science 7, 457-472.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from bayeszoo.models.arrays import Array

from ....chains.kernel import Draws, Kernel, Trace
from ....numerics.scalar_priors import within_support
from ..families.gaussian import GaussianFamily
from ..families.student_t import StudentTFamily
from .blocks import Blocks
from .gaussian_kernel import GaussianKernel
from .kernel import MultilevelKernel, MultilevelState
from .layout import Layout
from .metropolis_kernel import MetropolisKernel

_LARGER, _HEAVY_NU = 1000.0, 2.0
_SDS_APART = 4.0
_DECISIVE = 12.0  # A gap in log mass.


def first_scales(layout: Layout) -> Array:
    """The family's guesses, and the centres of the sds' priors."""
    scales, guess = layout.scale_priors.records["centre"].copy(), layout.plain.guess_scales()
    if layout.cutpoints:
        guess[: layout.cutpoints] -= guess[layout.cutpoints // 2]
    else:
        guess = within_support(layout.plain.scales.table.rows, guess)
    scales[: len(guess)] = guess
    return scales


def second_scales(layout: Layout, is_gaussian: bool) -> Array | None:
    """Student's t may take a far group for outliers, if the sds start small and its tails heavy.

    Gaussian noise may stand in for a smooth, or for slopes that are independent of the intercept,
    unless their sds start large.
    """
    spec, priors, scales = layout.spec, layout.scale_priors, first_scales(layout)
    sds = priors.is_positive & (np.arange(layout.slots) >= len(layout.plain.scales.centre))
    if isinstance(layout.plain.family, StudentTFamily):
        spread = stats.median_abs_deviation(spec.table.y) or spec.predictor.y_scale
        scales[sds] *= spread / spec.predictor.y_scale / 10
        scales[:2] = spread, _HEAVY_NU
    elif is_gaussian and (spec.smooths or any(any(group.blocks) for group in spec.groups)):
        scales[sds] *= _LARGER
    else:
        return None
    return within_support(priors.records, scales)


def multilevel_kernel(layout: Layout, rng: Generator) -> Kernel[Any]:
    """The sampler of the only mode that is found, or of the far heavier one, or else of both."""
    family = layout.plain.family
    is_gaussian = isinstance(family, GaussianFamily) and layout.plain.has_gaussian_priors
    model = Blocks(layout, layout.spec.table.y if is_gaussian else layout.plain.level)
    kind = GaussianKernel if is_gaussian else MetropolisKernel
    one = kind(model, first_scales(layout), rng)
    if (scales := second_scales(layout, is_gaussian)) is None:
        return one
    other = kind(model, scales, rng)
    sds = np.sqrt(one.covariance.diagonal() + other.covariance.diagonal())
    is_apart = (np.abs(one.mean - other.mean) > _SDS_APART * sds)[layout.scale_priors.free].any()
    gap = other.log_mass - one.log_mass
    if not is_apart or abs(gap) > _DECISIVE + one.log_mass_error:
        return other if is_apart and gap > 0 else one
    return TwoModes(one, other)


class TwoModes(Kernel[tuple[int, MultilevelState]]):
    """Each chain takes one of two kernels at random, so that R-hat can see that they differ."""

    effects = MultilevelKernel.effects

    def __init__(self, *kernels: MultilevelKernel) -> None:
        self.kernels = kernels
        self.default_tune = max(kernel.default_tune for kernel in kernels)

    def start(self, rng: Generator, tune: int) -> tuple[int, MultilevelState]:
        k = int(rng.integers(len(self.kernels)))
        return k, self.kernels[k].start(rng, tune)

    def resume(self, values: Mapping[str, Any], rng: Generator) -> tuple[int, MultilevelState]:
        return 0, self.kernels[0].resume(values, rng)

    def advance(self, state: tuple[int, MultilevelState], rng: Generator, steps: int) -> Trace:
        return self.kernels[state[0]].advance(state[1], rng, steps)

    def finish(self, trace: Trace, rng: Generator) -> Draws:
        return self.kernels[0].finish(trace, rng)
