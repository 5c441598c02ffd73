"""The manual's recipe, run where hpo cannot be imported, must predict what hpo does."""

import json
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

import hpo
from tests.cli.conftest import hpo_command

MANUAL = (Path(__file__).parents[2] / "docs" / "production.md").read_text(encoding="utf-8")
[RECIPE] = [b for b in re.findall(r"(?ms)^```python\n(.*?)^```", MANUAL) if "def predict(" in b]
SERVER = f"""
import pickle, sys, traceback
sys.modules.update(dict.fromkeys(["hpo", "hpo_spaces", "hpo_strategies"]))
{RECIPE}
answers = {{}}
for folder in Path().iterdir():
    try:
        answers[folder.name] = predict(*load(folder), pd.read_pickle(folder / "rows.pkl"))
    except Exception:
        answers[folder.name] = traceback.format_exc()
Path("answers.pkl").write_bytes(pickle.dumps(answers))
"""
QUIET = {"n_jobs": 1, "verbose": 0, "random_state": 0, "cv": 2}
XGB, LGB = {"n_estimators": 15}, {"n_estimators": 15, "verbose": -1, "min_child_samples": 5}
CAT = {"iterations": 15, "learning_rate": 0.3, "verbose": 0, "allow_writing_files": False}
ROWS = 400


def table():
    """Training rows, later rows with new categories and gaps, and a number that all bear on."""
    rng = np.random.default_rng(0)
    seconds = rng.integers(0, 900 * 86400, ROWS)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=ROWS).round(1),
            "home": rng.choice(["own", "rent", "Köln", "other"], ROWS),
            "region": pd.Categorical(rng.choice(list("nesw"), ROWS), list("wsen")),
            "floor": pd.Categorical(rng.choice([3, 10, 7], ROWS)),
            "children": pd.array(rng.integers(0, 4, ROWS), dtype="Int64"),
            "member": rng.random(ROWS) < 0.4,
            "since": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(seconds, "s"),
            "wait": pd.to_timedelta(rng.integers(0, 900, ROWS), "s"),
        }
    )
    signal = X["size"] + 2 * (X["home"] == "own") + 2 * (X["region"] == "e") + X["member"]
    signal += 2 * (X["floor"] == 10) + X["children"] / 2 + X["wait"].dt.total_seconds() / 400
    signal += X["since"].dt.hour / 8 + (X["since"].dt.day_of_week > 4) + (X["since"].dt.month < 5)
    later = X[:150].astype({"region": object, "floor": float}).set_axis(range(900, 750, -1))
    for start, name in enumerate(X.columns.drop("member")):
        X.loc[X.index[start::17], name] = None
        later.loc[later.index[start::9], name] = None
    later.loc[later.index[::7], ["home", "region", "floor"]] = "boat", "x", 99
    later.loc[later.index[1::8], "home"] = " OWN "
    later.loc[later.index[3::20], "size"] = np.inf
    return X, later[later.columns[::-1]], signal.to_numpy(float)


X, LATER, SIGNAL = table()
NUMBER = SIGNAL - SIGNAL.min()
TWO = np.where(np.quantile(SIGNAL, 0.75) < SIGNAL, "churn", "stay")
THREE = np.array(["mid", "low", "top"])[np.digitize(SIGNAL, np.quantile(SIGNAL, [0.6, 0.9]))]
PLAIN = ["size", "region", "floor", "member"]
PLAIN_LATER = LATER[PLAIN].replace(np.inf, 0).astype({"region": "category", "floor": "Int64"})
PLAIN_LATER = PLAIN_LATER.astype({"floor": "category"})
MATRIX = np.random.default_rng(0).poisson(0.7, (ROWS, 5)) * SIGNAL[:, None]


def search(booster, X, y, **params):
    return hpo.SearchCV(booster, {"max_depth": [4]}, **QUIET).fit(X, y, **params)


def boosting(kind, y, X=X, **options):
    return kind(n_estimators=15, learning_rate=0.5, cv=None, n_jobs=1, **options).fit(X, y)


def automl(kind, y, scoring, booster=None):
    booster = booster or (XGBRegressor if kind is hpo.AutoMLRegressor else XGBClassifier)(**XGB)
    families = [(booster, {"max_depth": [4]})]
    return kind(families, n_trials=1, ensemble=False, scoring=scoring, **QUIET).fit(X, y)


def built_in(y, scoring):
    options = {"space": {"n_estimators": [15]}, "n_trials": 1, "ensemble": False} | QUIET
    return hpo.AutoMLRegressor(["xgboost"], scoring=scoring, **options).fit(X, y)


def from_a_file(folder):
    rows = X.drop(columns=["wait", "floor"]).assign(
        since=X["since"].dt.strftime("%Y-%m-%d %H:%M"),
        home=" " + X["home"].fillna("None").replace("own", "None"),
        code=np.where(X["floor"] == 10, "007", "012"),
        children=X["children"].fillna(-9),
        y=TWO,
    )
    rows.assign(home=rows["home"].str.strip()).to_csv(folder / "rows.csv", index=False)
    options = "--target y --model xgboost --n-trials 1 --n-jobs 1 --seed 0 --metric f1"
    options += " --type code=category --missing -9 --time-column"
    outcome = hpo_command("tune", folder / "rows.csv", *options.split(), "", "--out", folder / "r")
    assert outcome.status == 0, outcome.err
    model = hpo.load_model(folder / "r")
    model.threshold_ = 0.1
    return model, pd.read_csv(folder / "rows.csv", parse_dates=["since"])


def early_stopped(_):
    noise = np.random.default_rng(0).normal(size=ROWS)
    booster = XGBRegressor(n_estimators=50, early_stopping_rounds=10)
    watched = {"eval_set": [(MATRIX, SIGNAL / 2 + noise + 2)], "verbose": False}
    return search(booster, MATRIX, SIGNAL, **watched), MATRIX


def enums(_):
    levels = pl.Series("region", X["region"].fillna("n").tolist(), pl.Enum(list("wsen")))
    rows = pl.DataFrame([pl.Series("size", X["size"].tolist()), levels])
    return search(XGBRegressor(**XGB, enable_categorical=True), rows, SIGNAL), rows


def declared(_):
    rows = X[["size", "home"]].fillna({"home": "own"})
    later = rows.assign(home=rows["home"].replace("rent", "boat"))
    return search(CatBoostClassifier(**CAT, cat_features=["home"]), rows, THREE), later


Classifier, Regressor = hpo.BoostingClassifier, hpo.BoostingRegressor
CASES = {
    "xgboost": lambda _: (search(XGBClassifier(**XGB), X, TWO), LATER),
    "lightgbm": lambda _: (search(LGBMClassifier(**LGB), X, THREE), LATER),
    "catboost": lambda _: (search(CatBoostClassifier(**CAT), X, TWO), LATER),
    "catboost's own order": lambda _: (
        search(CatBoostClassifier(**CAT, class_names=["top", "low", "mid"]), X, THREE),
        LATER,
    ),
    "tiny target": lambda _: (boosting(Regressor, SIGNAL * 1e-9), LATER),
    "poisson": lambda _: (
        search(CatBoostRegressor(**CAT, loss_function="Poisson"), X, NUMBER / 5),
        LATER,
    ),
    "linear booster": lambda _: (search(XGBRegressor(booster="gblinear"), X, SIGNAL), LATER),
    "plain xgboost": lambda _: (
        search(XGBRegressor(**XGB, enable_categorical=True), X[PLAIN], SIGNAL),
        PLAIN_LATER,
    ),
    "plain lightgbm": lambda _: (search(LGBMRegressor(**LGB), X[PLAIN], SIGNAL), PLAIN_LATER),
    "plain catboost": declared,
    "polars": enums,
    "early stopping": early_stopped,
    "own missing value": lambda _: (search(XGBRegressor(**XGB, missing=0), MATRIX, SIGNAL), MATRIX),
    "array with labels": lambda _: (search(XGBClassifier(**XGB), MATRIX, THREE), MATRIX),
    "ranker": lambda _: (
        search(XGBRanker(**XGB), X, (NUMBER // 4).astype(int), groups=np.arange(ROWS) // 20),
        LATER,
    ),
    "boosting": lambda _: (boosting(Classifier, THREE, library="lightgbm"), LATER),
    "boosting an array": lambda _: (boosting(Regressor, SIGNAL * 1e-9, MATRIX), MATRIX),
    "sparse": lambda _: (boosting(Regressor, SIGNAL, sparse.csr_array(MATRIX)), MATRIX),
    **{
        f"exponential {library}": lambda _, library=library: (
            boosting(Classifier, TWO == "churn", loss="exponential", library=library),
            LATER,
        )
        for library in ("xgboost", "lightgbm", "catboost")
    },
    "threshold": lambda _: (
        automl(hpo.AutoMLClassifier, TWO, make_scorer(f1_score, pos_label="churn")),
        LATER,
    ),
    "class weights": lambda _: (automl(hpo.AutoMLClassifier, THREE, "balanced_accuracy"), LATER),
    "log target": lambda _: (built_in(np.exp(NUMBER), "neg_root_mean_squared_log_error"), LATER),
    "percentages": lambda _: (
        built_in(1e6 * (NUMBER + 1), "neg_mean_absolute_percentage_error"),
        LATER,
    ),
    "hpo tune": from_a_file,
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """By case: the model, the rows, its description, and the recipe's answer."""
    root, made = tmp_path_factory.mktemp("exports"), {}
    for name, case in CASES.items():
        with warnings.catch_warnings(action="ignore"):
            model, rows = case(tmp_path_factory.mktemp("case"))
        hpo.export_booster(model, root / name)
        given = rows.to_pandas() if isinstance(rows, pl.DataFrame) else rows
        pd.to_pickle(given, root / name / "rows.pkl")
        made[name] = model, rows, json.loads((root / name / "model.json").read_text())
    subprocess.run([sys.executable, "-c", SERVER], cwd=root, check=True, timeout=300)
    answers = pickle.loads((root / "answers.pkl").read_bytes())
    return {name: (*made[name], answers[name]) for name in made}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_the_recipe_predicts_the_same_without_hpo(served, case):
    model, rows, _, answer = served[case]
    assert not isinstance(answer, str), answer
    expected = np.ravel(model.predict(rows))
    assert len(set(expected)) > 1
    if is_classifier(model):
        labels, chances = answer
        assert labels.tolist() == expected.tolist()
        ordered = chances.reindex(columns=model.classes_)
        np.testing.assert_allclose(ordered, model.predict_proba(rows), atol=1e-6)
    else:
        np.testing.assert_allclose(answer, expected, rtol=1e-6)


def test_the_cases_reach_what_they_are_named_for(served):
    about = {name: found[2] for name, found in served.items()}
    for name in ("plain xgboost", "plain lightgbm", "plain catboost", "polars"):
        assert not isinstance(served[name][0].best_estimator_, hpo.EncodedBooster), name
    assert served["early stopping"][0].best_estimator_.best_iteration < 30
    assert about["tiny target"]["output"]["scale"] < 1e-6
    assert about["log target"]["output"]["link"] == "expm1"
    assert about["percentages"]["output"]["unit"] > 1e5
    assert about["threshold"]["threshold"] == served["threshold"][0].threshold_ != 0.5
    assert (about["hpo tune"]["threshold"], about["hpo tune"]["positive"]) == (0.1, "churn")
    assert len(set(about["class weights"]["class_weights"])) > 1
    assert about["catboost's own order"]["labels"] == ["top", "low", "mid"]


class OwnBooster(XGBRegressor):
    def predict(self, X):
        return super().predict(X) + 1


def reviews():
    rng = np.random.default_rng(0)
    words = ["the", "parcel", "came", "late", "and", "was", "very", "good", "bad", "again"]
    return pd.DataFrame({"review": [" ".join(rng.choice(words, 12)) for _ in range(ROWS)]})


def ensemble():
    model = automl(hpo.AutoMLClassifier, TWO, "f1_macro").best_estimator_
    return model.set_params(estimators=model.estimators * 2, weights=[1, 1]).fit(X, TWO)


def pipeline():
    steps = make_pipeline(StandardScaler(), XGBRegressor(**XGB))
    return hpo.SearchCV(steps, {"xgbregressor__max_depth": [2]}, **QUIET).fit(MATRIX, SIGNAL)


REFUSED = {
    "an ensemble of 2 models": ensemble,
    "it is a Pipeline": pipeline,
    "the view 'linear'": lambda: hpo.EncodedBooster(XGBRegressor(**XGB), view="linear").fit(
        X, SIGNAL
    ),
    "it is a OwnBooster": lambda: search(OwnBooster(**XGB), MATRIX, SIGNAL),
    "around a Ridge": lambda: hpo.AutoMLRegressor(["linear"], n_trials=1, **QUIET).fit(X, SIGNAL),
    "HistGradientBoosting": lambda: boosting(Regressor, SIGNAL, library="hist_gradient_boosting"),
    "'review' is free text": lambda: boosting(Regressor, SIGNAL, reviews()),
    "'sales' is written with multiples": lambda: boosting(
        Regressor, SIGNAL, pd.DataFrame({"sales": [f"{n:.1f}{'KM'[int(n) % 2]}" for n in NUMBER]})
    ),
    "binary:hinge": lambda: search(XGBClassifier(**XGB, objective="binary:hinge"), MATRIX, TWO),
    "several labels": lambda: search(XGBClassifier(**XGB), MATRIX, (MATRIX[:, :2] > 1) * 1),
    "some are ordered": lambda: search(
        LGBMRegressor(**LGB), X[PLAIN].assign(floor=X["floor"].cat.as_ordered()), SIGNAL
    ),
    "Pass the search itself": lambda: XGBRegressor(**XGB).fit(MATRIX, SIGNAL),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_anything_else_is_refused_with_the_reason(reason, tmp_path):
    model = REFUSED[reason]()
    with pytest.raises(ValueError, match=f"cannot be exported: .*{reason}"):
        hpo.export_booster(model, tmp_path / "exported")
    assert not list(tmp_path.iterdir())
