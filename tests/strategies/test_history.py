import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpo_spaces import Integer, as_space
from hpo_strategies import History, State, Trial

SPACE = as_space({"x": Integer(0, 199)})


def trial(number, x, state=State.COMPLETE, value=1.0, **more):
    vector = None if x is None else SPACE.encode({"x": x})
    return Trial(number, {"x": x}, state, (value,), vector=vector, **more)


trials = st.builds(
    trial, st.integers(0, 5), st.none() | st.integers(0, 3), st.sampled_from(State), st.floats(0, 9)
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(trials, max_size=12))
def test_the_last_record_of_each_number_counts(recorded):
    history = History(SPACE, ("maximize",))
    for item in recorded:
        history.record(item)
        assert len(history.losses) == len(history.vectors)
    last = [item for _, item in sorted({item.number: item for item in recorded}.items())]
    placed = [item for item in last if item.vector is not None]
    assert [item.params for item in history.trials] == [item.params for item in last]
    assert history.numbers.tolist() == [item.number for item in placed]
    assert history.pending.tolist() == [not item.state.finished for item in placed]
    losses = [-t.value if t.state in ("complete", "stopped") else np.nan for t in placed]
    np.testing.assert_array_equal(history.losses, losses)
    for x in range(4):
        assert history.count(SPACE.encode({"x": x})) == sum(t.params["x"] == x for t in last)


def test_a_record_is_a_snapshot():
    history, mine = History(SPACE), trial(0, 1, State.RUNNING)
    history.record(mine)
    mine.state, mine.params["x"], mine.vector[0] = State.FAILED, 2, 0.9
    mine.steps.append((1, 1))
    kept = history.trials[0]
    assert (kept.state, kept.params, kept.steps) == ("running", {"x": 1}, [])
    assert SPACE.decode(kept.vector) == {"x": 1}


def test_only_a_trial_that_can_win_is_best():
    history = History(SPACE)
    history.record(trial(0, 0, State.STOPPED, 0.0))
    history.record(trial(1, 1, value=0.0, fidelity=0.5))
    history.record(trial(2, 2, value=0.0, constraints=(-1.0, 0.1)))
    assert history.best is None
    for number in range(199, 2, -1):
        history.record(trial(number, number, value=abs(number - 50.5)))
    assert SPACE.decode(history.best) == {"x": 50}


def test_an_unknown_direction_is_refused():
    with pytest.raises(ValueError, match="'minimize' or 'maximize'"):
        History(SPACE, ("down",))
