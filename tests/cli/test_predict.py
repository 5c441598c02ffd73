import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import get_scorer

import hpo
from tests.cli.conftest import DOLLARS, FORMULA, MARKUP, QUICK, TAGS, hpo_command


def test_a_fresh_process_keeps_order_and_labels_and_defuses_formulas(tuned, tmp_path):
    part = tuned.rows.sample(30, random_state=0).iloc[:, [3, 1, 0, 2]]
    part.to_csv(tmp_path / "part.csv", index=False, sep=";", encoding="utf-16")
    command = [sys.executable, "-m", "hpo", "predict", tuned.folder, "part.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    written = pd.read_csv(tmp_path / "predictions.csv")
    assert list(written["customer_id"]) == list(part["customer_id"])
    model = hpo.load_model(tuned.folder)
    labels = model.predict(tuned.rows)[part.index]
    assert FORMULA in labels
    assert list(written["prediction"]) == [f"'{x}" if x == FORMULA else x for x in labels]
    names = [f"probability_{label}" for label in model.classes_]
    np.testing.assert_allclose(written[names], model.predict_proba(tuned.rows)[part.index])
    assert list(written[names[0]] > 0.5) == list(labels == model.classes_[0])


def test_the_model_suits_scikit_learns_scorers(tuned):
    model = hpo.load_model(tuned.folder / "model.zip")
    assert get_scorer("roc_auc")(model, tuned.rows, tuned.rows["<b>y</b>"]) > 0.85
    assert model.predict(tuned.rows[:0]).shape == (0,)
    with pytest.raises(TypeError, match="Pass a DataFrame"):
        model.predict(np.zeros((2, 3)))


def test_bad_cells_unseen_categories_and_missing_columns_are_named(tuned, tmp_path):
    rows = tuned.rows[:5].astype(object).drop(columns="customer_id")
    rows.loc[1, DOLLARS], rows.loc[3, TAGS] = "heavy", "Ulm"
    rows.to_csv(data := tmp_path / "new.csv", index=False)
    outcome = hpo_command("predict", tuned.folder, data, "--out", tmp_path / "p.csv")
    assert "line 3: 'heavy'" in outcome.err
    assert "'Ulm'" in outcome.err
    assert list(pd.read_csv(tmp_path / "p.csv")["line"]) == [2, 3, 4, 5, 6]
    with pytest.warns(UserWarning, match="'Ulm'|'heavy'"):
        hpo.load_model(tuned.folder).predict(rows)
    rows.drop(columns=MARKUP).to_csv(data, index=False)
    assert f"lacks {MARKUP!r}" in hpo_command("predict", tuned.folder, data).error


def test_predictions_never_overwrite_data_or_the_run(tuned, tmp_path):
    tuned.rows.to_csv(data := tmp_path / "new.csv")
    for kept in (data, tuned.data, tuned.folder / "summary.json"):
        assert "would overwrite" in hpo_command("predict", tuned.folder, data, "--out", kept).error


def saved_with(tuned, path, versions, content=None, about=None):
    with zipfile.ZipFile(tuned.folder / "model.zip") as old, zipfile.ZipFile(path, "w") as new:
        for name, changes in {"versions.json": versions, "format.json": about or {}}.items():
            new.writestr(name, json.dumps(json.loads(old.read(name)) | changes))
        new.writestr("model.pkl", content or old.read("model.pkl"))
    return path


def test_the_format_decides_whether_a_model_loads_and_not_the_version_of_hpo(tuned, tmp_path):
    expected = hpo.load_model(tuned.folder).predict_proba(tuned.rows)
    older = saved_with(tuned, tmp_path / "older.zip", {}, about={"hpo": "0.0.1"})
    np.testing.assert_array_equal(hpo.load_model(older).predict_proba(tuned.rows), expected)
    newer = saved_with(tuned, tmp_path / "newer.zip", {}, about={"hpo": "7.0", "format": 99})
    with pytest.raises(ValueError, match=r"format 99.*Upgrade to hpo 7\.0"):
        hpo.load_model(newer, allow_changes=True)


def test_the_model_takes_polars_frames_in_any_column_order(tuned):
    model, rows = hpo.load_model(tuned.folder), pl.from_pandas(tuned.rows.iloc[:, ::-1])
    expected = model.predict_proba(tuned.rows)
    np.testing.assert_array_equal(model.predict_proba(rows), expected)
    assert model.score(rows, rows["<b>y</b>"]) == model.score(tuned.rows, tuned.rows["<b>y</b>"])
    np.testing.assert_allclose(model.fit(rows, rows["<b>y</b>"]).predict_proba(rows), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/stdout.")
def test_predictions_alone_go_to_standard_output(tuned, capfd):
    outcome = hpo_command("predict", tuned.folder, tuned.data, "--out", "/dev/stdout")
    assert (outcome.status, outcome.out) == (0, "")
    assert len(capfd.readouterr().out.splitlines()) == 401


def test_messages_name_options_on_the_command_line_and_arguments_in_python(tuned, tmp_path):
    (data := tmp_path / "new.csv").write_text("a,b\n1,2\n")
    assert "pass --no-header." in hpo_command("predict", tuned.folder, data).error
    with pytest.raises(ValueError, match="pass `header=False`"):
        hpo.load_model(tuned.folder).predict(data)


def test_other_versions_and_damage_get_clear_messages(tuned, tmp_path):
    old = saved_with(tuned, tmp_path / "old.zip", {"scikit-learn": "0.9.0"})
    error = hpo_command("predict", old, tuned.data).error
    assert "saved with scikit-learn 0.9.0 (here: " in error
    assert error.endswith("pass --allow-changes.")
    assert len(hpo.load_model(old, allow_changes=True).predict(tuned.rows)) == 400
    assert hpo.load_model(saved_with(tuned, tmp_path / "harmless.zip", {"numpy": "1.0"}))
    broken = saved_with(tuned, tmp_path / "broken.zip", {"numpy": "1.0"}, b"cnumpy\ngone\n.")
    with pytest.raises(ValueError, match=r"cannot be loaded .* saved with numpy 1\.0"):
        hpo.load_model(broken)
    old.write_bytes(old.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        hpo.load_model(old)


@pytest.mark.parametrize(
    "labels", [("True", "False"), ("TRUE", "FALSE"), ("1.5", "0.5"), (" a", "b ")]
)
def test_the_model_scores_the_labels_that_pandas_reads(labels, tmp_path):
    rows = "".join(f"{n % 2 + n / 1000},{labels[n % 2]}\n" for n in np.arange(40) * 7 % 41)
    (data := tmp_path / "rows.csv").write_text(f"x,y\n{rows}")
    hpo_command("tune", data, "--target", "y", "--n-trials", 1, "--out", tmp_path, *QUICK)
    model, raw = hpo.load_model(tmp_path), pd.read_csv(data)
    assert model.score(raw, raw["y"]) == model.fit(raw, raw["y"]).score(raw, raw["y"]) == 1
    if labels[0].lower() == "true":
        assert list(model.predict(raw)) == list(raw["y"])
        hpo_command("predict", tmp_path, data, "--out", tmp_path / "p.csv")
        written = pd.read_csv(tmp_path / "p.csv", dtype=str)
        assert list(written["prediction"]) == list(pd.read_csv(data, dtype=str)["y"])
        assert f"probability_{labels[0]}" in written
