import math
import pickle
import random
import subprocess
import sys
import time

import numpy as np
import pytest

import hpo

SPACE = {"x": hpo.Float(-2, 2), "y": hpo.Float(-2, 2), "kind": ["a", "b"]}


def bowl(params):
    return (params["x"] - 1) ** 2 + params["y"] ** 2 + (params["kind"] == "b")


def outline(study):
    return [(trial.number, trial.params, trial.value) for trial in study.trials]


def test_minimize_and_maximize_find_the_same_optimum():
    low = hpo.minimize(bowl, SPACE, n_trials=40, random_state=0)
    high = hpo.maximize(lambda params: -bowl(params), SPACE, n_trials=40, random_state=0)
    assert low.best.value == min(trial.value for trial in low.trials) < 0.05
    assert high.best.params == low.best.params
    assert low.stop_reason == "n_trials"


def test_ask_and_tell_equals_minimize():
    study = hpo.Study(SPACE, random_state=1)
    for _ in range(14):
        trial = study.ask()
        assert trial.state == "running"
        study.tell(trial, bowl(trial.params))
        assert trial.state == "complete"
    assert outline(study) == outline(hpo.minimize(bowl, SPACE, n_trials=14, random_state=1))


def test_tell_refuses_what_would_corrupt_the_study():
    study = hpo.Study(SPACE, random_state=0)
    trial = study.ask()
    with pytest.raises(TypeError, match="one number"):
        study.tell(trial, "0.5")
    with pytest.raises(ValueError, match="not of this study"):
        study.tell(hpo.Study(SPACE, strategy="random", random_state=1).ask(), 1.0)
    study.tell(trial.number, 1.0)
    with pytest.raises(ValueError, match="already ended"):
        study.tell(trial, 0.0)
    assert study.tell(study.ask(), math.nan).state == "failed"
    assert study.tell(study.ask(), error=KeyError("gone")).error == "KeyError: 'gone'"
    assert study.best.value == 1.0


def test_enqueued_and_added_trials_come_first_and_only_once():
    study = hpo.Study(SPACE, random_state=0)
    known, wanted = {"x": 1.0, "y": 0.0, "kind": "a"}, {"x": 0.3, "y": 0.1, "kind": "b"}
    for _ in range(2):
        study.add(known, 0.0)
        study.enqueue(wanted)
    study.optimize(bowl, n_trials=4)
    assert [trial.params for trial in study.trials[:2]] == [known, wanted]
    assert len(study.trials) == 4
    assert study.best.params == known
    with pytest.raises(ValueError, match="x"):
        study.enqueue(wanted | {"x": 7})


@pytest.mark.parametrize(
    ("options", "reason", "count"),
    [
        ({"patience": 3}, "patience", 6),
        ({"target": 1}, "target", 3),
        ({"callbacks": [lambda study, trial: trial.number == 4]}, "callback", 5),
        ({}, "exhausted", 8),
    ],
)
def test_stopping(options, reason, count):
    values = [5, 4, 1, 2, 3, 6, 7, 8]
    study = hpo.minimize(lambda p: p["v"], {"v": values}, strategy="grid", **options)
    assert (study.stop_reason, len(study.trials)) == (reason, count)


def test_time_budget_stops_the_search():
    study = hpo.minimize(lambda p: time.sleep(0.02) or 0, SPACE, time_budget=0.3, strategy="random")
    assert study.stop_reason == "time_budget"
    assert 1 <= len(study.trials) <= 16


def test_one_trial_finishes_past_the_budget_and_the_overrun_is_reported():
    with pytest.warns(UserWarning, match="over its time_budget"):
        study = hpo.minimize(lambda p: time.sleep(1.2) or 0, SPACE, time_budget=0.01)
    assert [trial.state for trial in study.trials] == ["complete"]


def test_no_configuration_is_repeated_and_objects_come_back_as_given():
    choices = [None, (1, 2), 1, 0.5, object()]
    space = {"choice": choices, "n": hpo.Integer(1, 3)}
    study = hpo.minimize(lambda params: params["n"], space, n_trials=99, random_state=0)
    seen = {(id(trial.params["choice"]), trial.params["n"]) for trial in study.trials}
    assert seen == {(id(choice), n) for choice in choices for n in (1, 2, 3)}
    assert (len(study.trials), study.stop_reason) == (15, "exhausted")
    with pytest.raises(hpo.SpaceExhausted):
        study.ask()


def test_a_failing_trial_keeps_its_error_and_never_wins():
    def objective(params):
        return {1: 1.0, 2: -math.inf, 3: None}[params["n"]]

    study = hpo.minimize(objective, {"n": [1, 2, 3, 4]}, strategy="grid")
    errors = [trial.error and trial.error.split(":")[0] for trial in study.trials]
    assert errors == [None, "ValueError", "TypeError", "KeyError"]
    assert study.best.params == {"n": 1}


def test_a_search_in_which_all_fails_ends_early_with_the_first_cause():
    with pytest.raises(hpo.AllTrialsFailed, match="KeyError: 'z'") as caught:
        hpo.minimize(lambda params: params["z"], SPACE, n_trials=1000)
    assert len(caught.value.study.trials) <= 20
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_trials": 0}, "n_trials must be"),
        ({"time_budget": -1}, "time_budget must be"),
        ({"time_budget": math.nan}, "time_budget must be"),
        ({"target": math.nan}, "target must be"),
        ({"strategy": "bayes"}, "surrogate"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"random_state": "a"}, "random_state must be"),
        ({"trials": 3}, "n_trials"),
    ],
)
def test_bad_options_are_refused_before_any_trial(options, message):
    calls = []
    with pytest.raises((ValueError, TypeError), match=message):
        hpo.minimize(calls.append, SPACE, **options)
    assert not calls


def test_a_seed_and_the_worker_count_fix_the_trials_whatever_the_timing():
    def slow(params):
        time.sleep(random.SystemRandom().random() * 0.03)
        return bowl(params)

    runs = [hpo.minimize(slow, SPACE, n_trials=24, n_jobs=2, random_state=3) for _ in range(2)]
    assert outline(runs[0]) == outline(runs[1])


def test_the_objective_may_change_its_dict():
    study = hpo.minimize(lambda params: params.pop("x"), SPACE, n_trials=3)
    assert all(trial.params["x"] == trial.value for trial in study.trials)


def test_dataframe_and_pickle():
    study = hpo.minimize(bowl, SPACE, n_trials=5, random_state=0)
    frame = study.to_dataframe()
    assert list(frame["state"]) == ["complete"] * 5
    np.testing.assert_array_equal(frame["param_x"], [trial.params["x"] for trial in study.trials])
    assert pickle.loads(pickle.dumps(study)).ask().params == study.ask().params


SCRIPT = "import hpo; hpo.minimize(lambda p: 1.25, {'x': [1, 2, 3]}, strategy='grid')"


def test_progress_is_silent_when_piped():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True)
    assert done.stdout == done.stderr == b""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_shows_the_best_value_on_a_terminal():
    spawn = f"import pty, sys; pty.spawn([sys.executable, '-c', {SCRIPT!r}])"
    done = subprocess.run(
        [sys.executable, "-c", spawn], capture_output=True, check=True, stdin=subprocess.DEVNULL
    )
    assert b"3/3 trials" in done.stdout
    assert b"best 1.25" in done.stdout


def test_import_is_lazy():
    code = "import hpo, sys; assert not {'numpy', 'sklearn', 'xgboost'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(getattr(hpo, name) for name in hpo.__all__)
