"""The tests that every strategy must pass, for pytest."""

import copy
import math
import pickle
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from hpo_spaces import Float, Integer, Space, Vector, as_space
from hpo_strategies.history import History
from hpo_strategies.strategy import Strategy
from hpo_strategies.trial import State, Trial

# Past the first trials, which most strategies draw at random.
TRIALS = 16


class StrategySuite:
    """The tests that every strategy must pass, for your own strategy to inherit.

    Subclass it as `TestSomething`, with a pytest fixture `strategy` that returns an instance. The
    tests cover conditions, forbidden clauses, used-up spaces, pending and failed trials, outliers,
    several objectives, pickling and resuming.

    Attributes:
        finite_only: Set it to True for a strategy that, like a grid, cannot search a continuous
            range.

    Example:
        >>> import hpo, pytest
        >>> class TestRandom(hpo.StrategySuite):
        ...     @pytest.fixture
        ...     def strategy(self):
        ...         return hpo.Random()
        >>> TestRandom().test_a_single_configuration_is_enough(hpo.Random())
    """

    finite_only = False

    def mixed_space(self) -> Space:
        rate = [0.001, 0.01, 0.1, 1.0] if self.finite_only else Float(0.001, 1, log=True)
        return as_space({"rate": rate, "depth": Integer(1, 9), "kind": ["a", None, (1, 2)]})

    def test_proposals_are_new_and_inside_the_space(self, strategy: Strategy) -> None:
        _check_all_new(_run(strategy, History(self.mixed_space()), TRIALS), TRIALS)

    def test_every_configuration_comes_once_and_then_none(self, strategy: Strategy) -> None:
        space = as_space([{"a": [1, 2, 3], "b": Integer(1, 4)}, {"a": [1.0, None]}, {}])
        _check_all_new(_run(strategy, History(space), 20), 15)

    def test_conditions_and_forbidden_clauses_hold(self, strategy: Strategy) -> None:
        import ConfigSpace as cs

        source = cs.ConfigurationSpace({"kind": ["a", "b"], "size": (1, 4), "extra": [0, 1, 2]})
        source.add(cs.EqualsCondition(source["extra"], source["kind"], "b"))
        source.add(cs.ForbiddenEqualsClause(source["size"], 4))
        history = _run(strategy, History(as_space(source)), 20)
        _check_all_new(history, 12)
        for trial in history.trials:
            cs.Configuration(source, trial.params).check_valid_configuration()

    def test_a_single_configuration_is_enough(self, strategy: Strategy) -> None:
        _check_all_new(_run(strategy, History(as_space({"a": ["only"]})), 3), 1)

    def test_pending_trials_are_not_proposed_again(self, strategy: Strategy) -> None:
        for finished in (0, TRIALS - 4):
            history = _run(strategy, History(self.mixed_space()), finished)
            _check_all_new(_run(strategy, history, TRIALS - finished, _leave_running), TRIALS)

    def test_any_results_are_coped_with(self, strategy: Strategy) -> None:
        for finish in (_fail, _tie, _mix_outcomes):
            _check_all_new(_run(strategy, History(self.mixed_space()), TRIALS, finish), TRIALS)

    def test_trials_from_elsewhere_are_respected(self, strategy: Strategy) -> None:
        space = as_space({"a": Integer(1, 12)})
        history = History(space)
        history.record(Trial(0, {"a": 99}, State.COMPLETE, (0.0,)))
        history.record(Trial(1, {"a": 1}, State.WAITING, vector=space.encode({"a": 1})))
        found = [trial.params["a"] for trial in _run(strategy, history, 20).trials]
        assert sorted(found) == [*range(1, 13), 99]

    def test_several_objectives_are_coped_with(self, strategy: Strategy) -> None:
        history = History(self.mixed_space(), ("minimize", "maximize"))
        _check_all_new(_run(strategy, history, TRIALS, _two_values), TRIALS)

    def test_the_answer_depends_on_the_arguments_alone(self, strategy: Strategy) -> None:
        unused = pickle.dumps(strategy)
        _run(strategy, History(as_space({"other": Integer(1, 50)})), TRIALS)
        history = _run(strategy, History(self.mixed_space()), TRIALS, _mix_outcomes)
        for known in (3, TRIALS - 3, TRIALS - 1):
            resumed = _history_of(history.space, reversed(history.trials[:known]))
            answer = _ask(pickle.loads(unused), resumed)
            np.testing.assert_array_equal(answer, history.trials[known].vector)

    def test_a_used_strategy_can_be_copied(self, strategy: Strategy) -> None:
        history = _run(strategy, History(self.mixed_space()), TRIALS)
        for twin in (copy.deepcopy(strategy), pickle.loads(pickle.dumps(strategy))):
            np.testing.assert_array_equal(_ask(twin, history), _ask(strategy, history))

    def test_timings_play_no_part_without_a_time_budget(self, strategy: Strategy) -> None:
        history = _run(strategy, History(self.mixed_space()), TRIALS)
        slower = copy.deepcopy(history.trials)
        for trial in slower:
            trial.cost = 2.0**trial.number
        other = _history_of(history.space, slower)
        np.testing.assert_array_equal(_ask(strategy, other), _ask(strategy, history))


def _history_of(space: Space, trials: Iterable[Trial]) -> History:
    history = History(space)
    for trial in trials:
        history.record(trial)
    return history


def _ask(strategy: Strategy, history: History) -> Vector | None:
    return strategy.propose(history.space, history, np.random.default_rng([0, len(history)]))


def _complete(trial: Trial, loss: float) -> None:
    trial.state, trial.values, trial.cost = State.COMPLETE, (loss,), 1.0


def _two_values(trial: Trial, loss: float) -> None:
    trial.state, trial.values = State.COMPLETE, (loss, math.sin(9 * loss))


def _leave_running(trial: Trial, loss: float) -> None:
    pass


def _fail(trial: Trial, loss: float) -> None:
    trial.state = State.FAILED


def _tie(trial: Trial, loss: float) -> None:
    _complete(trial, 1.0)


def _mix_outcomes(trial: Trial, loss: float) -> None:
    changes: list[dict[str, Any]] = [
        {},
        {"state": State.FAILED, "values": ()},
        {"state": State.STOPPED},
        {"values": (1e300,)},
        {"values": (-1e12,)},
        {"values": (math.inf,)},
        {"fidelity": 0.25},
        {"constraints": (1.0,)},
    ]
    _complete(trial, loss)
    vars(trial).update(changes[trial.number % len(changes)])


def _run(
    strategy: Strategy,
    history: History,
    count: int,
    finish: Callable[[Trial, float], None] = _complete,
) -> History:
    for _ in range(count):
        if (vector := _ask(strategy, history)) is None:
            break
        trial = Trial(len(history), history.space.decode(vector), vector=vector)
        history.record(trial)
        finish(trial, float(np.nansum((vector - 0.3) ** 2)))
        history.record(trial)
    return history


def _check_all_new(history: History, expected: int) -> None:
    space = history.space
    assert len(history) == expected, f"Expected {expected} proposals, but got {len(history)}."
    for trial, vector in zip(history.trials, history.vectors, strict=True):
        canonical = space.key(space.encode(trial.params)) == space.key(vector)
        assert canonical, f"{vector} did not come from a method of the space, such as encode."
        assert history.count(vector) == 1, f"{trial.params} was proposed more than once."
