"""Classical regressions and classifiers against scikit-learn, brute force and the posteriors."""

from itertools import combinations

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn import discriminant_analysis, linear_model, model_selection
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayeszoo as bz
from bayeszoo import classical
from oracles import assert_mean, quiet
from zoo import data, diabetes, separated, wide

X, Y = data("diabetes", "progression")
TIGHT = {"tol": 1e-14, "max_iter": 1_000_000}


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


@pytest.mark.parametrize(("X", "y"), [(X, Y), wide()])
def test_regressions_match_scikit_learn(X, y):
    for ours, theirs in [
        (classical.ridge(X, y, 7), scaled(linear_model.Ridge(7))),
        (classical.ridge(X, y, 7, standardize=False), linear_model.Ridge(7)),
        (classical.lasso(X, y, 0.3 * len(y)), scaled(linear_model.Lasso(0.3, **TIGHT))),
        (classical.pcr(X, y, 3), scaled(PCA(3), linear_model.LinearRegression())),
    ]:
        assert_allclose(ours.predict(X + 1), theirs.fit(X, y).predict(X + 1), rtol=1e-6)


def test_the_lasso_path_matches_lars():
    path = classical.lasso_path(X, Y) * X.std(ddof=0)
    knots, _, exact = linear_model.lars_path(
        StandardScaler().fit_transform(X), Y.values, method="lasso"
    )
    between = [np.interp(-path.index / len(Y), -knots, slopes) for slopes in exact]
    assert_allclose(path.T, between, atol=1e-5)


def test_selection_matches_brute_force():
    def rss(columns):
        return linear_model.LinearRegression().fit(X[[*columns]], Y).score(X[[*columns]], Y)

    chosen = []
    for size in range(1, 6):
        chosen.append(max(set(X) - set(chosen), key=lambda name: rss([*chosen, name])))
        beta = classical.forward_stepwise(X, Y, size).beta
        assert set(beta.index[beta != 0]) == set(chosen)
    beta = classical.best_subset(X, Y, 5).beta
    assert set(beta.index[beta != 0]) == set(max(combinations(X, 5), key=rss)) != set(chosen)
    with pytest.raises(bz.DataError, match="subsets"):
        classical.best_subset(*wide(), 12)


def test_cross_validation_matches_scikit_learn():
    X, y = diabetes()
    found = classical.cross_validate(classical.ridge, X, y, [0.1, 10, 1000], folds=len(y))
    for penalty, risk in found.table["risk"].items():
        model = scaled(linear_model.Ridge(penalty))
        held_out = model_selection.cross_val_predict(model, X, y, cv=len(y))
        assert_allclose(risk, np.mean((held_out - y) ** 2))
    assert found.best == found.table["risk"].idxmin()
    assert found.estimate.beta.equals(classical.ridge(X, y, found.best).beta)


def test_flat_priors_give_least_squares():
    estimate = classical.least_squares(X, Y)
    assert_allclose(estimate.beta, linear_model.LinearRegression().fit(X, Y).coef_)
    flat = bz.models.linear_regression(X, Y, intercept=pm.Flat.dist(), beta=pm.Flat.dist())
    assert_mean(quiet(flat).posterior["beta"], estimate.beta.to_numpy())
    with pytest.raises(bz.DataError, match="span only"):
        classical.least_squares(*wide())


@pytest.mark.parametrize(("name", "shrinkage", "penalty"), [("ridge", 20, 20), ("lasso", 5, 300)])
def test_penalised_estimates_are_the_modes_of_the_declared_models(name, shrinkage, penalty):
    X, y = diabetes()
    options = {"sigma": 60, "shrinkage": shrinkage, "intercept": pm.Flat.dist()}
    model = getattr(bz.models, f"{name}_regression")(X, y, **options)
    logp = pm.model.transform.conditioning.remove_value_transforms(model).compile_logp(
        mode="FAST_COMPILE"
    )
    estimate = getattr(classical, name)(X, y, penalty)
    assert (estimate.beta == 0).any() == (name == "lasso")

    def height(shift):
        intercept = np.array(estimate.intercept - X.mean() @ shift[1:] + shift[0])
        return logp({"intercept": intercept, "beta": estimate.beta.to_numpy() + shift[1:]})

    assert all(height(1e-3 * shift) < height(np.zeros(4)) for shift in [*np.eye(4), *-np.eye(4)])


# Its newest releases deprecate C, for a name that the older ones lack.
@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize(("name", "target"), [("pima", "diabetic"), ("iris", "species")])
def test_classifiers_match_scikit_learn(name, target):
    X, y = data(name, target, None if name == "pima" else ["sepal_width"])
    pairs = [
        (
            classical.logistic_regression(X, y),
            scaled(linear_model.LogisticRegression(C=np.inf, tol=1e-10)),
        ),
        (
            classical.gda(X, y, shared_covariance=True),
            discriminant_analysis.LinearDiscriminantAnalysis("lsqr"),
        ),
    ]
    if name == "pima":
        theirs = scaled(linear_model.LogisticRegression(C=1 / 30, tol=1e-10))
        pairs.append((classical.logistic_regression(X, y, penalty=30), theirs))
    for ours, theirs in pairs:
        assert_allclose(ours.probability(X), theirs.fit(X, y).predict_proba(X), atol=1e-5)
        assert list(ours.predict(X)) == list(theirs.predict(X))
    own = [np.atleast_2d(np.cov(rows.T, bias=True)) for _, rows in X.groupby(y)]
    assert_allclose(classical.gda(X, y).cov, own)


def test_separation_and_singular_classes_are_named():
    x, y = separated()
    for rows, labels in [(x, y), ([*x, 0, 0], [*y, "Yes", "No"])]:
        with pytest.raises(bz.DataError, match="separate"):
            classical.logistic_regression(rows, labels)
    assert list(classical.logistic_regression(x, y, penalty=0.1).predict(x)) == list(y)
    with pytest.raises(bz.DataError, match="class 'b'"):
        classical.gda([1, 2, 3, 5], list("aaab"))


def test_the_plug_in_rule_takes_posterior_predictions():
    model = bz.models.logistic_regression(*separated())
    assert list(classical.plug_in(bz.predict(model, quiet(model), [-1, 1]))) == ["No", "Yes"]


@given(st.integers(0, 10_000), st.integers(1, 2))
def test_erm_matches_brute_force_on_a_lattice(seed, features):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 4, (8, features)), rng.permutation(np.arange(8) % 2)
    margins = (2 * y - 1)[:, None] * np.column_stack([X, np.ones(8)])

    def can_fit(kept):
        rows = margins[[*kept]]
        return optimize.linprog(
            0 * rows[0], -rows, -np.ones(len(rows)), bounds=(None, None)
        ).success

    most = next(n for n in range(8, 0, -1) if any(map(can_fit, combinations(range(8), n))))
    rule = classical.erm(X, y)
    assert rule.is_exact
    assert rule.errors == 8 - most == (rule.predict(X) != y).sum()


def test_erm_admits_when_it_only_searched():
    X, y = data("pima", "diabetic")
    rule = classical.erm(X, y)
    assert not rule.is_exact
    assert rule.errors == (rule.predict(X) != y).sum()
    assert rule.errors < (classical.logistic_regression(X, y).predict(X) != y).sum()
