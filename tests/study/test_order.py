"""Which results a trial waits for and sees, with many workers."""

import random
import time
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator, RegressorMixin

import hpo
from tests.study.support import note, notes, outline
from tests.study.test_store_faults import run_sql

SPACE = {"number": hpo.Integer(0, 999), "seen": hpo.Integer(0, 999)}


class Witness:
    """Its proposals tell how many results it could see."""

    def propose(self, space, history, rng):
        seen = len(history.pending) - history.pending.sum()
        return space.encode({"number": len(history), "seen": int(seen)})


def uneven(params):
    time.sleep(random.SystemRandom().choice([0, 0, 0, 0.02]))
    return params["seen"]


def overtaking(log, seconds):
    """Trial 0 gives how many of six later trials have ended, and waits that long for them."""

    def objective(params):
        deadline = time.monotonic() + seconds
        while params["number"] == 0 and len(notes(log)) < 6 and time.monotonic() < deadline:
            time.sleep(0.01)
        count = len(notes(log))
        note(log, params["number"])
        return count

    return objective


def overtaken(study, log, seconds):
    return study.optimize(overtaking(log, seconds), n_trials=7, n_jobs=2).trials[0].value


def test_without_a_seed_a_slow_trial_holds_up_no_other(tmp_path, store):
    hpo.Study(SPACE, store=store)
    assert overtaken(hpo.load_study(store, strategy=Witness()), tmp_path / "log", 60) == 6


def test_nor_does_it_in_an_estimators_search(tmp_path, regression):
    objective = overtaking(tmp_path / "log", 60)

    class Waiter(RegressorMixin, BaseEstimator):
        def __init__(self, number=999, seen=0):
            self.number, self.seen = number, seen

        def fit(self, X, y):
            self.count_ = objective({"number": self.number})
            return self

        def score(self, X, y):
            return self.count_

    options = {"strategy": Witness(), "n_trials": 7, "n_jobs": 2, "refit": False}
    search = hpo.SearchCV(Waiter(), SPACE, cv=[([0, 1], [2, 3])], **options).fit(*regression)
    assert search.study_.trials[0].value == 6


@pytest.mark.parametrize("seeds", [(0, None), (None, 0)])
def test_a_seed_in_any_call_keeps_a_stored_study_in_order(tmp_path, store, seeds):
    for seed in seeds:
        study = hpo.Study(SPACE, strategy=Witness(), store=store, random_state=seed)
    assert overtaken(study, tmp_path / "log", 1) <= 2


def test_a_study_of_the_first_release_stays_in_order(store):
    run_sql(store, (Path(__file__).parent / "format_1.sql").read_text())
    seen = []

    class Counting(hpo.Random):
        adaptive = True

        def propose(self, space, history, rng):
            seen.append(history.pending.sum())
            return super().propose(space, history, rng)

    study = hpo.load_study(store, "function", strategy=Counting())
    study.tell(2, 1)
    study.optimize(lambda params: 1, n_trials=12, n_jobs=2)
    # Out of order, two workers would never leave two trials pending.
    assert set(seen) == {2}


def test_a_long_seeded_search_looks_further_back_whatever_the_timing_and_after_a_restart(store):
    options = {"strategy": Witness(), "n_jobs": 3}
    straight = hpo.minimize(uneven, SPACE, n_trials=115, random_state=0, **options)
    hpo.minimize(uneven, SPACE, n_trials=107, random_state=0, store=store, **options)
    resumed = hpo.minimize(uneven, SPACE, n_trials=115, store=store, **options)
    assert outline(resumed) == outline(straight)
    unseen = [trial.number - trial.params["seen"] for trial in straight.trials]
    assert (set(unseen[3:100]), unseen[-1]) == ({3}, 6)


def test_a_restart_on_many_workers_changes_nothing_once_trials_are_stopped(store):
    def objective(params):
        yield from (params["number"] + 1 / epoch for epoch in range(1, 9))

    options = {"strategy": Witness(), "n_jobs": 3, "random_state": 0}
    straight = hpo.minimize(objective, SPACE, n_trials=24, **options)
    hpo.minimize(objective, SPACE, n_trials=20, store=store, **options)
    resumed = hpo.minimize(objective, SPACE, n_trials=24, store=store, **options)
    assert outline(resumed) == outline(straight)
    assert straight.trials[19].state == "stopped"
