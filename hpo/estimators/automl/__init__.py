"""Search several model families at once, and combine the best of them."""

import sys

from hpo.estimators.automl.estimators import AutoMLClassifier, AutoMLRegressor
from hpo.models import matrix, prepared
from hpo.models.families import FAMILY_NAMES

__all__ = ["FAMILY_NAMES", "AutoMLClassifier", "AutoMLRegressor"]

# Models saved in format 1 name their classes by these modules.
sys.modules |= {f"{__name__}.matrix": matrix, f"{__name__}.prepared": prepared}
