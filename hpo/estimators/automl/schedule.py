"""Share the time out among the families."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hpo.estimators.automl.entrant import Entrant
from hpo.evaluation.boosting_costs import Cost
from hpo.evaluation.boosting_plan import TRIAL_SHARE
from hpo.evaluation.plan import SAFETY, Pace

# What the leading family is worth without any weight in the ensemble.
LEADER_WORTH = 0.3
# And what any family is worth while a trial or two may have been unlucky.
NEWCOMER_WORTH = 0.2
# Configurations of a family differ in cost by about this much.
COST_SPREAD = 2


@dataclass(frozen=True)
class Turn:
    """A family may start a trial. With a `fidelity` below 1, that trial is a probe."""

    entrant: Entrant
    fidelity: float = 1.0


class Schedule:
    """Each family gets a first trial if it can afford one. After that, a family's share follows
    what it adds to the ensemble and what tuning can gain it, and fades while it makes no progress.

    Without a time budget, a trial counts as its family's usual cost, so timings play no part.
    """

    def __init__(self, entrants: Sequence[Entrant], pace: Pace) -> None:
        self._entrants, self._pace = entrants, pace
        #: Why a family has had no first trial.
        self.passed_over: dict[str, str] = {}

    def turns(self, weights: Mapping[str, float], left: float) -> Iterator[Turn]:
        """In order of preference. `left` is the seconds that the search may still take."""
        able = [e for e in self._entrants if not (e.exhausted or e.is_hopeless)]
        for entrant in able:
            if not (entrant.has_run or entrant.running) and (turn := self._opening(entrant, left)):
                yield turn
        shares = self._shares([entrant for entrant in able if entrant.has_run], weights)
        for entrant in sorted(shares, key=lambda entrant: self._load(entrant) / shares[entrant]):
            if not self._pace.timed:
                yield Turn(entrant)
            elif (needed := self._clock_seconds(entrant)) < left or entrant.interruptible:
                self._allot(entrant, shares, left, needed)
                yield Turn(entrant)
        if not any(entrant.plan.best or entrant.running for entrant in self._entrants):
            # There must be a result, whatever it costs.
            for entrant in sorted(able, key=lambda e: (not e.interruptible, e.family.cost)):
                entrant.allot(max(left, 1.0), self._pace.workers)
                yield Turn(entrant)

    def _opening(self, entrant: Entrant, left: float) -> Turn | None:
        budget = self._pace.budget.time_budget
        if budget is None:
            return Turn(entrant)
        work = min(entrant.family.appetite * budget, left / 2) * self._pace.workers
        if not entrant.interruptible and (fidelity := entrant.next_probe(work)):
            return Turn(entrant, fidelity)
        expected = entrant.trial_seconds() or self._guess(entrant)
        if expected > work or COST_SPREAD * self._on_clock(expected) > left:
            self.passed_over[entrant.family.name] = (
                f"A trial would take about {expected:.2g} s, too much of the time budget."
            )
            return None
        # A booster's plan gives its first trial this share of the budget that it sees.
        seconds = min(min(entrant.family.appetite, TRIAL_SHARE) * budget, left / 2) / TRIAL_SHARE
        entrant.allot(seconds, self._pace.workers)
        return Turn(entrant)

    def _guess(self, entrant: Entrant) -> float:
        """A booster's cost, from that of the first one."""
        timed = [e for e in self._entrants if e.interruptible and e.has_run]
        if not (entrant.interruptible and timed):
            return 0.0
        first = next(trial for trial in timed[0].ended if trial.error is None)
        # A first trial that ran out of time shows only a part of its cost.
        seconds = first.cost * (2 if Cost.of(first).was_cut else 1)
        return seconds * entrant.family.cost / timed[0].family.cost

    def _shares(
        self, entrants: list[Entrant], weights: Mapping[str, float]
    ) -> dict[Entrant, float]:
        ranked = sorted(entrants, key=_best_score, reverse=True)
        worth = {}
        for rank, entrant in enumerate(ranked, 1):
            family = entrant.family
            staleness = entrant.since_best / entrant.patience
            standing = weights.get(family.name, 0.0) + LEADER_WORTH / rank**1.5
            standing += NEWCOMER_WORTH / len(entrant.ended) / rank**0.5
            worth[entrant] = family.room * standing / (1 + staleness**2)
        total = sum(worth.values())
        return {entrant: value / total for entrant, value in worth.items()}

    def _load(self, entrant: Entrant) -> float:
        """What it will have used after one more trial."""
        coming = len(entrant.running) + 1
        if not self._pace.timed:
            return entrant.family.cost * (len(entrant.ended) + coming)
        return entrant.seconds + coming * (entrant.trial_seconds() or 0) / 2

    def _on_clock(self, work: float) -> float:
        """From the work of a trial to the seconds until it and its refit have ended."""
        pace = self._pace
        return SAFETY * work / pace.folds * (pace.fits_in_a_row + pace.refit)

    def _clock_seconds(self, entrant: Entrant) -> float:
        return self._on_clock(entrant.trial_seconds() or 0)

    def _allot(
        self, entrant: Entrant, shares: dict[Entrant, float], left: float, needed: float
    ) -> None:
        workers = self._pace.workers
        total = left * workers + sum(e.seconds for e in shares)
        owed = {e: max(share * total - e.seconds, 0) for e, share in shares.items()}
        part = workers * owed[entrant] / (sum(owed.values()) or 1)
        # With more than one worker's worth, it has some of them for all of the time.
        seconds = max(left * min(part, 1), min(COST_SPREAD * needed, left))
        entrant.allot(seconds, max(round(part), 1))


def _best_score(entrant: Entrant) -> float:
    return -float("inf") if entrant.plan.best is None else entrant.plan.best.values[0]
