"""A polars frame is treated as the pandas frame with the same columns."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import hpo
from tests.boosting.helpers import LIGHTGBM, XGBOOST, assert_score_is_real, every_library, search

SIZES = ["small", "medium", "large"]
QUICK = {"cv": 2, "n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="module")
def tables():
    """The pandas frame, the polars frame and the target."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=120),
            "b c": rng.normal(size=120),
            "text": rng.choice(["u", "v", None], 120),
            "kind": pd.Categorical(rng.choice(list("zyx"), 120)),
            "size": pd.Categorical(rng.choice(SIZES, 120), SIZES, ordered=True),
            "flag": pd.array(rng.choice([True, False, None], 120), dtype="boolean"),
            "day": pd.date_range("2024-01-01", periods=120),
            "time": pd.date_range("2024-01-01", periods=120, tz="Asia/Tokyo"),
            "empty": np.nan,
        }
    )
    theirs = pl.from_pandas(X).with_columns(
        pl.col("size").cast(pl.String).cast(pl.Enum(SIZES)), pl.col("day").dt.date(), empty=None
    )
    return X, theirs, (2 * X["a"] + (X["text"] == "u") + X["size"].cat.codes).to_numpy(float)


def backwards(frame):
    return frame[frame.columns[::-1]]


@every_library
@pytest.mark.parametrize("columns", [["a", "b c"], ["a", "kind", "size"], slice(None)])
@pytest.mark.filterwarnings("ignore:The scor.*CatBoost")
def test_a_search_of_a_booster(tables, library, columns):
    X, theirs, y = tables[0].loc[:, columns], tables[1][:, columns], tables[2]
    model, space, weights = library.regressor(), {library.rounds: [4]}, np.arange(120.0)
    expected = search(model, space).fit(X, y, sample_weight=weights)
    found = search(model, space).fit(theirs.lazy(), pl.Series(y), sample_weight=pl.Series(weights))
    if "size" not in X or library is not LIGHTGBM:
        # Plain LightGBM reads an ordered category of pandas as a number.
        assert found.best_score_ == pytest.approx(expected.best_score_, rel=1e-6)
    np.testing.assert_allclose(found.predict(backwards(theirs).lazy()), found.predict(X))
    np.testing.assert_allclose(expected.predict(backwards(theirs)), expected.predict(X))
    assert found.score(backwards(theirs), pl.Series(y)) == pytest.approx(found.score(X, y))
    assert_score_is_real(found, theirs, y, sample_weight=weights)


@every_library
def test_a_pipeline_that_is_written_for_polars(tables, library):
    _, X, y = tables
    step = FunctionTransformer(lambda X: X.select("text", "kind", twice=pl.col("a") * 2))
    model = Pipeline([("own", step), ("last", library.classifier())])
    labels = pl.Series(np.where(y > 1, "high", "low"), dtype=pl.Enum(["low", "high"]))
    found = search(model, {f"last__{library.rounds}": [8]}, scoring="roc_auc").fit(X.lazy(), labels)
    assert found.best_score_ > 0.7
    assert list(found.predict(backwards(X).lazy())) == list(found.best_estimator_.predict(X))
    assert_score_is_real(found, X, labels)


@every_library
def test_a_pipeline_that_passes_on_numbers_from_polars(tables, library):
    _, X, y = tables
    step = FunctionTransformer(lambda X: X.select("a", late=pl.col("day").dt.day() > 9))
    model, labels = Pipeline([("own", step), ("last", library.classifier())]), pl.Series(y > 1)
    found = search(model, {f"last__{library.rounds}": [8]}, scoring="neg_log_loss").fit(X, labels)
    assert found.score(backwards(X), labels) > -0.5
    assert_score_is_real(found, X, labels)


def test_a_pipeline_that_was_fitted_on_pandas(tables):
    X, theirs, y = tables
    model = Pipeline([("own", FunctionTransformer(lambda X: X.iloc[:, :2])), ("last", Ridge())])
    found = search(model, {"last__alpha": [1]}).fit(X, y)
    np.testing.assert_allclose(found.predict(backwards(theirs)), found.predict(X))


def test_a_scorer_that_is_written_for_polars(tables):
    _, X, y = tables
    found = search(XGBOOST.regressor(), {"n_estimators": [2]}, scoring=lambda _, X, y: X.height)
    assert found.fit(X, y).best_score_ == found.score(X[:60], y[:60]) == 60


@pytest.mark.parametrize(
    "model",
    [
        hpo.AutoMLClassifier(["xgboost", "linear"], n_trials=3, verbose=0, **QUICK),
        hpo.BoostingClassifier(n_estimators=5, **QUICK),
    ],
    ids=["AutoML", "Boosting"],
)
def test_estimators_that_take_any_table(tables, model):
    X, theirs, y = tables
    params = {"y": np.where(y > 1, "high", "low"), "groups": np.arange(120) // 4}
    expected = model.fit(X, **params).predict_proba(X)
    model.fit(theirs.lazy(), **{name: pl.Series(values) for name, values in params.items()})
    for fitted in (model, getattr(model, "best_estimator_", model)):
        np.testing.assert_allclose(fitted.predict_proba(backwards(theirs)), expected)
        assert fitted.score(theirs, pl.Series(params["y"])) == fitted.score(X, params["y"])


def test_other_text_is_other_data(tables, tmp_path):
    _, X, y = tables
    model = Pipeline([("first", "passthrough"), ("last", XGBOOST.regressor())])
    found = search(model, {"last__n_estimators": [2]}, store=tmp_path / "runs.db", name="a")
    found.fit(X, y)
    changed = X.with_columns(X["text"].clone().scatter(60, "new"))
    with pytest.raises(ValueError, match="data: was"):
        found.fit(changed, y)


def test_compare(tables):
    X, theirs, y = tables
    options = {"strategies": ["random", "greedy"], "n_trials": 2, "repeats": 2, **QUICK}
    model, space = XGBOOST.regressor(), {"n_estimators": [2, 3]}
    ours = hpo.compare(model, space, X, y, verbose=0, **options)
    found = hpo.compare(model, space, theirs.lazy(), pl.Series(y), verbose=0, **options)
    assert found.best.equals(ours.best)


WITHOUT_PYARROW = """
import sys
from importlib.machinery import PathFinder

class WithoutArrow(PathFinder):
    @classmethod
    def find_spec(cls, name, *more):
        return None if name == "pyarrow" else super().find_spec(name, *more)

sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutArrow
import datetime, hpo, polars as pl
X = pl.DataFrame({"text": ["u", "v"] * 10, "day": [datetime.date(2024, 1, 1)] * 20})
X = X.with_columns(kind=pl.col("text").cast(pl.Categorical), empty=None)
y = pl.Series(["no", "yes"] * 10)
assert hpo.BoostingClassifier(n_estimators=3, cv=None).fit(X, y).score(X, y) == 1
assert "pyarrow" not in sys.modules
"""


def test_pyarrow_is_not_needed():
    subprocess.run([sys.executable, "-c", WITHOUT_PYARROW], check=True, timeout=120)


def test_integers_too_wide_for_numpy():
    X = pl.DataFrame({"x": pl.Series([3, 1, 7], dtype=pl.Int128)})
    assert hpo.read_table(X).X["x"].tolist() == [3, 1, 7]
