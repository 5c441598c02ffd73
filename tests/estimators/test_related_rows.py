"""Rows that belong together are found, whatever else the table holds."""

import numpy as np
import pandas as pd
import pytest

import hpo
from hpo.tables import plan_validation


def fitted(X, y, **options):
    model = hpo.AutoMLRegressor(["linear"], n_trials=1, n_jobs=1, random_state=0, verbose=0)
    return model.set_params(**options).fit(X, y)


def assert_kept_apart(values, splits):
    assert not any(set(values[train]) & set(values[test]) for train, test in splits)


@pytest.mark.parametrize(
    ("other", "entity", "entities"),
    [("session_id", "user_id", 60), ("sample_id", "animal_id", 60), ("row_id", "patient_id", 6)],
)
def test_the_entity_is_found_behind_another_identifier(other, entity, entities):
    rng, rows = np.random.default_rng(0), np.arange(480)
    first = rows // 2 if other == "session_id" else np.maximum(rows, 1)
    X = pd.DataFrame({other: first, entity: rows * entities // 480, "x": rng.normal(size=480)})
    assert_kept_apart(X[entity].to_numpy(), fitted(X, rng.normal(size=480)).splits_)


def test_an_identifier_that_was_entered_twice_leaves_the_time_order():
    days = np.repeat(pd.date_range("2024-01-01", periods=8), 30)
    X = pd.DataFrame({"day": days, "sale_id": np.maximum(np.arange(240), 1)})
    assert "time order" in fitted(X, np.random.default_rng(0).normal(size=240)).validation_


def test_folds_in_time_do_not_train_on_copies_that_were_entered_earlier():
    rng = np.random.default_rng(0)
    original = rng.permutation(np.repeat(np.arange(150), 3))
    X = pd.DataFrame(rng.normal(size=(150, 4))[original]).add_prefix("x")
    X["loaded_at"] = pd.date_range("2024-01-01", periods=450, freq="min")
    model = fitted(X, rng.normal(size=150)[original])
    assert all(train.max() < test.min() for train, test in model.splits_)
    assert_kept_apart(original, model.splits_)


def test_some_blank_dates_leave_the_time_order():
    rng = np.random.default_rng(0)
    days = pd.Series(pd.date_range("2024-01-01", periods=300)).mask(rng.random(300) < 0.2)
    assert "time order" in fitted(days.to_frame("day"), rng.normal(size=300)).validation_


@pytest.mark.parametrize("has_copies", [False, True])
def test_a_frame_gets_the_folds_of_its_plan(has_copies):
    rng = np.random.default_rng(0)
    days = rng.choice(pd.date_range("2024-01-01", periods=20), 300)
    X = pd.DataFrame({"day": days, **{name: rng.choice(["aaa", "bbb"], 300) for name in "uvw"}})
    X["y"] = rng.normal(size=300)
    if has_copies:
        X["x"] = rng.normal(size=300)
        X = pd.concat([X, X.assign(u=X.u.str.upper())], ignore_index=True)
    plan = plan_validation(hpo.read_table(X, "y"), test_size=0)
    model = fitted(X.drop(columns="y"), X.y)
    assert ("copies" in model.validation_) == has_copies
    assert [s[1].tolist() for s in model.splits_] == [s[1].tolist() for s in plan.splits]


def test_fewer_groups_than_folds_can_be_stored(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = hpo.AutoMLRegressor(["linear"], cv=5, n_trials=1, n_jobs=1, store=tmp_path / "s.db")
    assert len(model.fit(X, X[:, 0], groups=np.arange(60) % 3).splits_) == 3


def test_the_schema_shows_only_a_time_order_that_the_folds_heed():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60)})
    y = np.random.default_rng(0).normal(size=60)
    assert fitted(X, y).schema_.time_columns == ("day",)
    assert fitted(X, y, cv=[(np.arange(30, 60), np.arange(30))]).schema_.time_columns == ()
