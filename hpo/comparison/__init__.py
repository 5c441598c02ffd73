"""Strategies side by side, on the caller's own problem."""

from hpo.comparison.comparison import Comparison
from hpo.comparison.contest import compare

__all__ = ["Comparison", "compare"]
