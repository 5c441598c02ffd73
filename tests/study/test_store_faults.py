"""A store that cannot be used says why, and is left as it was."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from sklearn.linear_model import Ridge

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
        ("UPDATE hpo_format SET version = 3; DROP TABLE hpo_log", "format 3.*Upgrade"),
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


@pytest.mark.parametrize(
    "address",
    [
        "dbname=hpo password=hunter2",
        "Server=db;Uid=me;Pwd=hunter2",
        "postgresql//me:hunter2@db/hpo",
        "postgres:me:hunter2@db/hpo",
        "me:hunter2/x@db:5432/hpo",
        "postgresql://me:hunter2/hpo",
        "sqlite://me:hunter2@db/hpo",
        "sqlite:///me:hunter2@db/hpo",
        Path("postgresql://me:hunter2@db/hpo"),
    ],
    ids=range(9),
)
def test_a_mistyped_address_makes_no_file_and_shows_no_password(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for use in (lambda: hpo.Study(SPACE, store=address), lambda: hpo.load_study(address)):
        with pytest.raises(ValueError, match="postgresql://user:password@host") as caught:
            use()
        assert "hunter2" not in str(caught.value) + repr(hpo.SearchCV(Ridge(), store=address))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["user=me/lr=0.1.db", "a@b/runs.db", "postgres/12:30.db"])
def test_an_odd_file_name_is_still_one(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hpo.Study(SPACE, store=name)
    assert Path(name).exists()


def read_without_rights(store, expected):
    hpo.load_study(store).to_dataframe()
    for path, mode in ((store, 0o444), (store.parent, 0o555)):
        path.chmod(mode)
    if os.getuid() == 0:
        os.setuid(65534)
    study = hpo.load_study(store)
    assert outline(study) == expected
    with pytest.raises(hpo.StoreError, match="read-only"):
        study.ask()


def test_a_store_in_a_read_only_folder_can_be_read(start):
    with tempfile.TemporaryDirectory(suffix=" #1?") as folder:
        store = Path(folder, "runs.db")
        expected = outline(hpo.minimize(bowl, SPACE, n_trials=3, store=store))
        assert exit_code(start(read_without_rights, store, expected)) == 0
        assert list(store.parent.iterdir()) == [store]


NO_LOCKS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
int fcntl64(int file, int command, ...) {
    __builtin_va_list rest;
    __builtin_va_start(rest, command);
    if (command == F_SETLK || command == F_SETLKW || command == F_GETLK) return errno = ENOLCK, -1;
    int (*real)(int, int, ...) = dlsym(RTLD_NEXT, "fcntl64");
    return real(file, command, __builtin_va_arg(rest, void *));
}
int fcntl(int, int, ...) __attribute__((alias("fcntl64")));
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs LD_PRELOAD")
def test_a_file_system_without_locks_is_named_and_can_be_read(store, tmp_path):
    hpo.minimize(bowl, SPACE, n_trials=3, store=store)
    library = tmp_path / "no_locks.so"
    compile_ = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compile_, input=NO_LOCKS, text=True, check=True)
    script = "import hpo; print(len(hpo.load_study('runs.db').trials)); "
    script += "hpo.Study({'n': [1]}, store='new.db')"
    options = {"cwd": tmp_path, "env": os.environ | {"LD_PRELOAD": str(library)}, "timeout": 100}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert done.stdout == "3\n"
    assert "StoreError" in done.stderr
    assert "file system has no locks" in done.stderr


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
    before = store.read_bytes()
    search, study = (hpo.load_study(store, name) for name in ("search", "function"))
    assert [(t.params, t.state, t.value) for t in study.trials] == [
        ({"rate": 0.5, "shape": (1, 2)}, "complete", 0.25),
        ({"rate": 0.25, "shape": None}, "failed", None),
        ({"rate": 1.0, "shape": "wide"}, "running", None),
    ]
    assert (study.seed, study.direction, study.trials[1].error) == (7, "minimize", "diverged")
    assert study.fetch("note") == b"\x00kept"
    assert {trial.role for trial in search.trials} == {"explore"}
    assert store.read_bytes() == before

    assert study.ask().params == {"rate": 0.125, "shape": (1, 2)}
    with closing(sqlite3.connect(store)) as connection:
        assert connection.execute("SELECT version FROM hpo_format").fetchall() == [(2,)]

    search = hpo.load_study(store, "search")
    assert [trial.params["alpha"] for trial in search.trials] == [0.0, 10.0]
    assert (search.best.value, search.stop_reason) == (pytest.approx(1), "exhausted")
