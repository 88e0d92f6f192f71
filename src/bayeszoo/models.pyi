from models import *  # noqa: F403
from models.internal import *  # noqa: F403
