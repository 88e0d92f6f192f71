"""The record of a `glm`. docs/files.md lists its keys."""

from dataclasses import replace

import numpy as np

from ..arguments import one_of, positive_number
from ..data.intake import Table
from ..formula.intake import require_valid
from ..formula.saving import read_saved_formula, write_formula
from ..regression.glm.offset import FormulaColumns
from ..regression.glm.priors import assembled, outcomes_of
from ..regression.glm.responses import FAMILIES, require_support, require_usable
from ..regression.glm.slopes import Group, Slopes
from ..regression.glm.spec import GLMSpec, known_columns
from ..regression.multilevel.priors import information_of
from ..regression.predictor import LinearPredictor
from .multilevel import read_multilevel, write_multilevel
from .values import Record, prior_at, read_array, require


def write_glm(spec: GLMSpec) -> Record:
    predictor, slopes = spec.predictor, spec.coefficient_prior
    groups = [
        {"features": list(group.positions), "prior": group.prior, "is_default": group.is_default}
        for group in slopes.groups
    ]
    return {
        "formula": write_formula(spec.formula),
        "family": spec.distribution,
        "link": spec.link,
        "roles": dict(spec.roles),
        "weights": predictor.weights,
        "scale": predictor.y_scale,
        "intercept": predictor.intercept,
        "intercept_at": predictor.x_mean if predictor.is_centred else None,
        "beta": groups,
        "shares": slopes.shares,
        "fixed": {"features": list(spec.columns.fixed), "beta": spec.columns.values},
        **spec.likelihood.parameters,
        **write_multilevel(spec),
    }


def response_of_glm(record: Record) -> str:
    return FAMILIES[record["family"]].target


def read_glm(record: Record, table: Table) -> GLMSpec:
    name, roles, weights = record["family"], dict(record["roles"]), record["weights"]
    choice, outcomes = FAMILIES[name], outcomes_of(name, table)
    link, formula = (
        one_of(record["link"], "link", *choice.links),
        read_saved_formula(record["formula"], table),
    )
    require(set(roles) <= {"weights", choice.takes}, f"the family {name} has columns of another")
    known = known_columns(formula, roles, table.X)
    require_support(name, table, known.get("trials"))
    if weights is not None:
        require_valid("weights", roles["weights"], read_array(weights, "weights", table.y.shape))
        require(weights.any(), "the weights are all zero")

    fixed = tuple(record["fixed"]["features"])
    values = read_array(record["fixed"]["beta"], "the fixed slopes", (*outcomes, len(fixed)))
    columns = FormulaColumns(table.coding.features, (), formula, fixed, values)
    width = len(columns.features)
    require(width + len(fixed) == len(formula.features), "the fixed slopes are of other features")
    groups = tuple(
        Group(
            tuple(g["features"]),
            prior_at(g, "prior", (*outcomes, len(g["features"]))),
            bool(g["is_default"]),
        )
        for g in record["beta"]
    )
    shares = record["shares"]
    slopes = Slopes(tuple(columns.features), groups, shares)
    require(sorted(slopes.order) == list(range(width)), "the priors do not cover the features")
    require(not any(group.prior.is_fixed for group in groups), "a learned slope is fixed")
    if shares is not None:
        pattern = read_array(shares, "shares", (width, width)) != 0
        require(not np.linalg.matrix_power(pattern, width).any(), "the shares go in a circle")

    y_scale, level = (
        positive_number(record["scale"], "scale"),
        prior_at(record, "intercept", outcomes),
    )
    # An ordinal model has no intercept, but its columns are centred as if it had.
    intercept = None if name == "ordinal" else level
    predictor = LinearPredictor.build(
        table, columns, intercept, None, y_scale=y_scale, outcomes=outcomes, weights=weights
    )
    predictor = replace(predictor, intercept=level, is_centred=record["intercept_at"] is not None)
    if predictor.is_centred:
        predictor = replace(
            predictor, x_mean=read_array(record["intercept_at"], "intercept_at", (width,))
        )
    parameters = {}
    for key in choice.parameters:
        shape = (len(table.classes) - 1,) if key == "cutpoints" else ()
        parameters[key] = prior_at(record, key, shape, positive=key != "cutpoints")
        require_usable(key, parameters[key])
    information = information_of(name, table, known, predictor)
    terms = list(read_multilevel(record, table, formula, outcomes, information))
    return assembled(table, name, link, roles, predictor, slopes, parameters, terms)
