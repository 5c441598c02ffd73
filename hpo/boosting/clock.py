"""The time that one boosting fit has taken, and may take."""

import math
import time
from dataclasses import dataclass

# Early rounds are often the slowest, so a fit's end is foreseen only to within this factor.
FORESIGHT = 1.5


class TooSlow(Exception):
    """The fit would not end within its limit."""


@dataclass
class Clock:
    """After `seconds` a fit should make do with the rounds that it has. If it needs all of its
    rounds, it is given up as soon as its pace shows that it will pass the `limit`.
    """

    seconds: float = math.inf
    limit: float = math.inf

    def __post_init__(self) -> None:
        self.start = time.monotonic()
        self._first_round = 0.0
        self._pace: float | None = None

    def note_round(self, done: int, rounds: int) -> None:
        spent = time.monotonic() - self.start
        self._first_round = self._first_round or spent
        since = spent - self._first_round
        if done > 1:
            self._pace = since / (done - 1)
        is_known = self._pace is not None and since > self.limit / 20
        to_come = (self._pace or 0) * (rounds - done) / FORESIGHT if is_known else 0
        if done < rounds and spent + to_come > self.limit:
            raise TooSlow

    @property
    def setting_up(self) -> float:
        """Seconds before the first round began. 0 until a second has shown what a round takes."""
        return 0.0 if self._pace is None else max(self._first_round - self._pace, 0)

    @property
    def deadline(self) -> float:
        """On a large table, setting up could take all the time and leave a model of one round."""
        least = self._first_round + max(self._first_round, self.seconds) / 2
        return self.start + max(self.seconds, least)
