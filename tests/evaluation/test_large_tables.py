"""A table that is large enough for its copies to matter."""

import os
import subprocess
import sys

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import hpo
from tests.boosting.helpers import CATBOOST, LIGHTGBM, XGBOOST, assert_score_is_real, search

ROWS = 50_000
ONE_SPLIT = [(np.arange(0, ROWS, 10), np.arange(1, ROWS, 10))]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 40))
    # Single precision keeps only a few of its distinct values.
    X[:, 1] = 1e7 + 2 * X[:, 2]
    return X, X[:, 0] + X[:, 2] + rng.normal(size=ROWS)


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core is all of them")
@pytest.mark.parametrize(
    ("n_jobs", "own", "takes_all"), [(1, None, False), (-1, None, True), (1, -1, True)]
)
def test_n_jobs_bounds_a_boosters_threads(n_jobs, own, takes_all, table, monkeypatch):
    used, update = set(), lightgbm.Booster.update

    def noting(model, *args, **kwargs):
        used.add(model.params["num_threads"])
        return update(model, *args, **kwargs)

    monkeypatch.setattr(lightgbm.Booster, "update", noting)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    model = lightgbm.LGBMRegressor(n_estimators=1, n_jobs=own)
    hpo.SearchCV(model, {"max_depth": [1]}, cv=ONE_SPLIT, n_jobs=n_jobs).fit(*table)
    assert used == {2 if takes_all else 1}


@pytest.mark.parametrize("library", [XGBOOST, LIGHTGBM, CATBOOST], ids=lambda library: library.name)
@pytest.mark.parametrize("has_text", [False, True])
def test_scores_are_real(library, has_text, table):
    X, y = table
    X = np.column_stack([X[:, :2], np.zeros((ROWS, 38))])
    if has_text:
        X = pd.DataFrame(X, index=np.arange(ROWS)[::-1]).assign(sign=np.where(y > 2, "up", None))
    model = library.regressor(**{library.rounds: 5})
    assert_score_is_real(search(model, {"max_depth": [3]}, cv=ONE_SPLIT).fit(X, y), X, y)


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize("library", [XGBOOST, LIGHTGBM], ids=lambda library: library.name)
def test_a_value_beyond_single_precision_is_a_gap_in_the_trials_and_the_refit(library):
    kind = np.arange(ROWS) % 3
    X = pd.DataFrame(np.zeros((ROWS, 39))).assign(x=np.array([np.nan, 1, 1e300])[kind], text="a")
    model = library.regressor(n_estimators=5)
    assert_score_is_real(search(model, {"max_depth": [3]}, cv=ONE_SPLIT).fit(X, kind), X, kind)


@pytest.mark.filterwarnings("ignore:.*categorical_feature")
def test_long_codes_that_lightgbm_is_told_are_categories_stay_apart():
    shop = np.arange(ROWS) % 7
    X = pd.DataFrame(np.zeros((ROWS, 39))).assign(shop=17e6 + shop, text="a")
    model = LIGHTGBM.regressor(n_estimators=20, categorical_feature=[39])
    found = search(model, {"max_depth": [3]}, cv=ONE_SPLIT).fit(X, shop % 2)
    assert found.best_score_ > 0.99
    assert found.score(X, shop % 2) > 0.99


def test_automl_leaves_out_bulky_families_unless_they_are_named(table):
    options = {"n_trials": 1, "cv": ONE_SPLIT, "n_jobs": 1, "verbose": 0}
    X, y = np.round(table[0]) * (np.arange(40) < 1), table[1]
    found = hpo.AutoMLRegressor(**options).fit(X, y)
    assert "xgboost__view" not in found.best_params_
    notes = found.leaderboard_.set_index("family")["note"]
    assert set(notes.index[notes.str.contains("memory")]) == {"extra_trees"}
    assert hpo.AutoMLRegressor(["tree"], **options).fit(X, y).best_params_["family"] == "tree"


def test_a_matrix_made_in_blocks_is_the_standardised_table(table):
    X, y = table[0][:, ::-1].copy(), table[1]
    X[:, -2] = X[:, 0] ** 2
    ours = hpo.AutoMLRegressor().untuned("linear").fit(X, y).predict(X[:50])
    scaled = ((X - X.mean(axis=0)) / X.std(axis=0)).clip(-8, 8)
    assert ours == pytest.approx(Ridge().fit(scaled, y).predict(scaled[:50]), abs=1e-3)


PEAK = """
import numpy as np, hpo
def search(rows):
    X = np.random.default_rng(0).normal(size=(rows, 40))
    automl = hpo.AutoMLRegressor(["xgboost"], n_trials=2, n_jobs=2, random_state=0, verbose=0)
    deep = automl.fit(X, np.random.default_rng(1).normal(size=rows)).study_.trials[1]
    assert rows < 1000 or deep.params["xgboost__max_depth"] > 10
    return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
print((-search(50) + search(80_000)) * 1024 / (80_000 * 40 * 8))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_deep_trees_take_only_a_few_tables_of_memory():
    # Each thread has buffers of its own, and huge pages round every array up.
    env = os.environ | {"LOKY_MAX_CPU_COUNT": "1", "NUMPY_MADVISE_HUGEPAGE": "0"}
    command = [sys.executable, "-c", PEAK]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert 1 < float(done.stdout) < 4
