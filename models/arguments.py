"""Checks of the plain arguments that factories take."""

from numbers import Integral, Real
from typing import Any

from .errors import DataError


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def positive_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1e308:
        raise DataError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def one_of(value: Any, name: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
    return value
