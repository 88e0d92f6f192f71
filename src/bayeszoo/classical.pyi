from inference.classical import *  # noqa: F403
