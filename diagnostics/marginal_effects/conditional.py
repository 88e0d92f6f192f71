"""The numbers behind a conditional curve: the rows along one column, and the bands there."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.chains.stacks import Fit
from bayeszoo.inference.engines.gp.paths import GPSpec
from bayeszoo.inference.fits.credible_intervals import interval_bounds
from bayeszoo.models.arrays import Array
from bayeszoo.models.errors import DataError
from bayeszoo.models.regression.glm.spec import GLMSpec

from ..pictures.ticks import logged_column, spans_decades
from .columns import Variable, Variables
from .conditions import Case, cases_of, read_at, read_by
from .expectations import expectation_of

_MOST_CURVES, _MOST_LEVELS = 30, 60
_GRID, _POINTS_A_PERIOD, _FINEST_GRID, _PERIODIC_GRID = 200, 24, 2400, 800
_VALUES_AT_ONCE = 500_000


class Curve(NamedTuple):
    """`bands` is (3, point, outcome): the lower end, the median and the upper end at each code.

    `new` is the (2, point) interval of a new observation, if the response is continuous.
    """

    case: Case
    codes: Array
    bands: Array
    new: Array | None


class Conditional:
    """The expected response along `x`, with one of the `curves` for each case of `by` and `at`.

    `held` gives the typical value of every other column, and `groups` names the factors whose
    effects count.
    """

    def __init__(self, model: Any, fit: Fit, x: Any, by: Any, at: Any, prob: float) -> None:
        self.spec, self.prob = model.spec, prob
        self.variables = variables = Variables(model.spec)
        self.x, splitting, given = variables.find(x), read_by(variables, by), read_at(variables, at)
        if self.x in splitting:
            raise DataError(f"{self.x.name!r} is on the x axis, so it cannot also be in by.")
        self.chosen = given.pop(self.x, None)
        cases = cases_of(variables, splitting, given)
        self._require_room(len(cases))
        named = [self.x, *splitting, *given]
        self.held = {v: variables.typical(v) for v in variables.plain.values() if v not in named}
        self.implied = self._implied_groups(named)
        known = {column.name for columns in self.implied.values() for column in columns}
        starts = {variables.grouping[name].start for name in known}
        factors = self.spec.groups if isinstance(self.spec, GLMSpec) else ()
        self.groups = [factor.name for factor in factors if set(factor.positions) <= starts]
        self.other_groups = [factor.name for factor in factors if factor.name not in self.groups]
        self.expectation = expectation_of(model, fit, "bz.plot with x")
        self.curves = [self._curve(case) for case in cases]

    @cached_property
    def is_log(self) -> bool:
        """Whether x enters through its log, and spans decades."""
        logged = {logged_column(node) for factor in self.x.factors for node in factor.walk()}
        is_number = self.x.levels is None and not self.x.column.is_date
        codes = self.x.codes if self.chosen is None else self.chosen
        return is_number and self.x.name in logged and spans_decades(codes)

    def _require_room(self, curves: int) -> None:
        levels = self.x.levels if self.chosen is None else self.chosen
        if curves > _MOST_CURVES:
            raise DataError(
                f"by and at make {curves:,} curves, and a picture may have {_MOST_CURVES}. Choose "
                "some levels, as in at={'group': ['a', 'b']}."
            )
        if self.x.levels is not None and levels is not None and len(levels) > _MOST_LEVELS:
            raise DataError(
                f"{self.x.name!r} has {len(levels):,} levels, and a picture may have "
                f"{_MOST_LEVELS}. Choose some, as in at={{{self.x.name!r}: [...]}}."
            )
        if self.x.levels is None and not np.ptp(self.x.codes if levels is None else levels):
            raise DataError(
                f"A curve along {self.x.name!r} needs two different values of it. Give its range, "
                f"as in at={{{self.x.name!r}: [low, high]}}."
            )

    def _implied_groups(self, named: list[Variable]) -> dict[Variable, list[Variable]]:
        """For each named grouping column: itself, and those that it is nested in."""
        grouping, implied = self.variables.grouping, {}
        for variable in named:
            if variable.name in grouping and (
                variable is not self.x or variable.levels is not None
            ):
                _, first, places = np.unique(variable.codes, True, True)
                implied[variable] = [
                    each
                    for each in grouping.values()
                    if (each.codes[first][places] == each.codes).all()
                ]
        return implied

    def _grid(self, case: Case) -> Array:
        """The levels of a category, or else points within the range of the case's own rows."""
        if self.x.levels is not None:
            if self.chosen is not None:
                return self.chosen
            return np.unique(self.x.codes[case.rows]) if self.x.column.is_group else self.x.levels
        codes = self.x.codes[case.rows] if self.chosen is None else self.chosen
        codes = codes if np.ptp(codes) else self.x.codes
        size = _GRID
        for smooth in self.spec.smooths if isinstance(self.spec, GLMSpec) else ():
            if smooth.period and self.x.name in smooth.written.x.columns:
                stretch = np.ptp(codes) / np.ptp(self.x.codes)
                cycles = stretch * np.ptp(smooth.x_at(self.variables.X)) / smooth.period
                size = int(np.clip(_POINTS_A_PERIOD * cycles, size, _FINEST_GRID))
        terms = self.spec.process.terms if isinstance(self.spec, GPSpec) else ()
        if any(term.kind == "periodic" for term in terms):
            size = _PERIODIC_GRID
        return (np.geomspace if self.is_log else np.linspace)(codes.min(), codes.max(), size)

    def _rows(self, case: Case, codes: Array) -> Array:
        X = np.repeat(self.variables.X[case.rows[:1]], len(codes), axis=0)
        values: dict[Variable, Any] = {**self.held, self.x: codes}
        values |= {each.variable: each.code for each in case.conditions}
        for variable, code in values.items():
            variable.put(X, code)
        found: dict[Variable, Array] = {}
        for variable, columns in self.implied.items():
            levels, first = np.unique(variable.codes, return_index=True)
            wanted = np.broadcast_to(values[variable], len(X))
            if not np.isin(wanted, levels).all():
                raise DataError(
                    f"{variable.name!r} tells groups apart, so it needs a value of the data."
                )
            for column in columns:
                own = column.codes[first[np.searchsorted(levels, wanted)]]
                if (found.setdefault(column, own) != own).any():
                    raise DataError(
                        f"{variable.name!r} is nested in {column.name!r}, and these values put it "
                        "in another level. Name only the inner one."
                    )
                column.put(X, own)
        return X

    def _curve(self, case: Case) -> Curve:
        expectation, codes = self.expectation, self._grid(case)
        rows = self._rows(case, codes)
        try:
            evaluate = expectation.at(rows, "difference", self.groups)
        except DataError:
            if self.x.levels is not None or self.chosen is not None:
                raise
            # The formula may be undefined somewhere between the rows, but never at them.
            shares = np.linspace(0, 1, _GRID)
            codes = np.unique(np.quantile(self.x.codes[case.rows], shares, method="nearest"))
            evaluate = expectation.at(self._rows(case, codes), "difference", self.groups)
        batch = max(_VALUES_AT_ONCE // max(len(codes), expectation.width), 1)
        with np.errstate(over="ignore", invalid="ignore"):
            starts = range(0, expectation.count, batch)
            draws = np.concatenate([evaluate(slice(i, i + batch)) for i in starts])
            draws = draws.clip(max=np.finfo(float).max / 1e10)  # Wide priors can overflow.
            bands = _smooth_bands(draws, self.prob)
            ends = []
            for mean in draws[..., 0].T:
                if (observations := expectation.new_observations(mean)) is not None:
                    ends.append(interval_bounds(observations, self.prob))
        return Curve(case, codes, bands, np.transpose(ends) if ends else None)

    def members(self) -> Array:
        """For each of the model's rows, the curve that it belongs with, or −1.

        Where a number is set to several values, a row goes with the nearest.
        """
        owner = np.full(len(self.variables.X), -1)
        for k, (case, *_) in enumerate(self.curves):
            rows = case.rows
            for j, (variable, code, is_set) in enumerate(case.conditions):
                if is_set and variable.levels is not None:
                    rows = rows[variable.codes[rows] == code]
                elif is_set:
                    values = np.unique([curve.case.conditions[j].code for curve in self.curves])
                    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, variable.codes[rows])
                    rows = rows[values[nearest] == code]
            owner[rows] = k
        return owner

    @property
    def exposures(self) -> list[Variable]:
        """The held columns that enter only through an offset which the link can undo."""
        if self.expectation.link not in ("log", "identity"):
            return []
        return [v for v in self.held if v.factors and not self.variables.enters_terms(v)]

    @cached_property
    def observed(self) -> Array:
        """The response on the curves' scale: as a share of the trials, or at the held exposure."""
        y, X = self.spec.table.y, self.variables.X
        if trials := getattr(self.spec, "roles", {}).get("trials"):
            return np.asarray(y / np.maximum(self.variables.plain[trials].codes, 1))
        if not self.exposures:
            return np.asarray(y)
        moved = X.copy()
        for variable in self.exposures:
            variable.put(moved, self.held[variable])
        shift = self.spec.formula.offset(moved) - self.spec.formula.offset(X)
        return np.asarray(y * np.exp(shift) if self.expectation.link == "log" else y + shift)


def _smooth_bands(draws: Array, prob: float) -> Array:
    """The interval's ends about the median, as (3, ...).

    A quantile passes from one draw's curve to another's, and so has kinks. The average of a few
    neighbouring quantiles has none that show.
    """
    near = np.linspace(-1, 1, 7)
    probs = prob + 0.2 * min(prob, 1 - prob) * near
    low, high = np.mean([interval_bounds(draws, each) for each in probs], axis=0)
    return np.array([low, np.quantile(draws, 0.5 + 0.05 * near, axis=0).mean(axis=0), high])
