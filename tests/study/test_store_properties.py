"""Whatever is done to a stored study, from however many handles, it agrees with a plain list."""

import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpo

QUICK = settings(max_examples=20, derandomize=True, deadline=None, database=None)

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
plain = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["a", "$tuple", "$label", 1, None]), inner, max_size=2)
    ),
    max_leaves=4,
)
steps = st.tuples(
    st.sampled_from(["ask", "ask", "tell", "tell", "enqueue", "open"]),
    st.integers(0, 2),
    st.integers(0, 30),
    st.floats(),
)


@QUICK
@given(plain, st.floats(allow_nan=False, allow_infinity=False), st.text(st.characters()))
def test_what_goes_in_comes_out(choice, value, error):
    with tempfile.TemporaryDirectory() as folder:
        study = hpo.Study({"c": [choice], "n": [0, 1]}, store=Path(folder, "runs.db"))
        study.tell(study.ask(), value)
        study.tell(study.ask(), error=f"E{error}")
        first, second = hpo.load_study(Path(folder, "runs.db")).trials
    assert repr((first.params["c"], first.value)) == repr((choice, value))
    assert second.error == f"E{error}"


@QUICK
@given(st.lists(steps, min_size=8, max_size=25))
def test_any_order_of_calls_agrees_with_a_list(script):
    def open_study():
        return hpo.Study({"n": range(31)}, strategy="grid", store=Path(folder, "runs.db"))

    with tempfile.TemporaryDirectory() as folder:
        studies, model = [open_study()], []
        for action, handle, n, value in script:
            study = studies[-1 - handle % len(studies)]
            if action == "open":
                studies.append(open_study())
            else:
                take_step(study, model, action, n, value)
        begun = [row for row in model if row[1] != "waiting"]
        for study in [*studies, open_study()]:
            assert [[t.params["n"], t.state, t.value] for t in study.trials] == begun
            if values := [row[2] for row in begun if row[1] == "complete"]:
                assert study.best.value == min(values)


def take_step(study, model, action, n, value):
    known = {row[0] for row in model}
    if action == "enqueue":
        study.enqueue({"n": n})
        model += [[n, "waiting", None]] * (n not in known)
    elif action == "ask":
        if all(row[1] != "waiting" for row in model):
            model.append([min(set(range(31)) - known), "waiting", None])
        row = next(row for row in model if row[1] == "waiting")
        row[1] = "running"
        assert study.ask().number == model.index(row)
    elif model and model[number := n % len(model)][1] == "running":
        study.tell(number, value)
        model[number][1:] = ["complete", value] if math.isfinite(value) else ["failed", None]
    elif model and model[number][1] != "waiting":
        with pytest.raises(ValueError, match="already ended"):
            study.tell(number, value)
