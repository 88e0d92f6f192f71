"""Another name for `bayeszoo.models.datasets`, so that it can be imported from."""

import sys

from bayeszoo.models import datasets

sys.modules[__name__] = datasets
