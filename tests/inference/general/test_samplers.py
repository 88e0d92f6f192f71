import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from bayeszoo.inference import SamplingError
from bayeszoo.inference.general.axes import Axes
from bayeszoo.inference.general.density import Mode
from bayeszoo.inference.general.dynamic_importance import r_move
from bayeszoo.inference.general.fitting import fit_proposal
from bayeszoo.inference.general.local import LocalState
from bayeszoo.inference.general.metropolis import Metropolis
from bayeszoo.inference.general.student import Mixture, Student
from bayeszoo.inference.sampling.building import METHODS
from oracles import quiet, slow
from zoo import CASES

from . import toys
from .toys import Toy, assert_mean, log_normal, run

every_method = pytest.mark.parametrize("method", METHODS)
independent_methods = pytest.mark.parametrize("method", ["independence_mh", "importance"])


def assert_evidence(result, expected):
    assert result.attrs["log_evidence_se"] < 0.02
    assert abs(result.attrs["log_evidence"] - expected) < 4 * result.attrs["log_evidence_se"]


@pytest.mark.parametrize("method", [slow(m) if m == "slice" else m for m in METHODS])
def test_conjugate_posterior(method):
    density, mean, covariance, evidence = toys.conjugate_regression()
    result = run(method, density)
    offsets = result.posterior["x"] - mean
    for i in range(3):
        assert_mean(offsets[..., i], 0)
        assert_mean(offsets[..., i] ** 2, covariance[i, i])
        assert_mean(offsets[..., i] * offsets[..., i - 1], covariance[i, i - 1])
    np.testing.assert_allclose(result.stats["lp"][0], density.logp_batch(result.posterior["x"][0]))
    assert result.attrs["nan_count"] == 0
    if method == "importance":
        assert_evidence(result, evidence)


@pytest.mark.parametrize("method", [slow(m) if m in ("mh", "slice") else m for m in METHODS])
def test_two_modes(method):
    result = run(method, toys.two_modes())
    assert_mean(result.posterior["x"][..., 0], 1.5)
    assert_mean(result.posterior["x"][..., 0] ** 2, 6.25)
    if method == "importance":
        assert_evidence(result, 0)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "dynamic_importance"])
def test_a_mode_on_a_boundary(method):
    result = run(method, Toy(lambda p: np.where(p[:, 0] > 0, -p[:, 0], -np.inf), [1]))
    x = result.posterior["x"][..., 0]
    assert x.min() > 0
    assert_mean(x, 1)
    assert_mean(x > 2, np.exp(-2))
    assert result.attrs["nan_count"] == 0


@every_method
def test_nan_is_reported_with_a_point(method):
    density = Toy(lambda p: np.where(p[:, 0] > 1, np.nan, log_normal(p[:, 0])), [0])
    result = run(method, density, draws=500)
    assert result.attrs["nan_count"] > 20
    assert float(result.attrs["nan_point"].removeprefix("x=")) > 1
    assert result.posterior["x"].max() <= 1


@every_method
def test_draws_do_not_depend_on_where_a_run_is_split(method):
    kernel = METHODS[method](toys.two_modes(), np.random.default_rng(0))

    def trace(pieces):
        rng = np.random.default_rng(1)
        state = kernel.start(rng, 400)
        parts = [kernel.advance(state, rng, steps) for steps in pieces]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    np.testing.assert_equal(trace([0, 1, 255, 0, 7, 600, 137]), trace([1000]))


@independent_methods
def test_a_shifted_proposal_is_corrected(method):
    result = run(method, toys.normal(), proposal=stats.norm(1, 1.5))
    assert_mean(result.posterior["x"][..., 0], 0)
    assert_mean(result.posterior["x"][..., 0] ** 2, 1)
    assert result.attrs["pareto_k"] < 0.5


@independent_methods
def test_a_poor_proposal_is_flagged(method):
    poor = stats.multivariate_normal([2, 2], 0.2)
    assert run(method, toys.normal(2), proposal=poor).attrs["pareto_k"] > 0.7


@independent_methods
@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (stats.norm(), r"shape \(\d+, 2\)"),
        (lambda x, rng: x, "rvs"),
        (stats.multivariate_normal([-50, -50]), "zero or NaN at all"),
    ],
)
def test_unusable_proposals_are_refused(method, proposal, message):
    density = Toy(lambda p: np.where(p.min(1) > 0, -p.sum(1), -np.inf), [1, 1])
    with pytest.raises(SamplingError, match=message):
        run(method, density, draws=10, proposal=proposal)


def test_importance_keeps_the_raw_draws_and_weights():
    proposal = stats.norm(2, 2)
    result = run("importance", toys.normal(), proposal=proposal)
    raw = result.groups["importance"]
    x = raw["x"].values[..., 0]
    np.testing.assert_allclose(raw["raw_log_weight"], log_normal(x) - proposal.logpdf(x))
    assert raw["log_weight"].dims == ("chain", "draw")
    assert_mean(x, 2)
    assert_mean(x * np.exp(raw["log_weight"].values), 0)
    assert_evidence(result, 0)
    # Repeats made by resampling must not pass for independent draws.
    ess = array_stats.ess(result.posterior["x"][..., 0])
    variance = stats.norm.expect(lambda z: z**2 * stats.norm.pdf(z) / proposal.pdf(z), lb=-9, ub=9)
    assert ess == pytest.approx(x.size / variance, rel=0.2)


@pytest.mark.parametrize("penalty", [np.abs, lambda z: z**2 / 2], ids=["lasso", "ridge"])
def test_importance_copes_with_learned_shrinkage(penalty):
    attrs = run("importance", toys.shrunk_regression(penalty)).attrs
    assert attrs["pareto_k"] < 0.5
    assert attrs["weight_ess"] > 8000


def test_a_gaussian_gets_a_light_tailed_proposal_cheaply():
    density = toys.normal(21)
    density.modes = lambda rng: [Mode(np.zeros(21), np.eye(21), density.logp(np.zeros(21)))]
    fitted = fit_proposal(density, np.random.default_rng(0))
    assert density.evaluations < 2000
    assert fitted.efficiency > 0.9
    assert len(fitted.mixture.components) == 1
    assert (
        run("independence_mh", density, 500, proposal=fitted.mixture).attrs["acceptance_rate"] > 0.8
    )


def test_a_proposal_says_when_it_is_poor():
    rough = Toy(lambda p: (log_normal(p) + 3 * np.sin(40 * p)).sum(1), np.zeros(8))
    assert fit_proposal(rough, np.random.default_rng(0)).efficiency < 0.1


def test_student_density_matches_scipy():
    factor = np.array([[2, 1], [-0.5, 0.3]])
    proposal = Mixture((Student(1, np.array([1, -1]), factor, 5),))
    points, logq = proposal.draw(20, np.random.default_rng(0))
    expected = stats.multivariate_t([1, -1], factor @ factor.T, df=5).logpdf(points)
    np.testing.assert_allclose([logq, proposal.logpdf(points)], [expected, expected])


class FixedThreshold:
    def __init__(self, uniform):
        self.standard_exponential = lambda: -np.log(uniform)


@pytest.mark.parametrize("correction", [0, -0.7, 1.2])
def test_one_step_accepts_with_the_hastings_ratio(correction):
    density = toys.normal()
    kernel = Metropolis(
        density, np.random.default_rng(0), proposal=lambda x, _: (x + 1, correction)
    )
    ratio = stats.norm.pdf(2) / stats.norm.pdf(1) * np.exp(correction)
    for uniform, end in [(0.999 * ratio, 2), (1.001 * ratio, 1)]:
        state = LocalState(np.ones(1), Axes(np.ones(1), np.eye(1)), tune=0, logp=density.logp([1]))
        assert kernel.advance(state, FixedThreshold(uniform), 1)["point"].item() == end


def drifting(x, rng):
    y = rng.normal(x + 0.5, 1.5)
    return y, log_normal(x, y + 0.5, 1.5) - log_normal(y, x + 0.5, 1.5)


def in_place(x, rng):
    x += rng.uniform(-3, 3)
    return x


@pytest.mark.parametrize("move", [drifting, in_place])
def test_mh_with_the_users_move(move):
    x = run("mh", toys.normal(), draws=2000, proposal=move).posterior["x"][..., 0]
    assert_mean(x, 0)
    assert_mean(x**2, 1)


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (stats.norm(), "independence_mh"),
        (lambda x, rng: x[:1], "shape"),
        (lambda x, rng: (x, x), "one number"),
        (lambda x, rng: (x, np.nan), "NaN"),
    ],
)
def test_unusable_moves_are_refused(move, message):
    with pytest.raises(SamplingError, match=message):
        run("mh", toys.normal(2), proposal=move)


def test_mh_learns_the_covariance_while_tuning_and_only_then():
    covariance = np.array([[100, 9.5], [9.5, 1]])
    density = Toy(lambda p: -0.5 * np.sum(p @ np.linalg.inv(covariance) * p, axis=1), [0, 0])
    density.modes = lambda rng: [Mode(np.zeros(2), np.eye(2), 0)]
    kernel = Metropolis(density, np.random.default_rng(0))
    rng = np.random.default_rng(0)
    state = kernel.start(rng, 4000)
    kernel.advance(state, rng, 4000)
    factor, scale = state.axes.directions.T.copy(), state.scale
    shape = np.linalg.eigvals(np.linalg.solve(covariance, factor @ factor.T))
    assert shape.max() / shape.min() < 2
    assert 0.25 < kernel.advance(state, rng, 2000)["accepted"].mean() < 0.45
    np.testing.assert_equal((state.axes.directions.T, state.scale), (factor, scale))


def test_the_r_move_keeps_weights_proper():
    """From draws of N(0, 1) with equal weights, the weighted draws are still N(0, 1)."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 50_000))
    y = x + 0.5 * rng.normal(size=x.shape)
    accepted, log_weights = r_move(
        0 * x + np.log(9), (x**2 - y**2) / 2, rng.exponential(size=x.shape)
    )
    x, weights = np.where(accepted, y, x), np.exp(log_weights)
    assert_mean(weights, 2 * 9)  # A move gives r + w on average, and E[r] is w.
    assert_mean(weights * (x**2 - 1), 0)
    assert np.mean(x**2) > 1.05  # Without their weights they are not.


def test_dynamic_importance_reports_a_wall():
    density = Toy(lambda p: np.where(p[:, 0] > 0, -p[:, 0], -np.inf), [1])
    assert run("dynamic_importance", density, 500).attrs["zero_density_count"] > 0
    assert run("dynamic_importance", toys.normal(), 500).attrs["zero_density_count"] == 0


@pytest.mark.slow
def test_a_shoulder_does_not_read_as_a_heavy_tail():
    """This posterior has one at short lengthscales."""
    model = CASES["gp"].build()
    for seed in range(16):
        fit = quiet(model, "importance", draws=8000, random_seed=seed)
        assert fit.posterior.attrs["pareto_k"] < 0.5
