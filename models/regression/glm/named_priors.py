"""The `priors` of `glm`: which variable, term or feature each key means."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

import pandas as pd

from ...errors import DataError, warn_about_data
from ...formula.formula import Formula
from ...priors import Prior, read_prior
from .slopes import Group

_KEYS_SHOWN = 40


class NamedPriors(NamedTuple):
    """What was given for `variables` other than beta, and `groups` over the formula's features."""

    variables: dict[str, Any]
    groups: list[Group]


def read_named_priors(
    given: Any, formula: Formula, variables: Sequence[str], outcomes: tuple[int, ...]
) -> NamedPriors:
    """A feature's own prior prevails over its term's, and a term's over that of all of beta."""
    if not isinstance(given, Mapping | None):
        raise DataError(
            'priors must be a dict, such as {"x": pm.Normal.dist(0, 1)}, but it is of the type '
            f"{type(given).__name__}."
        )
    entries = dict(given or {})
    if isinstance(by_name := entries.get("beta"), Mapping | pd.Series):
        del entries["beta"]
        entries |= {f"beta[{name}]": value for name, value in by_name.items()}
    # Each name of slopes, with how specific it is and the features that it covers.
    names = {name: (1, positions) for name, positions in formula.terms.items()}
    names |= {name: (2, (j,)) for j, name in enumerate(formula.features)}
    everything = {"beta": (0, tuple(range(len(formula.features))))} if formula.features else {}
    known = names | {f"beta[{name}]": place for name, place in names.items()} | everything
    spellings = {_bare(name): name for name in known}
    bare = {_bare(name): name for name in variables if _bare(name) not in spellings}
    found: dict[str, Any] = {}
    claims: dict[tuple[int, tuple[int, ...]], tuple[str, Any]] = {}
    for key, value in entries.items():
        if key in names and key in (*variables, *everything):
            warn_about_data(
                f"The prior named {key!r} is taken for the model's own variable. For the slope of "
                f"the column {key!r}, name it 'beta[{key}]'."
            )
        if (own := key if key in (*variables, *known) else bare.get(_bare(key), key)) in variables:
            if own in found:
                raise DataError(f"priors gives {own!r} twice.")
            found[own] = value
        elif (name := key if key in known else spellings.get(_bare(key))) is None:
            keys = [*variables, *everything, *names]
            listed = ", ".join(map(repr, keys[:_KEYS_SHOWN])) + ", ..." * (len(keys) > _KEYS_SHOWN)
            raise DataError(f"priors has the unknown key {key!r}. This model knows {listed}.")
        elif known[name] in claims:
            raise DataError(f"priors gives {name!r} twice, as {claims[known[name]][0]!r} too.")
        elif value is not None:
            claims[known[name]] = key, value
    groups, taken = [], set[int]()
    for (_, covered), (key, value) in sorted(claims.items(), key=lambda c: (-c[0][0], c[0][1])):
        if positions := tuple(j for j in covered if j not in taken):
            taken.update(positions)
            groups.append(Group(positions, _read(value, key, outcomes, len(positions))))
    return NamedPriors({key: value for key, value in found.items() if value is not None}, groups)


def _read(value: Any, key: str, outcomes: tuple[int, ...], count: int) -> Prior:
    if isinstance(value, Mapping | pd.Series | pd.DataFrame):
        raise DataError(f"The prior for {key} must be a .dist() or numbers. Give each name a key.")
    return read_prior(value, key, (*outcomes, count))


def _bare(name: Any) -> str:
    """Spaces, backticks and the form of an accent make no difference to a key."""
    return re.sub(r"[\s`]", "", normalize("NFC", str(name)))
