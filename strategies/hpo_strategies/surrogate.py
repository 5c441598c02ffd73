"""The default strategy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np
from numpy.random import Generator

from hpo_spaces import Space, Vector
from hpo_strategies.candidates import FROM_AFAR, Merits, around, climb
from hpo_strategies.history import History, Mask
from hpo_strategies.memory import Memory
from hpo_strategies.model import Model, one_thread
from hpo_strategies.prior import Cover, expected_cost
from hpo_strategies.simple import Random, check_count, first_useful
from hpo_strategies.tradeoffs import TradeOff

# Candidates from the prior, around the best trials, and around the best of those candidates.
N_RANDOM, N_LOCAL, N_REFINED = 150, 200, 100
# The trials before the model is used: with no memory, and with one that knows every parameter.
COLD_TRIALS, WARM_TRIALS = 8, 3
# A gain counts from this share of the loss's standard error.
LEAST_GAIN = 0.1
# Candidates that are so many deviations short of such a gain are all alike.
HOPELESS = -1.0
# Beside the log of its gap, what a first trial's log prior and log cost count for.
FIRST_WEIGHT = 0.1


@dataclass(frozen=True)
class Surrogate:
    """Take the candidate with the best optimistic prediction from a model of the results so far.

    This is the default, `strategy="surrogate"`. The model is a Gaussian process. Its mean and a
    part of its kernel come from XGBoost models of earlier searches: those that ship with hpo, for
    the boosters and scikit-learn's usual estimators, and the studies in `warm_start`. It drops
    them where the results disagree, and after 30 trials. With no memory it starts with the middle
    of the space and a Latin hypercube. It follows priors, constraints and several objectives, and
    under a time budget it prefers cheap trials at first.

    Args:
        n_initial: How many trials, enqueued ones included, come before the model is used. By
            default 8, or as few as 3 with a memory.
        exploration: How many deviations below its predicted loss a candidate is judged at.
            Zero trusts the model; more sends trials to where it is unsure.
        memory: Whether to use the memory that ships with hpo. `warm_start` counts either way.

    Example:
        >>> import hpo
        >>> strategy = hpo.Surrogate(n_initial=4, exploration=1.0)
        >>> space = {"x": hpo.Float(-1, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] ** 2, space, strategy=strategy, n_trials=12)
        >>> len(study.trials)
        12
    """

    n_initial: int | None = None
    exploration: float = 1.5
    memory: bool = True

    def __post_init__(self) -> None:
        if self.n_initial is not None:
            check_count("n_initial", self.n_initial)
        if not (isinstance(self.exploration, Real) and 0 <= self.exploration < math.inf):
            raise ValueError(f"exploration must be zero or more, but got {self.exploration!r}.")
        if not isinstance(self.memory, bool | np.bool_):
            raise ValueError(
                f"memory must be True or False, but got {self.memory!r:.80}. Pass your own earlier "
                "studies to the search, as warm_start."
            )

    def memories(self, history: History) -> list[Memory]:
        """Those of the history that it reads. They know only one objective."""
        usable = history.memories if len(history.directions) == 1 else ()
        return [memory for memory in usable if self.memory or not memory.is_shipped]

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        memories, has_results = self.memories(history), history.scored.sum() >= 2
        # While many workers await their first results, the memories are all there is to go by.
        count = self._first_trials(_unknown(space, memories) if has_results else None)
        is_first = len(history.vectors) < count
        if is_first and not memories:
            return first_useful(self._initial(space, history, rng), history, rng)
        if not (space.width and (is_first or has_results)):
            return Random().propose(space, history, rng)
        with one_thread():
            ranked = (self._recalled if is_first else self._ranked)(space, history, rng)
        return first_useful(ranked, history, rng)

    def _first_trials(self, unknown: Mask | None = None) -> int:
        """Fewer, the fewer of the parameters are `unknown` to the memories."""
        share = 1 if unknown is None or unknown.all() else unknown.mean()
        return self.n_initial or WARM_TRIALS + int(share * (COLD_TRIALS - WARM_TRIALS))

    def _design(self, space: Space, history: History) -> Vector:
        """This trial's point of the unit cube: the middle, then a Latin hypercube."""
        points = latin_hypercube(self._first_trials(), space.width, history.seed)
        points[0] = 0.5
        return points[[len(history.vectors)]]

    def _initial(self, space: Space, history: History, rng: Generator) -> Vector:
        """One row, or none if it is forbidden."""
        return space.from_unit(self._design(space, history), rng)

    def _recalled(self, space: Space, history: History, rng: Generator) -> Vector:
        """First what adds most to the past tasks that the trials so far would serve worst.

        Parameters that no memory knows follow the design of a cold search.
        """
        memories = self.memories(history)
        cover, unknown = Cover(memories, history.vectors), _unknown(space, memories)

        def merits(candidates: Vector) -> Vector:
            found = FIRST_WEIGHT * _log_prior(history, candidates) - cover.gaps(candidates)
            if history.spent is not None:
                found -= FIRST_WEIGHT * expected_cost(memories, candidates)
            return found

        points = rng.random((N_RANDOM, space.width))
        points[:, unknown] = self._design(space, history)[:, unknown]
        return climb(space, space.from_unit(points, rng), merits, FROM_AFAR, rng, ~unknown)

    def _ranked(self, space: Space, history: History, rng: Generator) -> Vector:
        is_early = len(history.vectors) < self._first_trials()
        if is_early:
            # Trials that a memory chose cannot show whether others would have been better.
            middle = space.from_unit(np.full((1, space.width), 0.5), rng)
            if history.first_unseen(middle) is not None:
                return middle
        model, leaders, gains = self._aim(history, rng)
        if is_early and not model.remembers:
            return self._initial(space, history, rng)
        local = around(space, leaders, N_LOCAL, (0.05, 0.3), rng)
        candidates = np.vstack([local, space.sample(N_RANDOM, rng)])
        merits = partial(_merits, model, gains, history)
        return climb(space, candidates, merits, [(N_REFINED, (0.02, 0.2))], rng)

    def _aim(self, history: History, rng: Generator) -> tuple[Model, Vector, Merits]:
        """A model, the vectors to look around, and the log of each candidate's hoped-for gain."""
        if len(history.directions) > 1 or history.violations.any():
            trade_off = TradeOff(history, rng)
            return trade_off.model, trade_off.leaders, trade_off.log_gains
        model = Model(history, memories=self.memories(history))
        return model, model.leaders, partial(self._log_gains, model)

    def _log_gains(self, model: Model, candidates: Vector) -> Vector:
        mean, deviation = model.predict(candidates)
        # Near copies of the best trial promise only gains that the folds could not tell from none.
        gain = (model.best - LEAST_GAIN * model.noise - mean) / deviation + self.exploration
        # Once no gain is in sight, trials then go to where the model knows least.
        hopeless = HOPELESS if model.noise else -100
        # The soft floor keeps an order among candidates that promise no gain. It shrinks with the
        # deviation, or near copies of the best trial would win whenever nothing else stood out.
        return np.log(deviation * np.logaddexp(0, 5 * np.maximum(gain, hopeless)))


def latin_hypercube(count: int, width: int, seed: int) -> Vector:
    """The same for every trial of a study."""
    rng, shape = np.random.default_rng([seed, 0, 1]), (count, width)
    return (rng.random(shape).argsort(axis=0) + rng.random(shape)) / count


def _unknown(space: Space, memories: Sequence[Memory]) -> Mask:
    known = {name for memory in memories for name in memory.names}
    return np.array([name not in known for name in space.columns], dtype=bool)


def _log_prior(history: History, candidates: Vector) -> Vector:
    """It fades as results come in, and is floored so that they can overrule it."""
    prior = np.maximum(history.space.log_prior(candidates), -10)
    return prior * 8 / max(len(history.vectors), 8)


def _merits(model: Model, gains: Merits, history: History, candidates: Vector) -> Vector:
    """The logarithm of the hoped-for gain, weighted by the prior and by cost."""
    merits = gains(candidates) + _log_prior(history, candidates)
    if history.spent is not None:
        # Cheap trials buy knowledge early on; near the end only the result matters.
        merits -= 0.7 * max(0, 1 - history.spent) * model.log_cost(candidates)
    return merits
