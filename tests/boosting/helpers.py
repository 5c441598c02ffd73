"""The libraries under test, and the two independent answers that a search must match."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from xgboost import XGBClassifier, XGBRegressor

import hpo


@dataclass(frozen=True)
class Library:
    """Makes small, quiet, seeded estimators."""

    name: str
    kinds: tuple[type, type]
    rounds: str
    settings: dict = field(default_factory=dict)

    def classifier(self, **params):
        return self.kinds[0](**self.settings | params)

    def regressor(self, **params):
        return self.kinds[1](**self.settings | params)


SMALL = {"max_depth": 3, "learning_rate": 0.3, "random_state": 0}
XGBOOST = Library("xgboost", (XGBClassifier, XGBRegressor), "n_estimators", SMALL)
LIGHTGBM = Library(
    "lightgbm", (LGBMClassifier, LGBMRegressor), "n_estimators", SMALL | {"verbose": -1}
)
CATBOOST = Library(
    "catboost",
    (CatBoostClassifier, CatBoostRegressor),
    "iterations",
    SMALL | {"verbose": False, "allow_writing_files": False, "thread_count": 1, "max_bin": 32},
)
CLASSIC = Library(
    "gradient_boosting",
    (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
    "n_estimators",
    SMALL,
)
HIST = Library(
    "hist_gradient_boosting",
    (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    "max_iter",
    SMALL,
)
LIBRARIES = [XGBOOST, LIGHTGBM, CATBOOST, CLASSIC, HIST]
every_library = pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.name)


def search(estimator, space=None, **options):
    usual = {"cv": 2, "n_jobs": 1, "verbose": 0, "random_state": 0, "error_score": "raise"}
    return hpo.SearchCV(estimator, space, **usual | options)


def assert_equals_grid_search(estimator, grid, X, y, fit_params=None, **options):
    ours = search(estimator, grid, strategy="grid", refit=False, **options)
    ours.fit(X, y, **fit_params or {})
    options.pop("n_jobs", None)
    theirs = GridSearchCV(estimator, grid, cv=ours.splits_, refit=False, **options)
    expected = theirs.fit(X, y, **fit_params or {}).cv_results_
    order = [ours.cv_results_["params"].index(params) for params in expected["params"]]
    for name in [name for name in expected if name.startswith("split")]:
        np.testing.assert_allclose(ours.cv_results_[name][order], expected[name], rtol=1e-9)
    return ours


def assert_score_is_real(found, X, y, **fit_params):
    again = GridSearchCV(
        clone(found.best_estimator_),
        {},
        cv=found.splits_,
        scoring=found.scoring,
        refit=False,
        error_score="raise",
    )
    # XGBoost predicts in single precision.
    assert again.fit(X, y, **fit_params).best_score_ == pytest.approx(found.best_score_, rel=1e-6)
