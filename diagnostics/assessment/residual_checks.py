"""The checks of a model of a response.

Each statistic is of the residuals under one draw, and so has much the same distribution under
every draw. Its posterior mean is set against that distribution. One misfit can look like another,
so a curve or a varying spread that is found is taken out of the residuals before later checks.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from bayeszoo.models.arrays import Array
from bayeszoo.models.data.coding import Column

from . import patterns
from .checks import LEVEL, Check
from .fitted import Fitted, Residuals
from .patterns import Pattern
from .rows import Covariate, Rows, covariates_of

FITTED = "the fitted value"
_MOST_COLUMNS, _MOST_DESIGN = 30, 200
_LEAST_PAIRS = 10


class ResidualChecks:
    """Runs the checks that suit the family, and keeps the residuals for the pictures.

    `scores` are the residuals that show the mean's faults, as (draw, outcome, row), and
    `straightened` are those less any curve. `normal` are the quantile residuals, which classes do
    not have.
    """

    def __init__(self, spec: Any, fitted: Fitted, rows: Rows, rng: Generator) -> None:
        self.spec, self.fitted, self.rows = spec, fitted, rows
        self.covariates = self._choose_covariates()
        self.normal: Residuals | None = None
        if fitted.kind != "classes":
            self.normal = Residuals(*(v[:, None] for v in fitted.quantile_residuals(rng)))
        if self.normal is None or fitted.is_count:
            self.scores, self.weights = fitted.pearson_residuals()
        else:
            spread = np.ptp(fitted.distribution.ppf([[[0.25]], [[0.75]]]), axis=0).mean(axis=0)
            self.scores = self.normal
            self.weights = (1 / spread if fitted.kind != "gamma" else np.ones_like(spread))[None]
        self.checks = list(self._run())

    def covariate_of(self, check: Check) -> Covariate:
        """The column that a check names, which for a smooth is its x."""
        for smooth in getattr(self.spec, "smooths", ()):
            if smooth.name == check.column and smooth.x_name not in self.covariates:
                x = smooth.x_at(self.spec.table.X[self.rows.positions])
                return Covariate(Column(smooth.x_name), x)
            if smooth.name == check.column:
                return self.covariates[smooth.x_name]
        return self.covariates[str(check.column)]

    def _choose_covariates(self) -> dict[str, Covariate]:
        """The fitted value, and the columns that go most closely with it."""
        typical, weights = self.fitted.typical, getattr(self.spec, "roles", {}).get("weights")
        columns = [
            each
            for each in covariates_of(self.spec.table, self.rows.positions)
            if not each.column.is_group and each.column.name != weights and np.ptp(each.values)
        ]
        if len(columns) > _MOST_COLUMNS:
            closeness = np.abs(stats.zscore([c.values for c in columns], 1) @ typical)
            columns = [columns[j] for j in np.sort(np.argsort(-closeness)[:_MOST_COLUMNS])]
        return {c.column.name: c for c in (*columns, Covariate(Column(FITTED), typical))}

    def _run(self) -> Iterator[Check]:
        kind, scores, normal = self.fitted.kind, self.scores, self.normal
        curves = list(self._curves())
        curve, found = _strongest("curve", "z-score of the largest bend", scores, curves)
        scores = self.straightened = patterns.without(scores, found)
        serial = self._autocorrelation(scores)
        if curve and serial and serial.fails and _is_sorted(self.covariate_of(curve).values):
            # Neighbours that are alike wander together, and make bends by chance.
            inflation = (1 + serial.observed) / (1 - min(serial.observed, 0.99))
            curve, _ = _strongest(curve.name, curve.statistic, self.scores, curves, inflation)
        yield from (check for check in (curve, serial) if check)
        if normal is None:
            return
        # A count's variance must be wrong without the curve, and a learned scale's with it.
        what = "variance of the residuals"
        both = (_check("dispersion", what, r, _mean_square, 0.15) for r in (scores, self.scores))
        nearer = min(both, key=lambda check: abs(np.log(check.observed / check.expected + 1e-300)))
        yield replace(nearer, is_two_sided=True)
        if self.fitted.is_count:
            yield self._zeros()
        if kind in ("poisson", "binomial"):
            return
        normal = patterns.without(normal, found)
        sizes = Residuals(*map(_log_sizes, normal))
        spread, _ = _strongest("spread", "z-score of the largest change", sizes, self._spreads())
        if spread:
            yield spread
        if spread and spread.fails:
            bins = patterns.bins_of(self.covariates[str(spread.column)].values, 10)
            normal = Residuals(*(v / patterns.bin_means(abs(v), bins)[..., bins] for v in normal))
        yield _check("tails", "kurtosis of the residuals", normal, patterns.kurtosis, 0.5)
        if kind in ("gaussian", "student_t"):
            skew = _check("skew", "skewness of the residuals", normal, patterns.skewness, 0.05)
            yield replace(skew, is_two_sided=True)

    def _curves(self) -> Iterator[Pattern]:
        """Bends that the linear predictor cannot make."""
        design, count = self.fitted.design, len(self.fitted.y)
        is_small = design is not None and design.shape[1] <= min(count / 4, _MOST_DESIGN)
        known = np.column_stack([np.ones(count), *([np.asarray(design)] if is_small else [])])
        # Where the fitted values follow each row's own noise, they would show a false pattern.
        has_link = is_small and not getattr(self.spec, "is_multilevel", False)
        bends = [
            (name, patterns.polynomials(each.values, 4))
            for name, each in self.covariates.items()
            if each.is_number and (name != FITTED or (has_link and len(self.covariates) > 2))
        ]
        for smooth in getattr(self.spec, "smooths", ()):
            x = smooth.x_at(self.spec.table.X[self.rows.positions])
            x = x % smooth.period if smooth.period else x
            bends.append((smooth.name, patterns.cosines(x, 3 * len(smooth.knots))))
        for outcome, weight in enumerate(self.weights[..., None]):
            linear = patterns.span(weight * known)
            for name, columns in bends:
                if (basis := patterns.beyond(weight * columns, linear)).shape[1]:
                    yield Pattern(name, basis, outcome)

    def _spreads(self) -> list[Pattern]:
        level = patterns.span(np.ones((len(self.fitted.y), 1)))
        found = []
        for name, each in self.covariates.items():
            x = each.values
            columns = patterns.polynomials(x, 2) if each.is_number else x[:, None] == np.unique(x)
            found.append(Pattern(name, patterns.beyond(1.0 * columns, level)))
        return [pattern for pattern in found if pattern.basis.shape[1]]

    def _autocorrelation(self, residuals: Residuals) -> Check | None:
        follows, y = self.rows.follows, self.fitted.y
        is_grouped = self.fitted.kind == "classes" and np.sum(np.diff(y) != 0) < len(np.unique(y))
        is_timed = self.rows.is_dated or any(
            c.is_number and name != FITTED and _is_sorted(c.values)
            for name, c in self.covariates.items()
        )
        # Rows that were sorted by their response say nothing of time.
        if follows.sum() < _LEAST_PAIRS or ((is_grouped or _is_sorted(y)) and not is_timed):
            return None
        what = "correlation of neighbours' residuals"
        return _check(
            "autocorrelation", what, residuals,
            lambda values: patterns.autocorrelation(values, follows), 0.1,
        )  # fmt: skip

    def _zeros(self) -> Check:
        """Each replicate's count is moved to the mean draw, to leave out the draws' own spread."""
        fitted, count = self.fitted, len(self.fitted.y)
        expected = fitted.distribution.pmf(0).sum(axis=1)
        replicated = np.sum(fitted.replicates == 0, axis=1).reshape(-1, len(expected))
        moved = (replicated - expected + expected.mean()).ravel()
        observed = float(np.sum(fitted.y == 0))
        return Check("zeros", "number of zeros", observed, moved, max(2.0, 0.005 * count))


def _check(
    name: str, what: str, residuals: Residuals, statistic: Callable[[Array], Array], least: float
) -> Check:
    """The statistic gives (draw, outcome) values, of which the largest is checked."""
    observed, replicated = map(statistic, residuals)
    outcome = int(observed.mean(axis=0).argmax())
    value = float(observed[:, outcome].mean())
    return Check(name, what, value, replicated.max(axis=1), least, outcome=outcome)


def _strongest(
    name: str, what: str, residuals: Residuals, among: list[Pattern], inflation: float = 1.0
) -> tuple[Check | None, list[Pattern]]:
    """The check of the strongest pattern, and all the patterns that would fail it."""
    if not among:
        return None, []
    observed = patterns.strengths(residuals.observed, among, inflation).mean(axis=0)
    replicated = patterns.strengths(residuals.replicated, among).max(axis=1)
    is_found = observed > np.quantile(replicated, 1 - LEVEL)
    # The fitted value follows the columns, and a column is the more useful thing to name.
    is_column = np.array([pattern.column != FITTED for pattern in among])
    named = is_found & is_column if (is_found & is_column).any() else np.ones(len(among), bool)
    column, _, outcome = among[int(np.argmax(np.where(named, observed, -np.inf)))]
    check = Check(name, what, float(observed.max()), replicated, column=column, outcome=outcome)
    return check, [pattern for pattern, found in zip(among, is_found, strict=True) if found]


def _mean_square(values: Array) -> Array:
    return np.asarray(np.mean(values**2, axis=-1))


def _log_sizes(values: Array) -> Array:
    """Centred sizes of the residuals, on a scale where neither outliers nor zeros stand out."""
    sizes = np.abs(values)
    sizes = np.log(sizes + sizes.mean(axis=-1, keepdims=True))
    return np.asarray(sizes - sizes.mean(axis=-1, keepdims=True))


def _is_sorted(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())
