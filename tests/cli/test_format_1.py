"""What hpo 0.1.0 wrote must still open. The files in format_1/ are from that version's commands:

    hpo tune orders.csv --target paid --model linear --n-trials 3 --n-jobs 1 --seed 0 --out run
    hpo predict run orders.csv --out predictions.csv

The model is linear, so it predicts the same with other versions of scikit-learn.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn

import hpo
from tests.cli.conftest import QUICK, hpo_command, summary_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "copy"))


def test_the_model_predicts_what_it_did():
    outcome = hpo_command("predict", "run", "orders.csv", "--out", "new.csv", "--allow-changes")
    assert outcome.status == 0, outcome.err
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv("predictions.csv"), atol=1e-6)


def test_a_newer_hpo_needs_no_leave_to_load_it(monkeypatch):
    with zipfile.ZipFile("run/model.zip") as old, zipfile.ZipFile("model.zip", "w") as new:
        versions = json.loads(old.read("versions.json")) | {"scikit-learn": sklearn.__version__}
        new.writestr("versions.json", json.dumps(versions))
        new.writestr("model.pkl", old.read("model.pkl"))
    monkeypatch.setattr(hpo, "__version__", "3.0.0")
    model = hpo.load_model("model.zip")
    np.testing.assert_array_equal(
        model.predict("orders.csv"), pd.read_csv("predictions.csv")["prediction"]
    )
    assert model.schema.rows() == hpo.read_table("orders.csv", "paid").schema.rows()


def test_the_run_is_reported_on_and_resumes_with_its_trials_and_rows():
    assert hpo_command("report", "run").status == 0
    assert "Predicting paid in orders.csv" in Path("run/report.html").read_text(encoding="utf-8")
    before = [(trial.params, trial.value) for trial in hpo.load_study("run/study.db").trials]
    held_back = dict(np.load("run/held_back.npz"))
    outcome = hpo_command("tune", "orders.csv", "--target", "paid", "--n-trials", 4, *QUICK)
    assert outcome.status == 0, outcome.err
    assert "Validation with rows shuffled" in outcome.out
    after = [(trial.params, trial.value) for trial in hpo.load_study("run/study.db").trials]
    assert (len(before), len(after), after[:3]) == (3, 4, before)
    assert summary_of(Path("run"))["settings"]["seed"] == 0
    np.testing.assert_array_equal(dict(np.load("run/held_back.npz"))["y"], held_back["y"])
