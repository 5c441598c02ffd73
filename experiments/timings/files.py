"""Reading files, and predicting."""

import pickle
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from skrub import Cleaner
from xgboost import XGBClassifier

import hpo
from experiments.timings import inputs, with_pandas
from experiments.timings.inputs import SEED, file_of, finished_run, plain_booster
from experiments.timings.rows import Pair, row

SIZES = {"csv": 120_000, "csv.gz": 50_000, "parquet": 400_000, "xlsx": 4000}


def _cells(features: pd.DataFrame) -> np.ndarray:
    columns = (column for _, column in features.items())
    return np.array([c.cat.codes if c.dtype == "category" else c for c in columns])


def reading(suffix: str, rows: int) -> Pair:
    path = file_of(suffix, rows, 35 if suffix == "csv" and rows > 1000 else 18)
    return Pair(
        lambda: hpo.read_table(path, "target").X,
        lambda: with_pandas.features(with_pandas.read(path)),
        same=_cells,
    )


for _suffix, _large in SIZES.items():
    row(f"read_table: {_suffix}", "pandas", "rows", 800, _large, bare=True)(
        partial(reading, _suffix)
    )


@row("read_table: csv, types unknown to both", "pandas, skrub Cleaner", "rows", 800, 120_000)
def inferring(rows: int) -> Pair:
    path = file_of("csv", rows, 35 if rows > 1000 else 18)
    return Pair(
        lambda: hpo.read_table(path, "target").X,
        lambda: with_pandas.features(Cleaner().fit_transform(pd.read_csv(path))),
        same=_cells,
    )


@row("Schema.read: csv", "pandas", "rows", 800, 120_000, bare=True)
def rereading(rows: int) -> Pair:
    path = file_of("csv", rows, 35 if rows > 1000 else 18)
    schema = hpo.read_table(path, "target").schema
    return Pair(
        lambda: schema.read(path).X,
        lambda: with_pandas.features(with_pandas.read(path)),
        same=_cells,
    )


@row("read_table: a frame", "skrub Cleaner", "rows", 800, 120_000)
def framed(rows: int) -> Pair:
    table = inputs.export(rows)
    return Pair(
        lambda: hpo.read_table(table, "target").X,
        lambda: with_pandas.features(Cleaner().fit_transform(table)),
        same=_cells,
    )


def _booster() -> Any:
    return pickle.loads((finished_run() / "booster.pkl").read_bytes())


@row("load_model", "pickle", "model", 1, bare=True)
def loading(_: int) -> Pair:
    run = finished_run()
    return Pair(partial(hpo.load_model, run), _booster)


@row("save_model, load_model: SearchCV", "pickle", "trials", 6, 300, bare=True)
def saving(trials: int) -> Pair:
    grid, data = {"alpha": list(np.geomspace(0.1, 1e3, trials))}, inputs.numbers(100)
    ours = hpo.SearchCV(Ridge(), grid, strategy="grid", cv=2, n_jobs=1, verbose=0).fit(*data)
    theirs, path = GridSearchCV(Ridge(), grid, cv=2).fit(*data), Path("scratch.pkl")
    return Pair(
        lambda: hpo.save_model(ours, "scratch.zip") or hpo.load_model("scratch.zip"),
        lambda: path.write_bytes(pickle.dumps(theirs)) and pickle.loads(path.read_bytes()),
        same=lambda search: search.predict(data[0]),
    )


def writing(write: Any, theirs: Any, rounds: int) -> Pair:
    X, y = inputs.mixed(400)
    model = hpo.BoostingRegressor(n_estimators=rounds, cv=None, n_jobs=1).fit(X, y)
    booster = model.estimator_.estimator_
    return Pair(partial(write, model, f"scratch-{write.__name__}"), partial(theirs, booster))


row("save_model", "pickle", "rounds", 30, 600, bare=True)(
    partial(writing, hpo.save_model, lambda own: Path("scratch.pkl").write_bytes(pickle.dumps(own)))
)
row("export_booster", "xgboost", "rounds", 30, 600, bare=True)(
    partial(writing, hpo.export_booster, lambda own: own.save_model("scratch.ubj"))
)


@row("load_model(...).predict_proba", "pandas, xgboost", "rows", 70, 80_000, bare=True)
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
    row(f"{_name}.predict_proba", "xgboost", "rows", 70, 80_000, bare=True)(
        partial(predicting, _name)
    )


@row(
    "AutoMLClassifier.predict_proba, an ensemble", "its members, bare", "rows", 1, 30_000, bare=True
)
def ensemble(rows: int) -> Pair:
    """The peer is handed each member's features ready made."""
    (X, y), new = inputs.mixed(1500), inputs.mixed(rows, seed=SEED + 1)[0]
    automl = hpo.AutoMLClassifier(n_trials=6, cv=2, n_jobs=1, random_state=SEED, verbose=0)
    automl = inputs.remembered("automl", partial(automl.fit, X, (y > 0).astype(int)))
    members = getattr(automl.best_estimator_, "estimators_", [automl.best_estimator_])
    ready = [
        (own.estimator_, own.encoding_.features(new)) if hasattr(own, "encoding_") else (own, new)
        for own in members
    ]
    return Pair(
        partial(automl.predict_proba, new), lambda: [own.predict_proba(X) for own, X in ready]
    )
