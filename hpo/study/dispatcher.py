"""Decide which trials start next, and when none should."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable

from hpo.study.budget import Budget, Standing
from hpo.study.evaluator import Evaluator
from hpo.study.overdue import Watchdog
from hpo.study.proposer import Proposer
from hpo_strategies import Grid, Trial
from hpo_strategies.strategy import check_requirements

# How far a strategy that ignores results is asked ahead, to find trials that can share a fit.
ASK_AHEAD = 1024
# Up to here each result matters so much that the window stays narrow.
EARLY_TRIALS = 100


def window(number: int, workers: int, uneven: bool) -> int:
    """How far back the last trial lies that this one waits for.

    It is wider than the workers, so that one slow trial does not idle the rest at once. Times may
    play no part in it, since they differ from run to run. It grows to what keeps most workers busy
    where one trial in a hundred takes ten times the median, but slowly: a search gets only as far
    as the results that it has seen, so hiding a quarter of them costs up to a third more trials.
    """
    least = workers + (2 * (workers - 1) if uneven else workers // 2)
    grown = min(least + (number - EARLY_TRIALS) // 4, int(1.5 * workers**1.5))
    return max(least, grown)


class Dispatcher:
    """With a seed and no time budget, trial k starts after trial k - window has ended and sees no
    later result, so that the order in which workers finish cannot change the search.
    """

    def __init__(
        self,
        proposer: Proposer,
        evaluator: Evaluator,
        budget: Budget,
        workers: int,
        watchdog: Watchdog,
    ) -> None:
        self._proposer, self._evaluator, self._budget = proposer, evaluator, budget
        self._ledger, self._watchdog = proposer.ledger, watchdog
        self._standing = Standing(budget, self._ledger.history.directions)
        self._observed = self._replayed = 0
        self._groups: dict[int, list[int]] = {}
        self.runs_whole = isinstance(proposer.strategy, Grid)
        self.limit = budget.trial_limit(self.runs_whole)
        self.reason: str | None = None
        if self.limit > self._ledger.finished:
            check_requirements(proposer.strategy, self._ledger.history, self.limit)

        adaptive = getattr(proposer.strategy, "adaptive", True) or evaluator.adaptive
        watches = budget.patience is not None or budget.target is not None
        # The first release did not note whether a study's seed was the user's.
        is_seeded = self._ledger.store.header.get("seeded", True)
        self._is_ordered = is_seeded and budget.time_budget is None and (adaptive or watches)
        self._workers = workers
        self._asks_ahead = evaluator.shares_work and not adaptive and not budget.trial_timeout

    def _last_seen_by(self, number: int) -> int:
        return number - window(number, self._workers, self._evaluator.uneven)

    def room(self, oldest_open: float, most: int) -> int:
        """How many more trials could start now if there were workers for them, up to `most`."""
        ledger = self._ledger
        limit = self.limit if ledger.history.noisy else min(self.limit, ledger.space.size)
        count = 0 if self.reason else int(max(min(limit - ledger.begun, most), 0))
        if not self._is_ordered:
            return count
        numbers = range(ledger.begun, ledger.begun + count)
        return bisect_left(numbers, oldest_open, key=self._last_seen_by)

    def next_trials(self, oldest_open: float) -> list[Trial]:
        """Claim the trials of one job. If there are none, `reason` says why, or None to wait."""
        with self._ledger.lock:
            return self._next_trials(oldest_open)

    def _next_trials(self, oldest_open: float) -> list[Trial]:
        ledger, self.reason = self._ledger, None
        ledger.sync()
        ledger.recover()
        if ledger.begun >= self.limit:
            self.reason = "n_trials"
            return []
        number = min(self._ready(), default=len(ledger.trials))
        if oldest_open < math.inf and ledger.needs_solitude(number):
            return []
        if not self._catch_up(number, oldest_open):
            return []
        self.reason = self._standing.reason()
        if self.reason:
            return []
        if self._asks_ahead and number not in self._groups:
            self._ask_ahead()
        while (ready := self._ready()) and ledger.begun < self.limit:
            first = min(ready)
            if trials := self._proposer.claim(self._groups.pop(first, [first]), self.limit):
                return trials
        return self._create(start=True) or self._last_resort(is_alone=oldest_open == math.inf)

    def _catch_up(self, number: int, oldest_open: float) -> bool:
        """Show the results that this trial may see. False if it has to wait for one of them."""
        if not self._is_ordered:
            self.observe()
            return True
        # Results can widen the window, so a resumed study takes them in as it did the first time.
        for each in range(min(self._replayed, number), number + 1):
            if oldest_open <= self._last_seen_by(each):
                return False
            self.observe(self._last_seen_by(each))
            self._replayed = each
        return True

    def _ready(self) -> list[int]:
        """The waiting trials, less those that may hang."""
        trials = self._ledger.trials
        return [n for n in self._ledger.waiting if not self._watchdog.sets_aside(trials[n])]

    def _last_resort(self, is_alone: bool) -> list[Trial]:
        """A trial that may hang runs once the space is used up, or for want of any result."""
        ledger = self._ledger
        is_needed = self.reason == "exhausted" or (is_alone and not ledger.has_result)
        if not (is_needed and ledger.waiting):
            return []
        # The one that has had the least time, so that a hung one cannot keep the others out.
        first = min(ledger.waiting, key=lambda number: ledger.trials[number].cost)
        if not is_alone and ledger.needs_solitude(first):
            return []
        return self._proposer.claim([first], self.limit)

    def observe(self, up_to: float = math.inf) -> None:
        ledger = self._ledger
        with ledger.lock:
            ledger.reveal(up_to)
        for trial in ledger.revealed[self._observed :]:
            self._standing.observe(trial)
            self._evaluator.observe(trial)
        self._observed = len(ledger.revealed)

    def _create(self, start: bool) -> list[Trial]:
        ledger, seconds = self._ledger, self._budget.time_budget
        ledger.history.spent = None if seconds is None else min(self._budget.elapsed() / seconds, 1)
        request = self._evaluator.plan(ledger.history)
        if request is None:
            self.reason = self._evaluator.stop_reason()
            return []
        trial = self._proposer.create(request, start, self.limit)
        if trial is None and start:
            self.reason = "n_trials" if ledger.begun >= self.limit else "exhausted"
        return [] if trial is None else [trial]

    def _ask_ahead(self) -> None:
        """Trials left waiting by an earlier run are grouped too, unless they may crash."""
        ledger = self._ledger
        room = min(self.limit - ledger.begun, ASK_AHEAD) - len(self._ready())
        for _ in range(int(room)):
            if not self._create(start=False):
                break
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for number in sorted(self._ready()):
            is_suspect = number in ledger.crashes
            key = number if is_suspect else self._evaluator.group(ledger.trials[number])
            groups[key].append(number)
        self._groups = {numbers[0]: numbers for numbers in groups.values()}
