"""One data set of each kind in the study of default priors, so that it stays runnable and true."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

STUDY = Path(__file__).parent.parent / "benchmarks" / "awkward"


@pytest.mark.slow
@pytest.mark.parametrize("family", ["regression", "mixtures", "gp"])
def test_default_fits_cover_the_truth_or_warn(family, monkeypatch):
    monkeypatch.syspath_prepend(STUDY)
    outcome, kinds = (
        importlib.import_module("trial").outcome,
        importlib.import_module(family).AWKWARD,
    )
    covered, warned = np.transpose([outcome(kind, name, 0) for name, kind in kinds.items()])
    assert len(kinds) >= 12
    assert np.maximum(covered, warned).sum() >= stats.binom.ppf(0.01, len(kinds), 0.95)
