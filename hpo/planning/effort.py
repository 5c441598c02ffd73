"""The setting of a model that buys a better score with time."""

from dataclasses import dataclass, replace
from typing import Any

from hpo_strategies import Trial


@dataclass(frozen=True)
class Effort:
    """A fit's time is in proportion to the effort: the trees of a forest, or the inverse of a
    booster's learning rate. The order of configurations changes little with it.

    Attributes:
        name: The parameter, or None if the user has fixed it.
        first: For the first trial under a time budget.
        most_exploring: For exploring trials, when time is ample.
        least, most: For a trial that confirms a leader.
        counted: Without a time budget, for an exploring and for a confirming trial.
        period: Under a count of trials, one in so many confirms the leader.
    """

    name: str | None
    is_inverse: bool
    first: float
    most_exploring: float
    least: float
    most: float
    counted: tuple[float, float]
    period: int

    def setting(self, effort: float) -> dict[str, Any]:
        if self.name is None:
            return {}
        return {self.name: float(f"{1 / effort:.3g}") if self.is_inverse else int(effort)}

    def of(self, trial: Trial) -> float:
        value = trial.settings.get(self.name or "")
        if value is None:
            return self.first
        return float(1 / value if self.is_inverse else value)

    def fixed(self) -> "Effort":
        """All that is then left to confirm is a trial that the clock cut short."""
        same = dict.fromkeys(("most_exploring", "least", "most"), self.first)
        return replace(self, name=None, counted=(self.first, self.first), **same)  # type: ignore[arg-type]


def learning_rate(name: str) -> Effort:
    """Rates of 0.2 to 0.05 explore, and rates of 0.35 to 0.01 confirm."""
    return Effort(name, True, 5, 20, 1 / 0.35, 100, (1 / 0.12, 1 / 0.03), period=10)


def forest_size(name: str, most: int) -> Effort:
    """`most` trees fit in memory."""
    return Effort(name, False, 40, 40, 40, max(most, 40), (40, max(min(most, 200), 40)), period=3)
