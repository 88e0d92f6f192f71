from inference import *  # noqa: F403
from inference.internal import *  # noqa: F403
