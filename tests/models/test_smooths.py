"""Smooths: their bases, their fixed terms, their densities and the data that they refuse."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import clone_replace
from scipy import stats

import bayeszoo as bz
from bayeszoo.models import glm

RNG, ROWS = np.random.default_rng(0), np.arange(84)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=84),
        "x": RNG.uniform(1, 9, 84),
        "t": ROWS,
        "g": np.array(list("abc"))[ROWS % 3],
        "w": 1 + ROWS % 4,
    }
)


def smooth(term, data=DATA, **options):
    return glm(f"y ~ {term}", data, **options).spec.smooths[0]


@pytest.mark.parametrize(
    ("right", "name", "features", "size"),
    [
        ("s(x)", "s(x)", ("x",), 18),
        ("s(log(x), k=6) + log( x )", "s(log(x))", ("log( x )",), 4),
        ("s(x / 2)", "s(x _ 2)", ("x / 2",), 18),
        ("s(w)", "s(w)", ("w",), 2),
        ("g:x + s(x,by = g)", "s(x, by=g)", ("g=b", "g=c", "x", "g=b:x", "g=c:x"), 10),
        ("0 + s(t, period=7.0)", "s(t, period=7)", (), 6),
        ("C(g, 'c') + s(x, period=2, by=g)", "s(x, by=g, period=2)", ("g=a", "g=b"), 11),
    ],
)
def test_the_unpenalised_part_joins_the_fixed_terms(right, name, features, size):
    spec = glm(f"y ~ {right}", DATA).spec
    assert (spec.smooths[0].name, spec.formula.features) == (name, features)
    assert spec.smooths[0].size == size


@pytest.mark.parametrize("period", [None, 5.0])
def test_the_roughness_is_the_sum_of_the_squared_coefficients(period):
    term = smooth(f"s(x, k=8, period={period})" if period else "s(x, k=8)")
    grid = np.linspace(0, period or 10, 20_001)
    curvature = np.diff(term.basis_at(grid), 2, axis=0)
    penalty = curvature.T @ curvature
    assert_allclose(penalty / penalty[0, 0], np.eye(term.size), atol=1e-3)


@pytest.mark.parametrize("x", [DATA.x, 1e12 + DATA.x, 1e-40 * DATA.x, np.exp(2 * DATA.x)])
def test_the_basis_is_orthogonal_over_the_rows_and_of_unit_size(x):
    basis = smooth("s(x)", DATA.assign(x=x), weights="w").basis_at(x)
    shares, line = DATA.w.to_numpy() / DATA.w.sum(), np.vander((x - x.min()) / np.ptp(x), 2)
    gram = basis.T @ (shares[:, None] * basis)
    assert_allclose(line.T @ (shares[:, None] * basis), 0, atol=1e-10)
    assert_allclose(gram, np.diag(np.sort(gram.diagonal())[::-1]), atol=1e-10)
    assert_allclose(np.trace(gram), 1)


def test_the_basis_ignores_origin_units_and_order_and_counts_weights_as_repeats():
    repeated = DATA.loc[DATA.index.repeat(DATA.w)].iloc[::-1]
    moved = smooth("s(x)", repeated.assign(x=1e6 + 50 * repeated.x)).basis_at(1e6 + 50 * DATA.x)
    assert_allclose(moved, smooth("s(x)", weights="w").basis_at(DATA.x), atol=1e-8)
    tenths = smooth("s(t, period=0.7)", DATA.assign(t=ROWS / 10).iloc[::-1]).basis_at(ROWS / 10)
    assert_allclose(tenths, smooth("s(t, period=7)").basis_at(ROWS), atol=1e-7)


def test_a_curve_goes_on_straight_or_repeats():
    term = smooth("s(x)")
    end = term.knots[-1]
    before, at, near, far = term.basis_at(end + np.array([-1e-6, 0, 1, 100]))
    assert_allclose([near - at, (far - at) / 100], [(at - before) / 1e-6] * 2, atol=1e-6)
    days = DATA.assign(t=pd.date_range("2021-03-01", periods=84))
    weekly = smooth("s(t, period=7)", days)
    basis = weekly.basis(weekly.X)
    assert_allclose(basis[7:], basis[:-7], atol=1e-12)
    assert_allclose(basis.mean(axis=0), 0, atol=1e-12)


@pytest.mark.both_stacks
@pytest.mark.parametrize(("by", "column"), [("g", "g"), ("C(w)", "w")])
def test_each_level_has_its_own_curve_and_sd(by, column):
    name = f"s(x, by={column}, period=4)"
    priors = {"intercept": 0.0, "beta": 0.0, "sigma": 1.0}
    priors[f"s(x,by={column},period=4)_sd"] = pm.HalfNormal.dist(2)
    model = glm(f"y ~ w + s(x, by={by}, period=4, k=5)", DATA, priors=priors)
    (term,), (codes, levels) = model.spec.smooths, pd.factorize(DATA[column], sort=True)
    assert term.levels == tuple(levels)
    assert f"{name}_sd ~ HalfNormal(sigma=2)" in repr(model)
    sd, coef = RNG.uniform(1, 2, len(levels)), RNG.normal(size=(len(levels), 4))
    given = {model[f"{name}_sd"]: pt.as_tensor(sd), model[f"{name}_coef"]: pt.as_tensor(coef)}
    mean = (term.basis_at(DATA.x) * coef[codes]).sum(axis=1)
    for rv, at, expected in [
        (model["y"], DATA.y.to_numpy(), stats.norm.logpdf(DATA.y, mean)),
        (model[f"{name}_coef"], coef, stats.norm.logpdf(coef, 0, sd[:, None])),
    ]:
        density = clone_replace(pm.logp(rv, at, warn_rvs=False), given)
        assert_allclose(density.eval(mode="FAST_COMPILE"), expected)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s(I(w > 2))", "at least 4 different values"),
        ("s(t, period=3)", "has 3 within a period"),
        ("s(t, period=1)", "coincide modulo the period 1.*Dates are in days"),
        ("s(x, by=C(t), period=2)", "924 coefficients"),
        ("s(x, by=g) + (1 | g)", "A smooth's by= is a fixed term too"),
        ("s(log(t), period=2)", "infinite in row 0"),
    ],
)
@pytest.mark.filterwarnings("ignore::bayeszoo.DataWarning")
def test_errors_name_the_cause(right, message):
    with pytest.raises(bz.DataError, match=message):
        glm(f"y ~ {right}", DATA)
