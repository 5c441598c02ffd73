"""One adapter for each boosting library, and the choice of the round count."""

import sys

from hpo.data import encoder

# Models saved in format 1 name their classes by this module.
sys.modules[f"{__name__}.columns"] = encoder
