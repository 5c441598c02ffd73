"""Several objectives, and constraints."""

import math
import pickle

import numpy as np
import pytest

import hpo

SQUARE = {"x": hpo.Float(0, 1), "y": hpo.Float(0, 1)}
BOTH = {"directions": ["minimize", "maximize"]}


def trade(params):
    return params["x"] + params["y"], params["x"]


def listed(results, **options):
    """A study whose trials give these results, in this order."""
    space = {"n": range(len(results))}
    return hpo.minimize(lambda params: results[params["n"]], space, strategy="grid", **options)


@pytest.mark.parametrize("seed", range(20))
def test_the_front_is_what_comparing_all_pairs_gives(seed):
    rng = np.random.default_rng(seed)
    signs = rng.choice([1, -1], rng.integers(1, 4))
    values, excess = rng.integers(4, size=(25, len(signs))), rng.normal(-0.5, size=25)
    directions = ["minimize" if sign > 0 else "maximize" for sign in signs]
    study = hpo.Study({"n": range(25)}, strategy="grid", directions=directions)
    trials = [study.ask() for _ in values]
    for n in rng.permutation(25):
        study.tell(trials[n], {"value": values[n], "constraints": [-1, excess[n]]})

    losses, able = signs * values, np.flatnonzero(excess <= 0)

    def beats(one, other):
        is_first = any(losses[one] < losses[other]) or one < other
        return all(losses[one] <= losses[other]) and is_first

    expected = [n for n in able if not any(beats(other, n) for other in able)]
    expected.sort(key=lambda n: tuple(losses[n]))
    assert [trial.number for trial in study.pareto_front] == expected
    assert study.best.number == expected[0]


def test_a_front_is_found_and_is_the_same_after_a_restart(store):
    for count in (14, 28):
        hpo.minimize(trade, SQUARE, n_trials=count, random_state=0, store=store, **BOTH)
    straight = hpo.minimize(trade, SQUARE, n_trials=28, random_state=0, **BOTH)
    loaded = pickle.loads(pickle.dumps(hpo.load_study(store)))
    assert [t.values for t in loaded.trials] == [t.values for t in straight.trials]
    assert [t.number for t in loaded.pareto_front] == [t.number for t in straight.pareto_front]
    on_true_front = [t.params["x"] for t in loaded.pareto_front if t.params["y"] < 0.02]
    # Random search would put one trial there. These bounds hold for any seed, and so any processor.
    assert len(on_true_front) >= 6
    assert np.histogram(on_true_front, bins=2, range=(0, 1))[0].min() >= 1
    for other in ({}, {"directions": ["minimize", "minimize"]}):
        with pytest.raises(ValueError, match=r"directions \['minimize', 'maximize'\]"):
            hpo.Study(SQUARE, store=store, allow_changes=True, **other)


def test_a_warm_start_takes_trials_from_all_along_the_front():
    old = listed([(n, n) for n in range(9)], **BOTH)
    new = hpo.minimize(lambda params: 0, {"n": range(9)}, n_trials=5, warm_start=old)
    assert [trial.params["n"] for trial in new.trials] == [0, 2, 4, 6, 8]


def test_patience_counts_from_the_last_gain_on_any_objective():
    results = [(1, 1), (2, 0), (3, 2), (3, 2), (4, 1), (0, 9)]
    study = listed(results, patience=2, **BOTH)
    assert (study.stop_reason, len(study.trials)) == ("patience", 5)


def test_one_feasible_trial_must_meet_every_target():
    results = [(1, 1), (5, 9), {"value": (0, 9), "constraints": [1]}, (2, 5), (0, 9)]
    study = listed(results, target=np.array([2, 5]), **BOTH)
    assert (study.stop_reason, len(study.trials)) == ("target", 4)
    with pytest.raises(ValueError, match="each of the study's 2 objectives"):
        listed(results, target=2, **BOTH)


def test_the_frame_and_the_progress_show_values_and_constraints(capsys):
    results = [{"value": (1, 2), "constraints": [3, -1]}, None, {"value": (4, 5), "constraints": 0}]
    frame = listed(results, verbose=2, **BOTH).to_dataframe()
    columns = ["value_0", "value_1", "constraint_0", "constraint_1", "feasible"]
    expected = [[1, 2, 3, -1, 0], [*[math.nan] * 4, 0], [4, 5, 0, math.nan, 1]]
    np.testing.assert_array_equal(frame[columns].to_numpy(float), expected)
    first, _, last = capsys.readouterr().err.splitlines()
    assert "1, 2, infeasible (none feasible yet)" in first
    assert "4, 5 (1 on the front)" in last
    assert "value_1" in hpo.Study(SQUARE, **BOTH).to_dataframe()


def test_with_nothing_feasible_a_time_budget_still_ends_the_search():
    def objective(params):
        return {"value": 1 / (params["x"] < 0.9), "constraints": [1 + params["x"]]}

    with pytest.warns(UserWarning, match="No trial meets the constraints"):
        study = hpo.minimize(objective, SQUARE, strategy="random", time_budget=0.05, random_state=0)
    nearest = min(study.trials, key=lambda trial: trial.params["x"])
    assert (study.stop_reason, study.pareto_front) == ("time_budget", [])
    with pytest.raises(ValueError, match=f"nearest is trial {nearest.number},"):
        _ = study.best


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (1, "2 numbers, one for each direction"),
        ((1, 2, 3), "2 numbers"),
        ((1, math.inf), "not a finite number"),
        ({"values": (1, 2)}, "'value' and, if need be, 'constraints'"),
        ({"value": (1, 2), "constraints": [True]}, "at most zero"),
        ({"value": (1, 2), "constraints": {"size": 1}}, "at most zero"),
        ({"value": (1, 2), "constraints": [math.nan]}, "NaN"),
    ],
)
def test_a_result_that_cannot_be_read_fails_its_trial(result, message):
    with pytest.raises(hpo.AllTrialsFailed, match=message):
        listed([result], **BOTH)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hpo.Study(SQUARE, direction=["minimize"] * 2), "pass directions="),
        (lambda: hpo.Study(SQUARE, directions="minimize"), "must list"),
        (lambda: hpo.Study(SQUARE, directions=["min", "max"]), "must list"),
        (lambda: hpo.Study(SQUARE, direction="minimize", **BOTH), "not both"),
        (lambda: hpo.maximize(trade, SQUARE, **BOTH), "Call hpo.minimize"),
        (lambda: hpo.minimize(trade, SQUARE, n_trials=1), "pass directions="),
    ],
)
def test_wrong_directions_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
