import pytest

from hpo_strategies import Random, as_strategy
from hpo_strategies.testing import StrategySuite


class TestBuiltIn(StrategySuite):
    @pytest.fixture(params=["random", "greedy", "surrogate", "tpe"])
    def strategy(self, request):
        return as_strategy(request.param)


class TestGrid(StrategySuite):
    finite_only = True

    @pytest.fixture
    def strategy(self):
        return as_strategy("grid")


class Repeater:
    def propose(self, space, history, rng):
        return space.sample(1, rng)[0]


class Stateful:
    calls = 0

    def propose(self, space, history, rng):
        self.calls += 1
        return Random().propose(space, history, rng.spawn(self.calls)[-1])


def test_the_suite_catches_repeats():
    with pytest.raises(AssertionError, match="Expected 15 proposals"):
        StrategySuite().test_every_configuration_comes_once_and_then_none(Repeater())


def test_the_suite_catches_hidden_state():
    with pytest.raises(AssertionError):
        StrategySuite().test_the_answer_depends_on_the_arguments_alone(Stateful())
