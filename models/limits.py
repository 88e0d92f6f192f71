"""Refusing at once what would exhaust memory later."""

import os

_DEFAULT_GB = 8.0


def require_room(values: float, what: str, alternative: str) -> None:
    """Raise if `what`, which holds so many numbers, is above the limit."""
    limit = float(os.environ.get("BAYESZOO_MEMORY_GB", _DEFAULT_GB))
    if (needed := 8e-9 * values) > limit:
        raise MemoryError(
            f"{what} would take {needed:,.1f} GB, above the limit of {limit:g} GB. {alternative} "
            "The environment variable BAYESZOO_MEMORY_GB sets the limit."
        )
