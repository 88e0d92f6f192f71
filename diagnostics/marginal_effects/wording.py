"""Effects in words. They say "goes with", since a regression alone does not show a cause."""

from typing import Any

import numpy as np

from .conditions import Condition
from .expectations import Expectation


def quantity(expectation: Expectation, scale: str, label: Any = None) -> str:
    """What changes, for the class `label`. Without one, it speaks for all the classes."""
    name, classes = expectation.spec.table.target_name, expectation.classes
    if not expectation.is_probability:
        # A Student-t has no mean when nu is 1 or less.
        return f"the {'median' if expectation.kind == 'student_t' else 'expected'} {name}"
    what = "the odds" if scale == "odds_ratio" else "the probability"
    if not classes:
        return f"{what} of {name} in one trial"
    label = classes[1] if len(classes) == 2 else label
    tail = ""
    if scale == "odds_ratio" and len(classes) > 2:
        tail = " or above" if expectation.kind == "ordinal" else f" rather than {classes[0]}"
    if label is None:
        return f"{what} of each class of {name}{tail}"
    return f"{what} that {name} is {label}{tail}"


def opening(conditions: tuple[Condition, ...], is_prior: bool) -> str:
    kept = [f"{v.name} is {v.text(code)}" for v, code, is_set in conditions if not is_set]
    given = [f"{v.name} set to {v.text(code)}" for v, code, is_set in conditions if is_set]
    text = "Under the prior alone, on average" if is_prior else "On average"
    text += f" over the rows where {joined(kept)}" * bool(kept)
    return text + f", with {joined(given)}" * bool(given)


def joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def estimate(what: str, centre: float, low: float, high: float, is_ratio: bool, prob: float) -> str:
    """From "goes with" to the interval's closing bracket."""
    interval, width = f"{100 * prob:g}% interval", high - low
    if is_ratio:
        shown = [number(value, min(width, value)) for value in (centre, low, high)]
        return f"goes with {shown[0]} times {what} ({interval} {shown[1]} to {shown[2]})"

    def change(value: float) -> str:
        kind = "rise" if value > 0 else "fall"
        return f"a {kind} of {number(abs(value), width)}" if value else "no change"

    if min(centre, low) >= 0 or (centre < 0 and high <= 0):
        ends = " to ".join(number(value, width) for value in sorted([abs(low), abs(high)]))
    else:
        ends = f"from {change(low)} to {change(high)}"
    return f"goes with {change(centre)} in {what} ({interval} {ends})"


def doubt(low: float, high: float, is_ratio: bool, is_mixed: bool) -> str:
    """What to say of an interval that holds the value of no effect, or of rows that disagree."""
    includes = f"The interval includes {'1' if is_ratio else 'zero'}"
    has_none = low < high and low <= is_ratio <= high
    if is_mixed:
        lead = f"{includes}, but the effect" if has_none else "The effect"
        return f"{lead} is a rise in some rows and a fall in others, which the average hides."
    return f"{includes}, so there may be no effect." * bool(has_none)


def number(value: float, width: float) -> str:
    """To the second digit of the interval's width, and with at least one digit of its own."""
    if not value:
        return "0"
    size = int(np.floor(np.log10(abs(value))))
    if width <= 1e-10 * abs(value):  # It is fixed, and any width is rounding error.
        return f"{value:.6g}"
    last = min(int(np.floor(np.log10(width))) - 1, size)
    if -6 < size < 12:
        return f"{round(value, -last):,.{max(-last, 0)}f}"
    return f"{value:.{size - last}e}"
