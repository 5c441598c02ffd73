"""Our strategies inside an Optuna study."""

import threading
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo.integrations.optuna_history import Mirror
from hpo.study.seeds import as_seed
from hpo_spaces import Range
from hpo_strategies import Grid, Strategy, as_strategy
from hpo_strategies.from_optuna import dimension_of
from hpo_strategies.to_optuna import require_optuna

require_optuna("hpo.OptunaSampler")

from optuna import Study  # noqa: E402
from optuna.distributions import BaseDistribution, IntDistribution  # noqa: E402
from optuna.samplers import BaseSampler  # noqa: E402
from optuna.trial import FrozenTrial, TrialState  # noqa: E402


@dataclass
class Plan:
    """A whole configuration for a running trial, and the distributions that it counts on."""

    params: dict[str, Any]
    distributions: dict[str, BaseDistribution]

    def holds(self, given: dict[str, Any]) -> bool:
        """A wrapping sampler may have given the trial other values."""
        pairs = ((self.params.get(name, value), value) for name, value in given.items())
        return all(ours is theirs or ours == theirs for ours, theirs in pairs)


class OptunaSampler(BaseSampler):
    """The surrogate as a sampler for `optuna.create_study`. Needs `pip install optuna`.

    It learns from the trials which parameters the objective asks for, and under what conditions,
    and chooses them all together. It follows pruners, several objectives, `set_constraint` and
    trials that are still running. It avoids repeating a configuration while others are left.

    Args:
        strategy: What proposes the trials, such as `hpo.Surrogate(n_initial=20)`.
        random_state: A whole number or a NumPy generator. With one job it fixes the trials, even
            if the study is loaded again on the way.
        noisy: Whether a configuration is worth trying again.

    Example:
        >>> import hpo, optuna
        >>> study = optuna.create_study(sampler=hpo.OptunaSampler(random_state=0))
        >>> study.optimize(lambda trial: abs(trial.suggest_int("n", 1, 9) - 2), n_trials=9)
        >>> study.best_params
        {'n': 2}
    """

    def __init__(
        self,
        strategy: str | Strategy = "surrogate",
        *,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        noisy: bool = False,
    ) -> None:
        if isinstance(strategy := as_strategy(strategy), Grid):
            raise ValueError("A grid needs its space beforehand. Use optuna.samplers.GridSampler.")
        self._strategy, self._noisy = strategy, noisy
        self._seed, self._is_seeded = as_seed(random_state), random_state is not None
        self._forget()

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._mirror: tuple[Any, Mirror] | None = None
        self._plans: dict[tuple[str, int], Plan] = {}

    def __getstate__(self) -> dict[str, Any]:
        """The rest follows from the study."""
        return {k: v for k, v in vars(self).items() if k not in ("_lock", "_mirror", "_plans")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, Any]:
        """Empty, so that each parameter comes by `sample_independent`, which sees any surprise."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        params = dict(trial.params)
        for name, distribution in search_space.items():
            params[name] = self._suggest(study, trial, params, name, distribution)
        return {name: params[name] for name in search_space}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        return self._suggest(study, trial, trial.params, param_name, param_distribution)

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        with self._lock:
            self._plans.pop((study.study_name, trial.number), None)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self.before_trial(study, trial)

    def _suggest(
        self, study: Study, trial: FrozenTrial, given: dict[str, Any], name: str, distribution: Any
    ) -> Any:
        """Follow the trial's plan, or plan the rest anew if the objective has departed from it."""
        key = study.study_name, trial.number
        with self._lock:
            plan = self._plans.get(key)
            is_new = plan is not None and name not in plan.distributions
            is_expected = plan and name in plan.params and plan.distributions[name] == distribution
            if plan is None or not (is_new or (is_expected and plan.holds(given))):
                plan = self._plans[key] = self._plan(study, trial, given, name, distribution)
            if name not in plan.params:
                # Nothing is known of it, so a model would be no help.
                values = dimension_of(distribution)
                share = self._rng(study, trial, name).random(1) if trial.number else np.array([0.5])
                plan.params[name] = values.decode(values.from_unit(share)[0])
            plan.distributions[name] = distribution
            plan.params[name] = _inside(distribution, plan.params[name])
            return plan.params[name]

    def _plan(
        self, study: Study, trial: FrozenTrial, given: dict[str, Any], name: str, distribution: Any
    ) -> Plan:
        # Under Hyperband, `study` lists only one bracket, but all trials have something to teach.
        trials = Study.get_trials(study, deepcopy=False)
        identity = study.study_name, trials[0].datetime_start if trials else None
        if self._mirror is None or self._mirror[0] != identity:
            self._mirror = identity, Mirror(study, self._seed_of(study), self._noisy)
        mirror = self._mirror[1]
        plans = {n: plan.params for (of, n), plan in self._plans.items() if of == study.study_name}
        mirror.follow(trials, trial.number, plans, {name: distribution})
        fixed = dict(trial.system_attrs.get("fixed_params", {})) | given
        rng = self._rng(study, trial, name)
        params = mirror.propose(self._strategy, fixed, name, distribution, rng)
        return Plan(params | fixed, dict(mirror.parameters.latest))

    def _seed_of(self, study: Study) -> int:
        """Without a seed, studies that share a sampler must still differ."""
        return self._seed if self._is_seeded else self._seed ^ _number(study.study_name)

    def _rng(self, study: Study, trial: FrozenTrial, name: str) -> np.random.Generator:
        return np.random.default_rng([self._seed_of(study), trial.number, _number(name)])


def _number(text: str) -> int:
    return zlib.crc32(str(text).encode(errors="replace"))


def _inside(distribution: Any, value: Any) -> Any:
    """The nearest value of the distribution, in the type that Optuna gives."""
    if not hasattr(distribution, "low"):
        return distribution.to_external_repr(distribution.to_internal_repr(value))
    low, high, step = distribution.low, distribution.high, distribution.step
    if isinstance(distribution, IntDistribution):
        return min(max(low + round((value - low) / step) * step, low), high)
    values = dimension_of(distribution)
    return values.nearest(value) if isinstance(values, Range) else float(low)
