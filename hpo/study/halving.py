"""Stop a trial whose steps show that it will not end ahead of the best one.

A trial is judged at the first step that it reports at or past each power of 2, its rungs, and no
trial waits for another. The complete trials show how a gap to the best at that step, and the way
that gap was moving, turn into a gap at the end. So trials are stopped early where curves keep
their order, and late where they cross.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpo_strategies import State, Strategy, Trial

Steps = Sequence[tuple[float, float]]

# A trial stops if it is forecast to end so many deviations behind the best. The margin grows with
# each trial: strictness finds a good region fast, and would then miss the late bloomers in it.
FIRST_MARGIN, MARGIN_A_TRIAL, LAST_MARGIN = 1.0, 0.04, 2.0
# In shares of the longest complete trial. Before the first, the margin is wider in proportion. To
# stop after the second saves too little for the loss of a real result.
EARLY, LATEST = 1 / 4, 4 / 5
# Until a trial has shown how many steps there are.
EARLIEST_STEP, LEAST_RIVALS, DOUBLINGS_LEFT = 4, 4, 2
LEADERS = 13

# A gap's size says less of how it will yet change than its latest change does.
SIZE_WEIGHT = 0.3
# The error of a forecast, relative to those two, before any is known; and as how many it counts.
PRIOR_ERROR, PRIOR_TRIALS = 0.5, 2


def should_race(racing: bool | None, strategy: Strategy, objectives: int) -> bool:
    if not isinstance(racing, bool | np.bool_ | None):
        raise ValueError(f"racing must be True, False or None; got {racing!r}.")
    if racing and objectives > 1:
        raise ValueError(
            "racing=True needs a single objective: a trial that lags on one may yet be the best "
            "on another. Leave it out, or put limits on the others instead."
        )
    if racing is None:
        return objectives == 1 and getattr(strategy, "adaptive", True)
    return bool(racing)


def _rung(step: float) -> int | None:
    """None for step 0, which may well come before any training."""
    return math.floor(math.log2(step)) if step > 0 else None


def enters_rung(steps: Steps) -> bool:
    """Whether the last of these steps is the first of its rung. A trial's very first never is."""
    return len(steps) > 1 and _rung(steps[-1][0]) != _rung(steps[-2][0])


def is_landmark(count: int) -> bool:
    """Each of the first 16 steps is, and then eight for each doubling."""
    return count % 2 ** max(count.bit_length() - 4, 0) == 0


@dataclass(frozen=True)
class Curve:
    """A trial's losses on the way, and the one that it ended with."""

    steps: np.ndarray
    losses: np.ndarray
    final: float
    number: int

    @classmethod
    def of(cls, trial: Trial, sign: float) -> "Curve":
        # Thinned, since it goes to a worker with every trial.
        count = len(trial.steps)
        kept = filter(is_landmark, range(1, count))
        steps, values = np.array([trial.steps[n - 1] for n in (*kept, count)]).T
        final = trial.values[0] if trial.values else values[-1]
        return cls(steps, sign * values, sign * float(final), trial.number)

    def at(self, steps: Sequence[float]) -> np.ndarray:
        return np.interp(steps, self.steps, self.losses)


@dataclass(frozen=True)
class Cutoffs:
    """What a trial is judged against. It goes with the trial to its worker.

    Attributes:
        leaders: The best first.
        longest: The last step of the longest complete trial, or 0 if there is none.
        margin: In deviations of the forecast.
    """

    sign: float = 1.0
    leaders: Sequence[Curve] = ()
    longest: float = 0.0
    margin: float = math.inf

    def is_behind(self, steps: Steps) -> bool:
        """Whether the trial should stop after the last of these steps."""
        step, value = steps[-1]
        is_judged = step <= LATEST * self.longest if self.longest else step >= EARLIEST_STEP
        if not (self.leaders and is_judged and enters_rung(steps)):
            return False
        gap, deviation = self._forecast(steps)
        margin = self.margin * max(EARLY * self.longest / step, 1)
        return self.sign * value > self.leaders[0].at([step])[0] and gap > margin * deviation

    def stop(self, trial: Trial) -> Trial:
        """The trial as stopped, with an estimate of its final value for the strategy to learn.

        It is a hopeful one, since the trials that are stopped are those that looked their worst.
        """
        value = trial.steps[-1][1]
        if self.leaders:
            gap, deviation = self._forecast(trial.steps)
            value = self.sign * (self.leaders[0].final + max(0, gap - deviation))
        return replace(trial, state=State.STOPPED, values=(value,))

    def _forecast(self, steps: Steps) -> tuple[float, float]:
        """How far behind the best the trial will end, and the deviation of that."""
        step = steps[-1][0]
        earlier = next((each for each in reversed(steps) if each[0] <= step / 2), steps[0])
        when, values = zip(earlier, steps[-1], strict=True)
        # A row for each leader, and the last for this trial.
        rows = [*(leader.at(when) for leader in self.leaders), self.sign * np.array(values)]
        before, now = np.transpose(rows)
        # A rise counts as a standstill, or a trial that diverges would seem able to end anywhere.
        changes = np.minimum(now - before, 0)
        is_known = self.longest and step
        doublings = math.log2(max(self.longest / step, 1)) if is_known else DOUBLINGS_LEFT
        gaps, trends = now - now[0], math.sqrt(doublings) * (changes - changes[0])
        x = np.column_stack([SIZE_WEIGHT * gaps, trends])
        ends = np.array([leader.final - self.leaders[0].final for leader in self.leaders])
        growth, deviation = _regress(x[1:-1], (ends - gaps[:-1])[1:], x[-1])
        return float(gaps[-1] + growth), deviation


def _regress(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> tuple[float, float]:
    """Bayesian linear regression on two columns: the mean and the deviation at a new row.

    A row's error is in proportion to its length, since curves that are alike so far end alike. So
    units do not matter, and a trial that diverged has no more say than any other.
    """
    lengths, length = np.hypot(*x.T), math.hypot(*new)
    # Curves that happen to be far more alike than the first few still have noise.
    floor = max(0.2 * np.median(lengths[:4]) if len(x) else 0, 1e-6 * length) or 1
    scales, scale = np.hypot(lengths, floor), math.hypot(length, floor)
    x, y, new = x / scales[:, None], y / scales, new / scale
    covariance = np.linalg.inv(np.eye(2) + x.T @ x)
    slopes = covariance @ x.T @ y
    squares = PRIOR_TRIALS * PRIOR_ERROR**2 + ((y - x @ slopes) ** 2).sum() + slopes @ slopes
    variance = squares / (PRIOR_TRIALS + len(y)) * (1 + new @ covariance @ new)
    return scale * float(new @ slopes), scale * math.sqrt(variance)


class Halving:
    """Keeps the curves of the best complete trials. `sign` turns values into losses."""

    def __init__(self, sign: float) -> None:
        self._sign = sign
        self._leaders: list[Curve] = []
        self._longest = 0.0
        self._count = 0

    def observe(self, trial: Trial) -> None:
        # A pace that leads to a failure or an infeasible end is none that others must keep.
        if not trial.steps or not (trial.can_win or trial.state == State.STOPPED):
            return
        self._count += 1
        if trial.can_win:
            curves = [*self._leaders, Curve.of(trial, self._sign)]
            self._leaders = sorted(curves, key=lambda one: (one.final, one.number))[:LEADERS]
            self._longest = max(self._longest, trial.steps[-1][0])

    def cutoffs(self, running: Iterable[Trial] = (), step: float = 0) -> Cutoffs:
        """Until a trial is complete, the middle one of those `running` at `step` sets the pace."""
        margin = min(FIRST_MARGIN + MARGIN_A_TRIAL * self._count, LAST_MARGIN)
        if not self._leaders:
            ahead = (trial for trial in running if trial.steps and trial.steps[-1][0] >= step)
            rivals = [Curve.of(trial, self._sign) for trial in ahead]
            rivals.sort(key=lambda rival: rival.at([step])[0])
            middle = [rivals[len(rivals) // 2]] if len(rivals) >= LEAST_RIVALS else []
            return Cutoffs(self._sign, middle, margin=margin)
        # One more trial must be complete each time that their number doubles. Otherwise a fast
        # starter could keep every slow one from showing that it would win.
        if len(self._leaders) < min((self._count // 2).bit_length(), LEADERS):
            margin = math.inf
        return Cutoffs(self._sign, self._leaders, self._longest, margin)
