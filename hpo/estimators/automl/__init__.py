"""Search several model families at once, and combine the best of them."""

from hpo.estimators.automl.estimators import AutoMLClassifier, AutoMLRegressor
from hpo.estimators.automl.families import FAMILY_NAMES

__all__ = ["FAMILY_NAMES", "AutoMLClassifier", "AutoMLRegressor"]
