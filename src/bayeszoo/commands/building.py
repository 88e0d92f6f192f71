"""From a table and the command line's options to a model, by the factory's own signature."""

import inspect
import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo import models
from bayeszoo.inference import ENGINES
from bayeszoo.models import DataWarning, ZooModel

from .cells import typed
from .reading import Source, read_cells

CONTEXTS = ("groups", "times", "sequences")


@dataclass(frozen=True)
class Request:
    """`roles` names the column for `y`, and for any of `CONTEXTS`."""

    family: str
    roles: Mapping[str, str]
    columns: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


def parameters_of(family: str) -> Mapping[str, inspect.Parameter]:
    if family not in ENGINES:
        raise ValueError(
            f"There is no model {family!r}. Choose from: {', '.join(sorted(ENGINES))}."
        )
    return inspect.signature(getattr(models, family)).parameters


def flag(parameter: str) -> str:
    own = {"y": "--target", "missing": "--drop-missing"} | {n: f"--{n}" for n in ("k", *CONTEXTS)}
    return own.get(parameter, f"--set {parameter}")


def needed_flags(family: str) -> list[str]:
    _, *others = parameters_of(family).values()
    return [flag(p.name) for p in others if p.default is p.empty]


def read_setting(setting: str) -> tuple[str, Any]:
    name, has_value, value = setting.partition("=")
    if not has_value:
        raise ValueError(f"--set takes NAME=VALUE, not {setting!r}.")
    try:
        return name, json.loads(value.lower())
    except json.JSONDecodeError:
        return name, value


def select(cells: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    names = list(dict.fromkeys(names))
    if absent := [name for name in names if name not in cells]:
        known = ", ".join(map(repr, cells.columns[:20])) + ", ..." * (cells.shape[1] > 20)
        hint = " Check --sep and --skip-rows." * (cells.shape[1] == 1)
        raise ValueError(f"There is no column {absent[0]!r}. The file has: {known}.{hint}")
    return cells[names]


def build(request: Request, source: Source) -> ZooModel:
    parameters, roles = parameters_of(request.family), dict(request.roles)
    first = next(iter(parameters))
    if unknown := [name for name in (*roles, *request.options) if name not in parameters]:
        raise ValueError(f"{request.family} takes no {flag(unknown[0])}.")
    given = [flag(name) for name in (*roles, *request.options)]
    if lacking := [name for name in needed_flags(request.family) if name not in given]:
        raise ValueError(f"{request.family} needs {lacking[0]}.")

    cells = read_cells(source, is_sequence="sequences" in parameters)
    features = [name for name in cells if name not in roles.values()]
    if request.columns:
        listed = [name.strip() for name in request.columns.split(",")]
        features = [request.columns] if request.columns in cells else listed
    if first in roles:  # A model of one column takes it as --target too.
        features = [roles.pop(first)]
    if both := set(features) & set(roles.values()):
        raise ValueError(f"Column {both.pop()!r} has another role, so leave it out of --columns.")
    table = typed(select(cells, [*features, *roles.values()]), source)
    for name in features if len(features) > 1 and not request.columns else ():
        if table[name].dtype.kind == "i" and len(table) > 9 and (np.diff(table[name]) == 1).all():
            message = (
                f"Column {name!r} counts the rows. If it is an ID, leave it out with --columns."
            )
            warnings.warn(message, DataWarning, stacklevel=1)
    data = {role: table[name] for role, name in roles.items()}
    model: ZooModel = getattr(models, request.family)(table[features], **data, **request.options)
    return model


def example_arguments(family: str, rows: int, features: int) -> dict[str, Any]:
    """Made-up data that suit the factory."""
    X, two = np.random.default_rng(0).normal(size=(rows, features)), np.arange(rows) % 2
    values = {"X": X, "x": [0, 1], "k": 2, "y": two, "groups": two, "times": two}
    return {name: values[name] for name in parameters_of(family) if name in values}


def example(family: str) -> ZooModel:
    """A tiny model with default priors, which knows its samplers."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model: ZooModel = getattr(models, family)(**example_arguments(family, 12, 3))
    return model
