"""From a new process and a data frame to the summary of a multilevel model, beside Bambi."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from multilevel import ROWS
from speed import claim_memory

LIMIT = 1800
FOR_BAMBI = {
    # It makes a dense column for every pair of levels of lea/school, which exhausts memory. No two
    # schools share a label, so these terms are the same model.
    "chem97": "score ~ gcsecnt + gender + (1 | lea) + (1 | school)",
    # With the height in metres, its chains stick where they start.
    "grouseticks": "ticks ~ C(year) + scale(height) + (1 | brood) + (1 | location)",
}
SCRIPT = """
import json, sys
import pandas as pd
path, formula, family, sizes = json.loads(sys.argv[1])
data = pd.read_parquet(path)
{}
print(json.dumps({{"r_hat": table["r_hat"].max(), "ess": table["ess_bulk"].min()}}))
"""
FITS = {
    "bayeszoo": """
import bayeszoo as bz
model = bz.models.glm(formula, data, family=family)
fit = bz.sample(model, random_seed=1, **sizes)
table = bz.summary(fit)
""",
    "Bambi": """
import arviz as az, bambi
model = bambi.Model(formula, data, family=family)
fit = model.fit(inference_method="nutpie", chains=4, random_seed=1, **sizes)
names = [name for name in fit.posterior.data_vars if "|" not in name or name.endswith("_sigma")]
table = az.summary(fit, var_names=names, round_to="none")
""",
}


def wait(system: str, arguments: list, limit: float) -> dict[str, float]:
    command = [sys.executable, "-c", SCRIPT.format(FITS[system]), json.dumps(arguments)]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    claim_memory()
    start = time.perf_counter()
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=limit
        )
    except subprocess.TimeoutExpired:
        return {"over": limit}
    if done.returncode:
        raise RuntimeError(f"{system} failed with status {done.returncode}: {done.stderr}")
    return {"seconds": time.perf_counter() - start, **json.loads(done.stdout.splitlines()[-1])}


def measure(name: str, limit: float = LIMIT) -> dict[str, dict[str, float]]:
    row, waits = ROWS[name], {}
    with tempfile.TemporaryDirectory() as folder:
        row.data().to_parquet(path := Path(folder, "data.parquet"))
        for system in FITS:
            formula = FOR_BAMBI.get(name, row.formula) if system == "Bambi" else row.formula
            arguments = [str(path), formula, row.family]
            wait(system, [*arguments, {"draws": 10, "tune": 10}], LIMIT)  # Fills the cache.
            waits[system] = wait(system, [*arguments, {}], limit)
    return waits
