"""The values of `--set`: numbers, words, lists, and priors as the findings suggest them."""

import ast
import json
import re
from typing import Any

import pymc as pm


def read_setting(setting: str) -> tuple[str, Any]:
    name, has_value, value = setting.partition("=")
    if not has_value:
        raise ValueError(f"--set takes NAME=VALUE, not {setting!r}.")
    if prior := re.fullmatch(r"(?:pm\.)?([A-Z]\w*)(?:\.dist)?(\(.*\))", value.strip()):
        return name, _read_prior(prior[1], prior[2], setting)
    try:
        return name, json.loads(value.lower())
    except json.JSONDecodeError:
        return name, value


def _read_prior(family: str, arguments: str, setting: str) -> Any:
    """Only literals are read, so nothing that the user typed is run."""
    law: Any = getattr(pm, family, None)
    try:
        call = ast.parse(f"dist{arguments}", mode="eval").body
        if pm.Continuous not in getattr(law, "__mro__", ()):
            raise ValueError(f"PyMC has no continuous distribution {family}")
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError("it is not one distribution")
        named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        return law.dist(*map(ast.literal_eval, call.args), **named)
    except (SyntaxError, TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            f"Cannot read --set {setting}: {error}. Write a prior with plain numbers, as in "
            "pm.Normal.dist(0, 10)."
        ) from error
