"""What the iterative estimators share."""

import warnings
from typing import Any

import numpy as np

from bayeszoo.models import Array, DataError, Table, whole_number

from ..errors import SamplingWarning


def warn_unless(has_converged: bool, what: str) -> None:
    if not has_converged:
        message = f"{what} stopped before it converged. Raise max_iterations."
        warnings.warn(message, SamplingWarning, stacklevel=3)


def cluster_count(k: Any, table: Table) -> int:
    count, distinct = whole_number(k, "k"), len(np.unique(table.X, axis=0))
    if count > distinct:
        raise DataError(f"k is {count}, but there are only {distinct} distinct row(s).")
    return count


def given_centres(init: Any, count: int, table: Table) -> Array:
    centres = table.coding.read(init)[0]
    if len(centres) != count:
        raise DataError(f"init has {len(centres)} rows, but k is {count}.")
    return centres
