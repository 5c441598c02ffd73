"""Optuna's tree-structured Parzen estimator as a strategy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from numpy.random import Generator

from hpo_spaces import Choice, Dimension, Float, Integer, Space, Vector
from hpo_strategies.history import History
from hpo_strategies.simple import Random, check_count, first_useful
from hpo_strategies.to_optuna import distribution_of, empty_study, require_optuna

ATTEMPTS = 5


@dataclass(frozen=True)
class TPE:
    """Optuna's `TPESampler`, at its defaults. Needs `pip install optuna`.

    This is `strategy="tpe"`. Unlike in Optuna, it repeats no configuration, counts a failed trial
    as the worst, and resumes exactly.

    Args:
        n_initial: How many random trials come before the sampler is used.

    Example:
        >>> import hpo
        >>> strategy = hpo.TPE(n_initial=4)
        >>> space = {"x": hpo.Float(-1, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] ** 2, space, strategy=strategy, n_trials=12)
        >>> len(study.trials)
        12
    """

    n_initial: int = 10

    def __post_init__(self) -> None:
        check_count("n_initial", self.n_initial)
        require_optuna("The strategy 'tpe'")

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        if len(history.vectors) < self.n_initial or not history.scored.any():
            return Random().propose(space, history, rng)
        if _Mirror not in history.cache:
            history.cache[_Mirror] = _Mirror(history)
        mirror = history.cache[_Mirror]
        mirror.follow(history, seed=int(rng.integers(2**32)))
        # Optuna knows nothing of repeats and forbidden clauses, so it may need to be asked again.
        for _ in range(ATTEMPTS):
            found = space.build(mirror.ask(), rng)
            if len(found) and (history.noisy or found[0] not in history):
                return found[0]
        nearby = space.neighbours(found[0], 20, rng) if len(found) else found
        return first_useful(nearby, history, rng)


def _distribution(values: Dimension) -> Any:
    """What the sampler sees: places rather than values, which keeps priors and orders."""
    if not isinstance(values, Choice):
        return distribution_of(values if _is_counted(values) else Float(0, 1))
    count = len(values.options)
    return distribution_of(Choice(range(count)) if values.ranks is None else Integer(0, count - 1))


def _is_counted(values: Dimension) -> TypeGuard[Integer]:
    """Optuna has no steps on a log scale. A place along a range is moved to the nearest step."""
    return isinstance(values, Integer) and not (values.log and values.step)


def _to_optuna(values: Dimension, coordinate: float) -> float:
    if isinstance(values, Choice):
        return int(coordinate if values.ranks is None else values.ranks[int(coordinate)])
    return values.decode(coordinate) if _is_counted(values) else coordinate


def _from_optuna(values: Dimension, value: Any) -> float:
    if isinstance(values, Choice):
        return value if values.ranks is None else np.argsort(values.ranks)[value]
    return values.coordinates(value) if _is_counted(values) else value


class _Mirror:
    """An Optuna study that lists the history's trials, each of which is converted only once."""

    def __init__(self, history: History) -> None:
        import optuna

        self._dimensions = history.space.dimensions
        self._distributions = {str(j): _distribution(d) for j, d in enumerate(self._dimensions)}
        self._trials: dict[tuple[Any, ...], Any] = {}
        storage = optuna.storages.InMemoryStorage()
        self._study = empty_study(["minimize"] * len(history.directions), storage=storage)
        self._sampler = optuna.samplers.TPESampler(n_startup_trials=0)
        # The sampler wants a running trial to sample for.
        self._study.ask()
        [self._open] = self._study.trials
        # A storage only grows, in the order of arrival. Proposals must not depend on that order.
        storage.get_all_trials = self._listed  # type: ignore[method-assign]

    def follow(self, history: History, seed: int) -> None:
        """Take up the history as it is now."""
        # Only its generator carries over from one proposal, and a new sampler costs a tenth of one.
        self._sampler._rng.rng.seed(seed)
        # Optuna ignores failed trials and so keeps returning to where they fail.
        usable = history.scored & (history.violations == 0)
        losses = np.where(usable[:, None], history.all_losses, np.inf).T.tolist()
        facts = zip(history.numbers.tolist(), history.pending.tolist(), *losses, strict=True)
        known, vectors = self._trials, history.vectors
        self._trials = {
            own: known.get(own) or self._convert(vectors[row], *own)
            for row, own in enumerate(facts)
        }
        # As in Optuna: under one objective, what every ended trial has is modelled jointly.
        shared = ~np.isnan(vectors[~history.pending]).any(axis=0) & (len(losses) == 1)
        joint = ((name, self._distributions[name]) for name in map(str, np.flatnonzero(shared)))
        self._joint = {name: values for name, values in sorted(joint) if not values.single()}

    def ask(self) -> Callable[[int], float]:
        """A function that gives the proposal's coordinate in a column."""
        place = self._study, self._open
        joint = self._sampler.sample_relative(*place, self._joint)

        def coordinate(column: int) -> float:
            name, values = str(column), self._distributions[str(column)]
            if values.single():
                joint[name] = getattr(values, "low", 0)
            elif name not in joint:
                joint[name] = self._sampler.sample_independent(*place, name, values)
            return _from_optuna(self._dimensions[column], joint[name])

        return coordinate

    def _listed(self, study_id: int, deepcopy: bool = True, states: Any = None) -> list[Any]:
        return [t for t in self._trials.values() if states is None or t.state in states]

    def _convert(self, vector: Vector, number: int, pending: bool, *losses: float) -> Any:
        from optuna.trial import TrialState, create_trial

        active = np.flatnonzero(~np.isnan(vector)).tolist()
        trial = create_trial(
            state=TrialState.RUNNING if pending else TrialState.COMPLETE,
            values=None if pending else losses,
            params={str(j): _to_optuna(self._dimensions[j], float(vector[j])) for j in active},
            distributions={str(j): self._distributions[str(j)] for j in active},
        )
        trial.number = self._open.number + 1 + number
        return trial
