"""Labels of any type serve as classes, groups, times and categories, from the fit to the file."""

import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayeszoo as bz
from bayeszoo import models
from oracles import quiet
from released_files import assert_opens_as_recorded
from zoo import wavy

pytestmark = pytest.mark.both_stacks

DAYS = pd.to_datetime(["2020-01-01", "2020-07-01", "2021-01-01"] * 4)
LABELS = {
    "qcut": pd.qcut(np.arange(12) % 3, 3),
    "timestamps": DAYS,
    "zoned": DAYS.tz_localize("Europe/Berlin"),
    "dates": list(DAYS.date),
    "date categories": pd.Categorical(DAYS.date),
    "mixed": [1, "a", 2.5] * 4,
    "periods": pd.Categorical(DAYS.to_period("Q")),
    "durations": DAYS - DAYS[0],
    "date intervals": pd.cut(DAYS, 3),
    "decimals": [Decimal(1), Decimal(2), Decimal(30)] * 4,
}
X, Y = wavy(12)
ROLES = {
    "logistic": lambda labels: models.logistic_regression(X, labels),
    "gda": lambda labels: models.gda(X, labels),
    "hdp": lambda labels: models.hdp_mixture(X, labels, truncation=3),
    "ddp": lambda labels: models.ddp_mixture(X, labels, truncation=3),
    "linear": lambda labels: models.linear_regression({"kind": pd.Categorical(labels)}, Y),
    "hmm": lambda labels: models.hmm(X, 2, sequences=pd.Series(labels)[np.arange(12) // 4].array),
}
PAIRS = [
    *((role, kind) for role in ("logistic", "gda", "hdp") for kind in list(LABELS)[:6]),
    *(("gda", kind) for kind in list(LABELS)[6:]),
    *(("ddp", kind) for kind in ("zoned", "dates")),
    *((role, kind) for role in ("linear", "hmm") for kind in ("qcut", "zoned", "date categories")),
]
QUICK = [("gda", "zoned"), ("logistic", "date categories"), ("hdp", "timestamps")]


@pytest.mark.parametrize(
    ("role", "kind"),
    [pytest.param(*pair, marks=[] if pair in QUICK else [pytest.mark.slow]) for pair in PAIRS],
)
def test_labels_pass_through_summaries_plots_and_files(role, kind, tmp_path):
    model = ROLES[role](LABELS[kind])
    fit = quiet(model, draws=8, tune=5, chains=1, cores=1)
    again, refit = bz.load(bz.save(tmp_path / "fit.nc", model, fit))
    assert again.coords == model.coords
    assert repr(again) == repr(model)
    pd.testing.assert_frame_equal(bz.summary(refit, kind="stats"), bz.summary(fit, kind="stats"))
    xr.testing.assert_identical(
        bz.predict(again, refit, random_seed=0), bz.predict(model, fit, random_seed=0)
    )
    assert bz.plot(again, refit).axes


@pytest.mark.parametrize(
    "name",
    ["gda_dates", "hdp_dates", "logistic_dates", "logistic_zoned_dates", "linear_von_mises"],
)
def test_awkward_files_of_the_first_release_open(name):
    """That release wrote these from nine rows. It could not itself open those with plain dates."""
    path = Path(__file__).parents[1] / "saved" / "v1" / "awkward" / f"{name}.nc"
    _, found = assert_opens_as_recorded(path)
    for dim in {"group", "class"} & set(found.dims):
        assert found.indexes[dim][1].date() == datetime.date(2020, 7, 1)


@pytest.mark.slow
def test_nuts_fits_a_model_whose_classes_are_intervals(tmp_path):
    model = ROLES["logistic"](LABELS["qcut"])
    fit = quiet(model, "nuts", draws=8, tune=20, chains=1, cores=1)
    found = bz.predict(*bz.load(bz.save(tmp_path / "fit.nc", model, fit)))
    assert list(fit.posterior.indexes["outcome"]) == list(LABELS["qcut"].categories[1:])
    assert list(found.indexes["class"]) == list(LABELS["qcut"].categories)
