"""Holds a file that a release saved to the figures that the release recorded beside it."""

import json

import numpy as np
import pytest

import bayeszoo as bz


def assert_opens_as_recorded(path):
    """Returns the model and its predictions."""
    (model, fit), expected = bz.load(path), json.loads(path.with_suffix(".json").read_text())
    assert model.spec.describe() == expected["priors"]
    sums = {name: float(values.sum()) for name, values in fit.posterior.data_vars.items()}
    assert sums == pytest.approx(expected["posterior"])
    found = bz.predict(model, fit)
    for name, value in expected["predictions"].items():
        assert float(np.square(found[name]).sum()) == pytest.approx(value)
    return model, found
