"""What a factory says about input that it cannot use as given."""

import inspect
import warnings
from pathlib import Path


class DataError(ValueError):
    """The data, or a prior, cannot make a model. The message names the cause."""


class DataWarning(UserWarning):
    """The model was built, but something in the data deserves a look."""


def warn_about_data(message: str) -> None:
    """Warn from the user's own line, however deep in a factory the cause was found."""
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)
