"""The strategies that ignore results, and the fallbacks that the others share."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

from numpy.random import Generator

from hpo_spaces import Space, Vector
from hpo_strategies.history import History


@dataclass(frozen=True)
class Grid:
    """Every configuration in `ParameterGrid`'s order, each as often as it is listed.

    This is `strategy="grid"`. The space must be finite, and all of it is tried unless `n_trials`
    or `time_budget` ends the search first.

    Example:
        >>> import hpo
        >>> study = hpo.minimize(lambda p: p["x"], {"x": [3, 1, 2]}, strategy=hpo.Grid())
        >>> [trial.params["x"] for trial in study.trials]
        [3, 1, 2]
    """

    adaptive: ClassVar[bool] = False

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        if _Cursor not in history.cache:
            history.cache[_Cursor] = _Cursor(space)
        return history.cache[_Cursor].advance(history)


class _Cursor:
    """The place in a grid before which everything has been tried."""

    def __init__(self, space: Space) -> None:
        self.grid = space.grid()
        self.passed: Counter[bytes] = Counter()
        self.vector = next(self.grid, None)

    def advance(self, history: History) -> Vector | None:
        while self.vector is not None:
            key = history.space.key(self.vector)
            if history.count(self.vector) <= self.passed[key]:
                return self.vector.copy()
            self.passed[key] += 1
            self.vector = next(self.grid, None)
        return None


@dataclass(frozen=True)
class Random:
    """Draws from the prior, without repeats. A noisy study repeats once nothing else is left.

    This is `strategy="random"`. Your own strategy can fall back on its `propose`, which returns
    None exactly when the space is used up.

    Example:
        >>> import hpo
        >>> study = hpo.minimize(lambda p: p["x"], {"x": [3, 1, 2]}, strategy=hpo.Random())
        >>> sorted(trial.params["x"] for trial in study.trials)
        [1, 2, 3]
    """

    adaptive: ClassVar[bool] = False

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        for count in (1, 16, 256):
            if (vector := history.first_unseen(space.sample(count, rng))) is not None:
                return vector
        # So many draws miss only when little is left, and then the walk is about as long as the
        # history.
        unseen = (vector for block in space.blocks() for vector in block if vector not in history)
        if left := list(islice(unseen, 256)):
            return left[rng.integers(len(left))]
        return space.sample(1, rng)[0] if history.noisy else None


def first_useful(ranked: Vector, history: History, rng: Generator) -> Vector | None:
    """The first of these candidates that is worth a trial, or else a random one that is."""
    if history.noisy:
        running = {history.space.key(vector) for vector in history.vectors[history.pending]}
        vector = next((row for row in ranked if history.space.key(row) not in running), None)
    else:
        vector = history.first_unseen(ranked)
    return Random().propose(history.space, history, rng) if vector is None else vector.copy()


def check_count(name: str, value: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, but got {value!r}.")
