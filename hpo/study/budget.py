"""When a search stops."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from hpo.study.front import Front
from hpo.study.values import is_number, listed
from hpo_strategies import State, Trial

DEFAULT_TRIALS = 50
# With only `patience` or `target`, which may never be met, something else must end the search.
FALLBACK_TRIALS = 1000
# Fewer would end too many searches in which only a part of the space fails.
HOPELESS_FAILURES = 20


@dataclass
class Budget:
    """The limits of one call. Its clock starts when it is made."""

    n_trials: int | None = None
    time_budget: float | None = None
    trial_timeout: float | None = None
    patience: int | None = None
    target: float | Sequence[float] | None = None
    started: float = field(default_factory=time.monotonic, init=False)

    def __post_init__(self) -> None:
        for name in ("n_trials", "patience"):
            _check_positive(name, getattr(self, name), Integral, "a whole number of trials")
        for name in ("time_budget", "trial_timeout"):
            _check_positive(name, getattr(self, name), Real, "a number of seconds")
        if not all(is_number(each) and not math.isnan(each) for each in self.targets):
            raise ValueError(
                f"target must be a number for each objective, or None; got {self.target!r}."
            )

    @property
    def targets(self) -> Sequence[Any]:
        """One for each objective, or none."""
        return () if self.target is None else listed(self.target)

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def seconds_left(self) -> float:
        return math.inf if self.time_budget is None else self.time_budget - self.elapsed()

    def trial_limit(self, runs_whole: bool) -> float:
        if self.n_trials is not None:
            return self.n_trials
        if runs_whole or self.time_budget is not None:
            return math.inf
        return DEFAULT_TRIALS if self.patience is None and self.target is None else FALLBACK_TRIALS

    @property
    def is_overrun(self) -> bool:
        return -self.seconds_left() > max(0.1 * (self.time_budget or 0), 0.2)

    def warn_of_overrun(self) -> None:
        if self.is_overrun:
            warnings.warn(
                f"The search took {self.elapsed():.1f} s, over its time_budget of "
                f"{self.time_budget:g} s. One trial and the refit always finish, and so does the "
                "estimator as given, unless a trial has beaten it. Raise time_budget or use fewer "
                "folds. If a trial in this process ran late, pass isolate=True.",
                stacklevel=3,
            )


def _check_positive(name: str, value: Any, kind: Any, meaning: str) -> None:
    is_right_kind = isinstance(value, kind) and not isinstance(value, bool)
    if value is not None and not (is_right_kind and value > 0):
        raise ValueError(f"{name} must be {meaning} above zero, or None; got {value!r}.")


class Standing:
    """Follows the results in order, and says when they call for a stop."""

    def __init__(self, budget: Budget, directions: Sequence[str]) -> None:
        if budget.target is not None and len(budget.targets) != len(directions):
            raise ValueError(
                f"target needs a number for each of the study's {len(directions)} objectives, in "
                f"a list if there are several; got {budget.target!r}."
            )
        self._budget, self._front = budget, Front(directions)
        self._since_gain = 0
        self._met_target = False

    def observe(self, trial: Trial) -> None:
        self._since_gain += 1
        if self._front.add(trial):
            self._since_gain = 0
            if targets := self._budget.targets:
                gaps = self._front.signs * np.subtract(trial.values, targets)
                self._met_target |= bool((gaps <= 0).all())

    def reason(self) -> str | None:
        patience = self._budget.patience
        if self._met_target:
            return "target"
        if patience is not None and len(self._front) and self._since_gain >= patience:
            return "patience"
        return None


def is_hopeless(ended: list[Trial], budget: Budget) -> bool:
    """Whether so many trials failed, with no success, that waiting for one is pointless."""
    slow = budget.time_budget is not None and budget.elapsed() > budget.time_budget / 4
    enough = HOPELESS_FAILURES // 4 if slow else HOPELESS_FAILURES
    return len(ended) >= enough and all(trial.state == State.FAILED for trial in ended)
