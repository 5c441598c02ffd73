import errno
import gc
import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_absolute_error, recall_score

import hpo
from hpo.cli.folder import Folder
from hpo.cli.options import Tune
from hpo.cli.task import read_task
from hpo.data import folds
from tests.cli.conftest import FORMULA, MARKUP, QUICK, TAGS, hpo_command, summary_of
from tests.study import postgres

TARGET = ("--target", "<b>y</b>")


def sides_of(folder):
    return folds.unpack((folder / "splits.npz").read_bytes())


def space_of_c(folder, choices):
    listed = {"type": "categorical", "name": "C", "choices": choices}
    (path := folder / "space.json").write_text(json.dumps({"hyperparameters": [listed]}))
    return path


def contents(folder):
    # SQLite keeps side files until the studies that earlier tests opened are collected.
    gc.collect()
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_scores_are_those_of_models_that_never_saw_the_held_back_rows(tuned):
    (train, test), *folds = sides_of(tuned.folder)
    assert sorted([*train, *test]) == list(range(400))
    assert max(rows.max() for fold in folds for rows in fold) == len(train) - 1
    rows, y = tuned.rows, tuned.rows["<b>y</b>"]
    saved = hpo.load_model(tuned.folder)
    checked = clone(saved).fit(rows.iloc[train], y.iloc[train])
    scores = summary_of(tuned.folder)["result"]["held_back"]["log loss"]
    expected = log_loss(y.iloc[test], checked.predict_proba(rows.iloc[test]))
    assert scores["tuned"]["value"] == pytest.approx(expected, rel=1e-5)
    assert scores["tuned"]["low"] < expected < scores["tuned"]["high"]
    gain = summary_of(tuned.folder)["result"]["gain_over"]["baseline"]
    assert gain["value"] == pytest.approx(1 - expected / scores["baseline"]["value"], rel=1e-4)
    prior = y.iloc[train].value_counts(normalize=True)
    assert scores["baseline"]["value"] == pytest.approx(-np.log(prior[y.iloc[test]]).mean())
    on_all_rows = clone(saved).fit(rows, y).predict_proba(rows)
    np.testing.assert_allclose(saved.predict_proba(rows), on_all_rows)
    assert not np.allclose(checked.predict_proba(rows), on_all_rows)


def test_the_terminal_shows_names_as_text_and_gives_the_answer(tuned):
    out = tuned.outcome.out
    assert MARKUP in out
    assert TAGS in out
    assert "\x1b" not in out
    assert f"with {FORMULA!r} as positive" in out
    assert "It beats guessing" in out
    assert next(iter(summary_of(tuned.folder)["result"]["influence"])) == MARKUP


def test_an_unseeded_run_resumes_on_its_own_rows_and_seed(tuned, tmp_path):
    folder = shutil.copytree(tuned.folder, tmp_path / "moved")
    before = [(t.params, t.value) for t in hpo.load_study(folder / "study.db").trials]
    outcome = hpo_command("tune", tuned.data, *TARGET, "--n-trials", 12, "--out", folder, *QUICK)
    assert "Resuming" in outcome.out
    after = [(t.params, t.value) for t in hpo.load_study(folder / "study.db").trials]
    assert len(after) == 12
    assert after[:10] == before
    assert summary_of(folder)["settings"] == summary_of(tuned.folder)["settings"]
    assert list(sides_of(folder)[0][1]) == list(sides_of(tuned.folder)[0][1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("--metric", "auc"), "metric was neg_log_loss and is now roc_auc"),
        (("--model", "tree"), "model was linear and is now tree"),
        (("--seed", 0), "and is now 0"),
        (("--type", f"{TAGS}=ignored"), "data was 400 rows"),
    ],
)
def test_another_run_is_never_overwritten(tuned, change, message):
    before = contents(tuned.folder)
    outcome = hpo_command("tune", tuned.data, *TARGET, "--out", tuned.folder, *QUICK, *change)
    assert message in outcome.error
    assert contents(tuned.folder) == before


def test_someone_elses_files_are_never_overwritten(tuned, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "another --out" in hpo_command("tune", tuned.data, *TARGET, "--out", tmp_path).error
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--target", "y"), "no column 'y'"),
        (("--metric", "acuracy"), "Did you mean 'accuracy'?"),
        (("--metric", "rmse"), "does not suit a binary task"),
        (("--metric", "top_k_accuracy_x"), "There is no --metric"),
        (("--model", "xgb"), "There is no --model 'xgb'"),
        (("--strategy", "best"), "no strategy 'best'"),
        (("--space", "a.json"), "--space belongs to one family"),
        (("--space", "absent.json", *QUICK), "absent.json: No such file"),
        (("--time-budget", 0), "above zero"),
        (("--time-budget", "inf"), "a finite number of seconds"),
        (("--trial-timeout", "nan"), "a finite number of seconds"),
        (("--n-jobs", 0), "n_jobs must be"),
        (("--positive", "maybe"), "--positive takes"),
        (("--type", "category"), "COLUMN=KIND"),
        (("--colour",), "No such option"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_the_folder_free(tuned, tmp_path, options, message):
    assert message in hpo_command("tune", tuned.data, *TARGET, "--out", tmp_path, *options).error
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize(
    ("common", "rare", "given", "positive"),
    [
        ("fire", "not fire", None, "fire"),
        ("Yes", "Never", None, "Yes"),
        ("benign", "malignant", None, "malignant"),
        ("benign", "malignant", "Benign", "benign"),
        (2, 1, None, 2),
    ],
)
def test_the_positive_class_is_the_one_people_would_mean(tmp_path, common, rare, given, positive):
    rows = pd.DataFrame({"x": np.linspace(0, 1, 12), "y": [common, common, rare] * 4})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    task = read_task(Tune(data=tmp_path / "rows.csv", target="y", positive=given))
    assert list(task.y) == list(rows["y"] == positive)


def test_dated_rows_hold_back_the_latest_and_weights_count(tmp_path):
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=150)[::-1]})
    days = days.assign(w=rng.integers(1, 9, 150), x=rng.normal(size=150))
    days["sales"] = 5 * days["x"] + rng.normal(size=150)
    days.to_csv(tmp_path / "days.csv", index=False)
    options = ("--target", "sales", "--weight-column", "w", "--metric", "mae", "--n-trials", 2)
    outcome = hpo_command("tune", tmp_path / "days.csv", *options, "--out", tmp_path, *QUICK)
    assert "in time order by 'day'" in outcome.out
    assert list(sides_of(tmp_path)[0][1]) == list(range(30))
    past, latest = days[30:], days[:30]
    model = hpo.load_model(tmp_path).fit(past, past["sales"], sample_weight=past["w"])
    error = mean_absolute_error(latest["sales"], model.predict(latest), sample_weight=latest["w"])
    scores = summary_of(tmp_path)["result"]["held_back"]["MAE"]
    assert scores["tuned"]["value"] == pytest.approx(error, rel=1e-5)


def test_a_space_that_only_harms_is_said_not_to_help(tuned, tmp_path):
    space = space_of_c(tmp_path, [1e-5, 1e-4])
    options = ("--space", space, "--strategy", "grid", "--metric", "recall", "--out", tmp_path)
    outcome = hpo_command("tune", tuned.data, *TARGET, *options, *QUICK)
    assert "Tuning did not help: recall is" in outcome.out
    assert "worse than with untuned linear" in outcome.out
    assert "does not clearly beat guessing" in outcome.out
    with np.load(tmp_path / "held_back.npz") as held:
        expected = recall_score(held["y"], held["predicted"])
    assert summary_of(tmp_path)["result"]["held_back"]["recall"]["tuned"]["value"] == expected


def test_all_families_on_groups_and_a_class_too_rare_to_validate(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"patient": np.repeat(rng.permutation(40), 4), "x": rng.normal(size=160)})
    rows["grade"] = np.digitize(rows["x"] + rng.normal(0, 0.3, 160), [-0.5, 0.5]) * 10
    rows.loc[0, "grade"] = 99
    rows.to_csv(data := tmp_path / "visits.csv", index=False)
    options = ("--target", "grade", "--n-trials", 3, "--n-jobs", 1, "--seed", 0)
    outcome = hpo_command("tune", data, *options, "--out", tmp_path)
    assert "the rows of each 'patient' kept together" in outcome.out
    train, test = sides_of(tmp_path)[0]
    assert not set(rows["patient"][train]) & set(rows["patient"][test])
    assert len(summary_of(tmp_path)["result"]["leaderboard"]) == 6
    model = hpo.load_model(tmp_path)
    assert list(model.classes_) == [0, 10, 20, 99]
    assert model.predict_proba(rows).sum(axis=1) == pytest.approx(1)
    assert model.score(rows, rows["grade"]) > 0.7
    few = ("--strategies", "grid,random", "--repeats", 1, "--model", "tree")
    assert "mean best log loss" in hpo_command("compare", data, *options, *few).out


def test_a_second_folder_joins_a_shared_study_and_its_cluster(tuned, tmp_path):
    distributed = pytest.importorskip("distributed")
    shared = ("tune", tuned.data, *TARGET, "--store", f"sqlite:///{tmp_path}/shared.db", *QUICK)
    # Random trials do not race, so each runs on all five folds whatever the draw.
    shared += ("--strategy", "random")
    assert hpo_command(*shared, "--n-trials", 1, "--out", tmp_path / "a").status == 0
    where = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **where) as cluster:
        more = ("--n-trials", 2, "--scheduler", cluster.scheduler_address)
        assert hpo_command(*shared, *more, "--out", tmp_path / "b").status == 0
        assert cluster.scheduler.n_tasks >= 5
    assert summary_of(tmp_path / "a")["settings"] == summary_of(tmp_path / "b")["settings"]
    assert len(hpo.load_study(tmp_path / "shared.db").trials) == 2
    assert not (tmp_path / "b" / "study.db").exists()


def test_a_run_in_postgresql_keeps_its_password_out_of_every_file(tuned, tmp_path, monkeypatch):
    pytest.importorskip("psycopg")
    if not (programs := postgres.find_programs()):
        pytest.skip("PostgreSQL is not installed (apt-get install postgresql)")
    server = postgres.Server(programs)
    try:
        options = ("--store", server.url, "--n-trials", 1, "--out", tmp_path, *QUICK)
        outcome = hpo_command("tune", tuned.data, *TARGET, *options)
        assert outcome.status == 0
        assert "--store or HPO_STORE" in hpo_command("report", tmp_path).error
        monkeypatch.setenv("HPO_STORE", server.url)
        assert hpo_command("report", tmp_path).status == 0
    finally:
        server.remove()
    assert server.password not in outcome.out + outcome.err
    assert not any(server.password.encode() in content for content in contents(tmp_path).values())


def test_no_error_shows_a_password(tuned, tmp_path):
    folder = shutil.copytree(tuned.folder, tmp_path / "run")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql+psycopg://me:s3cr3t@127.0.0.1:{deaf.getsockname()[1]}/runs"
        outcomes = [
            hpo_command("tune", tuned.data, *TARGET, "--store", url, "--out", tmp_path / "new"),
            hpo_command("tune", tuned.data, *TARGET, "--store", url, "--out", folder, *QUICK),
            hpo_command("report", folder, url),
            hpo_command("report", url),
        ]
    for outcome in outcomes:
        assert "s3cr3t" not in outcome.out + outcome.error


@pytest.mark.skipif(os.name != "posix", reason="It needs process groups.")
def test_a_running_search_can_be_reported_on_and_stops_cleanly(tuned, tmp_path):
    arguments = ["tune", tuned.data, *TARGET, "--out", tmp_path, *QUICK]
    command = [sys.executable, "-m", "hpo", *map(str, arguments), "--time-budget", "600"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            assert any(" s  trial " in line for line in process.stdout)
            # Paused, it still holds its folder, and takes no time from the other commands.
            process.send_signal(signal.SIGSTOP)
            assert "Another hpo tune is running" in hpo_command(*arguments).error
            assert hpo_command("report", tmp_path).status == 0
            assert "still going" in (tmp_path / "report.html").read_text(encoding="utf-8")
            process.send_signal(signal.SIGCONT)
            os.killpg(process.pid, signal.SIGINT)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, err) == (130, "hpo: interrupted.\n")
    assert "Run the same command to resume" in out
    assert summary_of(tmp_path)["status"] == "interrupted"
    assert "no model at" in hpo_command("predict", tmp_path, tuned.data).error
    assert hpo_command(*arguments, "--n-trials", 1).status == 0
    assert summary_of(tmp_path)["status"] == "finished"


def test_help_imports_nothing_heavy():
    code = "import sys, hpo.cli.main as m; m.main(['tune', '--help']); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--time-budget" in out
    assert not {"numpy", "pandas", "rich", "sqlalchemy"} & set(out.splitlines()[-1].split())


def test_compare_prints_a_verdict_and_writes_a_page(tuned, tmp_path):
    options = ("--strategies", "random,greedy", "--n-trials", 2, "--repeats", 2, *QUICK)
    options += ("--space", space_of_c(tmp_path, [1e-3, 1e-2, 0.1, 1]))
    arguments = ("compare", tuned.data, *TARGET, *options, "--out", tmp_path / "c.html")
    outcome = hpo_command(*arguments)
    assert "mean best log loss" in outcome.out
    assert "over 2 repeats" in outcome.out
    assert (tmp_path / "c.html").read_text(encoding="utf-8").count("<img") == 2
    assert "must be a new file" in hpo_command(*arguments).error


def test_a_mistake_on_resuming_leaves_the_finished_run_as_it_was(tuned, tmp_path):
    folder = shutil.copytree(tuned.folder, tmp_path / "run")
    options = ("--target", "<b>y</b>", "--out", folder, "--strategy", "nope", *QUICK)
    assert "no strategy" in hpo_command("tune", tuned.data, *options).error
    assert summary_of(folder) == summary_of(tuned.folder)


def test_auc_on_dated_rows_passes_over_periods_without_a_positive(tmp_path):
    rows = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=100), "y": 0})
    rows.loc[[3, 10, 20, 30, 45, 70, 95], "y"] = 1
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    options = ("--target", "y", "--metric", "auc", "--n-trials", 1, "--out", tmp_path, *QUICK)
    outcome = hpo_command("tune", data, *options)
    assert (outcome.status, outcome.err) == (0, "")
    assert "2 folds" in outcome.out


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_no_rival_run(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    # No file system here lacks locks, so this answers as NFS or Lustre would.
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.warns(UserWarning, match="cannot be locked"), Folder(tmp_path).locked():
        assert not Folder(tmp_path).is_idle()
