import pytest

import hpo
from tests.study.support import SPACE, bowl, outline


@pytest.mark.parametrize("strategy", ["surrogate", "greedy", "random", "tpe"])
def test_ten_trials_and_ten_more_equal_twenty(store, strategy):
    hpo.minimize(bowl, SPACE, n_trials=10, strategy=strategy, store=store, random_state=5)
    resumed = hpo.minimize(bowl, SPACE, n_trials=20, strategy=strategy, store=store)
    whole = hpo.minimize(bowl, SPACE, n_trials=20, strategy=strategy, random_state=5)
    assert outline(resumed) == outline(whole)


def test_each_trial_is_committed_as_it_ends(store):
    seen = []

    def look(study, trial):
        seen.append(hpo.load_study(store).trials[trial.number].value == trial.value)

    study = hpo.minimize(bowl, SPACE, n_trials=3, store=store, callbacks=[look])
    assert seen == [True] * 3
    loaded = hpo.load_study(store)
    assert (outline(loaded), loaded.stop_reason) == (outline(study), "n_trials")


def test_a_finished_study_runs_nothing_more(store):
    calls = []

    def objective(params):
        calls.append(params)
        return 0

    for _ in range(2):
        hpo.minimize(objective, SPACE, n_trials=5, store=store)
    assert len(calls) == 5


def test_values_keep_their_types_and_objects_are_bound_again(store):
    choices = [1, 0.5, "1", None, (1, 2), {"a": 1}, len]
    for _ in range(2):
        study = hpo.minimize(lambda p: 0, {"c": choices}, strategy="grid", store=store)
    assert all(t.params["c"] is choice for t, choice in zip(study.trials, choices, strict=True))
    loaded = [trial.params["c"] for trial in hpo.load_study(store).trials]
    assert [(type(value), value) for value in loaded[:-1]] == [(type(c), c) for c in choices[:-1]]
    assert "len" in repr(loaded[-1])


def test_load_study_names_what_there_is(store):
    with pytest.raises(FileNotFoundError):
        hpo.load_study(store)
    for name in ("a", "b'; DROP TABLE hpo_log; --"):
        hpo.minimize(bowl, SPACE, n_trials=1, store=store, name=name)
    with pytest.raises(ValueError, match=r"\['a', .*name="):
        hpo.load_study(store)
    assert len(hpo.load_study(store, name="a").trials) == 1


def test_another_objective_or_direction_is_refused(store):
    hpo.minimize(bowl, SPACE, n_trials=2, store=store)
    with pytest.raises(ValueError, match=r"other objective.*allow_changes"):
        hpo.minimize(lambda params: 1, SPACE, n_trials=4, store=store)
    with pytest.raises(ValueError, match="direction"):
        hpo.maximize(bowl, SPACE, n_trials=4, store=store)
    study = hpo.minimize(lambda params: 1, SPACE, n_trials=4, store=store, allow_changes=True)
    assert [trial.value for trial in study.trials] == [1] * 4
