"""Another name for `bayeszoo.inference.classical`, so that it can be imported from."""

import sys

from bayeszoo.inference import classical

sys.modules[__name__] = classical
