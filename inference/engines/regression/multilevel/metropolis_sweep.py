"""The Metropolis step of one block, for any family and any priors on the fixed coefficients.

It works on the scales and the innovations of `transport.py`.

1. Take the other blocks' effects from the approximation's response, and find the innovations.
2. For each factor of the tree, propose new innovations for every level, and accept or reject each
   level by its own rows. The effects that are nested in a level follow it.
3. Move the dense part's innovations along a Hamiltonian trajectory. The tree's effects follow them.
4. Slice the scales with the innovations held, so that all the effects follow the scales. Where the
   approximation is exact, that is the same as integrating the effects out.

Each step passes over the rows a few times, however many levels there are.

References
----------
- Papaspiliopoulos, Stumpf-Fétizon and Zanella (2021). Scalable Bayesian computation for crossed
  and nested hierarchical models. arXiv:2103.10875.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.models.arrays import Array

from ....compiled import leaf, vectorised_leaf
from ....moves.split_hmc import split_hmc_step
from ....numerics.elementary import exp_nonpositive, log1p_nonnegative
from ....numerics.small import copy_into, inner
from ....numerics.variates import standard_exponential, standard_uniform
from .elimination import COEFFICIENTS, TREE, condition, factorise, to_innovations
from .lines import Lines, slice_along
from .transport import Approximation, ExactDensity, Transport

# A logistic proposal of this scale is close to the standard normal, and has heavier tails.
_LOGISTIC_SCALE = 0.6
# Some are wider, since an effect whose rows say little on one side reaches as far as its prior.
_WIDE_SHARE, _WIDE_SCALE = 0.15, 1.8


class Moves(NamedTuple):
    """`codes` is (factor, row): the levels of the tree's factors.

    Step 4 takes all the `lines`, and then `turns` of the `spare` ones, in the dense part's
    innovations. Those serve where a trajectory cannot, at a bound or far out in a tail.
    """

    approximation: Approximation
    codes: Array
    step_size: float
    lines: Lines
    spare: Lines
    turns: int


class Room(NamedTuple):
    """Arrays to work in. `rows` is (3, row), and `line` is for `slice_along`."""

    rows: Array
    innovations: Array
    ratios: Array
    line: Array

    @classmethod
    def empty(cls, density: ExactDensity) -> "Room":
        rows, innovations = (3, density.eta.shape[1]), density.transport.innovations.shape
        return cls(*map(np.empty, (rows, innovations, innovations, (len(density.position) + 2,))))


@vectorised_leaf
def _excess(eps: float, scale: float) -> float:
    """log[N(ε | 0, 1) / Logistic(ε | 0, scale)], up to a constant."""
    size = abs(eps) / scale
    return float(size + 2 * log1p_nonnegative(exp_nonpositive(-size)) - eps * eps / 2)


@leaf
def _propose(rng: Generator, eps: Array, ratios: Array) -> None:
    """Renew the (term × level,) ε. Each (level,) ratio is set to the log of its weights' ratio."""
    for j in range(len(ratios)):
        is_wide = standard_uniform(rng) < _WIDE_SHARE
        ratios[j], scale = 0.0, _WIDE_SCALE if is_wide else _LOGISTIC_SCALE
        for k in range(j, len(eps), len(ratios)):
            u = max(standard_uniform(rng), 1e-300)
            new = scale * math.log(u / (1 - u))
            ratios[j] += _excess(new, scale) - _excess(eps[k], scale)
            eps[k] = new


@vectorised_leaf
def _add_errors(given: Transport, moves: Moves, k: int, rows: Array, ratios: Array) -> None:
    """Add to each level's ratio the change in the approximation's error over its rows.

    `rows` holds the old predictor, and the old and the new log likelihood.
    """
    (weights, linear), codes = moves.approximation, moves.codes[k]
    precision = 1 / given.scales[given.block.noise] ** 2
    for i in range(len(codes)):
        old, new = rows[0, i], given.eta[i]
        change = (new - old) * (linear[i] - weights[i] * (new + old) / 2) * precision
        ratios[codes[i]] += rows[2, i] - rows[1, i] - change


@leaf
def _update_levels(rng: Generator, density: ExactDensity, moves: Moves, room: Room) -> None:
    """Step 2."""
    given = density.transport
    tree = given.block.tree
    for k in range(len(tree.sets)):
        first, levels = (
            len(given.factors.mean) + tree.bounds[tree.sets[k].place],
            tree.sets[k].levels,
        )
        eps = given.innovations[first : first + levels * tree.sets[k].terms]
        old, ratios, rows = room.innovations[: len(eps)], room.ratios[:levels], room.rows
        copy_into(old, eps)
        copy_into(rows[0], given.eta)
        for turn in range(1, 3):
            if turn == 2:
                _propose(rng, eps, ratios)
                given.move()
                given.design.product(given.x, given.offset, given.eta)
            density.family.row_values(density.eta, given.scales, rows[turn])
        _add_errors(given, moves, k, rows, ratios)
        for j in range(levels):
            if not ratios[j] > -standard_exponential(rng):
                for m in range(j, len(eps), levels):
                    eps[m] = old[m]
        if k + 1 < len(tree.sets):
            given.move()
            given.design.product(given.x, given.offset, given.eta)


@leaf
def metropolis_sweeps(
    rng: Generator, density: ExactDensity, moves: Moves, room: Room, scales: Array, kept: Array
) -> tuple[float, float]:
    """Update the unbounded `scales` and the density's x, once for each row of `kept`.

    Each row receives the scales and then x. The results are those of a `Step`.
    """
    given, position, slots = density.transport, density.position, len(scales)
    block, factors, x = given.block, given.factors, given.x
    dense, accepted, total = room.innovations[: len(factors.mean)], 0.0, 0.0
    condition(block.others, x, factors.conditional)
    given.priors.place(scales, given.scales)
    factorise(block, factors, given.scales, TREE)
    given.design.product(x, given.offset, given.eta)
    copy_into(position[:slots], scales)
    for t in range(len(kept)):
        to_innovations(block, factors, given.scales[block.noise], x, given.innovations)
        _update_levels(rng, density, moves, room)
        copy_into(dense, given.innovations)
        given.drift.add(given.scales, -1.0, dense)
        accepted += split_hmc_step(rng, density, dense, moves.step_size)
        copy_into(position[slots:], dense)
        logp, count = density.logp(position, COEFFICIENTS), len(moves.lines.stages)
        first = int(len(moves.spare.stages) * standard_uniform(rng))
        for k in range(count + moves.turns):
            lines, line = moves.lines, k
            if k >= count:
                lines, line = moves.spare, (first + k) % len(moves.spare.stages)
            logp = slice_along(rng, density, position, logp, lines, line, room.line)
        copy_into(kept[t, :slots], position)
        copy_into(kept[t, slots:], x)
        total += logp + inner(given.innovations, given.innovations) / 2
    copy_into(scales, position)
    return accepted / len(kept), total / len(kept)
