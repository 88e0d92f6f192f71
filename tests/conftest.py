import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

os.environ.setdefault("MPLBACKEND", "Agg")
# Compilers make millions of objects, and the collector's default pace costs 4% of the suite.
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def reference_case():
    """Load a posteriordb case as (data, description)."""
    import json

    import pandas as pd

    folder = Path(os.environ.get("BAYESZOO_REFERENCE", ROOT.parent / "shared" / "reference"))
    if not folder.is_dir():
        pytest.skip("no posteriordb reference files: set BAYESZOO_REFERENCE to their folder")

    def load(name):
        return pd.read_csv(folder / f"{name}.csv"), json.loads(
            (folder / f"{name}.json").read_text()
        )

    return load
