"""Time and peak memory of the largest regressions, and of a tenth of their size.

`python benchmarks/large_regression.py [name ...]` fits each in a process of its own.
"""

import json
import resource
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import sparse_priors
from scipy import special

import bayeszoo as bz


def tall(family: str, share: float):
    """A function that builds the model. The frame stays in memory, as a user's would."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(int(share * 1e6), 50)), copy=False).add_prefix("x")
    eta = data.to_numpy() @ rng.normal(0, 0.1, 50)
    data["y"] = {
        "gaussian": lambda: rng.normal(eta),
        "bernoulli": lambda: rng.random(len(eta)) < special.expit(eta),
        "negative_binomial": lambda: rng.negative_binomial(2, special.expit(-eta)),
    }[family]()
    return partial(bz.models.glm, "y ~ .", data, family=family)


def wide(prior: str, share: float):
    return partial(sparse_priors.wide, int(share * 20_000), prior)


SIZES = {
    **{name: partial(tall, name) for name in ("gaussian", "bernoulli", "negative_binomial")},
    **{name: partial(wide, name) for name in ("horseshoe", "spike_slab")},
}


def fit(name: str, share: float) -> dict:
    """From the data to a default fit, convergence checks included."""
    bz.sample(SIZES[name](0.01)(), draws=10, progressbar=False, compute_convergence_checks=False)
    build, start = SIZES[name](share), time.perf_counter()
    result = bz.sample(build(), random_seed=1, progressbar=False)
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "gigabytes": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
        "method": result.attrs["method"],
    }


if __name__ == "__main__":
    if sys.argv[1:2] == ["--share"]:
        print(json.dumps(fit(sys.argv[3], float(sys.argv[2]))))
    else:
        for name in sys.argv[1:] or SIZES:
            for share in ("0.1", "1"):
                print(name, share, end=" ", flush=True)
                subprocess.run([sys.executable, __file__, "--share", share, name], check=True)
