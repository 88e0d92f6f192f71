"""Awkward data, from the factory to the prediction."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import bayeszoo as bz
from bayeszoo import models
from oracles import assert_mean, mean_and_error, quiet
from zoo import diabetes, separated, wide

LINEAR = [models.linear_regression, models.ridge_regression, models.lasso_regression]
ALL = [*LINEAR, models.logistic_regression]


def response(factory, y):
    return y > np.median(y) if factory is models.logistic_regression else y


def predicted(model, X=None):
    return next(iter(bz.predict(model, quiet(model, draws=500), X, random_seed=1).values()))


@pytest.mark.parametrize("basis", [None, models.PolynomialBasis(2), models.GaussianBasis(3)])
@pytest.mark.parametrize("factory", ALL)
def test_units_change_no_prediction(factory, basis):
    X, y = diabetes()
    y, is_label = response(factory, y), factory is models.logistic_regression
    expected = mean_and_error(predicted(factory(X, y, basis=basis), X[:3]))
    for scale, shift in [(1e6, 0), (1e-6, 0), (1, 1e6)]:
        model = factory(X * scale + shift, y if is_label else y * scale + shift, basis=basis)
        values = predicted(model, X[:3] * scale + shift)
        assert_mean(values if is_label else (values - shift) / scale, *expected)


@pytest.mark.parametrize("factory", ALL)
def test_any_number_of_new_rows(factory):
    X, y = diabetes()
    model = factory(X[:16], response(factory, y[:16]))
    assert [predicted(model, new).sizes["obs"] for new in (X[:1], X[:18], None)] == [1, 18, 16]


@pytest.mark.parametrize("labels", [("No", "Yes"), (1, 2), (False, True), (0.2, 0.9)])
def test_labels_are_kept_and_the_modelled_class_is_named(labels):
    x, y = separated()
    model = models.logistic_regression(x, np.where(y == "Yes", labels[1], labels[0]))
    assert f"y = {labels[1]!r} against {labels[0]!r}" in str(model)
    probability = predicted(model, [2.0])
    assert tuple(probability["class"].values) == labels
    assert probability.sel({"class": labels[1]}).mean() > 0.9


@pytest.mark.parametrize("factory", ALL)
def test_degenerate_columns_fit_with_a_warning(factory):
    X, y = diabetes()
    for extra, message in [
        (0.1, "'extra' is constant"),
        (np.resize([0.3, 0.1 + 0.2], len(y)), "'extra' is constant"),
        (X["bmi"], "'bmi', 'extra' are duplicates"),
    ]:
        with pytest.warns(bz.DataWarning, match=message):
            model = factory(X.assign(extra=extra), response(factory, y))
        assert np.isfinite(predicted(model)).all()


@pytest.mark.parametrize("factory", ALL)
def test_wide_and_repeated_rows_fit(factory):
    X, y = wide()
    assert np.isfinite(predicted(factory(X, response(factory, y)))).all()
    X, y = np.repeat([0, 1, 1, 0], 50), np.repeat([0, 1, 2, 3], 50)
    assert np.isfinite(predicted(factory(X, response(factory, y)))).all()


@pytest.mark.parametrize("factory", ALL)
def test_nothing_to_learn_is_an_error(factory):
    with pytest.raises(bz.DataError, match=r"is constant|one class only"):
        factory([1, 2, 3], [0.1, 0.1, 0.1])
    with pytest.raises(bz.DataError, match=r"only one row|one class only"):
        factory([1], [1])


def test_a_measurement_is_not_taken_for_classes():
    with pytest.raises(bz.DataError, match="like a measurement"):
        models.logistic_regression(*diabetes())


@pytest.mark.parametrize("factory", ALL)
@pytest.mark.parametrize("width", [1, 2, 3])
def test_names_stay_text_in_plots(factory, width):
    X, y = diabetes()
    X = X.iloc[:, :width].rename(columns=lambda name: rf"$\bad{{{name}$")
    y = response(factory, y)
    y = y.map({True: "_$\\up$", False: "$\\down$"}) if y.dtype == bool else y
    model = factory(X, pd.Series(y, name="$\\target$"))
    figure = bz.plot(model, quiet(model, draws=20))
    figure.canvas.draw()
    shown = " ".join(t.get_text() for t in figure.findobj(Text))
    assert r"$\bad{age$" in shown
    assert "$\\target$" in shown
