"""What is too large is refused before it takes time or memory."""

import tracemalloc

import ConfigSpace as cs
import numpy as np
import pytest

from hpo_spaces import Integer, as_space


def nested_aliases(line):
    levels = [f"a{i}: &a{i} " + line.format(", ".join([f"*a{i - 1}"] * 9)) for i in range(1, 12)]
    return "\n".join(["a0: &a0 {x: 1}", *levels, "hyperparameters: *a11"])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({name: range(10) for name in "abcdefghijkl"}, "1,000,000 configurations"),
        ({"a": range(10**10)}, "1,000,000 configurations"),
        ({"a": range(0, 10**30, 2)}, "100,000 values"),
        ({f"x{i}": [0, 1] for i in range(1001)}, "1,000 parameters"),
        ([{"a": [1]}] * 10_001, "10,000 dicts"),
    ],
)
def test_large_spaces_are_refused_in_little_memory(spec, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            as_space(spec, grid=True)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("big.json", " " * 1_000_001, "too large"),
        ("aliases.yaml", nested_aliases("[{}]"), "aliases written out"),
        ("merges.yaml", nested_aliases("{{<<: [{}]}}"), "aliases written out"),
        ("cycle.yaml", "hyperparameters: &a [*a]", "aliases written out"),
        ("deep.yaml", "[" * 200 + "]" * 200, "100 levels"),
        ("deep.json", "[" * 100_000, "not a usable"),
        ("object.yaml", "hyperparameters: !!python/name:builtins.len", "not a usable"),
        ("other.json", '{"a": [1, 2]}', "no 'hyperparameters'"),
        ("partial.json", '{"hyperparameters": [{"type": "uniform_float"}]}', "not a usable"),
        ("space.txt", "", "ends in .json"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        as_space(tmp_path / name)


def test_ordinary_aliases_work(tmp_path):
    (tmp_path / "space.yaml").write_text(
        "hyperparameters:\n"
        "- &a {type: categorical, name: a, choices: [1, 2], weights: null, default_value: 1}\n"
        "- {<<: *a, name: b}\n"
    )
    assert as_space(tmp_path / "space.yaml").size == 4


def test_spaces_at_the_limits_work():
    wide = as_space({f"x{i}": Integer(0, 9) for i in range(1000)})
    assert wide.size == 10**1000
    assert wide.sample(3, np.random.default_rng(0)).shape == (3, 1000)
    grid = as_space({name: range(10) for name in "abcdef"}, grid=True)
    assert grid.decode(next(grid.grid())) == dict.fromkeys("abcdef", 0)
    assert as_space([{"a": [i], "b": [-i]} for i in range(1500)], grid=True).size == 1500


def test_independent_conditions_are_counted_without_walking_their_product():
    source = cs.ConfigurationSpace({f"{kind}{i}": [0, 1] for kind in "pc" for i in range(30)})
    source.add([cs.EqualsCondition(source[f"c{i}"], source[f"p{i}"], 1) for i in range(30)])
    assert as_space(source).size == 3**30
