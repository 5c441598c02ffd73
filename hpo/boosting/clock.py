"""The time that one boosting fit has taken, and may take."""

import math
import time
from dataclasses import dataclass

# A probe ends after so many rounds.
TIMED_ROUNDS = 4


class Timed(Exception):
    """A probe has shown the pace of the fit."""


@dataclass
class Clock:
    """After `seconds`, a fit should make do with the rounds that it has."""

    seconds: float = math.inf
    is_probe: bool = False

    def __post_init__(self) -> None:
        self.start = time.monotonic()
        self._first_round = 0.0
        self._pace: float | None = None

    def note_round(self, done: int) -> None:
        spent = time.monotonic() - self.start
        self._first_round = self._first_round or spent
        if done > 1:
            self._pace = (spent - self._first_round) / (done - 1)
        if self.is_probe and done == TIMED_ROUNDS:
            raise Timed

    def seconds_for(self, rounds: int) -> float:
        """What a fit of so many rounds takes at the pace so far."""
        return self._first_round + (self._pace or 0) * (rounds - 1)

    @property
    def setting_up(self) -> float:
        """Seconds before the first round began. 0 until a second has shown what a round takes."""
        return 0.0 if self._pace is None else max(self._first_round - self._pace, 0)

    @property
    def deadline(self) -> float:
        """On a large table, setting up could take all the time and leave a model of one round."""
        least = self._first_round + max(self._first_round, self.seconds) / 2
        return self.start + max(self.seconds, least)
