"""A store that cannot be used says why, and is left as it was."""

import resource
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import hpo
from tests.study.support import SPACE, bowl, exit_code, outline


def run_sql(store, script):
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript(script)


def assert_refused(store, message):
    before = store.read_bytes()
    with pytest.raises(hpo.StoreError, match=message):
        hpo.minimize(bowl, SPACE | {"x": hpo.Float(-3, 3)}, n_trials=99, store=store)
    with pytest.raises(hpo.StoreError, match=message):
        hpo.load_study(store)
    assert store.read_bytes() == before


@pytest.mark.parametrize("content", [b"x", b"a,b\n1,2\n", b"a,b\n" * 5000], ids=len)
def test_a_file_that_is_no_database(store, content):
    store.write_bytes(content)
    assert_refused(store, "not an hpo store|not a database")


def test_the_database_of_another_program(store):
    run_sql(store, "CREATE TABLE studies (id)")
    assert_refused(store, "not an hpo store")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("UPDATE hpo_format SET version = 2; DROP TABLE hpo_log", "format 2.*Upgrade"),
        ("DROP TABLE hpo_format", "damaged"),
        ("DROP TABLE hpo_blobs", "damaged"),
        ("DELETE FROM hpo_log WHERE position = 2", "damaged.*entry 2"),
        ("UPDATE hpo_log SET entry = '[1]' WHERE position = 3", "damaged.*entry 3"),
        ("UPDATE hpo_studies SET header = '{'", "damaged.*header"),
    ],
)
def test_a_newer_or_edited_store(store, script, message):
    hpo.minimize(bowl, SPACE, n_trials=3, store=store)
    run_sql(store, script)
    assert_refused(store, message)


@pytest.mark.parametrize("tail", [b"", b"\xff" * 8192], ids=["cut short", "overwritten"])
def test_a_damaged_file(store, tail):
    hpo.minimize(bowl, SPACE, strategy="random", n_trials=40, store=store)
    store.write_bytes(store.read_bytes()[:-8192] + tail)
    assert_refused(store, "damaged")


@pytest.mark.parametrize(
    ("location", "message"),
    [
        (".", "not an hpo store"),
        ("sqlite://", "file name"),
        ("mysql://127.0.0.1/none", "SQLite or PostgreSQL"),
        ("postgresql://127.0.0.1:port/none", "not a valid URL"),
        (7, "path or a URL"),
    ],
)
def test_what_is_no_place_for_a_store(location, message):
    with pytest.raises((hpo.StoreError, ValueError, TypeError), match=message):
        hpo.Study(SPACE, store=location)


def fill_the_disk(store):
    study, kept = hpo.Study(SPACE, strategy="random", store=store, random_state=0), []
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, usual[1]))
    with pytest.raises(hpo.StoreError, match="make room"):
        study.optimize(bowl, n_trials=100, callbacks=[lambda _, trial: kept.append(trial)])
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert 0 < len(kept) == sum(t.state == "complete" for t in hpo.load_study(store).trials)


def test_a_full_disk_keeps_every_committed_trial(store, start):
    assert exit_code(start(fill_the_disk, store)) == 0
    options = {"strategy": "random", "n_trials": 100, "random_state": 0}
    resumed = hpo.minimize(bowl, SPACE, store=store, **options)
    assert outline(resumed) == outline(hpo.minimize(bowl, SPACE, **options))


def test_a_finished_store_is_one_file_which_reading_leaves_alone(store):
    space = SPACE | {"c": [(1, 2), len, None]}
    study = hpo.minimize(bowl, space, n_trials=3, store=store)
    assert list(store.parent.iterdir()) == [store]
    before = store.read_bytes()
    assert hpo.load_study(store).stop_reason == study.stop_reason
    assert store.read_bytes() == before


def test_a_store_of_format_1_opens_whole_and_resumes(store):
    run_sql(store, (Path(__file__).parent / "format_1.sql").read_text())
    study = hpo.load_study(store, "function")
    assert [(t.params, t.state, t.value) for t in study.trials] == [
        ({"rate": 0.5, "shape": (1, 2)}, "complete", 0.25),
        ({"rate": 0.25, "shape": None}, "failed", None),
        ({"rate": 1.0, "shape": "wide"}, "running", None),
    ]
    assert (study.seed, study.direction, study.trials[1].error) == (7, "minimize", "diverged")
    assert study.fetch("note") == b"\x00kept"
    assert study.ask().params == {"rate": 0.125, "shape": (1, 2)}

    search = hpo.load_study(store, "search")
    assert [trial.params["alpha"] for trial in search.trials] == [0.0, 10.0]
    assert (search.best.value, search.stop_reason) == (pytest.approx(1), "exhausted")
