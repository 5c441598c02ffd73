"""Several processes on one study, in SQLite and in PostgreSQL."""

import copy
import os
import pickle
import shutil
import socket
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import hpo
from tests.study import postgres
from tests.study.support import SPACE, TIMEOUT, bowl, exit_code, note, notes, outline, wait_for


def required(found, package):
    if not found:
        stop = pytest.fail if os.environ.get("HPO_REQUIRE_POSTGRES") else pytest.skip
        stop(f"{package} is not installed (apt-get install {package})")
    return found


@pytest.fixture(scope="module")
def server():
    server = postgres.Server(required(postgres.find_programs(), "postgresql"))
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, store):
    is_file = request.param == "sqlite"
    return f"sqlite:///{store}" if is_file else request.getfixturevalue("server").url


def write(url, name, log, n_trials, seconds=0.0, gate=None):
    """With a `gate`, the last trials wait until that file exists."""

    def objective(params):
        note(log, f"{params['x']} {params['n']}")
        time.sleep(seconds)
        wait_for(lambda: gate is None or len(notes(log)) < n_trials - 20 or gate.exists())
        return bowl(params)

    hpo.minimize(objective, SPACE, strategy="random", n_trials=n_trials, store=url, name=name)


def assert_each_ran_once(study, log, n_trials):
    trials = study.trials
    assert [trial.number for trial in trials] == list(range(n_trials))
    assert all(trial.value == bowl(trial.params) for trial in trials)
    assert sorted(notes(log)) == sorted({f"{t.params['x']} {t.params['n']}" for t in trials})


def test_eight_writers_and_a_reader(url, tmp_path, start):
    n_trials, log = int(os.environ.get("HPO_SHARED_TRIALS", "200")), tmp_path / "log"
    writers = [start(write, url, "eight", log, n_trials, 0.01) for _ in range(8)]
    wait_for(lambda: notes(log))
    reader, counts = hpo.load_study(url, "eight"), []
    while any(writer.is_alive() for writer in writers):
        counts.append(len(reader.trials))
        time.sleep(0.05)
    assert [writer.exitcode for writer in writers] == [0] * 8
    assert counts == sorted(counts)
    assert_each_ran_once(reader, log, n_trials)


def hang(url, name, log, host):
    if host:
        socket.gethostname = lambda: host
        sys.modules["hpo.store.liveness"].BEAT_SECONDS = 0.05
    study = hpo.Study(SPACE, store=url, name=name)
    note(log, study.ask().number)
    time.sleep(600)


@pytest.mark.parametrize("host", ["", "elsewhere"])
def test_a_trial_is_taken_over_only_from_the_dead(url, tmp_path, start, monkeypatch, host):
    monkeypatch.setattr("hpo.store.liveness.BEAT_SECONDS", 0.05)
    monkeypatch.setattr("hpo.store.liveness.SILENT_SECONDS", TIMEOUT)
    owner = start(hang, url, f"taken {host}", tmp_path / "log", host)
    wait_for(lambda: notes(tmp_path / "log"))
    study = hpo.Study(SPACE, store=url, name=f"taken {host}")
    study.optimize(bowl, n_trials=2, time_budget=TIMEOUT + 1 if host else 0.2)
    assert [trial.state for trial in study.trials] == ["running", "complete"]
    owner.kill()
    assert [trial.state for trial in study.optimize(bowl, n_trials=2).trials] == ["complete"] * 2


@pytest.mark.parametrize("stored", [False, True])
def test_threads_may_share_a_study(store, stored):
    study = hpo.Study(SPACE, strategy="random", store=store if stored else None)

    def one_trial(_):
        trial = study.ask()
        return study.tell(trial, bowl(trial.params)).number

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(one_trial, range(100))) == list(range(100))
    assert all(trial.value == bowl(trial.params) for trial in study.trials)


def test_a_crash_of_the_database_loses_nothing(server, tmp_path, start):
    log, gate = tmp_path / "log", tmp_path / "crashed"
    writers = [start(write, server.url, "restart", log, 120, 0.02, gate) for _ in range(2)]
    wait_for(lambda: len(notes(log)) >= 10)
    server.crash()
    begun = len(notes(log))
    gate.touch()
    server.start()
    assert [exit_code(writer) for writer in writers] == [0, 0]
    assert begun < 120
    assert_each_ran_once(hpo.load_study(server.url, "restart"), log, 120)


def test_a_process_that_starts_during_a_restart_waits(server):
    server.crash()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: (time.sleep(1), server.start()))
        study = hpo.minimize(bowl, SPACE, n_trials=2, store=server.url, name="early")
    assert outline(hpo.load_study(server.url, "early")) == outline(study)


def test_a_server_that_never_answers_is_not_waited_for_like_an_outage(server, monkeypatch):
    monkeypatch.setattr("hpo.store.database.FIRST_CONTACT_SECONDS", 0.1)
    server.crash()
    try:
        with pytest.raises(hpo.StoreError, match="refused"):
            hpo.Study(SPACE, store=server.url)
    finally:
        server.start()


def test_behind_a_pooler_in_transaction_mode(server, tmp_path, start):
    program = required(shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"), "pgbouncer")
    with server.pooled(program) as url:
        writers = [start(write, url, "pooled", tmp_path / "log", 60, 0.01) for _ in range(2)]
        assert [exit_code(writer) for writer in writers] == [0, 0]
        assert_each_ran_once(hpo.load_study(url, "pooled"), tmp_path / "log", 60)


def test_a_database_without_an_encoding(server):
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE raw ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    url = server.url.removesuffix("postgres") + "raw"
    hpo.minimize(lambda params: 0, {"city": ["Köln"]}, store=url, name="größe")
    study = hpo.load_study(url)
    assert (study.name, study.best.params) == ("größe", {"city": "Köln"})


def test_of_several_hosts_the_one_that_answers_is_used(server):
    # Bound but not listening, so that it refuses.
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        url = server.url.replace("@", f"@127.0.0.1:{dead.getsockname()[1]},")
        study = hpo.minimize(bowl, SPACE, n_trials=2, store=url, name="hosts")
    assert outline(hpo.load_study(server.url, "hosts")) == outline(study)


def test_a_process_that_still_runs_the_old_objective_stays_with_the_old_trials(url):
    old = hpo.Study(SPACE, store=url, name="moved").optimize(bowl, n_trials=2)
    hpo.minimize(lambda p: -1, SPACE, n_trials=2, store=url, name="moved", allow_changes=True)
    old.optimize(bowl, n_trials=3)
    assert [trial.value for trial in hpo.load_study(url, "moved").trials] == [-1, -1]
    assert outline(hpo.load_study(url, "moved~1")) == outline(old)


def test_a_commit_whose_answer_is_lost_counts_once(server, tmp_path):
    with closing(postgres.Relay(server)) as relay:
        write(relay.url, "lost", tmp_path / "log", 4)
    assert relay.cuts == 8
    assert_each_ran_once(hpo.load_study(server.url, "lost"), tmp_path / "log", 4)


def test_a_database_that_stays_away_is_reported_and_the_study_resumes(server, monkeypatch):
    monkeypatch.setattr("hpo.store.database.OUTAGE_SECONDS", 0.1)
    calls = []

    def objective(params):
        calls.append(params)
        if len(calls) == 2:
            server.crash()
        return bowl(params)

    study = hpo.Study(SPACE, store=server.url, name="away", random_state=0)
    try:
        with pytest.raises(hpo.StoreError, match=r"\*\*\*@127.0.0.1.*cannot be used"):
            study.optimize(objective, n_trials=3)
    finally:
        server.start()
    monkeypatch.undo()
    study.optimize(objective, n_trials=3)
    assert outline(study) == outline(hpo.minimize(bowl, SPACE, n_trials=3, random_state=0))


@pytest.mark.parametrize("in_query", [False, True])
def test_a_password_stays_out_of_reprs_pickles_and_logs(
    server, regression, caplog, capfd, monkeypatch, in_query
):
    url = server.url
    if in_query:
        url = url.replace(f":{server.password}", "") + f"?password={server.password}"
    caplog.set_level("DEBUG")
    search = hpo.SearchCV(Ridge(), {"alpha": [1, 2]}, store=url, n_jobs=1, verbose=2)
    search = copy.deepcopy(clone(search)).fit(*regression)
    texts = [repr(make_pipeline(search)), estimator_html_repr(search), str(search.get_params())]
    texts += [str(pickle.dumps(search)), repr(search.study_), caplog.text, *capfd.readouterr()]
    assert not any(server.password in text for text in texts)

    travelled = pickle.loads(pickle.dumps(clone(search)))
    with pytest.raises(hpo.StoreError, match="PGPASSWORD"):
        travelled.fit(*regression)
    monkeypatch.setenv("PGPASSWORD", server.password)
    assert travelled.fit(*regression).best_score_ == search.best_score_


@pytest.mark.parametrize("password", ["wrong-secret", "an@odd-secret", "an@odd/secret"])
def test_a_password_stays_out_of_errors(server, password):
    with pytest.raises((hpo.StoreError, ValueError), match=r"authentication|%40") as caught:
        hpo.Study(SPACE, store=server.url.replace(server.password, password))
    assert "secret" not in "".join(traceback.format_exception(caught.value))


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'psycopg\[binary\]'"):
        hpo.Study(SPACE, store="postgres://127.0.0.1:1/none")
