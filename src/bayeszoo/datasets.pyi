from models.datasets import *  # noqa: F403
