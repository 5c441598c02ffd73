"""Objectives that give a value after each step, and the stopping of those that lag."""

import math
import os
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hpo
from tests.study.support import TIMEOUT, notes

LINE, EPOCHS = {"x": hpo.Float(0, 1)}, 16


def curve(x):
    """Far from its final value at first. Curves never cross, so halving can lose nothing."""
    return [(x - 0.3) ** 2 + 10 / epoch for epoch in range(1, EPOCHS + 1)]


def train(params):
    yield from curve(params["x"])


def outline(study):
    return [(t.params, t.state, t.value, [value for _, value in t.steps]) for t in study.trials]


def by_hand(study, count, steps=range(1, EPOCHS + 1)):
    for _ in range(count):
        trial = study.ask()
        for step, value in zip(steps, curve(trial.params["x"]), strict=True):
            if not study.report(trial, step, value):
                break
        study.tell(trial, value)
    return study


def test_laggards_are_stopped_and_closed_and_never_win():
    closed, held = [], []

    def steps(params):
        try:
            yield from curve(params["x"])
        finally:
            closed.append(params)

    def objective(params):
        # Held, so that garbage collection cannot be what closes it.
        held.append(steps(params))
        return held[-1]

    options = {"strategy": "random", "n_trials": 60, "random_state": 0}
    whole = hpo.minimize(train, LINE, **options)
    raced = hpo.minimize(objective, LINE, racing=True, **options)
    assert {(trial.state, len(trial.steps)) for trial in whole.trials} == {("complete", EPOCHS)}
    assert (raced.best.params, raced.best.value) == (whole.best.params, whole.best.value)
    assert sum(len(trial.steps) for trial in raced.trials) < 0.4 * 60 * EPOCHS
    assert closed == [trial.params for trial in raced.trials]
    for trial in raced.trials:
        assert trial.steps == list(enumerate(curve(trial.params["x"]), 1))[: len(trial.steps)]
        assert trial.state == ("complete" if len(trial.steps) == EPOCHS else "stopped")
        # What a strategy is told is near the final value, and not the far higher early one.
        final = curve(trial.params["x"])[-1]
        assert abs(trial.value - final) <= 0.3 * (final - raced.best.value)
    assert list(raced.to_dataframe()["last_step"]) == [len(trial.steps) for trial in raced.trials]


def test_the_surrogate_stops_by_default_and_still_finds_the_optimum():
    def objective(params):
        for epoch in range(1, EPOCHS + 1):
            yield -sum((x - 0.3) ** 2 for x in params.values()) - 10 / epoch

    space = {name: hpo.Float(0, 1) for name in "abcd"}
    # Another processor's rounding acts like another seed, so the bounds must hold for any.
    studies = [hpo.maximize(objective, space, n_trials=40, random_state=seed) for seed in range(3)]
    assert sum(trial.state == "stopped" for study in studies for trial in study.trials) >= 18
    assert np.median([study.best.value for study in studies]) > -10 / EPOCHS - 0.003


def test_where_slow_starters_win_the_search_finds_out_and_lets_them_go_on():
    def objective(params):
        lag = params["lag"]
        yield from (1 + lag * (1 - 2 * epoch / EPOCHS) for epoch in range(1, EPOCHS + 1))

    study = hpo.minimize(objective, {"lag": range(12)}, strategy="grid", racing=True)
    assert [trial.state for trial in study.trials[4:]] == ["complete"] * 8


def test_trials_are_stopped_later_where_curves_cross():
    def steps_used(crossing):
        def objective(params):
            start = crossing * math.sin(1000 * params["x"])
            yield from (value + start / epoch for epoch, value in enumerate(curve(params["x"]), 1))

        options = {"strategy": "random", "n_trials": 60, "random_state": 0}
        study = hpo.minimize(objective, LINE, racing=True, **options)
        assert study.best.params == hpo.minimize(objective, LINE, **options).best.params
        return sum(len(trial.steps) for trial in study.trials)

    assert steps_used(0) < 0.8 * steps_used(1)


@pytest.mark.parametrize("unit", [1e-150, 1, 1e150])
def test_a_trial_that_diverges_is_stopped_in_any_unit(unit):
    def objective(params):
        yield from (unit * params["rate"] ** epoch for epoch in range(1, EPOCHS + 1))

    with warnings.catch_warnings(action="error"):
        study = hpo.minimize(objective, {"rate": [0.5, 1e5, 0.4]}, strategy="grid", racing=True)
    assert [trial.state for trial in study.trials] == ["complete", "stopped", "complete"]
    assert len(study.trials[1].steps) <= 4


def test_steps_that_say_nothing_of_the_end_stop_nothing():
    def objective(params):
        yield from [1] * EPOCHS
        return params["x"]

    study = hpo.minimize(objective, LINE, n_trials=12, random_state=0)
    assert {trial.state for trial in study.trials} == {"complete"}


def test_an_infeasible_trial_sets_no_pace():
    def objective(params):
        yield from curve(params["x"])
        return {"value": curve(params["x"])[-1], "constraints": [0.8 - params["x"]]}

    space = {"x": [0.3, 0.31, 0.32, 0.33, 0.34, 0.9]}
    assert hpo.minimize(objective, space, strategy="grid", racing=True).best.params == {"x": 0.9}


def test_nor_does_a_running_trial_that_has_reported_a_breach():
    study = hpo.Study({"excess": [5, 4, 3, 2, 1, 0]}, strategy="grid", racing=True)
    trials = [study.ask() for _ in range(6)]
    for epoch in range(1, EPOCHS + 1):
        for trial in trials:
            excess = trial.params["excess"]
            study.report(trial, epoch, {"value": -excess, "constraints": [excess]})
    assert study.tell(trials[-1]).state == "complete"


@pytest.mark.parametrize(
    ("later", "constraints"),
    [([], (1,)), ([2], (1,)), ([2, {"value": 2, "constraints": [-1]}], (-1,))],
)
def test_constraints_hold_until_others_are_given(later, constraints):
    results = [{"value": 3, "constraints": [1]}, *later]

    def objective(params):
        yield from results
        return 1

    study = hpo.Study(LINE)
    study.add({"x": 0}, 9)
    trial = study.ask()
    for step, result in enumerate(results):
        study.report(trial, step, result)
    study.tell(trial, 1)
    _, told, yielded = study.optimize(objective, n_trials=3).trials
    assert (told.value, told.constraints) == (yielded.value, yielded.constraints)
    assert (told.value, told.constraints) == (1, constraints)


def test_any_iterator_gives_steps_and_a_list_is_told_to_yield():
    options = {"strategy": "random", "racing": True, "n_trials": 12, "random_state": 0}
    mapped = hpo.minimize(lambda params: map(np.float64, curve(params["x"])), LINE, **options)
    assert outline(mapped) == outline(hpo.minimize(train, LINE, **options))
    with pytest.raises(hpo.AllTrialsFailed, match="yield one value at a time"):
        hpo.minimize(lambda params: curve(params["x"]), LINE, **options)


@pytest.mark.parametrize(("racing", "strategy"), [(False, "surrogate"), (True, "random")])
def test_a_loaded_study_races_as_it_was_told_to(store, racing, strategy):
    hpo.Study(LINE, racing=racing, random_state=0, store=store)
    study = by_hand(hpo.load_study(store, strategy=strategy), 10)
    assert ("stopped" in [trial.state for trial in study.trials]) == racing


def test_with_several_objectives_nothing_is_stopped():
    def objective(params):
        yield from ((value, -params["x"]) for value in curve(params["x"]))

    study = hpo.minimize(objective, LINE, directions=["minimize"] * 2, n_trials=12, random_state=0)
    assert all(t.values == (curve(t.params["x"])[-1], -t.params["x"]) for t in study.trials)
    with pytest.raises(ValueError, match="single objective"):
        hpo.Study(LINE, directions=["minimize"] * 2, racing=True)


def test_each_way_for_a_generator_to_end():
    def objective(params):
        if params["how"] == "empty":
            return None
        yield 3
        yield {"raise": lambda: 1 / 0, "nan": lambda: math.nan, "text": str}.get(
            params["how"], int
        )()
        return 7 if params["how"] == "return" else None

    space = {"how": ["yield", "return", "empty", "raise", "nan", "text"]}
    yielded, returned, *failed = hpo.minimize(objective, space, strategy="grid").trials
    assert (yielded.value, returned.value) == (0, 7)
    causes = ["without yielding", "ZeroDivisionError", "not a finite number", "one number"]
    assert all(cause in trial.error for cause, trial in zip(causes, failed, strict=True))
    assert [trial.steps for trial in failed] == [[], [(1, 3)], [(1, 3)], [(1, 3)]]


def test_a_restart_changes_no_trial_and_no_stop(store):
    closed = []

    def objective(params):
        try:
            for epoch, value in enumerate(curve(params["x"])):
                if len(closed) == 9 and epoch == 1:
                    signal.raise_signal(signal.SIGINT)
                yield value
        finally:
            closed.append(params)

    options = {"n_trials": 20, "random_state": 0}
    with pytest.raises(KeyboardInterrupt):
        hpo.minimize(objective, LINE, store=store, **options)
    assert (len(closed), len(hpo.load_study(store).trials)) == (10, 9)
    hpo.minimize(objective, LINE, store=store, **options)
    straight = hpo.minimize(train, LINE, **options)
    assert outline(hpo.load_study(store)) == outline(straight)
    assert "stopped" in [trial.state for trial in straight.trials[9:]]


def test_a_time_budget_ends_a_trial_between_its_steps():
    def objective(params):
        yield 1
        while params["endless"]:
            yield 1
            time.sleep(0.01)

    study = hpo.minimize(objective, {"endless": [False, True]}, strategy="grid", time_budget=0.5)
    assert (study.stop_reason, len(study.trials)) == ("time_budget", 1)
    study.tell(study.ask(), 2)
    assert [(t.params["endless"], t.steps) for t in study.trials] == [(0, [(1, 1)]), (1, [])]


def test_in_processes_timing_changes_no_stop_and_generators_are_closed(tmp_path):
    def search(delay):
        log = tmp_path / str(delay)

        def objective(params):
            try:
                time.sleep(0.03 * abs(delay - params["x"]))
                yield from ((params["x"] - 0.3) ** 2 + 10 / epoch for epoch in range(1, 17))
            finally:
                with open(log, "a") as file:
                    print(os.getpid(), file=file)

        study = hpo.minimize(objective, LINE, n_trials=24, n_jobs=2, random_state=0)
        assert len(notes(log)) == 24
        assert str(os.getpid()) not in notes(log)
        return outline(study)

    first = search(0)
    assert first == search(1)
    assert "stopped" in [state for _, state, _, _ in first]


def test_in_a_process_a_crash_or_a_hang_between_steps_costs_one_trial():
    def objective(params):
        yield 1
        {0: lambda: os._exit(1), 1: lambda: time.sleep(600), 2: lambda: 1 / 0, 3: int}[
            params["n"]
        ]()
        yield 2

    trials = hpo.minimize(objective, {"n": range(4)}, strategy="grid", trial_timeout=TIMEOUT).trials
    errors = [trial.error and trial.error.partition(":")[0] for trial in trials]
    assert errors == ["WorkerDied", "TimeoutError", "ZeroDivisionError", None]
    assert [trial.steps for trial in trials[2:]] == [[(1, 1)], [(1, 1), (2, 2)]]


def test_report_stops_the_same_trials_as_a_generator(store):
    by_hand(hpo.Study(LINE, random_state=0, store=store), 9)
    by_hand(hpo.Study(LINE, store=store), 11)
    straight = hpo.minimize(train, LINE, n_trials=20, random_state=0)
    assert outline(hpo.load_study(store)) == outline(straight)


@pytest.mark.parametrize(
    "steps", [np.arange(EPOCHS), range(500, 8001, 500), np.linspace(0.1, 1, 16)]
)
def test_steps_may_be_in_any_unit(steps):
    study = by_hand(hpo.Study(LINE, strategy="random", racing=True, random_state=0), 30, steps)
    assert sum(len(trial.steps) for trial in study.trials) < 0.6 * 30 * EPOCHS
    assert study.best.value == min(curve(trial.params["x"])[-1] for trial in study.trials)


def test_trials_that_run_side_by_side_are_rivals():
    study = hpo.Study(LINE, random_state=0)
    going = [study.ask() for _ in range(20)]
    with ThreadPoolExecutor(3) as threads:
        for epoch in range(EPOCHS):
            values = [curve(trial.params["x"])[epoch] for trial in going]
            verdicts = list(threads.map(study.report, going, [epoch + 1] * len(going), values))
            going = [trial for trial, goes_on in zip(going, verdicts, strict=True) if goes_on]
    assert all(study.tell(trial).state == "complete" for trial in going)
    assert len(going) < 20
    assert study.best.value == min(curve(trial.params["x"])[-1] for trial in study.trials)


def test_reports_are_stored_without_filling_the_store(store):
    study = hpo.Study(LINE, store=store)
    trial = study.ask()
    for step in range(3000):
        study.report(trial, step, 1 / (step + 1))
        if step == 4:
            assert hpo.load_study(store).trials[0].steps == trial.steps
    study.tell(trial)
    assert hpo.load_study(store).trials[0].steps == [(n, 1 / (n + 1)) for n in range(3000)]
    assert sum(path.stat().st_size for path in store.parent.iterdir()) < 5e6


def test_report_refuses_bad_steps_and_fails_a_diverged_trial():
    study = hpo.Study(LINE)
    trial = study.ask()
    assert study.report(trial, 2, 0.5)
    for step, message in [(2, "must rise"), (-1, "from 0 up"), ("3", "from 0 up")]:
        with pytest.raises(ValueError, match=message):
            study.report(trial, step, 0.5)
    with pytest.raises(TypeError, match=r"what ask\(\) returned"):
        study.report(trial.params, 3, 0.5)
    assert not study.report(trial, 3, math.inf)
    assert (study.tell(trial, 0.1).state, trial.steps) == ("failed", [(2, 0.5)])
    with pytest.raises(ValueError, match="already ended"):
        study.report(study.tell(study.ask(), 1), 1, 1)
