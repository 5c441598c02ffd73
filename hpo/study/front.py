"""Which trials are best: the order among them, and those that no other beats."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hpo_strategies import State, Trial

SIGNS = {"minimize": 1.0, "maximize": -1.0}


def as_directions(direction: Any, directions: Any) -> tuple[str, ...]:
    if directions is None:
        if direction not in (None, *SIGNS):
            hint = " For several objectives, pass directions=." * (not isinstance(direction, str))
            raise ValueError(
                f"direction must be 'minimize' or 'maximize'; got {direction!r}.{hint}"
            )
        return (direction or "minimize",)
    if direction is not None:
        raise ValueError("Pass direction for one objective or directions for several, not both.")
    is_listed = isinstance(directions, list | tuple) and len(directions) > 0
    if not (is_listed and all(word in tuple(SIGNS) for word in directions)):
        raise ValueError(
            "directions must list 'minimize' or 'maximize' for each objective, as in "
            f"['minimize', 'maximize']; got {directions!r}."
        )
    return tuple(directions)


def ranked(trials: Iterable[Trial], directions: Sequence[str]) -> list[Trial]:
    """The complete trials, best first. If the first can win, it is the best of their `Front`."""
    signs = [SIGNS[word] for word in directions]

    def rank(trial: Trial) -> tuple[Any, ...]:
        losses = [sign * value for sign, value in zip(signs, trial.values, strict=True)]
        return not trial.can_win, losses, trial.number

    return sorted((trial for trial in trials if trial.state == State.COMPLETE), key=rank)


def spread(front: Sequence[Trial], count: int) -> list[Trial]:
    """At most `count` trials, at even steps from one end to the other."""
    places = np.linspace(0, len(front) - 1, min(count, len(front))).round()
    return [front[int(place)] for place in places]


class Front:
    """The trials that can win and that no other matches on every objective, unless it came later.

    With one objective, that is the best trial alone.
    """

    def __init__(self, directions: Sequence[str], trials: Iterable[Trial] = ()) -> None:
        self.signs = np.array([SIGNS[word] for word in directions])
        self.best: Trial | None = None
        self._trials: list[Trial] = []
        # The losses of each trial, then its number.
        self._rows = np.empty((0, len(directions) + 1))
        for trial in trials:
            self.add(trial)

    def __len__(self) -> int:
        return len(self._trials)

    @property
    def trials(self) -> list[Trial]:
        """From the best to the worst on the first objective."""
        return [self._trials[index] for index in np.lexsort(self._rows.T[::-1])]

    def add(self, trial: Trial) -> bool:
        """Return whether the trial joined."""
        # Most trials are worse than the best, which under one objective settles it quickly.
        only = self.best if len(self.signs) == 1 else None
        if not trial.can_win or (only and self.signs[0] * (trial.values[0] - only.values[0]) > 0):
            return False
        known, losses = self._rows[:, :-1], self.signs * trial.values
        is_later_twin = (known == losses).all(axis=1) & (self._rows[:, -1] > trial.number)
        if ((known <= losses).all(axis=1) & ~is_later_twin).any():
            return False
        kept = np.flatnonzero((known < losses).any(axis=1))
        self._trials = [*(self._trials[index] for index in kept), trial]
        self._rows = np.vstack([self._rows[kept], [*losses, trial.number]])
        self.best = self.trials[0]
        return True
