"""Whether default fits find a known truth on awkward data, or warn that they may not.

Each family's module lists its `AWKWARD` and `ORDINARY` kinds of data. The run fails if, in some
awkward kind, under 88% of intervals hold the truth or come with a warning about the prior, or if
over 2% of a family's ordinary fits warn.
"""

import argparse
import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from trial import outcome

FAMILIES = ("regression", "mixtures", "gp")
LEAST_COVERAGE, MOST_FALSE_ALARMS = 0.88, 0.02


def run_one(family: str, name: str, repeat: int) -> tuple[float, bool]:
    module = importlib.import_module(family)
    return outcome((module.AWKWARD | module.ORDINARY)[name], name, repeat)


def study(family: str, match: str, repeats: int, pool: ProcessPoolExecutor) -> bool:
    module, passed, alarms = importlib.import_module(family), True, []
    print(f"\n| {family} | Covered | Warned | Covered or warned |\n|---|--:|--:|--:|")
    for name in filter(lambda name: match in name, module.AWKWARD | module.ORDINARY):
        results = pool.map(partial(run_one, family, name), range(repeats))
        covered, warned = np.array(list(results)).T
        either = np.maximum(covered, warned).mean()
        label = f"Ordinary: {name}" if name in module.ORDINARY else name
        print(
            f"| {label} | {covered.mean():.0%} | {warned.mean():.0%} | {either:.0%} |", flush=True
        )
        if name in module.ORDINARY:
            alarms.extend(warned)
        else:
            passed &= bool(either >= LEAST_COVERAGE)
    print(f"\n{sum(alarms):.0f} of {len(alarms)} ordinary fits warned.")
    return passed and sum(alarms) <= MOST_FALSE_ALARMS * len(alarms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, metavar="|".join(FAMILIES))
    parser.add_argument("--repeats", type=int, default=50, help="data sets of each kind")
    parser.add_argument("--match", default="", help="only the kinds whose names hold this")
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers) as pool:
        passed = [study(family, given.match, given.repeats, pool) for family in given.families]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
