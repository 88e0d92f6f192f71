from diagnostics import *  # noqa: F403
from diagnostics.internal import *  # noqa: F403
