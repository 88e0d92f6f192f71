"""What `bz.plot` and `bz.report` show for a glm with group terms or smooths, from made-up draws."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import bayeszoo as bz
from bayeszoo.diagnostics.figures import SIZE
from bayeszoo.inference.chains.results import posterior_names

SAMPLES = ("chain", "draw")


def _data(n=120):
    rng = np.random.default_rng(0)
    x, row = rng.uniform(1, 9, n), np.arange(n)
    return pd.DataFrame(
        {
            "x": x, "z": rng.normal(size=n), "y": x + rng.normal(size=n), "many": row % 40,
            "g": np.resize(["$a^$", "_b", "c" * 90, "d"], n), "by": np.resize(["u", "v", "w"], n),
            "date": pd.Timestamp("2020-03-01") + pd.to_timedelta(9 * row, "D"),
            "grade": rng.integers(0, 3, n),
        }
    )  # fmt: skip


DATA = _data()


def made_up(formula, data=DATA, **options):
    """A model, and positive draws that lie about a centre of their own for each element."""
    model, rng, draws = bz.models.glm(formula, data, **options), np.random.default_rng(1), {}
    for name in posterior_names(model):
        dims = model.named_vars_to_dims.get(name, ())
        shape = [len(model.coords[dim]) for dim in dims]
        values = rng.uniform(0.5, 2, shape) + rng.uniform(0, 0.1, (2, 20, *shape))
        draws[name] = ((*SAMPLES, *dims), values)
    posterior = xr.Dataset(draws, {"chain": [0, 1], "draw": np.arange(20)})
    posterior = posterior.assign_coords(
        {dim: list(model.coords[dim]) for dim in posterior.dims if dim not in SAMPLES}
    )
    return model, xr.DataTree.from_dict({"posterior": posterior})


def drawn(model, fit):
    return bz.plot(model, fit, figure=Figure())


def titled(figure, start):
    return [ax for ax in figure.axes if ax.get_title().startswith(start)]


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_population_and_each_group_have_a_line_over_the_data():
    model, fit = made_up("y ~ x + (1 + x || g)")
    ax, draws = drawn(model, fit).axes[0], fit.posterior
    effects = [np.zeros((2, 20, 2)), *np.moveaxis(draws["g_effect"].values, 2, 0)]
    members = [DATA, *(DATA[DATA.g == level] for level in draws["g"].values)]
    for line, effect, rows in zip(ax.lines, effects, members, strict=True):
        x, y = line.get_data()
        intercept = draws["intercept"].values[..., None] + effect[..., :1]
        expected = intercept + (draws["beta"].values + effect[..., 1:]) * x
        np.testing.assert_allclose(y, np.median(expected, (0, 1)))
        assert (x[0], x[-1]) == (rows.x.min(), rows.x.max())
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), DATA[["x", "y"]])


def test_a_slopes_sd_has_an_axis_of_its_own():
    model, fit = made_up("y ~ x + z + (1 + x || g) + (1 | many)")
    axes = {ax.get_xlabel(): ax for ax in drawn(model, fit).axes}
    intercepts, slopes = axes["sd of the intercept"], axes["sd of the slope of x"]
    assert (labels(intercepts), labels(slopes)) == (["g", "many", "noise (sigma)"], ["g"])
    sd = fit.posterior["g_sd"].sel(g_term="x")
    np.testing.assert_allclose(
        slopes.collections[0].get_segments()[0][:, 0], np.quantile(sd, [0.055, 0.945])
    )


def test_few_levels_are_sorted_and_labelled_as_text():
    model, fit = made_up("y ~ (1 | g)", priors={"g_sd": 2})
    figure = drawn(model, fit)
    sds, effects = figure.axes
    medians = fit.posterior["g_effect"].median(SAMPLES).squeeze().to_series().sort_values()
    np.testing.assert_allclose(effects.lines[0].get_xdata(), medians)
    assert [label[:4] for label in labels(effects)] == [level[:4] for level in medians.index]
    assert max(map(len, labels(effects))) == 20
    assert (labels(sds)[0], sds.lines[0].get_xdata()[0]) == ("g (fixed)", 2)
    figure.savefig(io.BytesIO(), dpi=20)  # As mathematics, "$a^$" would raise.


def test_thinned_effects_are_drawn_from_their_own_group():
    model, fit = made_up("y ~ (1 | g)")
    draws = fit.posterior.to_dataset()
    kept = draws[["g_effect"]].isel(draw=np.s_[::5])
    apart = xr.DataTree.from_dict({"posterior": draws.drop_vars("g_effect"), "effects": kept})
    expected = np.sort(kept["g_effect"].median(SAMPLES).values.ravel())
    np.testing.assert_allclose(drawn(model, apart).axes[1].lines[0].get_xdata(), expected)


@pytest.fixture(scope="module")
def thousands():
    rng = np.random.default_rng(0)
    return made_up(
        "y ~ (1 | g)", pd.DataFrame({"g": np.arange(4000) // 2, "y": rng.normal(size=4000)})
    )


def test_thousands_of_levels_are_ranked_with_the_extremes_named(thousands):
    (ax,) = titled(drawn(*thousands), "g: 2,000 levels")
    medians = thousands[1].posterior["g_effect"].median(SAMPLES).squeeze().to_series().sort_values()
    np.testing.assert_allclose(ax.lines[0].get_xdata(), medians)
    assert len(ax.collections[0].get_segments()) == 400
    highest, lowest = ([int(word) for word in t.get_text().split()[1:]] for t in ax.texts)
    assert (highest, lowest) == (list(medians.index[:-4:-1]), list(medians.index[:3]))


def test_a_report_lists_the_sds_and_not_the_levels(thousands, tmp_path):
    page = bz.report(tmp_path / "fit.html", *thousands).read_text(encoding="utf-8")
    assert "g_sd[intercept]" in page and "leaves out the groups' effects" in page
    assert page.count("<tr>") < 50 and "<img" in page
    assert len(page) < 300_000


@pytest.mark.parametrize("priors", [{}, {"x": 3.0}])
def test_a_smooths_curves_are_the_predictions_about_their_mean(priors):
    model, fit = made_up("y ~ s(x, by=by) + z", priors=priors)
    figure = drawn(model, fit)
    assert labels(titled(figure, "Fixed")[0]) == ["z, per 1"]
    (ax,) = titled(figure, "s(x, by=by)")
    assert [line.get_label() for line in ax.lines] == ["u", "v", "w"]
    mean = bz.predict(model, fit, DATA.assign(z=0))["f"].mean("obs")
    for line in ax.lines:
        rows = pd.DataFrame({"x": line.get_xdata(), "by": line.get_label(), "z": 0})
        expected = (bz.predict(model, fit, rows)["f"] - mean).median(SAMPLES)
        np.testing.assert_allclose(line.get_ydata(), expected, atol=1e-9)


def test_smooths_that_share_a_factor_leave_its_heights_to_the_coefficients():
    figure = drawn(*made_up("y ~ s(x, by=by, k=5) + s(z, by=by, k=5)"))
    assert [label.split()[0] for label in labels(titled(figure, "Fixed")[0])] == ["by=v", "by=w"]
    assert {ax.get_ylabel() for ax in titled(figure, "s(")} == {"effect on y, each centred"}


def test_a_cyclic_smooth_covers_one_period_in_dates_and_has_no_trend():
    figure = drawn(*made_up("y ~ s(date) + s(date, period=365)"))
    dates, y = titled(figure, "s(date, period=365)")[0].lines[0].get_data()
    assert [str(dates[k])[:10] for k in (0, -1)] == ["2020-03-01", "2021-03-01"]
    assert y[0] == pytest.approx(y[-1]) and np.ptp(y) > 0.1
    assert len(figure.axes) == 3 and figure.axes[0].get_ylabel() == "y"


def test_one_smooth_alone_is_drawn_on_the_responses_scale():
    model, fit = made_up("y ~ s(x)")
    (ax,) = drawn(model, fit).axes
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, bz.predict(model, fit, {"x": x})["f"].median(SAMPLES))


def test_each_outcome_has_panels_and_those_left_out_are_named():
    formula = "grade ~ x + z + (1 + x + z || g) + (1 | many)"
    model, fit = made_up(formula, family="categorical")
    figure = bz.plot(model, fit, figure=Figure(SIZE))
    effect = fit.posterior["many_effect"].isel(outcome=1).median(SAMPLES).values.ravel()
    (ax,) = titled(figure, "many: 40 levels\n2 against 0")
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.sort(effect))
    assert "no room for 2 more panel(s), of g: z." in " ".join(figure.get_supxlabel().split())
    assert figure.get_figheight() > SIZE[1]


def test_a_subfigure_is_drawn_in_without_resizing():
    whole = Figure(SIZE)
    part = whole.subfigures(1, 2)[0]
    bz.plot(*made_up("y ~ x + z + (1 | g) + (1 | many)"), figure=part)
    assert len(whole.axes) == 4 and tuple(whole.get_size_inches()) == SIZE
