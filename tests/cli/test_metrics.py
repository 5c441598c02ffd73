"""Metrics that decide what `hpo tune` trains."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hpo
from tests.cli.conftest import QUICK, hpo_command, summary_of


def tune(folder, x, y, metric):
    pd.DataFrame({"x": x, "y": y}).to_csv(data := folder / "rows.csv", index=False)
    options = ("--metric", metric, "--n-trials", 1, "--seed", 0, "--out", folder / "run")
    return hpo_command("tune", data, "--target", "y", *options, *QUICK)


def test_f1_gets_a_threshold_that_predict_can_change(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    outcome = tune(
        tmp_path, x, np.where(x + 2 * rng.normal(size=1000) > 2.5, "churn", "stay"), "f1"
    )
    result, run = summary_of(tmp_path / "run")["result"], tmp_path / "run"
    own = result["threshold"]
    assert 0.1 < own == hpo.load_model(run).threshold_ < 0.3
    assert f"predicts 'churn' from a probability of {own} on" in outcome.out
    assert "compared by log loss, since F1" in (run / "report.html").read_text(encoding="utf-8")
    scores, held = result["held_back"]["F1"], np.load(run / "held_back.npz")
    assert scores["baseline"]["value"] == pytest.approx(metrics.f1_score(held["y"], [1] * 200))
    assert scores["untuned"]["value"] == pytest.approx(scores["tuned"]["value"], abs=0.03)
    predict = ("predict", run, tmp_path / "rows.csv", "--out", tmp_path / "out.csv")
    for cut, options in ((own, ()), (0.4, ("--threshold", 0.4))):
        assert hpo_command(*predict, *options).status == 0
        made = pd.read_csv(tmp_path / "out.csv")
        assert (made["prediction"] == "churn").equals(made["probability_churn"] >= cut)
    assert "--threshold" in hpo_command(*predict, "--threshold", 40).error


def test_a_run_whose_trials_meant_something_else_is_refused(tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=100)
    with monkeypatch.context() as released:
        released.setattr("hpo.estimators.automl.aim.needs_decision", lambda metric: False)
        assert tune(tmp_path, x, x > 1, "f1").status == 0
    error = tune(tmp_path, x, x > 1, "f1").error
    assert "by way of log loss" in error
    assert "another --out" in error
    assert "allow_changes" not in error
    assert summary_of(tmp_path / "run")["status"] == "finished"


def test_the_verdict_tells_of_weighed_classes(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = np.array(["low", "high", "top"])[np.digitize(x + rng.normal(size=400), [1, 2])]
    assert "does not always predict the likeliest" in tune(tmp_path, x, y, "balanced_accuracy").out
    model, rows = hpo.load_model(tmp_path / "run"), pd.DataFrame({"x": x})
    assert (model.predict(rows) != model.classes_[model.predict_proba(rows).argmax(axis=1)]).any()


@pytest.mark.parametrize(
    ("name", "label", "function"),
    [
        (
            "quantile:0.9",
            "pinball loss at 0.9",
            lambda *pair: metrics.mean_pinball_loss(*pair, alpha=0.9),
        ),
        (
            "tweedie",
            "Tweedie deviance at 1.5",
            lambda *pair: metrics.mean_tweedie_deviance(*pair, power=1.5),
        ),
        ("rmsle", "RMSLE", metrics.root_mean_squared_log_error),
    ],
)
def test_the_rivals_aim_at_the_same_thing(name, label, function, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    assert tune(tmp_path, x, 10 * np.exp(x) * rng.gamma(2, size=1000), name).status == 0
    run = tmp_path / "run"
    scores, held = summary_of(run)["result"]["held_back"][label], np.load(run / "held_back.npz")
    assert ("R²" in summary_of(run)["result"]["held_back"]) == (name != "quantile:0.9")
    tuned = function(held["y"], held["predicted"])
    assert scores["tuned"]["value"] == pytest.approx(tuned)
    # TweedieRegressor's own penalty is far too strong.
    assert scores["untuned"]["value"] == pytest.approx(tuned, rel=1 if name == "tweedie" else 0.02)
    best = min(function(held["y"], np.full(200, guess)) for guess in np.geomspace(5, 200, 30))
    assert scores["baseline"]["value"] == pytest.approx(best, rel=0.04)
    refused = hpo_command("predict", run, tmp_path / "rows.csv", "--threshold", 0.3)
    assert "needs two classes" in refused.error


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("quantile", "write quantile:0.9"),
        ("quantile:90", "between 0 and 1"),
        ("poisson", "0 or more, and 1 of the 100"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_the_run(name, message, tmp_path):
    assert message in tune(tmp_path, np.arange(100) % 7, np.arange(100) - 0.5, name).error
    assert not (tmp_path / "run").exists()


def test_a_class_that_only_held_back_rows_have_survives_the_threshold(tmp_path):
    x = np.random.default_rng(0).normal(size=200)
    y = np.where(np.arange(200) > 190, "new", np.where(x > 0.5, "high", "low"))
    days = pd.date_range("2024-01-01", periods=200)
    pd.DataFrame({"day": days, "x": x, "y": y}).to_csv(data := tmp_path / "t.csv", index=False)
    options = ("--metric", "f1", "--n-trials", 1, "--time-column", "day", "--out", tmp_path / "run")
    assert hpo_command("tune", data, "--target", "y", *options, *QUICK).status == 0
    assert np.mean(hpo.load_model(tmp_path / "run").predict(data) == y) > 0.85


@pytest.mark.parametrize("name", ["rmsle", "quantile:0.9"])
def test_compare_takes_them_too(name, tmp_path):
    x = np.linspace(-3, 3, 100)
    pd.DataFrame({"x": x, "y": np.exp(2 * x)}).to_csv(data := tmp_path / "t.csv", index=False)
    options = ("--metric", name, "--n-trials", 1, "--repeats", 1, "--strategies", "random,tpe")
    outcome = hpo_command("compare", data, "--target", "y", *options, *QUICK)
    assert (outcome.status, outcome.err) == (0, "")
