"""Bands, forecasts, clusters, marks and options of `bz.plot`, mostly from draws set by hand."""

import io
from importlib.metadata import version

import arviz_base
import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

import bayeszoo as bz
from bayeszoo.diagnostics.pictures import caption
from bayeszoo.diagnostics.pictures.chains import find_disagreement
from bayeszoo.diagnostics.pictures.predictive import poisson_quantile
from bayeszoo.diagnostics.pictures.ticks import use_log_scale
from bayeszoo.diagnostics.pictures.timeline import timeline
from bayeszoo.inference.chains.results import posterior_names
from bayeszoo.inference.engines.catalogue import ZOO
from bayeszoo.models.data.intake import read_table
from zoo import built_from, table_for

TAILS = np.array([[0.055], [0.945]])
ROWS = np.arange(60)
DATA = pd.DataFrame(
    {
        "dose": np.linspace(0, 3, 60), "count": 1 + ROWS % 7, "arm": np.resize(["a", "b"], 60),
        "day": pd.date_range("2021-01-01", periods=60, tz="Asia/Tokyo"),
    }
)  # fmt: skip


def set_by_hand(model, chains=2, draws=100, scatter=0.0, **values):
    """A fit whose draws are `values`, which broadcast, and are 1 where none are given."""
    rng, found = np.random.default_rng(0), {}
    for name in posterior_names(model):
        dims = model.named_vars_to_dims.get(name, ())
        shape = (chains, draws, *(len(model.coords[dim]) for dim in dims))
        noise = scatter * (name in ("beta", "intercept", "mu")) * rng.normal(size=shape)
        found[name] = (("chain", "draw", *dims), np.add(values.get(name, 1.0), noise))
    posterior = xr.Dataset(found, {"chain": np.arange(chains), "draw": np.arange(draws)})
    coords = {dim: list(model.coords[dim]) for dim in posterior.dims if dim in model.coords}
    return xr.DataTree.from_dict({"posterior": posterior.assign_coords(coords)})


def drawn(model, fit, **options):
    return bz.plot(model, fit, figure=Figure(), **options)


def bands(ax):
    """Each band's x, and its (2, point) edges."""
    for band in (each for each in ax.collections if isinstance(each, PolyCollection)):
        edges = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
        yield edges.index.to_numpy(), edges.to_numpy().T


def widest(ax):
    return max(bands(ax), key=lambda band: np.ptp(band[1], axis=0).mean())


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


@pytest.mark.parametrize(
    ("family", "own", "law"),
    [
        ("gaussian", {"sigma": 2.0}, lambda eta: stats.norm(eta, 2)),
        ("student_t", {"sigma": 2.0, "nu": 3.0}, lambda eta: stats.t(3, eta, 2)),
        ("gamma", {"shape": 4.0}, lambda eta: stats.gamma(4, scale=np.exp(eta) / 4)),
        ("poisson", {}, lambda eta: stats.poisson(np.exp(eta))),
        (
            "negative_binomial",
            {"dispersion": 4.0},
            lambda eta: stats.nbinom(4, 4 / (4 + np.exp(eta))),
        ),
    ],
)
def test_the_band_for_a_new_observation_is_the_familys_and_never_turns_back(family, own, law):
    model = bz.models.glm("count ~ dose", DATA, family=family)
    assert own.keys() <= set(posterior_names(model))
    x, edges = widest(drawn(model, set_by_hand(model, **own)).axes[0])
    is_count = family in ("poisson", "negative_binomial")
    assert_allclose(edges, law(1 + x).ppf(TAILS), atol=1 if is_count else 0.02, rtol=0.005)
    assert (np.diff(edges) >= 0).all()


@given(st.floats(1e-6, 1 - 1e-6), st.floats(1e-8, 999))
def test_poisson_quantiles_are_scipys(level, rate):
    assert poisson_quantile(np.array([level]), np.array([rate])) == stats.poisson.ppf(level, rate)


def test_a_gaussian_processs_bands_are_its_closed_form_out_to_the_horizon():
    x, y = DATA.dose[::6].to_numpy(), np.sin(DATA.dose[::6].to_numpy())
    model = bz.models.gp_regression(x, y, lengthscale=1, amplitude=1, sigma=0.3, mean=0)
    (ax,) = drawn(model, set_by_hand(model), horizon=2).axes
    (grid, new), (_, curve) = bands(ax)
    assert grid[-1] == pytest.approx(x.max() + 2)
    cross = np.exp(-0.5 * np.subtract.outer(grid, x) ** 2)
    gain = cross @ np.linalg.inv(np.exp(-0.5 * np.subtract.outer(x, x) ** 2) + 0.09 * np.eye(10))
    variance = 1 - (gain * cross).sum(axis=1)
    assert_allclose(curve, stats.norm.ppf(TAILS, gain @ y, np.sqrt(variance)), atol=0.003)
    assert_allclose(new, stats.norm.ppf(TAILS, gain @ y, np.sqrt(variance + 0.09)), atol=0.003)


@pytest.mark.both_stacks
@pytest.mark.parametrize(
    ("kind", "prob", "name"), [("eti", 0.89, "89% equal-tailed"), ("hdi", 0.5, "50% highest")]
)
def test_a_picture_and_a_table_have_one_interval(kind, prob, name):
    if kind == "hdi" and version("arviz-stats").startswith("0."):
        pytest.skip("this ArviZ's summary gives the equal-tailed interval under either name")
    model = bz.models.linear_regression(DATA[["arm", "day"]], DATA["count"])
    fit = set_by_hand(model, scatter=1)
    with arviz_base.rc_context({"stats.ci_kind": kind, "stats.ci_prob": prob}):
        figure, table = drawn(model, fit), bz.summary(fit, ["beta"]).filter(regex="_[lu]b")
    ax = figure.axes[0]
    assert [t.get_text() for t in ax.get_yticklabels()] == ["arm=b vs a", "day, per 20 days"]
    bars = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(bars, table * np.array([[1], [20]]))
    assert name in words(figure)


@pytest.mark.parametrize("horizon", [31, "31D", pd.Timedelta(days=31), pd.DateOffset(months=1)])
def test_a_forecast_of_dates_ends_at_the_horizon(horizon):
    model = bz.models.glm("count ~ day", DATA)
    (ax,) = drawn(model, set_by_hand(model), horizon=horizon).axes
    end = matplotlib.dates.date2num(pd.Timestamp("2021-04-01", tz="Asia/Tokyo"))
    assert ax.lines[0].get_xydata()[-1, 0] == pytest.approx(end, abs=1e-6)


@pytest.mark.parametrize(
    ("index", "following"),
    [
        (pd.date_range("2020-01-31", periods=5, freq="ME").delete(2), ["2020-06-30", "2020-07-31"]),
        (pd.bdate_range("2024-01-01", "2024-01-19").delete(3), ["2024-01-22", "2024-01-23"]),
        (pd.period_range("2020Q1", periods=4, freq="Q"), ["2021-01-01", "2021-04-01"]),
        (pd.Index(["2020-01-15", "2020-02-15", "2020-03-15"]), ["2020-04-15", "2020-05-15"]),
        (pd.Index([1990, 1995, 2000], name="year"), ["2005.0", "2010.0"]),
    ],
)
def test_steps_ahead_continue_the_index(index, following):
    table = read_table(pd.Series(np.arange(len(index)), index, name="v"))
    places = timeline(table, slice(None), "step", 2).places
    assert [str(place)[:10] for place in places[-2:]] == following


@pytest.fixture(scope="module")
def switching():
    state, rng = ROWS // 15 % 2, np.random.default_rng(0)
    X = pd.DataFrame({"flow": 10 * state, "$heat": -20 * state}, DATA.day.dt.tz_localize(None))
    model = bz.models.hmm(X + rng.normal(size=X.shape), 2)
    values = {"initial": 0.5, "transition": [[0.9, 0.1], [0.2, 0.8]], "cov": np.eye(2)}
    return model, state, values | {"mu": np.array([[0, 0], [10, -20]])}


def test_an_hmm_shows_each_variable_with_its_states_and_forecast(switching):
    model, state, values = switching
    *panels, strip = drawn(model, set_by_hand(model, **values), horizon=5).axes
    assert [ax.get_ylabel() for ax in panels] == ["flow", "$heat"] and strip.get_xlabel() == "day"
    for ax, means in zip(panels, values["mu"].T, strict=True):
        (second,) = (line for line in ax.lines if line.get_label() == "1")
        assert list(second.get_xdata()) == list(model.spec.table.index[state == 1])
        x, edges = widest(ax)
        assert_allclose(x, matplotlib.dates.date2num(pd.date_range("2021-03-02", periods=5)))
        for step, pair in enumerate(edges.T, 1):
            chances = np.linalg.matrix_power(values["transition"], step)[1]
            for edge, tail in zip(pair, TAILS[:, 0], strict=True):
                assert chances @ stats.norm.cdf(edge, means) == pytest.approx(tail, abs=0.003)


def test_an_hmms_chains_in_two_modes_each_get_their_states(switching):
    model, _, values = switching
    mu = np.array([values["mu"], [[5, -10], [50, 50]]])[:, None]
    figure = drawn(model, set_by_hand(model, scatter=0.01, **values | {"mu": mu}))
    assert [ax.get_ylabel() for ax in figure.axes[2:]] == ["chain 0", "chain 1"]
    assert "chains disagree" in figure.get_suptitle()


@pytest.fixture(scope="module")
def blobs():
    """Three clusters. The second column repeats the first, and the last is noise in large units."""
    centres = np.array([[0, 0, 0, 0], [10, 10, 0, 0], [20, 20, 8, 0]], float)
    X = centres[ROWS % 3] + np.random.default_rng(0).normal(size=(60, 4)) * [0.5, 1, 1, 1000]
    return pd.DataFrame(X, columns=["width", "girth", "mass", "noise"]), centres


def mixture_fit(model, mu, weights=None):
    weights = 1 / np.shape(mu)[-2] if weights is None else weights
    return set_by_hand(model, scatter=0.01, mu=mu, weights=weights, cov=np.diag([1, 1, 1, 1e6]))


def test_clusters_lie_on_the_columns_that_separate_them_and_have_no_gaps(blobs):
    X, centres = blobs
    model = bz.models.gmm(X, 4)
    fit = mixture_fit(model, np.insert(centres, 1, [5, -90, 0, 0], axis=0))
    found, (ax,) = bz.clusters(model, fit), drawn(model, fit).axes
    assert found["labels"].values[:3].tolist() == [0, 2, 3]
    assert found["cluster"].values.tolist() == (ROWS % 3).tolist()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "mass")
    names = ["0: 20", "1 (component 2): 20", "2 (component 3): 20"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names
    for k, line in enumerate(ax.lines[:3]):
        assert_allclose(line.get_xydata(), X[["width", "mass"]][found["cluster"].values == k])
    (ax,) = drawn(model, fit, x="girth").axes
    grid, density = ax.lines[0].get_data()
    assert_allclose(density, sum(stats.norm.pdf(grid, m) for m in (0, 10, 20)) / 4, atol=0.001)


def test_chains_in_two_modes_are_marked_but_switched_labels_are_not(blobs):
    X, centres = blobs
    model = bz.models.gmm(X, 2)
    switched = drawn(model, mixture_fit(model, centres[[[0, 1], [1, 0]]][:, None]))
    assert "chain" not in words(switched)
    figure = drawn(
        model, mixture_fit(model, centres[[[0, 1], [0, 2]]][:, None]), x=["width", "mass"]
    )
    assert "chains disagree" in figure.get_suptitle()
    outlines = [line for line in figure.axes[0].lines if line.get_marker() == "None"]
    widths = [(line.get_linestyle(), round(line.get_xdata().mean())) for line in outlines]
    assert widths == [("-", 0), ("-", 10), ("--", 0), ("--", 20)]


@pytest.mark.both_stacks
def test_each_chain_that_disagrees_has_its_own_curve():
    model = bz.models.linear_regression(DATA[["dose"]], DATA["count"])
    assert "chain" not in words(drawn(model, set_by_hand(model, scatter=0.1)))
    fit = set_by_hand(model, scatter=0.1, beta=np.array([2, -2])[:, None, None])
    ax = Figure().subplots()
    assert "chains disagree" in words(bz.plot(model, fit, ax=ax))
    assert_allclose([line.get_ydata()[-1] for line in ax.lines[:2]], [7, -5], atol=0.2)


@pytest.mark.parametrize("draws", [20, 300])
@pytest.mark.parametrize("change", [np.asarray, lambda v: v + 10, lambda v: v * 100])
def test_one_stray_effect_among_thousands_is_found(change, draws):
    values = np.random.default_rng(0).normal(size=(2, draws, 2000))
    values[1, :, 1234] = change(values[1, :, 1234])
    found = find_disagreement(None, xr.Dataset({"effect": (("chain", "draw", "level"), values)}))
    assert (found is None) == (change is np.asarray)


REFUSED = [
    ("glm", {"by": "b"}, "by needs x"),
    ("glm", {"horizon": 3}, "horizon has no meaning"),
    ("gmm", {"horizon": 3}, "horizon has no meaning"),
    ("gmm", {"x": "b", "at": {"b": 1}}, "at has no meaning"),
    ("gmm", {"x": "weight"}, "columns are 'größe', 'b'"),
    ("hdp_mixture", {"x": ["b", "größe"]}, "one column"),
    ("ppca", {"x": "b"}, "x has no meaning"),
    ("ppca", {"prob": 90}, "between 0 and 1"),
]


@pytest.mark.parametrize(("family", "options", "message"), REFUSED)
def test_an_option_without_a_meaning_is_refused(family, options, message):
    with pytest.raises(ValueError, match=message):
        bz.plot(built_from(family, table_for(family)[0]), None, **options)


def test_a_bad_horizon_or_place_is_refused_and_leaves_no_figure(switching):
    curve = bz.models.glm("count ~ dose", DATA)
    hmm = switching[0], set_by_hand(switching[0], **switching[2])
    for horizon in (0, -1, np.nan, True, "3D", np.inf):
        for model, fit in ((curve, set_by_hand(curve)), hmm):
            with pytest.raises((TypeError, ValueError), match="horizon"):
                bz.plot(model, fit, horizon=horizon)
    with pytest.raises(ValueError, match="limit of 10,000"):
        bz.plot(*hmm, horizon=10**9)
    with pytest.raises(TypeError, match="one Matplotlib Axes"):
        bz.plot(*hmm, ax=Figure().subplots(2))
    with pytest.raises(ValueError, match="not both"):
        bz.plot(*hmm, ax=Figure().subplots(), figure=Figure())
    assert not plt.get_fignums()


@pytest.mark.slow
@pytest.mark.parametrize("family", ZOO)
def test_every_model_draws_its_prior_in_a_figure_and_in_one_axes(family):
    model = built_from(family, table_for(family)[0])
    prior = bz.simulate(model, draws=30, random_seed=1)
    assert "from the prior" in drawn(model, prior).get_suptitle()
    figure = Figure()
    ax, other = figure.subplots(1, 2)
    assert bz.plot(model, prior, ax=ax) is figure
    assert figure.axes == [ax, other] and ax.has_data() and not other.has_data()
    assert not figure.texts and "from the prior" in words(ax)
    figure.savefig(io.BytesIO(), dpi=20)
    table = model.spec.table
    assert any(f" {name}" in caption(model) for name in [*table.coding.names, table.target_name])


@pytest.mark.parametrize("span", [(20, 90), (2.1, 2.9), (0.003, 4000)])
def test_a_log_axis_has_labels_whatever_its_span(span):
    ax = Figure().subplots()
    ax.plot([0, 1], span)
    use_log_scale(ax, "y")
    low, high = ax.get_ylim()
    shown = [each for each in ax.get_yticklabels() if low <= each.get_position()[1] <= high]
    assert len(shown) >= 2
    for label in shown:
        assert float(label.get_text().replace(",", "")) == pytest.approx(label.get_position()[1])
