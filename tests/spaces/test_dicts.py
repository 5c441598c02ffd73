"""Spaces written as scikit-learn's searches take them."""

import copy
import json
import math
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hpo_spaces import Float, Integer, Label, Space, as_space, from_plain, to_plain

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
names = st.sampled_from("abcd")
values = st.sampled_from([0, 1, 1.0, True, False, 2, 0.5, "1", "x", None, (1, 2), math.nan])
lists = st.lists(values, min_size=1, max_size=4)
grids = st.lists(st.dictionaries(names, lists, max_size=3), min_size=1, max_size=4)
integers = st.builds(
    lambda a, n, log: Integer(a, a + n, log), *[st.integers(1, 4)] * 2, st.booleans()
)
floats = st.builds(
    lambda a, n, log: Float(a, a * n, log), st.floats(1e-9, 1e9), st.floats(1.1, 1e9), st.booleans()
)


def specs(*kinds):
    dicts = st.dictionaries(names, st.one_of(kinds), min_size=1, max_size=3)
    return st.lists(dicts, min_size=1, max_size=3)


def text(params):
    """Tells 1, 1.0 and True apart, and NaN equals itself."""
    return repr(sorted(params.items()))


def draws(spec, n=4000):
    space = as_space({"x": spec})
    return [space.decode(vector)["x"] for vector in space.sample(n, np.random.default_rng(0))]


@quick
@given(grids)
def test_a_grid_equals_parameter_grid(spec):
    space = as_space(spec, grid=True)
    expected = [text(params) for params in ParameterGrid(spec)]
    assert [text(space.decode(vector)) for vector in space.grid()] == expected
    assert space.size == len(set(expected)) == len({space.key(v) for v in space.grid()})


@quick
@given(specs(lists, integers))
def test_overlapping_dicts_count_each_configuration_once(spec):
    space = as_space(spec)
    listed = [
        {k: range(v.low, v.high + 1) if isinstance(v, Integer) else v for k, v in item.items()}
        for item in spec
    ]
    expected = {text(params) for params in ParameterGrid(listed)}
    assert space.size == len(expected) == len({space.key(vector) for vector in space.grid()})
    assert {text(space.decode(v)) for v in space.sample(30, np.random.default_rng(0))} <= expected


@quick
@given(specs(lists, integers, floats), st.integers(0, 99))
def test_samples_and_neighbours_survive_a_round_trip(spec, seed):
    space, rng = as_space(spec), np.random.default_rng(seed)
    samples = space.sample(10, rng)
    neighbours = space.neighbours(samples[0], 10, rng)
    assert samples.shape == (10, space.width)
    assert space.key(samples[0]) not in map(space.key, neighbours)
    for vector in [*samples, *neighbours]:
        assert space.key(space.encode(space.decode(vector))) == space.key(vector)


@quick
@given(specs(lists, integers, floats))
def test_copies_and_descriptions_mean_the_same(spec):
    space = as_space(spec)
    stored = Space.from_description(json.loads(json.dumps(space.describe(), allow_nan=False)))
    expected = [text(space.decode(v)) for v in space.sample(5, np.random.default_rng(0))]
    for twin in (stored, copy.deepcopy(space), pickle.loads(pickle.dumps(space))):
        assert twin.describe() == space.describe()
        assert [text(twin.decode(v)) for v in twin.sample(5, np.random.default_rng(0))] == expected


def test_choices_come_back_as_the_objects_put_in():
    objects = [SVC(), SVC(), make_pipeline(StandardScaler(), SVC()), {"a": 1}, [1], np.eye(2), len]
    space = as_space({"x": objects})
    for vector, original in zip(space.grid(), objects, strict=True):
        assert space.decode(vector)["x"] is original
        assert space.key(space.encode({"x": original})) == space.key(vector)


def test_labels_bind_to_their_choices():
    objects = [SVC(C=1), SVC(C=2), (SVC(), 1), lambda x: x + 1, lambda x: x - 1]
    space = as_space({"x": objects})
    stored = Space.from_description(space.describe())
    assert isinstance(stored.choices("x")[0], Label)
    for original in objects:
        label = from_plain(to_plain(original))
        assert space.decode(space.encode({"x": label}))["x"] is original
        assert stored.encode({"x": original}) == space.encode({"x": original})


def test_round_numbers_and_bounds_are_decoded_exactly():
    space = as_space({"x": Float(1e-5, 30, log=True), "y": Float(-1, 1)})
    for params in ({"x": 1e-5, "y": 0.0}, {"x": 0.1, "y": 0.3}, {"x": 30.0, "y": -1.0}):
        assert space.decode(space.encode(params)) == params


def test_a_listed_integer_is_not_taken_for_a_float():
    space = as_space([{"x": Float(0, 1)}, {"x": [1]}])
    assert [repr(space.decode(space.encode({"x": x}))["x"]) for x in (1, 1.0)] == ["1", "1.0"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (Float(2, 5), stats.uniform(2, 3)),
        (Float(0.01, 100, log=True), stats.loguniform(0.01, 100)),
        *((d, d) for d in (stats.uniform(2, 3), stats.loguniform(1, 9), stats.expon(scale=3))),
        *((d, d) for d in (stats.loguniform(1, 9, 5), stats.norm(1, 2), stats.beta(2, 5))),
    ],
)
def test_continuous_draws_follow_their_distribution(spec, expected):
    found = draws(spec, 500)
    assert {type(value) for value in found} == {float}
    assert stats.kstest(found, expected.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    "frozen",
    [stats.randint(2, 6), stats.poisson(3), stats.rv_discrete(values=([1, 9], [0.2, 0.8]))],
)
def test_discrete_draws_follow_their_distribution(frozen):
    for value, count in Counter(draws(frozen)).items():
        assert type(value) is int
        assert count / 4000 == pytest.approx(frozen.pmf(value), abs=0.025)


def test_anything_with_rvs_is_a_distribution():
    class Layers:
        def rvs(self, random_state):
            return (8,) * random_state.randint(1, 4)

    assert set(draws(Layers())) == {(8,), (8, 8), (8, 8, 8)}


def test_a_log_integer_favours_small_values_and_reaches_its_bounds():
    counts = Counter(draws(Integer(1, 20, log=True)))
    assert set(counts) == set(range(1, 21))
    assert counts[1] > 5 * counts[10]


def test_a_neighbour_differs_in_one_parameter():
    space = as_space({"a": Float(0, 1), "b": Integer(1, 3), "c": ["x", "y", "z"], "d": [9]})
    vector = space.encode({"a": 0.5, "b": 1, "c": "x", "d": 9})
    changed = space.neighbours(vector, 50, np.random.default_rng(0)) != vector
    assert changed.sum(axis=1).tolist() == [1] * 50
    assert changed.any(axis=0).tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"a": 1}, "'b' is missing"),
        ({"a": 1, "b": 2, "c": 0}, "no 'c'"),
        ({"a": 1.0, "b": 2}, "a=1.0 is outside"),
        ({"a": True, "b": 2}, "a=True is outside"),
        ({"a": 1, "b": 4}, "b=4 is outside"),
        ({"a": 1, "b": 2.5}, "b=2.5 is outside"),
    ],
)
def test_encode_says_why_a_configuration_is_outside(params, reason):
    with pytest.raises(ValueError, match=reason):
        as_space({"a": [1, 2], "b": Integer(1, 3)}).encode(params)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({}, "is empty"),
        ([{}], "is empty"),
        ([], "empty list"),
        (None, "A search space is a dict"),
        ({"a": []}, "no values"),
        ({"a": "abc"}, "put that value in a list"),
        ({"a": 3}, "put that value in a list"),
        ({"a": {1, 2}}, "needs a list"),
        ({1: [2]}, "must be strings"),
        ({"a": np.eye(2)}, "flat"),
        ({"a": (0.1, 0.3)}, r"hpo.Float\(0.1, 0.3\).*\[0.1, 0.3\]"),
        ({"a": (1, 3)}, r"hpo.Integer\(1, 3\)"),
        ({"a": stats.loguniform}, "lacks its arguments"),
        ({"a": stats.uniform(1, -1)}, "not valid"),
    ],
)
def test_bad_spaces_are_refused(spec, message):
    with pytest.raises((ValueError, TypeError), match=message):
        as_space(spec)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (Float, (2, 1), "lower bound first"),
        (Float, (1, 1), "one value"),
        (Float, (0, 1, True), "above zero"),
        (Float, (0, math.inf), "finite"),
        (Float, ("0", 1), "finite"),
        (Integer, (0.5, 3), "whole"),
        (Integer, (0, 10**11), "beyond"),
    ],
)
def test_bad_ranges_are_refused(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(*arguments)


def test_a_grid_takes_pairs_and_refuses_continuous_ranges():
    assert as_space({"a": (0.1, 0.3)}, grid=True).choices("a") == [0.1, 0.3]
    with pytest.raises(ValueError, match="'a', which is continuous"):
        as_space({"a": Float(0, 1)}, grid=True)
