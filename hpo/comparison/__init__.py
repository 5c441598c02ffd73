"""Strategies side by side, on the caller's own problem."""

from hpo.comparison.comparing import compare
from hpo.comparison.comparison import Comparison

__all__ = ["Comparison", "compare"]
