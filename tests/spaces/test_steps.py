"""`step=` on Float and Integer."""

import json
from collections import Counter
from fractions import Fraction

import ConfigSpace as cs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import hpo


def space_of(values):
    return hpo.Study({"x": values}).space


def listed(space):
    return [space.decode(vector)["x"] for vector in space.grid()]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    low=st.integers(-3000, 3000),
    step=st.integers(1, 700),
    count=st.integers(2, 25),
    unit=st.sampled_from([1, 10, 1000, 10**9]),
    log=st.booleans(),
)
def test_every_way_to_a_value_meets_the_same_steps(low, step, count, unit, log):
    exact = [Fraction(low + step * index, unit) for index in range(count)]
    make, cast = (hpo.Integer, int) if unit == 1 else (hpo.Float, float)
    wanted = list(map(cast, exact))
    beyond = cast(exact[-1] + Fraction(step - 1, unit))
    space = space_of(make(wanted[0], beyond, log and low > 0, step=cast(Fraction(step, unit))))
    assert (listed(space), space.size) == (wanted, count)
    assert {type(value) for value in listed(space)} == {cast}

    keys = [space.key(vector) for vector in space.grid()]
    assert [space.key(space.encode({"x": value})) for value in wanted] == keys
    rng = np.random.default_rng(0)
    drawn = space.sample(50, rng)
    near = space.neighbours(drawn[0], 10, rng)
    assert {space.key(vector) for vector in [*drawn, *near]} <= set(keys)
    stored = hpo.Space.from_description(json.loads(json.dumps(space.describe())))
    assert listed(stored) == wanted


def test_the_ends_are_drawn_as_often_as_the_rest():
    space = space_of(hpo.Float(0, 0.3, step=0.1))
    draws = Counter(space.decode(v)["x"] for v in space.sample(4000, np.random.default_rng(0)))
    assert sorted(draws) == [0, 0.1, 0.2, 0.3]
    assert all(900 < count < 1100 for count in draws.values())


def test_rounding_errors_are_forgiven_and_values_between_steps_are_not():
    space = space_of(hpo.Float(0, 0.3, step=0.1))
    assert space.decode(space.encode({"x": 0.1 + 0.2})) == {"x": 0.3}
    assert listed(space_of(hpo.Float(0, 1, step=1 / 3)))[-1] == 1
    assert space_of(hpo.Float(1e9, 1e9 + 0.3, step=0.001)).size == 301
    for values, between in [(hpo.Float(0, 1, step=0.1), 0.25), (hpo.Integer(0, 64, step=32), 33)]:
        with pytest.raises(ValueError, match=r"outside .*step="):
            space_of(values).encode({"x": between})


@pytest.mark.parametrize(
    ("make", "step", "cause"),
    [
        (hpo.Float, 0, "above zero"),
        (hpo.Float, -1, "above zero"),
        (hpo.Float, "1", "above zero"),
        (hpo.Integer, True, "above zero"),
        (hpo.Float, float("nan"), "above zero"),
        (hpo.Float, 1e-12, "Leave out the step"),
        (hpo.Float, 11, "longer than its range"),
        (hpo.Integer, 11, "longer than its range"),
        (hpo.Integer, 2.5, "whole numbers as its step"),
    ],
)
def test_a_step_that_makes_no_sense_is_refused(make, step, cause):
    with pytest.raises(ValueError, match=cause):
        make(0, 10, step=step)


@pytest.mark.parametrize("strategy", ["surrogate", "tpe", "greedy", "random", "grid"])
def test_each_strategy_tries_each_step_once(strategy, tmp_path):
    space = {"x": hpo.Float(0, 0.5, step=0.1), "n": hpo.Integer(32, 100, step=32)}
    options = {"strategy": strategy, "store": tmp_path / "runs.db", "random_state": 0}
    hpo.minimize(lambda p: p["x"] + p["n"], space, n_trials=11, **options)
    study = hpo.minimize(lambda p: p["x"] + p["n"], space, **options)
    tried = sorted((trial.params["n"], trial.params["x"]) for trial in study.trials)
    assert tried == [(n, x / 10) for n in (32, 64, 96) for x in range(6)]


def test_configspace_keeps_a_step_in_meta_and_a_file_may_name_it_plainly(tmp_path):
    source = cs.ConfigurationSpace()
    source.add(cs.Float("x", (0, 1), meta={"step": 0.25}), cs.Integer("n", (2, 8)))
    source.add(cs.GreaterThanCondition(source["n"], source["x"], 0.6))
    source.to_json(path := tmp_path / "space.json")
    data = json.loads(path.read_text())
    next(entry for entry in data["hyperparameters"] if entry["name"] == "n")["step"] = 6
    path.write_text(json.dumps(data))
    study = hpo.minimize(lambda params: 0, path, strategy="grid")
    assert [trial.params for trial in study.trials] == [
        *({"x": x} for x in (0, 0.25, 0.5)),
        *({"x": x, "n": n} for x in (0.75, 1) for n in (2, 8)),
    ]


def test_the_starts_of_a_built_in_space_move_to_a_step():
    space = hpo.BuiltIn({"C": hpo.Float(0.3, 30.3, step=2.5)})
    search = hpo.SearchCV(SVC(), space, n_trials=4, n_jobs=1, cv=2).fit(*load_iris(return_X_y=True))
    tried = {trial.params["C"] for trial in search.study_.trials if trial.role == "start"}
    assert tried
    assert tried <= {round(0.3 + 2.5 * index, 1) for index in range(13)}
