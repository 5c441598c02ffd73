"""The default strategy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np
from numpy.random import Generator

from hpo_spaces import Space, Vector
from hpo_strategies.history import History
from hpo_strategies.model import Model, one_thread
from hpo_strategies.simple import Random, check_count, first_useful
from hpo_strategies.tradeoffs import TradeOff

Gains = Callable[[Vector], Vector]
# Candidates from the prior, around the best trials, and around the best of those candidates.
N_RANDOM, N_LOCAL, N_REFINED = 150, 200, 100


@dataclass(frozen=True)
class Surrogate:
    """Take the candidate with the best optimistic prediction from a model of the results so far.

    This is the default, `strategy="surrogate"`. It starts with the middle of the space and a Latin
    hypercube. The model is a Gaussian process whose kernel also counts shared leaves of an XGBoost
    forest. It follows priors, constraints and several objectives, and under a time budget it
    prefers cheap trials at first.

    Args:
        n_initial: How many trials, enqueued ones included, come before the model is used.
        exploration: How many deviations below its predicted loss a candidate is judged at.
            Zero trusts the model; more sends trials to where it is unsure.

    Example:
        >>> import hpo
        >>> strategy = hpo.Surrogate(n_initial=4, exploration=1.0)
        >>> space = {"x": hpo.Float(-1, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] ** 2, space, strategy=strategy, n_trials=12)
        >>> len(study.trials)
        12
    """

    n_initial: int = 8
    exploration: float = 1.5

    def __post_init__(self) -> None:
        check_count("n_initial", self.n_initial)
        if not (isinstance(self.exploration, Real) and 0 <= self.exploration < math.inf):
            raise ValueError(f"exploration must be zero or more, but got {self.exploration!r}.")

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        if len(history.vectors) < self.n_initial:
            return first_useful(self._initial(space, history, rng), history, rng)
        if history.scored.sum() < 2 or not space.width:
            return Random().propose(space, history, rng)
        with one_thread():
            return first_useful(self._ranked(space, history, rng), history, rng)

    def _initial(self, space: Space, history: History, rng: Generator) -> Vector:
        """The middle of the space, then a Latin hypercube: one row, or none if it is forbidden."""
        points = latin_hypercube(self.n_initial, space.width, history.seed)
        points[0] = 0.5
        return space.from_unit(points[[len(history.vectors)]], rng)

    def _ranked(self, space: Space, history: History, rng: Generator) -> Vector:
        model, leaders, gains = self._aim(history, rng)
        local = _around(space, leaders, N_LOCAL, (0.05, 0.3), rng)
        candidates = np.vstack([local, space.sample(N_RANDOM, rng)])
        merits = _merits(model, gains, history, candidates)
        best = candidates[np.argsort(-merits, kind="stable")[:5]]
        if len(refined := _around(space, best, N_REFINED, (0.02, 0.2), rng)):
            candidates = np.vstack([candidates, refined])
            merits = np.append(merits, _merits(model, gains, history, refined))
        return candidates[np.argsort(-merits, kind="stable")]

    def _aim(self, history: History, rng: Generator) -> tuple[Model, Vector, Gains]:
        """A model, the vectors to look around, and the log of each candidate's hoped-for gain."""
        if len(history.directions) > 1 or history.violations.any():
            trade_off = TradeOff(history, rng)
            return trade_off.model, trade_off.leaders, trade_off.log_gains
        model = Model(history)
        return model, model.leaders, partial(self._log_gains, model)

    def _log_gains(self, model: Model, candidates: Vector) -> Vector:
        mean, deviation = model.predict(model.inputs(candidates))
        gain = (model.best - mean) / deviation + self.exploration
        # The soft floor keeps an order among candidates that promise no gain. It shrinks with the
        # deviation, or near copies of the best trial would win whenever nothing else stood out.
        return np.log(deviation * np.logaddexp(0, np.maximum(5 * gain, -500)))


def latin_hypercube(count: int, width: int, seed: int) -> Vector:
    """The same for every trial of a study."""
    rng, shape = np.random.default_rng([seed, 0, 1]), (count, width)
    return (rng.random(shape).argsort(axis=0) + rng.random(shape)) / count


def _merits(model: Model, gains: Gains, history: History, candidates: Vector) -> Vector:
    """The logarithm of the hoped-for gain, weighted by the prior and by cost."""
    # The prior fades as results come in, and is floored so that they can overrule it.
    prior = np.maximum(history.space.log_prior(candidates), -10)
    merits = gains(candidates) + prior * min(1, 8 / len(history.vectors))
    if history.spent is not None:
        # Cheap trials buy knowledge early on; near the end only the result matters.
        merits -= 0.7 * max(0, 1 - history.spent) * model.log_cost(model.inputs(candidates))
    return merits


def _around(
    space: Space, centres: Vector, count: int, steps: tuple[float, float], rng: Generator
) -> Vector:
    """Candidates that differ from a centre in a few parameters, by steps of varied size."""
    starts = centres[rng.integers(len(centres), size=count)]
    sizes = np.exp(rng.uniform(math.log(steps[0]), math.log(steps[1]), size=(count, 1)))
    moved = rng.random(starts.shape) < np.clip(4 / space.width, 0.1, 0.7)
    return space.perturb(starts, sizes * moved, rng)
