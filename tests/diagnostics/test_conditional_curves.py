"""What `bz.plot(..., x=...)` draws, against `bz.predict` at the rows that its caption names."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.text import Text

import bayeszoo as bz
from bayeszoo.models import DataError, glm
from zoo import responses

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.inference.SamplingWarning")
DATA = responses(61).assign(room=np.arange(61) % 6, rater=np.arange(61) % 4)
DIMS = ("chain", "draw")


def fitted(formula, data=DATA, draws=200, **options):
    model = glm(formula, data, **options)
    return model, bz.sample(
        model, draws=draws, tune=100, chains=1, random_seed=1, progressbar=False
    )


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def curves(ax):
    return [line for line in ax.lines if line.get_marker() != "x"]


def of_type(ax, kind):
    return [each for each in ax.collections if isinstance(each, kind)]


def assert_median(line, draws):
    assert (np.abs(line.get_ydata() - draws.median(DIMS)) < 0.1 * draws.std(DIMS)).all()


@pytest.mark.both_stacks
def test_curves_and_bands_are_those_of_predictions():
    model, fit = fitted("real ~ x * level + z", draws=2000)
    figure = bz.plot(model, fit, x="x", by="level", prob=0.8)
    (ax,) = figure.axes
    assert f"Held at z = {DATA.z.median():.4g}" in words(figure) and "80% band" in words(figure)
    assert len({line.get_color() for line in curves(ax)}) == 3
    bands = iter(of_type(ax, PolyCollection))
    for line, points in zip(curves(ax), of_type(ax, PathCollection), strict=True):
        own, x = DATA[DATA.level == line.get_label()], line.get_xdata()
        np.testing.assert_allclose(points.get_offsets(), own[["x", "real"]])
        assert (x[0], x[-1]) == (own.x.min(), own.x.max())
        rows = pd.DataFrame({"x": x, "level": line.get_label(), "z": DATA.z.median()})
        predicted = bz.predict(model, fit, rows, random_seed=1)
        assert_median(line, predicted["f"])
        for name in ("y", "f"):
            corners, draws = next(bands).get_paths()[0].vertices, predicted[name]
            low = corners[1 : len(x) + 1, 1]
            # The error of this quantile of 2,000 draws is 0.04 sds.
            assert (np.abs(low - draws.quantile(0.1, DIMS)) < 0.2 * draws.std(DIMS)).all()
            assert np.abs(np.diff(low, 2)).max() < 0.02 * draws.std(DIMS).min()


def test_counts_are_shown_at_one_exposure_and_levels_as_points():
    model, fit = fitted("count ~ level + offset(log(n))", family="poisson")
    figure, n = bz.plot(model, fit, x="level"), DATA.n.median()
    (ax,) = figure.axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list("abc")
    assert_median(curves(ax)[0], bz.predict(model, fit, {"level": list("abc"), "n": [n] * 3})["f"])
    points = of_type(ax, PathCollection)[0].get_offsets()
    np.testing.assert_allclose(points[:, 1], DATA["count"] / DATA.n * n)
    assert f"n = {n:g}" in words(figure) and "new observation" not in words(figure)


def test_classes_get_probabilities_in_panels_or_in_one_axes():
    data = bz.datasets.load("iris")
    model = bz.models.gda(data[["sepal_length", "petal_width"]], data.species)
    fit = bz.sample(model, draws=200, chains=1, random_seed=1, progressbar=False)
    options = {"x": "petal_width", "at": {"sepal_length": [5, 6]}}
    panels, (_, ax) = bz.plot(model, fit, **options).axes, plt.subplots()
    bz.plot(model, fit, **options, ax=ax)
    assert len(panels) == 3 and len(ax.figure.axes) == 1
    assert len({(line.get_color(), line.get_linestyle()) for line in curves(ax)}) == 6
    line = curves(panels[1])[1]
    rows = pd.DataFrame({"petal_width": line.get_xdata(), "sepal_length": 6})
    expected = bz.predict(model, fit, rows)["probability"].sel({"class": "versicolor"})
    np.testing.assert_allclose(line.get_ydata(), expected.median(DIMS), atol=0.02)


def test_axes_keep_dates_logs_and_the_users_text():
    days = pd.date_range("2021-03-01", periods=61, tz="Europe/Oslo")
    labels = DATA.level.map({"a": "$1$", "b": "_b", "c": "$\\c$"})
    data = DATA.assign(day=days, dose=np.geomspace(1e-3, 10, 61), level=labels)
    model, fit = fitted("real ~ day + log(dose) + level", data, 50)
    (ax,) = bz.plot(model, fit, x="dose", by="level").axes
    ax.figure.canvas.draw()
    assert ax.get_xscale() == "log" and "day = 2021-03-31" in words(ax.figure)
    assert {text.get_text().lstrip("\u200b") for text in ax.get_legend().get_texts()} == set(labels)
    (ax,) = bz.plot(model, fit, x="day", at={"day": days[[10, 20]]}).axes
    assert ax.get_xscale() == "linear" and curves(ax)[0].get_xdata()[0] == days[10]
    assert len(of_type(ax, PathCollection)[0].get_offsets()) == 11


@pytest.mark.slow
def test_group_effects_count_only_where_they_are_named():
    data = DATA.assign(real=DATA.real + 3 * DATA.room + 2 * DATA.rater)
    model, fit = fitted("real ~ x + (1 | level/room) + (1 | rater)", data)
    draws = fit.posterior

    def expected(line, *effects):
        x = pd.Series(line.get_xdata()).to_xarray()
        slope = draws["beta"].sel(feature="x")
        return draws["intercept"] + slope * x + sum(each.squeeze(each.dims[-1]) for each in effects)

    figure = bz.plot(model, fit, x="x")
    assert_median(line := curves(figure.axes[0])[0], expected(line))
    assert "The effects of level, level:room and rater are zero" in words(figure)
    figure = bz.plot(model, fit, x="x", by="room")
    nested = (
        draws["level_effect"].sel(level="b"),
        draws["level:room_effect"].sel({"level:room": "b:4"}),
    )
    assert_median(line := curves(figure.axes[0])[4], expected(line, *nested))
    assert "The effects of rater are zero" in words(figure)
    with pytest.raises(DataError, match="nested in 'level'"):
        bz.plot(model, fit, x="x", at={"room": 4, "level": "a"})


def test_prior_is_labelled_and_bad_requests_are_refused():
    model = glm("amount ~ x + z", DATA, family="gamma")
    prior = bz.simulate(model, draws=50, random_seed=1)
    assert "Prior median" in words(bz.plot(model, prior, x="x"))
    for options, message in [
        ({"x": "w"}, "no predictor 'w'"),
        ({"x": "x", "by": "x"}, "on the x axis"),
        ({"x": "x", "at": {"x": 1}}, "two different values"),
        ({"x": "x", "at": {"z": range(40)}}, "40 curves"),
    ]:
        with pytest.raises(DataError, match=message):
            bz.plot(model, prior, **options)
