"""The commands that look at a store: studies, report and dashboard."""

import html
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

import hpo
from hpo.store.log import ReadOnly
from tests.cli.conftest import MARKUP, hpo_command
from tests.cli.test_browser import CHROMIUM, FLAGS
from tests.study import postgres

ODD = "\x1b[2J<b>odd</b>\nname"
SPACE = {"x": hpo.Float(0, 1), "<i>kind</i>": ["<b>a</b>", MARKUP]}
OPTIONS = {"strategy": "random", "random_state": 0, "verbose": 0}


def objective(params):
    if params["x"] > 0.8:
        raise ValueError("<img src=x>")
    return params["x"]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HPO_STORE", raising=False)
    path = tmp_path / "runs.db"
    hpo.minimize(objective, SPACE, n_trials=12, store=path, name="first", **OPTIONS)
    study = hpo.Study(SPACE, directions=["minimize", "maximize"], store=path, name=ODD)
    study.optimize(lambda params: (params["x"], params["x"]), n_trials=3, verbose=0)
    return path


@contextmanager
def dashboard(store):
    """Gives a function that asks it, and its address."""
    from hpo.integrations.dashboard import Server

    def ask(path, method="GET", **headers):
        with closing(HTTPConnection("127.0.0.1", server.server_port, timeout=120)) as connection:
            connection.request(method, path, headers=headers)
            answer = connection.getresponse()
            return json.loads(answer.read()) | {"status": answer.status}

    with Server(ReadOnly(store), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield ask, server.url
        finally:
            server.shutdown()


def states_become(ask, study, expected):
    """The dashboard keeps its answer for two seconds."""
    deadline = time.monotonic() + 60
    while (found := [t["state"] for t in ask(f"/api/studies/{study}")["trials"]]) != expected:
        assert time.monotonic() < deadline, found
        time.sleep(0.2)


def test_studies_are_listed_a_line_each(store):
    first = hpo.load_study(store, "first")
    failed = sum(trial.state == "failed" for trial in first.trials)
    _, one, two = hpo_command("studies", store).out.splitlines()
    assert one.split()[:6] == [
        "first",
        "12",
        "0",
        str(failed),
        "minimize",
        f"{first.best.value:.4g}",
    ]
    assert two.startswith(r"\x1b[2J<b>odd</b>\nname  3")
    assert "a front of 3 trials" in two


def test_a_study_made_in_python_gets_a_report(store):
    assert "Pass one as --name" in hpo_command("report", store).error
    assert "['first', " in hpo_command("report", store, "--name", "frist").error
    assert hpo_command("report", f"sqlite:///{store}", "--name", "first").status == 0
    best = hpo.load_study(store, "first").best
    assert f"from trial {best.number}." in Path("report.html").read_text(encoding="utf-8")
    assert hpo_command("report", store, "--name", ODD, "--out", "odd.html").status == 0
    assert "&lt;b&gt;odd" in (page := Path("odd.html").read_text(encoding="utf-8"))
    assert "<b>" not in page
    assert "no report" in hpo_command("report", store, "--name", "first", "--out", store).error


def test_a_run_stands_for_its_store(tuned):
    assert re.search(r" 10 +0 +0 +maximize", hpo_command("studies", tuned.folder).out)


@pytest.mark.parametrize("command", ["studies", "report", "dashboard"])
def test_no_store_is_made(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "There is no store" in hpo_command(command, "new/runs.db").error
    Path("empty.db").touch()
    assert "not an hpo store" in hpo_command(command, "empty.db").error
    assert [(path.name, path.stat().st_size) for path in tmp_path.iterdir()] == [("empty.db", 0)]


def test_a_store_of_the_first_format_is_left_byte_for_byte(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = Path(shutil.copy(Path(__file__).with_name("format_1") / "run" / "study.db", tmp_path))
    before = store.read_bytes()
    assert hpo_command("studies", store).status == hpo_command("report", store).status == 0
    with dashboard(store) as (ask, _):
        assert len(ask("/api/studies/0")["trials"]) == 3
    with pytest.raises(hpo.StoreError, match="readonly"):
        hpo.load_study(ReadOnly(store)).ask()
    assert store.read_bytes() == before
    assert sorted(os.listdir()) == ["report.html", "study.db"]


def test_the_dashboard_follows_a_running_search_and_changes_nothing(store):
    with dashboard(store) as (ask, _):
        first = ask("/api/studies/0")
        assert first["best_trials"][0]["number"] == hpo.load_study(store, "first").best.number
        assert ask("/api/studies/0/param_importances")["status"] == 200
        assert len(ask("/api/studies/1")["best_trials"]) == 3

        live = hpo.Study(SPACE, store=store, name="live", strategy="random")
        slow, quick = live.ask(), live.ask()
        live.tell(quick, {"value": 1.0, "constraints": [1], "attributes": {"file": "1.pt"}})
        assert ask("/api/studies")["study_summaries"][2]["study_name"] == "live"
        states_become(ask, 2, ["Running", "Complete"])
        for method, path in [("POST", "/api/trials/0/tell"), ("DELETE", "/api/studies/2")]:
            assert ask(path, method) == {"status": 405, "reason": "This dashboard only reads."}
        assert ask("/api/studies", Host="other.example")["status"] == 403
        assert ask("/api/studies/9")["status"] == 404
        live.tell(slow, 2.0)
        states_become(ask, 2, ["Complete", "Complete"])
        found = ask("/api/studies/2")
        assert found["best_trials"][0]["values"] == [2.0]
        assert found["trials"][1]["user_attrs"] == [{"key": "file", "value": "1.pt"}]

        # A writer in the middle of a commit does not hold the dashboard up, nor is it held up.
        with closing(sqlite3.connect(store, timeout=0)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            assert len(ask("/api/studies")["study_summaries"]) == 3


def test_the_dashboard_outlasts_a_store_that_is_deleted_and_begun_again(store, caplog):
    with dashboard(store) as (ask, _):
        assert len(ask("/api/studies/0")["trials"]) == 12
        store.unlink()
        assert len(ask("/api/studies")["study_summaries"]) == 2
        assert "cannot be used" in caplog.text
        assert not store.exists()
        hpo.minimize(lambda params: 0.0, SPACE, n_trials=2, store=store, name="first", **OPTIONS)
        states_become(ask, 0, ["Complete"] * 2)


def test_a_missing_library_is_named(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna_dashboard", None)
    for module in ("hpo.cli.dashboard", "hpo.integrations.dashboard"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    assert "pip install optuna-dashboard" in hpo_command("dashboard", store).error


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH: apt-get install chromium")
def test_the_command_shows_a_study_in_a_browser_with_users_text_as_text(store, tmp_path):
    command = [sys.executable, "-m", "hpo", "dashboard", store, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        try:
            said = server.stdout.readline().decode()
            url, port = re.search(r"(http://127\.0\.0\.1:(\d+))/", said).groups()
            assert "another --port" in hpo_command("dashboard", store, "--port", port).error
            browser = [CHROMIUM, *FLAGS.split(), *["--no-sandbox"] * (os.geteuid() == 0)]
            browser += [f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=5000"]
            browser += ["--no-proxy-server", "--window-size=1300,1500"]
            browser += [f"{url}/dashboard/studies/0"]
            page = subprocess.run(browser, capture_output=True, check=True, timeout=400).stdout
        finally:
            server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=60)[1] == b"hpo: interrupted.\n"
    page = page.decode()
    text = html.unescape(re.sub("<[^>]*>", " ", page)).replace("\u2060", "")
    assert "<title>Optuna Dashboard</title>" in page
    best = hpo.load_study(store, "first").best
    assert f"number={best.number}" in text
    assert str(best.value) in text
    # The name is a label of the plot of importances, where Plotly would have set it in italics.
    labels = re.findall(r'<text(?:[^>"]|"[^"]*")*>([^<]*)', page)
    assert "<i>kind</i>" in {html.unescape(label).replace("\u2060", "") for label in labels}


@pytest.mark.skipif(not postgres.find_programs(), reason="PostgreSQL is not installed")
def test_a_postgresql_store_is_only_read_too(request):
    request.addfinalizer((server := postgres.Server(postgres.find_programs())).remove)
    hpo.minimize(objective, SPACE, n_trials=4, store=server.url, **OPTIONS)
    assert re.search("default +4", hpo_command("studies", server.url).out)
    error = hpo_command("report", server.url, "--name", "other").error
    assert "['default']" in error
    assert server.password not in error
    with dashboard(server.url) as (ask, _):
        assert len(ask("/api/studies/0")["trials"]) == 4
    with pytest.raises(hpo.StoreError, match="read-only"):
        hpo.load_study(ReadOnly(server.url)).ask()


@pytest.mark.parametrize(
    ("command", "unneeded"), [("studies", {"sklearn", "matplotlib"}), ("report", {"sklearn"})]
)
def test_looking_at_a_store_waits_for_no_needless_import(tmp_path, command, unneeded):
    hpo.minimize(lambda p: p["n"], {"n": [1, 2]}, store=tmp_path / "runs.db", verbose=0)
    code = "import sys, hpo.cli.main as m; assert m.main() == 0; print(*sys.modules)"
    arguments = [sys.executable, "-c", code, command, "runs.db"]
    loaded = subprocess.check_output(arguments, text=True, cwd=tmp_path).splitlines()[-1].split()
    assert "hpo.store.database" in loaded
    assert not unneeded & set(loaded)
