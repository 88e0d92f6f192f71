"""The records of a `glm`'s smooths and group terms. Its formula and its table give the rest."""

from collections.abc import Iterator

import numpy as np

from ..arguments import positive_number
from ..arrays import Array
from ..data.intake import Table
from ..formula.formula import Formula
from ..formula.multilevel import FEWEST_KNOTS
from ..priors import Prior
from ..regression.glm.spec import GLMSpec
from ..regression.multilevel.factors import factors_of
from ..regression.multilevel.priors import read_sd, with_sds
from ..regression.multilevel.smooths import SmoothTerm, sd_shape
from ..regression.predictor import Term
from .values import Record, Shape, prior_at, read_array, require


def write_multilevel(spec: GLMSpec) -> Record:
    """A key is left out if the model has no such terms."""
    smooths = [{"knots": t.knots, "knot_values": t.values, "sd": t.sd} for t in spec.smooths]
    groups = [
        {"terms": [{"sd": sd} for sd in t.sds], "eta": t.eta, "origin": t.origin}
        for t in spec.groups
    ]
    return {key: each for key, each in {"smooths": smooths, "groups": groups}.items() if each}


def read_multilevel(
    record: Record, table: Table, formula: Formula, outcomes: Shape, information: Array
) -> Iterator[Term]:
    smooths, groups = record.get("smooths", ()), record.get("groups", ())
    written, factors = formula.outline.smooths, factors_of(table, formula)
    is_complete = (len(smooths), len(groups)) == (len(written), len(factors))
    require(is_complete, "the smooths and group terms are not those of the formula")
    for smooth, given in zip(written, smooths, strict=True):
        name, count, period = smooth.name, max(np.size(given["knots"]), FEWEST_KNOTS), smooth.period
        knots = read_array(given["knots"], f"the knots of {name}", (count,))
        gaps = np.diff(knots, append=knots[0] + (period or np.inf))
        require((gaps > 0).all(), f"the knots of {name} are out of order")
        shape = (count, count - (1 if period else 2))
        values = read_array(given["knot_values"], f"the basis of {name}", shape)
        sd = _sd(given, name, sd_shape(smooth, formula, outcomes))
        yield SmoothTerm(smooth, formula, table.X, knots, values, sd, information)
    for factor, given in zip(factors, groups, strict=True):
        name, sds = factor.name, tuple(_sd(each, factor.name, outcomes) for each in given["terms"])
        require(len(sds) == len(factor.terms), f"the sds of {name} do not match its terms")
        origin = read_array(given["origin"], f"the origin of {name}", (len(sds),))
        may_move = np.equal(factor.blocks, 0) & (factor.has_intercept and not sds[0].is_fixed)
        may_move[0] = False
        require(not origin[~may_move].any(), f"the origin of {name} is not that of its intercept")
        yield with_sds(factor, sds, positive_number(given["eta"], "eta"), origin, information)


def _sd(record: Record, name: str, shape: Shape) -> Prior:
    return read_sd(prior_at(record, "sd", shape, positive=True), f"{name}_sd", shape)
