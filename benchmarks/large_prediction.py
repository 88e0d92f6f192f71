"""Peak memory of a table of predictions for a million rows, imports and the fit included.

Run it as `python benchmarks/large_prediction.py [ROWS]`.
"""

import resource
import sys
import time

import numpy as np
import pandas as pd

import bayeszoo as bz


def predictors(rows: int, shops: int, rng: np.random.Generator) -> pd.DataFrame:
    frame = pd.DataFrame(rng.normal(size=(rows, 5))).add_prefix("x")
    colour = rng.choice(["red", "green", "blue"], rows)
    return frame.assign(colour=colour, shop=rng.integers(shops, size=rows))


def main(rows: int) -> None:
    rng = np.random.default_rng(0)
    data, effects = predictors(2000, 50, rng), rng.normal(size=50)
    data["y"] = 2 * data["x0"] + effects[data["shop"]] + rng.normal(size=len(data))
    model = bz.models.glm("y ~ . + (1 | shop)", data)
    fit = bz.sample(model, random_seed=1, progressbar=False)
    # One row in six is of a shop that the fit never saw.
    new = predictors(rows, 60, rng)

    start = time.perf_counter()
    table = bz.summary(bz.predict(model, fit, new, random_seed=1))
    seconds = time.perf_counter() - start
    # Linux counts kibibytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9

    y = 2 * new["x0"] + np.append(effects, rng.normal(size=10))[new["shop"]] + rng.normal(size=rows)
    covered = y.between(table["y_eti89_lb"], table["y_eti89_ub"])[new["shop"] < 50].mean()
    print(table.round(2))
    print(f"{rows:,} rows of 4,000 draws summarised in {seconds:.0f} s; peak memory: {peak:.2f} GB")
    print(f"89% intervals hold {covered:.1%} of fresh responses at the shops that were fitted")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
