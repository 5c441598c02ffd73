"""ConfigSpace itself says which configurations are valid and how they are distributed."""

import itertools
import json
import pickle

import ConfigSpace as cs
import numpy as np
import pytest
from ConfigSpace import forbidden
from ConfigSpace.exceptions import ForbiddenValueError
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy import stats

from hpo_spaces import Space, as_space

VALUES = [1, 2, 3]
CONDITIONS = [
    cs.EqualsCondition,
    cs.NotEqualsCondition,
    cs.LessThanCondition,
    cs.GreaterThanCondition,
    lambda child, parent, value: cs.InCondition(child, parent, [value, 3]),
]
CLAUSES = [
    forbidden.ForbiddenEqualsClause,
    forbidden.ForbiddenGreaterThanClause,
    forbidden.ForbiddenLessThanEqualsClause,
    lambda parameter, value: cs.ForbiddenInClause(parameter, [value]),
]
RELATIONS = [
    forbidden.ForbiddenEqualsRelation,
    forbidden.ForbiddenLessThanRelation,
    forbidden.ForbiddenGreaterThanEqualsRelation,
]


@st.composite
def ruled_spaces(draw):
    def pick(options):
        return draw(st.sampled_from(options))

    def condition(index):
        return pick(CONDITIONS)(parameters[index], pick(parameters[:index]), pick(VALUES))

    def clause():
        return pick(CLAUSES)(pick(parameters), pick(VALUES))

    parameters = [
        pick([cs.OrdinalHyperparameter(n, VALUES), cs.UniformIntegerHyperparameter(n, 1, 3)])
        for n in "dcba"
    ]
    source = cs.ConfigurationSpace()
    source.add(parameters)
    for index in draw(st.sets(st.integers(1, 3))):
        join = pick([None, cs.AndConjunction, cs.OrConjunction])
        source.add(join(condition(index), condition(index)) if join else condition(index))
    try:
        if draw(st.booleans()):
            source.add(cs.ForbiddenAndConjunction(clause(), clause()))
        if draw(st.booleans()):
            source.add(pick(RELATIONS)(*draw(st.permutations(parameters))[:2]))
    except ForbiddenValueError:
        reject()
    return source


def valid_by_brute_force(source):
    for values in itertools.product([None, *VALUES], repeat=len(source)):
        params = {name: value for name, value in zip(source, values, strict=True) if value}
        try:
            cs.Configuration(source, params).check_valid_configuration()
        except ValueError:
            continue
        yield tuple(sorted(params.items()))


def conditional():
    source = cs.ConfigurationSpace({"kernel": ["rbf", "poly"], "degree": (2, 5)}, seed=0)
    source.add(cs.Float("C", (0.01, 100), log=True), cs.Constant("tol", 0.5))
    source.add(cs.EqualsCondition(source["degree"], source["kernel"], "poly"))
    source.add(cs.ForbiddenEqualsClause(source["degree"], 5))
    return source


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(ruled_spaces())
def test_rules_allow_what_configspace_allows(source):
    description = json.loads(json.dumps(as_space(source).describe()))
    space, rng = Space.from_description(description), np.random.default_rng(0)
    expected = sorted(valid_by_brute_force(source))
    assert sorted(tuple(sorted(space.decode(v).items())) for v in space.grid()) == expected
    assert space.size == len(expected)
    samples = space.sample(20, rng)
    for vector in [*samples, *space.neighbours(samples[0], 20, rng)]:
        assert tuple(sorted(space.decode(vector).items())) in expected
        assert space.key(space.encode(space.decode(vector))) == space.key(vector)


def assert_draws_follow(parameter):
    space = Space.from_description(as_space({"x": parameter}).describe())
    ours = [space.decode(v)["x"] for v in space.sample(5000, np.random.default_rng(0))]
    theirs = parameter.sample_value(5000, seed=np.random.RandomState(0))
    # Equal distributions differ by this much once in ten thousand draws.
    assert stats.ks_2samp(ours, theirs, method="asymp").statistic < 0.045


@pytest.mark.parametrize("kind", [cs.Float, cs.Integer])
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("bounds", [(1, 4), (1, 1000), (3, 40)])
@pytest.mark.parametrize("prior", [cs.Uniform(), cs.Normal(3, 1.1), cs.Beta(5, 2)], ids=repr)
def test_draws_from_a_range_follow_configspaces_own(kind, log, bounds, prior):
    assert_draws_follow(kind("x", bounds, log=log, distribution=prior))


@pytest.mark.parametrize("options", [{}, {"weights": [8, 1, 1]}, {"ordered": True}])
def test_draws_from_a_list_follow_configspaces_own(options):
    assert_draws_follow(cs.Categorical("x", [3, 1, 2], **options))


@pytest.mark.parametrize("log", [False, True])
def test_the_density_that_guides_the_surrogate_peaks_at_the_mean(log):
    space = as_space({"x": cs.Integer("x", (1, 1000), log=log, distribution=cs.Normal(20, 1.1))})
    grid = np.array(list(space.grid()))
    assert space.decode(grid[space.log_prior(grid).argmax()]) == {"x": 20}


def test_values_keep_their_python_types():
    space = as_space(cs.ConfigurationSpace({"a": [1, 0.5], "b": ["x"], "c": (1, 2)}))
    assert repr(space.decode(next(space.grid()))) == "{'a': 1, 'b': 'x', 'c': 1}"


def test_the_source_is_left_as_it_was():
    source = conditional()
    before = pickle.dumps(source.random)
    as_space(source).sample(100, np.random.default_rng(0))
    assert pickle.dumps(source.random) == before
    assert source == conditional()


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_files_hold_the_same_space(tmp_path, suffix):
    path = tmp_path / f"space.{suffix}"
    getattr(conditional(), f"to_{suffix}")(path)
    assert as_space(path).describe() == as_space(str(path)).describe()
    assert as_space(path).describe() == as_space(conditional()).describe()


@pytest.mark.parametrize(
    ("params", "reason"),
    [({"kernel": "rbf", "degree": 2}, "inactive"), ({"kernel": "poly", "degree": 5}, "forbidden")],
)
def test_encode_names_the_rule_that_is_broken(params, reason):
    with pytest.raises(ValueError, match=reason):
        as_space(conditional()).encode({"C": 1.0, "tol": 0.5} | params)


def test_a_continuous_parent_switches_its_child():
    source = cs.ConfigurationSpace({"rate": (0.0, 1.0), "extra": [1, 2]})
    source.add(cs.GreaterThanCondition(source["extra"], source["rate"], 0.7))
    space = as_space(source)
    for params in map(space.decode, space.sample(100, np.random.default_rng(0))):
        assert ("extra" in params) == (params["rate"] > 0.7)


def test_a_space_that_is_all_but_forbidden_is_refused():
    source = cs.ConfigurationSpace()
    source.add(cs.Float("x", (0, 1), default=0))
    source.add(forbidden.ForbiddenGreaterThanClause(source["x"], 1e-9))
    with pytest.raises(ValueError, match="rule out all or nearly all"):
        as_space(source)
