from contextlib import suppress

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline as resampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

import hpo


def search(estimator, X, y, n_trials=5, **options):
    options |= {"cv": 3, "n_jobs": 1, "random_state": 0}
    return hpo.SearchCV(estimator, n_trials=n_trials, **options).fit(X, y)


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        Ridge(),
        Lasso(),
        ElasticNet(),
        DecisionTreeRegressor(),
        RandomForestClassifier(n_estimators=5),
        ExtraTreesRegressor(n_estimators=5),
        make_pipeline(StandardScaler(), SVC()),
        SVR(),
        KNeighborsClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_best_params_repeat_the_score(estimator, binary, regression):
    X, y = binary if is_classifier(estimator) else regression
    found = search(estimator, X, y)
    again = clone(estimator).set_params(**found.best_params_)
    assert cross_val_score(again, X, y, cv=found.splits_).mean() == pytest.approx(found.best_score_)
    assert "failed" not in found.cv_results_["state"]


def test_what_the_user_set_is_left_out_and_scored_as_given(binary):
    forest = RandomForestClassifier(5, min_samples_leaf=3, bootstrap=False, random_state=7)
    found = search(forest, *binary)
    assert found.study_.space.names == ("max_features",)
    given = found.study_.trials[0]
    assert given.params == {}
    assert given.value == pytest.approx(cross_val_score(forest, *binary, cv=3).mean())


def test_idle_and_fixed_parameters_are_left_out(binary):
    assert search(SVC(kernel="linear"), *binary, 2).study_.space.names == ("C",)
    piped = make_pipeline(StandardScaler(), SVC())
    assert search(piped, *binary, 2, fixed=["C"]).study_.space.names == ("svc__gamma",)
    with pytest.raises(ValueError, match="nothing is left to search"):
        search(Ridge(alpha=3), *binary)


def test_ranges_follow_the_units_of_the_data(regression):
    X, y = regression
    assert search(SVR(), sparse.csr_array(X * 1e4), y * 1e6).best_score_ > 0.8
    assert np.mean(cross_val_score(SVR(), X * 1e4, y * 1e6, cv=3)) < 0.1


def test_a_pipeline_that_resamples(binary):
    X, y = binary
    model = resampling_pipeline(StandardScaler(), RandomUnderSampler(random_state=0), SVC())
    found, plain = search(model, X * 1e3, y), make_pipeline(StandardScaler(), SVC())
    assert found.study_.space.describe() == search(plain, X * 1e3, y).study_.space.describe()
    again = cross_val_score(clone(found.best_estimator_), X * 1e3, y, cv=found.splits_)
    assert again.mean() == pytest.approx(found.best_score_)


def test_lightgbm_on_a_gpu_gets_no_more_bins_than_it_takes():
    X = np.random.default_rng(0).normal(size=(12_000, 1))

    def most_bins(device):
        found = hpo.SearchCV(LGBMRegressor(device=device, n_estimators=1), n_trials=1, n_jobs=1)
        # Without a GPU every trial fails.
        with suppress(hpo.AllTrialsFailed):
            found.fit(X, X[:, 0])
        return max(found.study_.space.choices("max_bin"))

    assert most_bins("gpu") == 255 < most_bins("cpu")
