"""A default fit of a million simulated ratings with two crossed factors, and of a tenth of that.

`python benchmarks/large_multilevel.py ROWS` fits any one size, and prints the result.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayeszoo as bz

SIZES = (100_000, 1_000_000)
ROWS_A_LEVEL = {"user": 20, "item": 200}
TRUTH = {"user_sd": 0.5, "item_sd": 0.3, "sigma": 1.0, "beta": 0.2}


def ratings(rows: int) -> pd.DataFrame:
    """Every level has a row, and the other rows go to levels with lognormal probabilities."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=rows)})
    data["y"] = rng.normal(3 + TRUTH["beta"] * data["x"], TRUTH["sigma"])
    for name, each in ROWS_A_LEVEL.items():
        shares = rng.lognormal(size=(levels := rows // each))
        counts = 1 + rng.multinomial(rows - levels, shares / shares.sum())
        data[name] = codes = rng.permutation(np.repeat(np.arange(levels), counts))
        data["y"] += rng.normal(0, TRUTH[f"{name}_sd"], levels)[codes]
    return data


def sample(data: pd.DataFrame, **options):
    model = bz.models.glm("y ~ x + (1 | user) + (1 | item)", data)
    return bz.sample(model, random_seed=1, progressbar=False, **options)


def fit(rows: int) -> dict:
    """From the data to a default fit, convergence checks included."""
    sample(ratings(min(rows, SIZES[0])), draws=10, tune=10, compute_convergence_checks=False)
    data, start = ratings(rows), time.perf_counter()
    result = sample(data)
    seconds = time.perf_counter() - start
    table = pd.concat({name: bz.summary(result, [name]) for name in TRUTH}).droplevel(1)
    # Linux lets ru_maxrss inherit the parent's peak, and VmHWM does not.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return {
        "seconds": seconds,
        "gigabytes": peak * 1024 / 1e9,
        "r_hat": table["r_hat"].drop("beta").max(),
        "estimates": {name: list(table.loc[name, ["mean", "sd"]]) for name in TRUTH},
    }


def measure(rows: int) -> dict:
    """In a process of its own, so that the peak of memory is that of this fit."""
    return json.loads(subprocess.check_output([sys.executable, __file__, str(rows)]))


if __name__ == "__main__":
    print(json.dumps(fit(int(sys.argv[1]))))
