"""A verdict as an assertion, for users' own test suites."""

from typing import Any

import pymc as pm

from .checking import check
from .comparison import compare


def assert_agrees(subject: Any, other: Any = None, **options: Any) -> None:
    """Raise an AssertionError that says what is wrong, unless the verdict is "agree".

    It takes any of these, and `options` go to the function named:

        assert_agrees(model, sampler)       # bz.check, with random_seed=0 unless given
        assert_agrees(draws, reference)     # bz.compare
        assert_agrees(sbc(model, sampler))  # any result that has a verdict

    "inconclusive" fails too, since it is no evidence that the sampler is right.
    """
    __tracebackhide__ = True  # pytest then points at the user's line.
    if isinstance(subject, pm.Model):
        options.setdefault("random_seed", 0)
        result: Any = check(subject, other, **options)
    elif other is not None:
        result = compare(subject, other, **options)
    elif hasattr(subject, "verdict") and not options:
        result = subject
    else:
        raise TypeError(
            "assert_agrees takes a model, two sets of draws, or a result with a verdict."
        )
    if result.verdict != "agree":
        raise AssertionError(f"Expected the verdict 'agree'.\n\n{result}")
