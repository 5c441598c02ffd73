"""The surrogate inside Optuna: its own tests of a sampler, and then what they do not ask."""

import doctest
import inspect
import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from optuna.testing import pytest_samplers

import hpo
from tests.integrations.test_optuna_conversion import network


class TestOptunasOwn(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        # The tests are short, and should reach the model.
        return lambda: hpo.OptunaSampler(hpo.Surrogate(n_initial=2), random_state=0)


def create(seed=0, **options):
    return optuna.create_study(sampler=hpo.OptunaSampler(random_state=seed), **options)


def run(objective, n_trials, **options):
    study = create(**options)
    study.optimize(objective, n_trials=n_trials)
    return study


def bowl(trial, low=-5, high=5):
    return (trial.suggest_float("x", low, high) - 1) ** 2 + (
        trial.suggest_float("y", -5, 5) - 2
    ) ** 2


def test_it_finds_the_best_branch_and_the_best_within_it():
    def objective(trial):
        if trial.suggest_categorical("kind", ["a", "b", "c"]) == "c":
            return -bowl(trial)
        return -8 - trial.suggest_int("n", 1, 100, log=True) / 10

    assert run(objective, 45, direction="maximize").best_value > -0.05


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_no_configuration_is_repeated_until_none_is_left(n_jobs):
    def objective(trial):
        if trial.suggest_categorical("kind", ["a", "b"]) == "a":
            return trial.suggest_float("x", 0, 0.5, step=0.1)
        return sum(
            trial.suggest_int(f"u{i}", 2, 6, step=2) for i in range(trial.suggest_int("n", 1, 2))
        )

    study = run(objective, 8)
    study.optimize(objective, n_trials=10, n_jobs=n_jobs)
    assert len({repr(trial.params) for trial in study.trials}) == 6 + 3 + 9
    study.optimize(objective, n_trials=2)


def test_a_study_that_is_loaded_or_unpickled_goes_on_as_if_unbroken(tmp_path):
    whole = [trial.params for trial in run(network, 18).trials]
    where = {"storage": f"sqlite:///{tmp_path}/optuna.db", "study_name": "a"}
    run(network, 11, **where)
    loaded = run(network, 7, load_if_exists=True, **where)
    copied = pickle.loads(pickle.dumps(run(network, 11)))
    copied.optimize(network, n_trials=7)
    assert [t.params for t in loaded.trials] == [t.params for t in copied.trials] == whole
    assert [trial.params for trial in run(network, 3, seed=1).trials] != whole[:3]


def test_one_sampler_serves_one_study_after_another():
    seeded, unseeded = hpo.OptunaSampler(random_state=0), hpo.OptunaSampler()
    found = []
    for sampler, name in [(seeded, "a"), (seeded, "a"), (unseeded, None), (unseeded, None)]:
        study = optuna.create_study(sampler=sampler, study_name=name)
        study.optimize(bowl, n_trials=10)
        found.append([trial.value for trial in study.trials])
    assert found[0] == found[1] != found[2] != found[3]


def test_the_rest_is_chosen_to_suit_an_enqueued_value():
    def objective(trial):
        return abs(trial.suggest_float("y", -5, 5) - trial.suggest_categorical("x", [-3, 3]))

    study = create()
    for x in [-3, 3] * 15:
        study.enqueue_trial({"x": x})
    study.optimize(objective, n_trials=30)
    assert np.median([trial.value for trial in study.trials[18:]]) < 1


def test_it_follows_a_script_that_drops_a_parameter_and_narrows_a_range_away_from_the_best():
    gaps = []
    for seed in range(3):
        study = run(lambda trial: bowl(trial) + trial.suggest_float("z", 0, 0.1), 20, seed=seed)
        study.optimize(lambda trial: bowl(trial, 2, 4), n_trials=16)
        gaps.append(min(trial.value for trial in study.trials[20:]) - 1)
    assert np.mean(gaps) < 0.025


def test_a_range_may_depend_on_another_parameter():
    def objective(trial):
        low = trial.suggest_float("low", 0, 1)
        return abs(low - 0.3) + abs(trial.suggest_float("high", low, 1) - 0.6)

    study = run(objective, 30)
    assert all(trial.params["low"] <= trial.params["high"] for trial in study.trials)
    assert study.best_value < 0.06


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_odd_distributions_get_values_of_their_own():
    choices = [(1, 2), len, None, float("nan"), [3]]

    def objective(trial):
        assert any(trial.suggest_categorical("object", choices) is each for each in choices)
        assert 0 <= trial.suggest_int("seed", 0, 2**62) <= 2**62
        assert trial.suggest_float("same", 1, 1) == 1
        return trial.suggest_float("tiny", 1e-300, 1e-200, log=True) or float("inf")

    assert all(trial.state.name == "COMPLETE" for trial in run(objective, 12).trials)


@pytest.mark.parametrize("pruner", [optuna.pruners.MedianPruner, optuna.pruners.HyperbandPruner])
def test_pruned_trials_teach_it(pruner):
    def objective(trial):
        final = bowl(trial)
        for step in range(9):
            trial.report(final + 100 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return final

    study = run(objective, 30, pruner=pruner(), study_name="fixed, as brackets follow from it")
    assert any(trial.state.name == "PRUNED" for trial in study.trials)
    assert study.best_value < 0.1


def test_it_follows_several_objectives_and_constraints():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.set_constraint("floor", 0.5 - y)
        return x + y, x - y

    front = run(objective, 30, directions=["minimize", "maximize"]).best_trials
    assert sum(trial.params["y"] < 0.56 for trial in front) >= 8


def test_trials_that_run_at_once_spread_out_even_across_processes(tmp_path):
    where = {
        "storage": f"sqlite:///{tmp_path}/optuna.db",
        "study_name": "a",
        "load_if_exists": True,
    }
    one, other = run(bowl, 1, **where), create(**where)
    for _ in range(3):
        batch = [study.ask() for study in (one, other, one, other)]
        for trial, value in [(trial, bowl(trial)) for trial in reversed(batch)]:
            trial.study.tell(trial, value)
    assert len({trial.params["x"] for trial in one.trials}) == 13


def test_it_is_documented():
    text = hpo.OptunaSampler.__doc__
    assert all(name in text for name in inspect.signature(hpo.OptunaSampler).parameters)
    assert doctest.testmod(inspect.getmodule(hpo.OptunaSampler)).failed == 0


def test_without_optuna_each_way_in_names_it():
    script = (
        "import sys; sys.modules['optuna'] = None\n"
        "from hpo import *\n"
        "import hpo\n"
        "for call in (lambda: hpo.OptunaSampler, hpo.Study({'x': [1]}).to_optuna):\n"
        "    try: call()\n"
        "    except ImportError as error: print(error)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.count("pip install optuna") == 2, done.stderr
