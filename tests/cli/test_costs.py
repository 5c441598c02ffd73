"""What a run says of its model's cost, and the limit on it."""

import re

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBRegressor

import hpo
from hpo.estimators.saved import TableModel
from tests.cli.conftest import QUICK, hpo_command, summary_of


def test_the_run_says_what_its_model_costs(tuned):
    size, result = (tuned.folder / "model.zip").stat().st_size, summary_of(tuned.folder)["result"]
    assert result["model_bytes"] == size
    assert 1e-8 < result["predict_time"] < 0.01
    for text in (tuned.outcome.out, (tuned.folder / "report.html").read_text(encoding="utf-8")):
        said = re.search(
            r"The saved model is ([\d.]+) kB\. It predicts a row in [\d.]+ [µm]s", text
        )
        assert float(said[1]) == pytest.approx(size / 1000, rel=0.05)


@pytest.fixture
def tune(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (200, 2)), columns=["<b>a", "b"])
    rows.assign(y=rows["<b>a"] / rows["b"]).to_csv(data := tmp_path / "rows.csv", index=False)
    arguments = ("tune", data, "--target", "y", "--out", tmp_path / "run", "--seed", 0, *QUICK)
    return lambda *more: hpo_command(*arguments, "--n-trials", 1, *more)


def test_a_limit_on_prediction_time_stays_with_the_run(tune, tmp_path):
    assert "seconds a row, above zero" in tune("--max-predict-time", 0).error
    error = tune("--max-predict-time", 1e-12).error
    assert "No trial predicts within --max-predict-time 1e-12 seconds a row" in error
    assert "study_" not in error
    assert tune("--max-predict-time", 0.5).status == 0
    assert "max_predict_time was 0.5 and is now 0.25" in tune("--max-predict-time", 0.25).error
    assert tune("--n-trials", 2).status == 0
    trials = hpo.load_study(tmp_path / "run" / "study.db").trials
    assert [trial.constraints[0] for trial in trials] == pytest.approx([-0.5] * 2, abs=0.05)


def test_the_derived_columns_are_those_of_the_saved_model(tune, tmp_path, monkeypatch):
    def with_a_view(search, task):
        model = hpo.EncodedBooster(XGBRegressor(n_estimators=5), view="arithmetic")
        return TableModel(task.table.schema, model.fit(task.table.X, task.y))

    # Which view wins a search is a matter of luck.
    monkeypatch.setattr("hpo.cli.tune._refitted", with_a_view)
    outcome, run = tune(), tmp_path / "run"
    [ratio, *_] = [name for name in summary_of(run)["result"]["derived_columns"] if " / " in name]
    assert sorted(ratio.split(" / ")) == ["<b>a", "b"]
    assert re.search(f"It derives .*{ratio}", outcome.out)
    assert f"<td>{ratio.replace('<b>', '&lt;b&gt;')}</td>" in (run / "report.html").read_text(
        "utf-8"
    )
