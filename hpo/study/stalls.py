"""How long a time budget waits for its first result from worker processes."""

import logging
import time

from hpo.workers import Pool

LEAST_STALL_SECONDS = 2.0
LEAST_LAST_STALL_SECONDS = 30.0
# To give up loses the one result that is promised, so fits that compute get far longer.
MOST_COMPUTING_SECONDS = 3600.0
# A process that only waits uses less of a core than this.
COMPUTING_SHARE = 0.02
HOPELESS_STALLS = 3


class Stalls:
    """A slow fit cannot be told from a hung one, so each silence of the workers may last three
    times as long as the one before. The last is renewed while they keep a core busy.
    """

    def __init__(self, time_budget: float) -> None:
        self.count = 0
        self._allowance = max(time_budget / 2, LEAST_STALL_SECONDS)
        self._cpu_seconds: dict[str, float] = {}
        self.restart()

    @property
    def at_last(self) -> bool:
        return self.count == HOPELESS_STALLS - 1

    @property
    def are_hopeless(self) -> bool:
        return self.count == HOPELESS_STALLS

    def restart(self) -> None:
        self._since = self._renewed = time.monotonic()

    def seconds_left(self) -> float:
        return self._renewed + self._allowance - time.monotonic()

    def read_meter(self, pool: Pool) -> float:
        """The CPU seconds that the workers have used since the last reading."""
        before, self._cpu_seconds = self._cpu_seconds, pool.cpu_seconds()
        return sum(now - before.get(name, 0) for name, now in self._cpu_seconds.items())

    def note(self, pool: Pool) -> TimeoutError | None:
        """Count a stall, and return the error for the fits that are given up; or renew it."""
        silence = time.monotonic() - self._since
        is_computing = self.read_meter(pool) > COMPUTING_SHARE * self._allowance
        if self.at_last and is_computing and silence < MOST_COMPUTING_SECONDS:
            self._renew(silence)
            return None
        self.count, self._allowance = self.count + 1, 3 * self._allowance
        if self.at_last:
            self._allowance = max(self._allowance, LEAST_LAST_STALL_SECONDS)
        self.restart()
        return TimeoutError(
            f"No fit had ended for {silence:.0f} s, and time_budget still had no result, so this "
            "one was taken for hung. If fits take longer, say so with trial_timeout."
        )

    def _renew(self, silence: float) -> None:
        if self._renewed == self._since:
            logging.getLogger("hpo").warning(
                "No fit has ended for %.0f s, but the workers are computing, so the search waits "
                "past its time_budget for one result. trial_timeout would limit that.",
                silence,
            )
        self._renewed = time.monotonic()
