"""A Pipeline's earlier steps are fitted once a fold, and no score shows it."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_regression
from sklearn.decomposition import PCA
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)
from xgboost import XGBRegressor

import hpo
from hpo.evaluation import last_step
from tests.estimators.test_like_grid_search import WEIGHTS, compare

X, Y = make_regression(300, 5, noise=20, bias=50, random_state=0)
ALPHAS = {"ridge__alpha": [0.1, 10, 1000]}
FITS = []


class Counted(StandardScaler):
    def fit(self, X, y=None):
        FITS.append(len(X))
        return super().fit(X)


def count_fits(grid, **options):
    FITS.clear()
    model = make_pipeline(Counted(), Ridge())
    hpo.SearchCV(model, grid, strategy="grid", cv=3, n_jobs=1, **options).fit(X, Y)
    return len(FITS)


def test_earlier_steps_are_fitted_again_only_where_they_must_be(monkeypatch):
    assert count_fits(ALPHAS) == 3 + 1
    assert count_fits(ALPHAS | {"counted__with_std": [True, False]}) == 6 * 3 + 1
    assert count_fits(ALPHAS, scoring=lambda model, X, y: model[0].mean_[0]) == 3 * 3 + 1
    monkeypatch.setattr(last_step, "KEPT_CELLS", X.size)
    assert count_fits(ALPHAS) == 3 * 3 + 1


def test_a_last_step_that_overwrites_its_input_does_not_spoil_the_next_trial():
    compare(make_pipeline(PolynomialFeatures(), Ridge(copy_X=False)), ALPHAS, X + 3, Y)


@pytest.mark.parametrize("last", [Ridge(), XGBRegressor(n_estimators=3)], ids=["ridge", "booster"])
def test_a_step_that_overwrites_its_input_does_not_see_the_training_rows_twice(last):
    def scores(copy):
        model = Pipeline([("scale", StandardScaler(copy=copy)), ("last", last)])
        search = hpo.SearchCV(model, {"last__random_state": [0]}, n_jobs=1, return_train_score=True)
        results = search.fit(5 * X + 3, Y).cv_results_
        return [results[f"mean_{side}_score"][0] for side in ("test", "train")]

    assert scores(copy=False) == pytest.approx(scores(copy=True))


class SquaresWeights(Ridge):
    def fit(self, X, y, sample_weight):
        sample_weight **= 2
        return super().fit(X, y, sample_weight)


def test_a_last_step_that_overwrites_its_weights_does_not_spoil_the_next_trial():
    model = Pipeline([("scale", StandardScaler()), ("ridge", SquaresWeights())])
    search = hpo.SearchCV(model, ALPHAS, strategy="grid", refit=False, n_jobs=1)
    ours, theirs = (
        each.fit(X, Y, ridge__sample_weight=WEIGHTS).cv_results_["mean_test_score"]
        for each in (search, GridSearchCV(model, ALPHAS, refit=False))
    )
    assert ours == pytest.approx(theirs)


def test_a_step_may_hand_on_a_generator():
    records = FunctionTransformer(lambda X: ({"a": row[0], "b": row[1]} for row in X))
    model = Pipeline([("records", records), ("last", make_pipeline(FeatureHasher(8), Ridge()))])
    compare(model, {"last__ridge__alpha": [1, 100]}, X, Y)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_training_scores_go_through_transform():
    model = make_pipeline(TargetEncoder(random_state=0), Ridge())
    compare(model, ALPHAS, np.round(X * 3), Y, return_train_score=True)


@pytest.mark.parametrize("step", ["ridge", "standardscaler"])
def test_weights_reach_their_step(step):
    model, fit = make_pipeline(StandardScaler(), Ridge()), {f"{step}__sample_weight": WEIGHTS}
    compare(model, ALPHAS, X, Y, fit)


def test_without_a_target():
    model = make_pipeline(PCA(2), KMeans(random_state=0))
    compare(model, {"kmeans__n_clusters": [2, 3]}, X)
