"""PCA, factor analysis and infomax against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import decomposition

from bayeszoo import classical
from zoo import factored, mixed


@given(st.integers(4, 30), st.integers(3, 30), st.integers(1, 2))
def test_pca_matches_and_its_risk_is_the_discarded_eigenvalues(rows, features, k):
    X = factored(rows, features)[0]
    ours, theirs = classical.pca(X, k), decomposition.PCA(k, svd_solver="full").fit(X)
    assert_allclose(ours.scores(X), theirs.transform(X), atol=1e-8)
    risk = np.mean(np.sum((X - ours.reconstruct(X)) ** 2, axis=1))
    assert_allclose([ours.risk, np.linalg.eigvalsh(np.cov(X.T, bias=True))[:-k].sum()], risk)


@pytest.mark.parametrize(("rows", "features"), [(400, 10), (30, 80)])
def test_factor_analysis_matches_and_never_descends(rows, features):
    X = factored(rows, features)[0]
    ours = classical.factor_analysis(X, 2, tolerance=1e-13)
    theirs = decomposition.FactorAnalysis(2, tol=1e-10, svd_method="lapack").fit(X)
    assert_allclose(ours.cov, theirs.get_covariance(), atol=1e-3)
    assert_allclose(ours.log_likelihood[-1], rows * theirs.score(X))
    assert_allclose(
        ours.reconstruct(X), theirs.transform(X) @ theirs.components_ + X.mean(0), atol=1e-2
    )
    assert np.diff(ours.log_likelihood).min() > -1e-8


@pytest.mark.slow
def test_infomax_matches_fastica_and_needs_the_right_tails():
    X, sources = mixed(5000, 4, 4)

    def likeness(one, other):
        return np.abs(np.corrcoef(one.T, other.T)[:4, 4:]).max(axis=1).min()

    ours = classical.ica(X, 4)
    assert likeness(ours.scores(X), decomposition.FastICA(random_state=0).fit_transform(X)) > 0.995
    assert sorted(ours.tails) == ["heavy", "heavy", "light", "light"]
    assert_allclose(ours.reconstruct(X), X)
    assert_allclose(ours.scores(X).std(axis=0), 1)
    assert likeness(sources, classical.ica(X, 4, tails="heavy").scores(X)) < 0.9
