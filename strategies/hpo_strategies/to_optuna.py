"""Our spaces and trials as Optuna's objects. Optuna is imported only when one is made."""

import importlib.util
import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from hpo_spaces import Choice, Dimension, Float, Integer, Range, Space
from hpo_spaces.dimensions import is_finite_number
from hpo_spaces.plain import label_of
from hpo_strategies.trial import State, Trial

if TYPE_CHECKING:
    import optuna

# Optuna's name for each state.
STATES = {
    State.WAITING: "WAITING",
    State.RUNNING: "RUNNING",
    State.COMPLETE: "COMPLETE",
    State.STOPPED: "PRUNED",
    State.FAILED: "FAIL",
}


def require_optuna(user: str) -> None:
    if importlib.util.find_spec("optuna") is None:
        raise ImportError(f"{user} needs Optuna: pip install optuna")


def empty_study(directions: Sequence[Any], **options: Any) -> "optuna.Study":
    """`optuna.create_study`, without its line in the log."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(directions=list(directions), **options)
    finally:
        optuna.logging.set_verbosity(verbosity)


def distribution_of(values: Dimension) -> Any:
    """The Optuna distribution that holds all of these values. It has no priors."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(values, Choice):
        return CategoricalDistribution([_as_choice(option) for option in values.options])
    if not isinstance(values, Range):
        return FloatDistribution(*(values.decode(end) for end in values.snap(np.arange(2.0))))
    # Optuna has no steps on a log scale.
    step = None if values.log else values.step
    if isinstance(values, Integer):
        return IntDistribution(int(values.low), int(values.high), values.log, int(step or 1))
    with warnings.catch_warnings(action="ignore"):
        stepped = FloatDistribution(values.low, values.high, values.log, step)
    # In Optuna's arithmetic, steps of a third never reach 1.
    return stepped if stepped.high == values.high else FloatDistribution(values.low, values.high)


def enclosing(ranges: Sequence[Range]) -> Range:
    """The least range that holds these, with a step if they all lie on it."""
    first = min(ranges, key=lambda values: values.low)
    is_whole = all(isinstance(values, Integer) for values in ranges)
    low, high = first.low, max(values.high for values in ranges)
    log, make = all(values.log for values in ranges), Integer if is_whole else Float
    if first.step and all(values.step == first.step for values in ranges):
        stepped = make(low, high, log, step=first.step)
        if all(stepped.encode(values.low) is not None for values in ranges):
            return stepped
    return make(low, high, log)


class TrialConverter:
    """Called with a trial of a study over this space, it gives Optuna's `FrozenTrial`.

    Optuna allows one kind of distribution a name. A value that does not suit it, such as "auto"
    beside a range, goes into `user_attrs` as `param_<name>`, and so does a setting that is no
    number. A trial's error is there too.
    """

    def __init__(self, space: Space) -> None:
        by_name = defaultdict(list)
        for name, values in zip(space.columns, space.dimensions, strict=True):
            by_name[name].append(values)
        self._distributions = {name: _one_distribution(each) for name, each in by_name.items()}

    def __call__(self, trial: Trial) -> "optuna.trial.FrozenTrial":
        from optuna.trial import FrozenTrial, TrialState

        params, distributions, notes = {}, {}, {"error": trial.error} if trial.error else {}
        for name, given in trial.params.items():
            value = _as_choice(given)
            if (distribution := self._holding(name, value)) is None:
                notes[f"param_{name}"] = value
            else:
                params[name], distributions[name] = value, distribution
        system: dict[str, Any] = {}
        if trial.constraints:
            system["constraints"] = list(trial.constraints)
        state, values = _outcome(trial)
        if state == State.WAITING:
            system["fixed_params"], params, distributions = params, {}, {}
        is_whole = all(step % 1 == 0 for step, _ in trial.steps)
        steps = {int(step) if is_whole else i: v for i, (step, v) in enumerate(trial.steps, 1)}
        ended = trial.ended or trial.started
        return FrozenTrial(
            number=trial.number,
            trial_id=trial.number,
            state=TrialState[STATES[state]],
            value=None,
            values=values,
            datetime_start=None if state == State.WAITING else _moment(trial.started or ended),
            datetime_complete=_moment(ended) if state.finished else None,
            params=params,
            distributions=distributions,
            user_attrs=notes | _as_json(trial.attributes),
            system_attrs=system,
            intermediate_values=steps,
        )

    def _holding(self, name: str, value: Any) -> Any:
        """The name's distribution, stretched if the value is from outside the space; or None."""
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        usual = self._distributions.get(name)
        if isinstance(usual, CategoricalDistribution):
            is_nan = isinstance(value, float) and math.isnan(value)
            choices = usual.choices
            return usual if value in choices or (is_nan and any(c != c for c in choices)) else None
        if not is_finite_number(value):
            return None
        if usual is None:
            make = IntDistribution if isinstance(value, int) else FloatDistribution
            return make(value, value)
        if (usual.log and value <= 0) or (isinstance(usual, IntDistribution) and value % 1):
            return None
        if usual._contains(value):
            return usual
        return type(usual)(min(usual.low, value), max(usual.high, value), usual.log)


def _one_distribution(columns: list[Dimension]) -> Any:
    """In a list of dicts, a name may have listed values in one and ranges in others."""
    ranges = [values for values in columns if isinstance(values, Range)]
    return distribution_of(enclosing(ranges) if ranges else columns[-1])


def _outcome(trial: Trial) -> tuple[State, list[float] | None]:
    # Optuna would let a trial on part of the rows be best.
    if trial.state == State.COMPLETE and trial.fidelity < 1:
        return State.STOPPED, list(trial.values)
    # The value of a pruned trial is its last one there, not an estimate.
    if trial.state == State.STOPPED and trial.steps and len(trial.values) == 1:
        return trial.state, [trial.steps[-1][1]]
    return trial.state, list(trial.values) or None


def _moment(seconds: float | None) -> datetime:
    return datetime.now() if seconds is None else datetime.fromtimestamp(seconds)


def _as_choice(value: Any) -> Any:
    """Optuna stores only these types."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or type(value) in (bool, int, float, str) else label_of(value)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    return list(map(_as_json, value)) if isinstance(value, list | tuple) else _as_choice(value)
