"""Optuna's tree-structured Parzen estimator as a strategy."""

import importlib.util
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from hpo_spaces import Choice, Dimension, Integer, Space, Vector
from hpo_strategies.history import History
from hpo_strategies.simple import Random, check_count, first_useful

ATTEMPTS = 5


@dataclass(frozen=True)
class TPE:
    """Optuna's `TPESampler`, at its defaults. Needs `pip install optuna`.

    Attributes:
        n_initial: How many random trials come before the sampler is used.
    """

    n_initial: int = 10

    def __post_init__(self) -> None:
        check_count("n_initial", self.n_initial)
        if importlib.util.find_spec("optuna") is None:
            raise ImportError("The strategy 'tpe' needs Optuna: pip install optuna")

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        if len(history.vectors) < self.n_initial or not history.scored.any():
            return Random().propose(space, history, rng)
        study = _as_study(history, seed=int(rng.integers(2**32)))
        # Optuna knows nothing of repeats and forbidden clauses, so it may need to be asked again.
        for _ in range(ATTEMPTS):
            found = space.build(partial(_suggest, study.ask(), space), rng)
            if len(found) and (history.noisy or found[0] not in history):
                return found[0]
        nearby = space.neighbours(found[0], 20, rng) if len(found) else found
        return first_useful(nearby, history, rng)


def _distribution(values: Dimension) -> Any:
    from optuna import distributions

    if isinstance(values, Integer):
        return distributions.IntDistribution(int(values.low), int(values.high), log=values.log)
    if not isinstance(values, Choice):
        return distributions.FloatDistribution(0.0, 1.0)
    if values.ranks is None:
        return distributions.CategoricalDistribution(range(len(values.options)))
    return distributions.IntDistribution(0, len(values.options) - 1)


def _to_optuna(values: Dimension, coordinate: float) -> float:
    if isinstance(values, Choice):
        return int(coordinate if values.ranks is None else values.ranks[int(coordinate)])
    return values.decode(coordinate) if isinstance(values, Integer) else coordinate


def _suggest(trial: Any, space: Space, column: int) -> float:
    values, name = space.dimensions[column], str(column)
    if isinstance(values, Integer):
        number = trial.suggest_int(name, int(values.low), int(values.high), log=values.log)
        return values.coordinates(number)
    if not isinstance(values, Choice):
        return trial.suggest_float(name, 0.0, 1.0)
    if values.ranks is None:
        return trial.suggest_categorical(name, range(len(values.options)))
    return np.argsort(values.ranks)[trial.suggest_int(name, 0, len(values.options) - 1)]


def _as_study(history: History, seed: int) -> Any:
    """A new Optuna study for each proposal, so that nothing but the history shapes it."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=seed)
        directions: list[Any] = ["minimize"] * len(history.directions)
        study = optuna.create_study(sampler=sampler, directions=directions)
    finally:
        optuna.logging.set_verbosity(verbosity)
    study.add_trials(_as_trials(history))
    return study


def _as_trials(history: History) -> list[Any]:
    from optuna.trial import TrialState, create_trial

    dimensions = history.space.dimensions
    distributions = [_distribution(values) for values in dimensions]
    # Optuna ignores failed trials and so keeps returning to where they fail.
    usable = history.scored & (history.violations == 0)
    losses = np.where(usable[:, None], history.all_losses, np.inf).tolist()
    trials = []
    for vector, values, pending in zip(history.vectors, losses, history.pending, strict=True):
        active = np.flatnonzero(~np.isnan(vector))
        trial = create_trial(
            state=TrialState.RUNNING if pending else TrialState.COMPLETE,
            values=None if pending else values,
            params={str(j): _to_optuna(dimensions[j], float(vector[j])) for j in active},
            distributions={str(j): distributions[j] for j in active},
        )
        trials.append(trial)
    return trials
