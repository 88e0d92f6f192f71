"""Default priors for components, scaled to the spread within groups of rows.

The spread of all the data would not do. It counts the distance between clusters as noise, which
inflates every component and, in many dimensions, merges clusters that are far apart.
"""

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array
from ..data import Table
from ..errors import DataError, warn_about_data
from .base import NormalInverseWishart, require_covariances

_MOST_ROWS = 600
_TYPICAL_CLUSTERS = 4
_NEIGHBOURHOODS_A_COMPONENT = 4
_LEAST_SHARE_OF_VARIANCE = 1e-8


def base_for_clusters(table: Table, k: int | None, *, diagonal: bool) -> NormalInverseWishart:
    """For k components, or for a number that is to be learned.

    Learning the number takes a prior that grows firmer with the dimension. Under a vague one each
    cluster pays so much for its covariance that distinct ones merge. It errs on the wide side,
    since a narrow one breeds tiny clusters. In one dimension the two priors are the same.
    """
    require_covariances(table.X.shape[1], 10 + 2 * min(len(table.X), _MOST_ROWS))
    scores = _standardised(table)
    _warn_about_degeneracy(table, scores, diagonal)
    within, size = _local_covariance(scores, k or _TYPICAL_CLUSTERS), scores.shape[1]
    within = np.diag(within.diagonal()) if diagonal else within
    if k is None:
        return _base(table, scores, within, nu=3 * size, rows=5 * size - 4)
    return _base(table, scores, within, nu=size + 2, rows=1)


def base_for_classes(table: Table) -> NormalInverseWishart:
    require_covariances(table.X.shape[1], 10)
    scores = _standardised(table)
    means = np.array([scores[table.y == c].mean(axis=0) for c in range(len(table.classes))])
    # One more row, with the spread of all the data, keeps this positive for classes of one row.
    within = (np.sum((scores - means[table.y]) ** 2, axis=0) + 1) / (len(scores) - len(means) + 1)
    return _base(table, scores, np.diag(within), nu=scores.shape[1] + 2, rows=1)


def _standardised(table: Table) -> Array:
    constant = np.ptp(table.X, axis=0) == 0
    if constant.any():
        cause = f"Column {table.coding.features[constant.argmax()]!r} is constant"
        raise DataError(
            "One row cannot set the scale of the default prior. Give a base."
            if len(table.X) == 1
            else f"{cause}, so it cannot set the scale of the default prior. Leave it out, or "
            "give a base."
        )
    scores: Array = (table.X - table.X.mean(axis=0)) / table.X.std(axis=0)
    return scores


def _base(table: Table, scores: Array, within: Array, nu: int, rows: int) -> NormalInverseWishart:
    """psi is the scatter of so many `rows`, and means spread about as widely as the rows do."""
    size, sd = len(within), table.X.std(axis=0)
    step = np.array([np.diff(np.unique(column)).min() for column in scores.T])
    within = within + np.diag(step**2 / 12 + _LEAST_SHARE_OF_VARIANCE)  # The noise of rounding.
    ratio = np.trace(np.linalg.solve(within, scores.T @ scores / len(scores))) / size
    psi = rows * within * np.outer(sd, sd)
    return NormalInverseWishart(table.X.mean(axis=0), min(1 / ratio, 1.0), nu, psi)


def _local_covariance(scores: Array, components: int) -> Array:
    """From the differences between rows and their neighbours, grown to a component's volume."""
    if len(scores) > _MOST_ROWS:
        scores = scores[
            np.lexsort(scores.T)[np.linspace(0, len(scores) - 1, _MOST_ROWS, dtype=int)]
        ]
    rows, size = scores.shape
    count = min(max(rows // (_NEIGHBOURHOODS_A_COMPONENT * components), 3), rows - 1)
    reach = KDTree(scores).query(scores, [count + 1])[0][:, 0]
    # Rows tied at the edge all count, so that rounding cannot choose among them.
    near = KDTree(scores).query_ball_point(scores, reach * (1 + 1e-6))
    gaps = [scores[others] - row for row, others in zip(scores, near, strict=True)]
    local = np.array([gap.T @ gap / (2 * max(len(gap) - 1, 1)) for gap in gaps])
    # An outlier is far from all its neighbours, and would otherwise set the scale alone.
    spread = np.trace(local, axis1=1, axis2=2).clip(min=1e-300)
    local *= np.minimum(np.quantile(spread, 0.95) / spread, 1)[:, None, None]
    covariance = local.mean(axis=0) * _NEIGHBOURHOODS_A_COMPONENT ** (2 / size)
    covariance /= np.outer(*[np.sqrt(covariance.diagonal().clip(min=1))] * 2)
    trust = rows / (rows + size)  # Few rows cannot fix the correlations.
    blended: Array = trust * covariance + (1 - trust) * np.diag(covariance.diagonal())
    return blended


def _warn_about_degeneracy(table: Table, scores: Array, diagonal: bool) -> None:
    rows, size = scores.shape
    for name, column in zip(table.coding.features, table.X.T, strict=True):
        if (distinct := len(np.unique(column))) <= min(10, rows // 10):
            warn_about_data(
                f"Column {name!r} has only {distinct} different values. A Gaussian mixture will "
                "tend to give each value a narrow component of its own."
            )
    if not diagonal and np.linalg.matrix_rank(scores, tol=1e-7 * np.sqrt(rows)) < size:
        warn_about_data(
            "The columns are linearly dependent, so full covariances are singular but for the "
            "prior, which favours merging clusters. Leave a column out, or pass covariance='diag'."
        )
