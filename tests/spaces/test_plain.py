import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from hpo_spaces import Label, from_plain, to_plain

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=3),
    st.sampled_from(["$label", "$tuple", np.float32(0.1), np.int64(3), np.True_, np.str_("a")]),
)
plain = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(scalars, inner),
    max_leaves=8,
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(plain)
def test_plain_values_keep_their_types(value):
    assert repr(from_plain(json.loads(json.dumps(to_plain(value), allow_nan=False)))) == repr(value)


class Settings:
    def __init__(self, depth):
        self.depth, self.itself = depth, self


def scale_by(factor):
    return lambda x: factor * x


@pytest.mark.parametrize(
    "make",
    [
        lambda k: make_pipeline(*[SVC()] * 30, SVC(C=k), *[SVC()] * 30),
        lambda k: np.insert(np.zeros(5000), 2500, k),
        lambda k: partial(round, ndigits=k),
        lambda k: [np.sin, np.cos, np.tan][k],
        np.random.RandomState,
        Settings,
        scale_by,
    ],
)
def test_labels_are_equal_only_for_equal_objects(make):
    first, again, other = (from_plain(to_plain(make(k))) for k in (1, 1, 2))
    assert isinstance(first, Label)
    assert first == again != other
    assert from_plain(to_plain(first)) == first


def test_labels_are_the_same_in_every_process():
    script = (
        "from hpo_spaces import as_space\n"
        "objects = [object(), set('abcdef'), lambda x: x in {'a', 'b', 'c'}, iter([]), [].append]\n"
        "print(as_space({'x': objects}).describe())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1
