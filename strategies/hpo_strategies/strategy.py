"""The one method that a strategy has, and the names of the built-in ones."""

from typing import Any, Protocol, runtime_checkable

from numpy.random import Generator

from hpo_spaces import Space, Vector, did_you_mean
from hpo_strategies.greedy import Greedy
from hpo_strategies.history import History
from hpo_strategies.simple import Grid, Random
from hpo_strategies.surrogate import COLD_TRIALS, Surrogate
from hpo_strategies.tpe import TPE
from hpo_strategies.trees import check_xgboost


@runtime_checkable
class Strategy(Protocol):
    """What to try next. Any object with `propose` is a strategy; it need not inherit from this.

    Set `adaptive = False` on a strategy that ignores results, and it may be asked ahead.
    `StrategySuite` tests one.

    Example:
        >>> import hpo
        >>> class BestNeighbour:
        ...     def propose(self, space, history, rng):
        ...         near = [] if history.best is None else space.neighbours(history.best, 20, rng)
        ...         vector = history.first_unseen(near)
        ...         return hpo.Random().propose(space, history, rng) if vector is None else vector
        >>> hpo.minimize(lambda p: p["x"], {"x": range(5)}, strategy=BestNeighbour()).best.value
        0.0
    """

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        """Choose the next configuration, from the three arguments and nothing else.

        Args:
            space: What can be searched.
            history: The trials so far, pending ones included.
            rng: Derived from the study's seed and the trial's number.

        Returns:
            A vector that came from a method of the space, or None if the space is used up.
        """


_BY_NAME = {"surrogate": Surrogate, "greedy": Greedy, "tpe": TPE, "random": Random, "grid": Grid}


def as_strategy(strategy: Any) -> Strategy:
    allowed = f"Use one of {', '.join(map(repr, _BY_NAME))}, or an object with a propose method."
    if isinstance(strategy, str):
        if strategy not in _BY_NAME:
            hint = did_you_mean(strategy, _BY_NAME)
            raise ValueError(f"There is no strategy {strategy!r}. {hint}{allowed}")
        return _BY_NAME[strategy]()
    if isinstance(strategy, type):
        name = strategy.__name__
        raise TypeError(f"strategy is the class {name}. Pass an instance: {name}().")
    if not callable(getattr(strategy, "propose", None)):
        raise TypeError(f"{strategy!r} is not a strategy. {allowed}")
    return strategy


def check_requirements(strategy: Strategy, history: History, n_trials: float) -> None:
    """Raise now if a search of this length would later fail for want of a library."""
    if isinstance(strategy, Surrogate | Greedy):
        most = n_trials if history.noisy else min(n_trials, history.space.size)
        remembers = isinstance(strategy, Surrogate) and strategy.memories(history)
        if remembers or most > (strategy.n_initial or COLD_TRIALS):
            check_xgboost()
