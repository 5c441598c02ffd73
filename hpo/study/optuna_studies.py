"""An Optuna study as a space and trials of ours. It stands below `Study`, for `warm_start`."""

import math
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hpo.study.values import read_attributes
from hpo_spaces import Dimension, Space, Vector, as_space
from hpo_spaces.rules import columns_of
from hpo_spaces.space import Product
from hpo_strategies import State, Trial
from hpo_strategies.from_optuna import Parameters, TrialReader, has_all_params, learn_conditions


def is_optuna_study(value: Any) -> bool:
    """Nobody has one without having imported Optuna."""
    return isinstance(value, getattr(sys.modules.get("optuna"), "Study", ()))


def read_space(study: Any) -> Space:
    """A space that holds each of the study's trials that ran."""
    trials, parameters = study.get_trials(deepcopy=False), Parameters()
    for trial in trials:
        parameters.see(trial.distributions, trial.number)
    whole = [trial.params for trial in trials if has_all_params(trial)]
    if not any(whole):
        raise ValueError(
            f"The Optuna study {study.study_name!r} has no complete trial with parameters, so its "
            "space is unknown. Pass one as space=."
        )
    counts = Counter(name for params in whole for name in params)
    # Trials that were added, not run, may list a parent after its children.
    names = sorted(filter(counts.get, parameters.dimensions), key=lambda n: counts[n] < len(whole))
    parameters.dimensions = dimensions = {name: parameters.dimensions[name] for name in names}
    vectors = np.array([parameters.vector(params) for params in whole])
    conditions = learn_conditions(list(dimensions.values()), vectors)
    space = Product(names, list(dimensions.values()), conditions)
    if all(_vector(space, params) is not None for params in whole):
        return space
    parents = {names[column] for rule in conditions if rule for column in columns_of(rule)}
    return _as_they_ran(whole, dimensions, parents)


def _as_they_ran(
    trials: list[dict[str, Any]], dimensions: dict[str, Dimension], parents: set[str]
) -> Space:
    """For an objective that changed on the way, or was given values from outside its ranges."""
    branches: dict[str, dict[str, Any]] = {}
    for params in trials:
        branch: dict[str, Any] = {name: dimensions[name] for name in sorted(params)}
        for name, values in branch.items():
            is_parent = name in parents and values.size < math.inf
            if is_parent or values.encode(params[name]) is None:
                branch[name] = [params[name]]
        branches.setdefault(repr(branch), branch)
    return as_space(list(branches.values()))


def read_trials(study: Any, space: Space) -> list[Trial]:
    """All of the study's trials. Those that do not fit the space have no vector."""
    read, trials = TrialReader(), []
    for theirs in study.get_trials(deepcopy=False):
        trial = read(theirs)
        trial.attributes = read_attributes(trial.attributes)
        # Two studies may share a name, and a trial that has ended since an earlier call is news.
        origin = f"{study.study_name}/{trial.number}/{trial.ended}"
        # Another objective may have measured it, so it cannot show whether ours has changed.
        trial.details = {"origin": origin, "repeatable": False}
        trial.vector = _vector(space, trial.params)
        if trial.vector is not None:
            trial.params = space.decode(trial.vector)
        trials.append(trial if trial.state.finished else _unfinished(trial))
    return trials


def _unfinished(trial: Trial) -> Trial:
    """It runs next if it can. If not, it stays to keep the numbers, which may name checkpoints."""
    if trial.vector is not None:
        return replace(trial, state=State.WAITING, started=None, steps=[])
    return replace(trial, state=State.STOPPED)


def _vector(space: Space, params: dict[str, Any]) -> Vector | None:
    with suppress(ValueError):
        return space.encode(params)
    return None
