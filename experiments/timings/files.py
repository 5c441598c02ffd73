"""Reading files, and predicting."""

import pickle
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from skrub import Cleaner
from xgboost import XGBClassifier

import hpo
from experiments.timings import inputs, with_pandas
from experiments.timings.inputs import SEED, file_of, finished_run, plain_booster
from experiments.timings.rows import Pair, row

SIZES = {"csv": 200_000, "csv.gz": 100_000, "parquet": 500_000, "xlsx": 10_000}


def _cells(features: pd.DataFrame) -> np.ndarray:
    columns = (column for _, column in features.items())
    return np.array([c.cat.codes if c.dtype == "category" else c for c in columns])


def reading(suffix: str, rows: int) -> Pair:
    path = file_of(suffix, rows, 50 if suffix == "csv" and rows > 1000 else 20)
    return Pair(
        lambda: hpo.read_table(path, "target").X,
        lambda: with_pandas.features(with_pandas.read(path)),
        same=_cells,
    )


for _suffix, _large in SIZES.items():
    row(f"read_table: {_suffix}", "pandas", "rows", 1000, _large, bare=True)(
        partial(reading, _suffix)
    )


@row("read_table: csv, types unknown to both", "pandas, skrub Cleaner", "rows", 1000, 200_000)
def inferring(rows: int) -> Pair:
    path = file_of("csv", rows, 50 if rows > 1000 else 20)
    return Pair(
        lambda: hpo.read_table(path, "target").X,
        lambda: with_pandas.features(Cleaner().fit_transform(pd.read_csv(path))),
        same=_cells,
    )


@row("Schema.read: csv", "pandas", "rows", 1000, 200_000, bare=True)
def rereading(rows: int) -> Pair:
    path = file_of("csv", rows, 50 if rows > 1000 else 20)
    schema = hpo.read_table(path, "target").schema
    return Pair(
        lambda: schema.read(path).X,
        lambda: with_pandas.features(with_pandas.read(path)),
        same=_cells,
    )


def _booster() -> Any:
    return pickle.loads((finished_run() / "booster.pkl").read_bytes())


@row("load_model", "pickle", "model", 1, bare=True)
def loading(_: int) -> Pair:
    run = finished_run()
    return Pair(partial(hpo.load_model, run), _booster)


@row("load_model(...).predict_proba", "pandas, xgboost", "rows", 100, 100_000, bare=True)
def saved(rows: int) -> Pair:
    model, booster = hpo.load_model(finished_run()), _booster()
    table = inputs.export(rows, seed=SEED + 1)
    return Pair(
        partial(model.predict_proba, table),
        lambda: booster.predict_proba(with_pandas.features(table)),
        same=np.asarray,
    )


def predicting(name: str, rows: int) -> Pair:
    (X, y), new = inputs.mixed(2000), inputs.mixed(rows, seed=SEED + 1)[0]
    booster = XGBClassifier(enable_categorical=True, n_jobs=1)
    options = {"n_trials": 2, "cv": 2, "n_jobs": 1, "random_state": SEED, "verbose": 0}
    model = {
        "SearchCV": hpo.SearchCV(booster, {"max_depth": [3, 4]}, **options),
        "BoostingClassifier": hpo.BoostingClassifier(n_estimators=200, cv=None, n_jobs=1),
        "AutoMLClassifier": hpo.AutoMLClassifier(["xgboost"], ensemble=False, **options),
    }[name].fit(X, (y > 0).astype(int))
    plain = plain_booster(getattr(model, "best_estimator_", model), X, (y > 0).astype(int))
    return Pair(
        partial(model.predict_proba, new), partial(plain.predict_proba, new), same=np.asarray
    )


for _name in ("SearchCV", "BoostingClassifier", "AutoMLClassifier"):
    row(f"{_name}.predict_proba", "xgboost", "rows", 100, 100_000, bare=True)(
        partial(predicting, _name)
    )
