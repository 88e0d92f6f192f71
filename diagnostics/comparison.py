"""Do two sets of draws come from the same distribution?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from . import figures, pages
from .draws import Draws
from .evidence import Evidence, gather
from .figures import Panel
from .quantities import Matched, match, read
from .rule import SIDES, Verdict, caveats, decide, judge_statistics, worst_first

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS = 4
_MEMBERS = (("first", "second"), ("second", "first"))
_TEST = ["difference", "error_bar", "margin"]
_STATISTICS = ["quantity", "statistic", "verdict", *_TEST, "margin_used", "se", "p_adjusted"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    verdict : "agree", "disagree" or "inconclusive"
    reason : str
        Why, and what was left out.
    table : DataFrame
        One row a quantity, worst first: its verdict, its worst statistic, and each side's
        mean, sd, ESS and R-hat. A quantity that is one constant on both sides reads "constant".
    statistics : DataFrame
        One row a test, worst first. `difference` is candidate minus reference, on normal scores.
    """

    verdict: Verdict
    reason: str
    table: pd.DataFrame
    statistics: pd.DataFrame
    _panels: Sequence[Panel] = ()
    _labels: tuple[str, str] = SIDES

    def plot(self) -> "Figure":
        """Densities and ranks of the worst quantities, and differences against their margins."""
        return self._draw(figures.on_screen())

    def to_html(self, path: str | Path) -> Path:
        """Write a self-contained report, and return its path."""
        return pages.write(path, "comparison.html", comparison=self)

    def _draw(self, figure: "Figure") -> "Figure":
        return figures.comparison(figure, self.verdict, self._labels, self._panels, self.statistics)

    def _digest(self, rows: int) -> pd.DataFrame:
        """The head of the table, as text."""
        head = self.table.head(rows)
        shown = {
            "verdict": head["verdict"],
            "worst statistic": head["statistic"].astype(object).fillna(""),
            "difference": [
                "" if np.isnan(value) else f"{value:+.3f} ± {bar:.3f}"
                for value, bar in zip(head["difference"], head["error_bar"], strict=True)
            ],
            "margin": pages.numbers(head["margin"], ".2f"),
        }
        for side, label in zip(SIDES, self._labels, strict=True):
            shown[f"ESS {label}"] = pages.numbers(head[f"ess_{side}"], ",.0f")
        return pd.DataFrame(shown, index=head.index)

    def __repr__(self) -> str:
        parts = [pages.paragraph(f"{self.verdict}: {self.reason}")]
        if len(self.table):
            parts.append(self._digest(10).rename_axis(None).to_string())
        if len(self.table) > 10:
            parts.append(f"... and {len(self.table) - 10:,} more in .table")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return pages.render("notebook.html", comparison=self)

    def __bool__(self) -> NoReturn:
        raise TypeError('A verdict has three values. Test `result.verdict == "agree"`.')


def compare(
    candidate: Any,
    reference: Any,
    *,
    model: Any = None,
    var_names: str | Sequence[str] | None = None,
) -> Comparison:
    """Say whether two sets of draws agree, disagree, or are too few or too poor to tell.

    "agree" means that every location, scale, tail and tested correlation is shown to lie inside
    a margin, and that no interval of values holds detectably more mass on one side. It needs every
    free variable, and an ESS of a few thousand, on both sides; `check` sizes the runs for you.
    A correct sampler is called "disagree" about once in a hundred comparisons.

    Parameters
    ----------
    candidate, reference
        What `bz.sample` or `pm.sample` returns, an xarray Dataset, a dict of (chain, draw, ...)
        arrays, or the path of a netCDF file. The two must be independent runs, and may differ in
        length. Importance results are compared by their raw weighted draws, and a dict or Dataset
        is weighted if it holds `log_weight`.
    model
        The model, which says which variables are free. Without it, a Deterministic of the
        reference may be required too. Where a zoo model's labels, signs or rotations are
        unidentified, it supplies the invariant quantities that are compared instead.
    var_names
        Compare exactly these variables, as they are, and require no others.
    """
    matched = match(read(candidate, "candidate"), read(reference, "reference"), model, var_names)
    return _judge(matched)


def no_comparison(reason: str) -> Comparison:
    """The inconclusive result for a sampler that gave no draws."""
    return replace(_judge(Matched([], Draws([]), Draws([]), [])), reason=reason)


def _judge(matched: Matched) -> Comparison:
    evidence = gather(matched.candidate, matched.reference)
    statistics = worst_first(judge_statistics(evidence, matched.names))
    verdict, reason = decide(evidence, statistics, matched.names, matched.lacking)
    table = _by_quantity(evidence, statistics, matched.names)
    sides = (matched.candidate, matched.reference)
    drawable = table.index[table["mean_candidate"].notna() & (table["verdict"] != "constant")]
    panels = [
        Panel(matched.names[i], [s.values(i).copy() for s in sides], [s.mass for s in sides])
        for i in drawable[:PANELS]
    ]
    return Comparison(
        verdict,
        " ".join([reason, *matched.notes, *caveats(evidence, matched.names)]),
        table.set_index("quantity"),
        statistics[_STATISTICS].reset_index(drop=True),
        panels,
    )


def _by_quantity(evidence: Evidence, ranked: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Each quantity's worst statistic and health, indexed by position, worst first."""
    ranked = ranked.reset_index(drop=True)
    # A correlation counts against both of its members.
    both = pd.concat([ranked.assign(own=ranked[a], other=ranked[b]) for a, b in _MEMBERS])
    worst = both.sort_index(kind="stable").drop_duplicates("own").set_index("own")
    worst["statistic"] = [
        statistic if own == other else f"{statistic} with {names[other]}"
        for own, statistic, other in worst[["statistic", "other"]].itertuples()
    ]
    table = worst.reindex(range(len(names)))[["verdict", "statistic", *_TEST, "margin_used"]]
    marginals = evidence.marginals
    table["quantity"] = names
    table["verdict"] = [
        "constant" if m.constant else verdict if m.usable else "inconclusive"
        for m, verdict in zip(marginals, table["verdict"], strict=True)
    ]
    for which, side in enumerate(SIDES):
        table[f"mean_{side}"] = [m.mean[which] for m in marginals]
        table[f"sd_{side}"] = [m.sd[which] for m in marginals]
        table[f"ess_{side}"] = [m.health[which].ess for m in marginals]
        table[f"rhat_{side}"] = [m.health[which].rhat for m in marginals]
    table["fault"] = [
        "; ".join(f"{side}: {h.fault}" for side, h in zip(SIDES, m.health, strict=True) if h.fault)
        for m in marginals
    ]
    severity = table["verdict"].map({"disagree": 0, "inconclusive": 1, "agree": 2, "constant": 3})
    order = np.lexsort((-table["margin_used"].fillna(np.inf), table["fault"] == "", severity))
    return table.iloc[order].drop(columns="margin_used").rename_axis(None)
