import platform
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import hpo
from tests.cli.conftest import hpo_command

PYTHON = platform.python_version()
QUIET = {"n_jobs": 1, "verbose": 0, "random_state": 0, "cv": 2}


def tree_search(**options):
    return hpo.SearchCV(
        DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}, **QUIET | options
    )


@pytest.mark.parametrize(
    "model",
    [
        hpo.SearchCV(XGBClassifier(n_estimators=5), {"max_depth": [1, 3]}, **QUIET),
        hpo.BoostingClassifier(n_estimators=5, loss="exponential", cv=2, n_jobs=1),
        hpo.AutoMLClassifier(["linear", "tree"], n_trials=4, scoring="f1_macro", **QUIET),
        hpo.EncodedBooster(XGBClassifier(n_estimators=5), view="all"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_estimator_comes_back_as_it_was(model, messy, tmp_path):
    X, y = messy
    model = clone(model).fit(X, y)
    before = dict(vars(model))
    hpo.save_model(model, tmp_path / "new" / "model.zip")
    assert vars(model).keys() == before.keys()
    loaded = hpo.load_model(tmp_path / "new")
    assert (type(loaded), vars(loaded).keys()) == (type(model), before.keys())
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    if hasattr(model, "study_"):
        assert loaded.study_.best.params == model.best_params_
        assert clone(model).set_params(warm_start=loaded.study_).fit(X, y).best_params_


def test_a_search_with_a_lambda_and_live_objects_loads_in_another_process(binary, tmp_path):
    X, y = binary
    lock = threading.Lock()
    search = tree_search(
        scoring=lambda model, X, y: 7 + model.score(X, y),
        cv=KFold(2).split(X),
        callbacks=[lambda study, trial: lock.locked()],
    ).fit(X, y)
    hpo.save_model(search, path := tmp_path / "model.zip")
    assert len(search.callbacks) == 1
    np.savez(tmp_path / "rows.npz", X, y)
    code = "import hpo, numpy; print(hpo.load_model('.').score(*numpy.load('rows.npz').values()))"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, timeout=200)
    assert float(said) == search.score(X, y) > 7

    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "old.zip", "w") as new:
        new.writestr("versions.json", old.read("versions.json").decode().replace(PYTHON, "3.6.0"))
        for name in ("format.json", "model.pkl"):
            new.writestr(name, old.read(name))
    with pytest.raises(ValueError, match=r"saved with code for Python 3\.6\.0"):
        hpo.load_model(tmp_path / "old.zip")


def test_the_model_outlives_a_study_that_no_longer_loads(binary, tmp_path, monkeypatch):
    search = tree_search().fit(*binary)
    hpo.save_model(search, tmp_path)
    monkeypatch.delattr("hpo.study.ledger.Ledger")
    with pytest.warns(UserWarning, match="without its study_"):
        loaded = hpo.load_model(tmp_path)
    np.testing.assert_array_equal(loaded.predict(binary[0]), search.predict(binary[0]))


def test_what_cannot_be_saved_leaves_the_earlier_file(binary, tmp_path):
    search, path = tree_search().fit(*binary), tmp_path / "model.zip"
    hpo.save_model(search, path)
    earlier = path.read_bytes()
    with pytest.raises(NotFittedError):
        hpo.save_model(tree_search(), path)
    with pytest.raises(ValueError, match="refit=False"):
        hpo.save_model(tree_search(refit=False).fit(*binary), path)
    with pytest.raises(TypeError, match="and then the path"):
        hpo.save_model(path, search)
    search.best_estimator_.guard = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be saved: .*lock"):
        hpo.save_model(search, path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (earlier, [path])
    assert "saved from Python" in hpo_command("predict", path, "rows.csv").error
