"""The memory that ships with the package. experiments/memory collects and learns it."""

from hpo_strategies.shipped.inputs import MODELS, Facts
from hpo_strategies.shipped.recall import Shipped

__all__ = ["MODELS", "Facts", "Shipped"]
