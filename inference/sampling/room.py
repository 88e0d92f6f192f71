"""Whether a run's draws fit in memory, and how far to thin the effects if they do not."""

import math
from bisect import bisect_left

import pymc as pm

from bayeszoo.models.limits import require_room

from ..chains.driver import Run
from ..chains.results import posterior_names, shape_of

_COPIES = 3  # A run holds its trace, the variables made from it, and a relabelled copy.
_COPIES_OF_EFFECTS = 1.25  # They stay in the trace, and only parts of them are ever copied.


def require_room_to_sample(model: pm.Model, run: Run, effects: tuple[str, ...]) -> None:
    """Raise a MemoryError if the draws exceed the limit. The method can thin these `effects`."""
    # An unknown length counts as 1.
    sizes = {n: math.prod(size or 1 for size in shape_of(model, n)) for n in posterior_names(model)}
    each, in_effects = sum(sizes.values()), sum(sizes[name] for name in effects)
    what = f"{run.draws * run.chains:,} draws of {each:,} numbers"

    def require(every: int, advice: str = "") -> None:
        thinned = _COPIES_OF_EFFECTS * in_effects * math.ceil(run.draws / every)
        rest = _COPIES * (each - in_effects) * run.draws
        require_room(run.chains * (rest + thinned), what, advice)

    def fits(every: int) -> bool:
        try:
            require(every)
        except MemoryError:
            return False
        return True

    advice = (
        "Lower draws or chains, and raise thin to keep the run as long, or fit a smaller model."
    )
    if effects and fits(run.draws):
        least = bisect_left(range(run.draws), True, lo=1, key=fits)
        advice = (
            f"Pass thin_effects={least} to keep one draw in {least} of {', '.join(effects)}, and "
            "every draw of the other variables."
        )
    require(run.thin_effects, advice)
