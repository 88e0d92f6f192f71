"""lme4's estimates beside the posterior means and sds of a default fit."""

import io
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from multilevel import ROWS

import bayeszoo as bz

NAMES = ("sleepstudy", "insteval")


def estimates(name: str) -> pd.DataFrame:
    row, script = ROWS[name], Path(__file__).with_suffix(".R")
    with tempfile.TemporaryDirectory() as folder:
        row.data().to_csv(path := Path(folder, "data.csv"), index=False)
        output = subprocess.check_output(["Rscript", script, path, row.formula], text=True)
    return pd.read_csv(io.StringIO(output), index_col="name")


def measure(name: str) -> dict[str, dict[str, float]]:
    theirs = estimates(name)
    fit = bz.sample(ROWS[name].model(), random_seed=1, progressbar=False)
    ours = bz.summary(fit, list(dict.fromkeys(label.split("[")[0] for label in theirs.index)))
    table = theirs.join(ours.loc[theirs.index, ["mean", "sd"]])
    return {label: row.dropna().to_dict() for label, row in table.iterrows()}
