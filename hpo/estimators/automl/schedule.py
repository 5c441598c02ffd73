"""Share the time out among the families."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hpo.estimators.automl.entrant import Entrant
from hpo.evaluation.boosting_costs import Cost, usual_fit_seconds
from hpo.evaluation.boosting_level import audition_fidelity
from hpo.evaluation.boosting_plan import TRIAL_SHARE, BoostingPlan
from hpo.evaluation.plan import SAFETY, Pace

# What the leading family is worth without any weight in the ensemble.
LEADER_WORTH = 0.3
# And what any family is worth while a trial or two may have been unlucky.
NEWCOMER_WORTH = 0.2
# Configurations of a family differ in cost by about this much.
COST_SPREAD = 2
# One booster has the time to itself if a single good fit needs more than this share of it.
HUNGRY = 0.4
# Until it has been timed, such a fit is taken to be as long as this many untuned ones.
GOOD_FIT = 4
# A hungry booster leaves this share to the families of other kinds, whose first trials get less.
CRUMBS, LEAN_APPETITE = 0.15, 0.5


@dataclass(frozen=True)
class Turn:
    """A family may start a trial. With a `fidelity` below 1, that trial is a probe."""

    entrant: Entrant
    fidelity: float = 1.0


class Schedule:
    """Each family gets a first trial if it can afford one. After that, a family's share follows
    what it adds to the ensemble and what tuning can gain it, and fades while it makes no progress.

    Several starved boosters are worse than one that is fed. So where one good fit takes much of
    the time, the first booster gets nearly all of it. On many rows, auditions set the order.

    Without a time budget, a trial counts as its family's usual cost, so timings play no part.
    """

    def __init__(self, entrants: Sequence[Entrant], pace: Pace) -> None:
        self._entrants, self._pace = entrants, pace
        #: Why a family has had no first trial.
        self.passed_over: dict[str, str] = {}

    def turns(self, weights: Mapping[str, float], left: float) -> Iterator[Turn]:
        """In order of preference. `left` is the seconds that the search may still take."""
        able = [e for e in self._entrants if not (e.exhausted or e.is_hopeless)]
        boosters = [e for e in able if isinstance(e.plan, BoostingPlan)]
        if fidelity := self._audition_fidelity(boosters):
            if waiting := [e for e in boosters if e.audition is None]:
                yield from (Turn(e, fidelity) for e in waiting if not e.running)
                return
            boosters.sort(key=_audition_score, reverse=True)
            able = [*boosters, *(entrant for entrant in able if entrant not in boosters)]
        if boosters and self._is_hungry(boosters[0]):
            yield from self._turns_when_hungry(boosters, able, weights, left)
            return
        yield from self._openings(able, left, 1.0)
        yield from self._later_turns(able, weights, left)
        if not any(entrant.plan.best or entrant.running for entrant in self._entrants):
            # There must be a result, whatever it costs.
            for entrant in sorted(able, key=lambda e: (not e.interruptible, e.family.cost)):
                entrant.allot(max(left, 1.0), self._pace.workers)
                yield Turn(entrant)

    def _turns_when_hungry(
        self,
        boosters: list[Entrant],
        able: list[Entrant],
        weights: Mapping[str, float],
        left: float,
    ) -> Iterator[Turn]:
        """The first booster takes what it wants. Its own plan leaves the time for its refit."""
        first, *rest = boosters
        reason = f"There was time to fit only one booster well: {first.family.name}."
        self.passed_over |= {entrant.family.name: reason for entrant in rest}
        others = [entrant for entrant in able if entrant not in boosters]
        budget, workers = self._pace.budget, self._pace.workers
        crumbs = CRUMBS * (budget.time_budget or 0) - sum(e.seconds for e in others) / workers
        if crumbs > 0:
            yield from self._openings(others, left, LEAN_APPETITE)
        kept = max(crumbs, 0) * any(entrant.has_run for entrant in others)
        first.allot(budget.seconds_left() - kept, workers)
        yield Turn(first)
        yield from self._openings(others, left, LEAN_APPETITE)
        yield from self._later_turns(others, weights, left)

    def _openings(self, able: list[Entrant], left: float, leanness: float) -> Iterator[Turn]:
        for entrant in able:
            is_new = not (entrant.has_run or entrant.running)
            if is_new and (turn := self._opening(entrant, left, leanness)):
                yield turn

    def _later_turns(
        self, able: list[Entrant], weights: Mapping[str, float], left: float
    ) -> Iterator[Turn]:
        # Without a time budget, a first result stays hidden until later trials have begun.
        begun = [e for e in able if e.has_run or (e.running and not self._pace.timed)]
        shares = self._shares(begun, weights)
        for entrant in sorted(shares, key=lambda entrant: self._load(entrant) / shares[entrant]):
            if not self._pace.timed:
                yield Turn(entrant)
            elif (needed := self._clock_seconds(entrant)) < left or entrant.interruptible:
                self._allot(entrant, shares, left, needed)
                yield Turn(entrant)

    def _audition_fidelity(self, boosters: list[Entrant]) -> float | None:
        """None unless time looks scarce. Auditions cannot win, so they must not use up n_trials."""
        budget = self._pace.budget
        if len(boosters) < 2 or budget.time_budget is None or budget.n_trials is not None:
            return None
        if any(entrant.has_run and entrant.audition is None for entrant in boosters):
            return None
        data = boosters[0].plan.problem.data
        fidelity = audition_fidelity(len(data.splits[0][0]))
        is_scarce = fidelity and GOOD_FIT * usual_fit_seconds(data) > self._hunger_seconds()
        return fidelity if is_scarce else None

    def _is_hungry(self, booster: Entrant) -> bool:
        assert isinstance(booster.plan, BoostingPlan)
        return self._pace.timed and booster.plan.pilot_seconds() > self._hunger_seconds()

    def _hunger_seconds(self) -> float:
        """For one fit. Workers that its folds would leave idle can run other boosters."""
        pace = self._pace
        side_by_side = max(pace.workers / pace.folds, 1)
        return pace.seconds_a_fold(HUNGRY * (pace.budget.time_budget or 0)) * side_by_side

    def _opening(self, entrant: Entrant, left: float, leanness: float) -> Turn | None:
        budget = self._pace.budget.time_budget
        if budget is None:
            return Turn(entrant)
        appetite = entrant.family.appetite * leanness
        work = min(appetite * budget, left / 2) * self._pace.workers
        if not entrant.interruptible and (fidelity := entrant.next_probe(work)):
            return Turn(entrant, fidelity)
        expected = entrant.trial_seconds() or self._guess(entrant)
        if expected > work or COST_SPREAD * self._on_clock(expected) > left:
            self.passed_over[entrant.family.name] = (
                f"A trial would take about {expected:.2g} s, too much of the time budget."
            )
            return None
        # A booster's plan gives its first trial this share of the budget that it sees.
        seconds = min(min(appetite, TRIAL_SHARE) * budget, left / 2) / TRIAL_SHARE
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
            standing += NEWCOMER_WORTH / max(len(entrant.ended), 1) / rank**0.5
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


def _audition_score(entrant: Entrant) -> float:
    score = None if entrant.audition is None else entrant.audition.value
    return -float("inf") if score is None else score


def _best_score(entrant: Entrant) -> float:
    return -float("inf") if entrant.plan.best is None else entrant.plan.best.values[0]
