from diagnostics import *  # noqa: F403
