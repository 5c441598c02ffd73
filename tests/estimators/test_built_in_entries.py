"""hpo.BuiltIn: a built-in space with entries of the user's."""

import pickle

import ConfigSpace
import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.stats import beta
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

import hpo

X, y = make_classification(120, 5, random_state=0)
FEW = {"n_trials": 3, "cv": 2, "n_jobs": 1, "random_state": 0}
WEIGHT = {"scale_pos_weight": hpo.Float(1, 20)}


def search(estimator, entries, **options):
    space = None if entries is None else hpo.BuiltIn(entries)
    return hpo.SearchCV(estimator, space, error_score="raise", **FEW | options).fit(X, y)


def trials(found, role):
    return [trial.params for trial in found.study_.trials if trial.role == role]


def assert_repeats(found):
    again = clone(found.estimator).set_params(**found.best_params_)
    assert cross_val_score(again, X, y, cv=found.splits_).mean() == pytest.approx(found.best_score_)


def test_an_added_entry_keeps_the_starts_the_rounds_and_the_estimator_as_given():
    found, plain = search(XGBClassifier(), WEIGHT), search(XGBClassifier(), None)
    names = plain.study_.space.names
    assert set(found.study_.space.names) == {*names, "scale_pos_weight"}
    for ours, theirs in zip(trials(found, "start"), trials(plain, "start"), strict=True):
        assert all(ours[name] == theirs[name] for name in (*names, "learning_rate"))
        assert ours["n_estimators"] > 0
    assert len({params.get("scale_pos_weight") for params in found.cv_results_["params"]}) == 3
    assert trials(found, "given") == [{}]
    assert_repeats(found)


def test_no_entries_is_the_built_in_space():
    found, plain = search(SVC(), {}), search(SVC(), None)
    assert found.cv_results_["params"] == plain.cv_results_["params"]


@pytest.mark.parametrize("values", [hpo.Integer(20, 30), [25, 20, 30], range(20, 31)])
def test_starts_move_into_a_replaced_range(values):
    found = search(XGBClassifier(), {"max_depth": values})
    assert [start["max_depth"] for start in trials(found, "start")] == [20]


def test_an_alias_replaces_the_built_in_entry():
    found = search(
        LGBMClassifier(), {"min_data_in_leaf": hpo.Integer(1, 12), "bagging": beta(5, 1)}
    )
    plain = search(LGBMClassifier(), None)
    assert not {"min_child_samples", "subsample"} & set(found.study_.space.names)
    ours, theirs = trials(found, "start"), trials(plain, "start")
    assert [s["min_data_in_leaf"] for s in ours] == [s["min_child_samples"] for s in theirs]
    assert_repeats(found)


def test_an_entry_for_the_rate_leaves_the_rounds_to_be_chosen():
    found = search(XGBClassifier(), {"eta": [0.4, 0.5]}, n_trials=11)
    assert "n_estimators" not in found.study_.space.names
    for trial in found.study_.trials:
        assert "learning_rate" not in trial.params
        assert trial.role == "given" or {"eta", "n_estimators"} <= set(trial.params)
    assert_repeats(found)


@pytest.mark.parametrize("strategy", ["surrogate", "random"])
def test_an_entry_for_the_rounds_is_searched(strategy):
    found = search(XGBClassifier(), {"n_estimators": [3, 7]}, n_trials=9, strategy=strategy)
    counts = [params.get("n_estimators") for params in found.cv_results_["params"]]
    assert set(counts) == {None, 3, 7}
    assert counts.count(None) == 1
    assert_repeats(found)


def test_a_value_that_needs_plain_fits_has_the_rounds_searched():
    found = search(XGBClassifier(), {"feature_weights": [None, (1, 2, 3, 4, 5)]}, n_trials=1)
    assert "n_estimators" in found.study_.space.names


@pytest.mark.parametrize(
    ("estimator", "name", "values"),
    [
        (LGBMClassifier(), "boosting_type", ["gbdt", "goss"]),
        (XGBClassifier(), "tree_method", ["exact"]),
        (RandomForestClassifier(3), "bootstrap", [True, False]),
    ],
)
def test_a_value_that_rules_out_a_built_in_entry(estimator, name, values):
    found = search(estimator, {name: values}, strategy="random", n_trials=10)
    assert values[-1] in [params.get(name) for params in found.cv_results_["params"]]
    assert_repeats(found)


def test_a_forests_size_and_seed():
    found = search(RandomForestClassifier(), {"n_estimators": [3, 4]}, n_trials=4)
    assert {start["n_estimators"] for start in trials(found, "start")} == {4}
    assert all("random_state" in params for params in found.cv_results_["params"])
    seeded = search(RandomForestClassifier(3), {"random_state": [7]})
    assert {start["random_state"] for start in trials(seeded, "start")} == {7}


def test_names_inside_pipelines_and_wrappers():
    model = make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), cv=2))
    entries = {"C": [5, 6], "method": ["isotonic", "sigmoid"], "standardscaler__with_std": [True]}
    found = search(model, entries)
    assert set(found.study_.space.names) == {
        "calibratedclassifiercv__estimator__C",
        "calibratedclassifiercv__estimator__gamma",
        "calibratedclassifiercv__method",
        "standardscaler__with_std",
    }
    assert_repeats(found)


def test_an_entry_is_searched_even_if_the_estimator_sets_it():
    found = search(SVC(C=5), {"C": hpo.Float(50, 60)})
    assert {start["C"] for start in trials(found, "start")} == {50}
    assert trials(found, "given")[0].keys() == {"random_state"}


@pytest.mark.parametrize(
    ("estimator", "entries", "options", "message"),
    [
        (XGBClassifier(), {"max_dept": [1]}, {}, "Did you mean 'max_depth'"),
        (XGBClassifier(), {"eta": [0.1]}, {"fixed": ["learning_rate"]}, "both fixed and in"),
        (XGBClassifier(), {"eta": [0.1], "learning_rate": [0.2]}, {}, "under two names"),
        (CatBoostClassifier(max_depth=3), {"depth": [4]}, {}, "sets as 'max_depth'"),
        (make_pipeline(SVC()), {"svc": [LogisticRegression()]}, {}, "replaces the model"),
        (SVC(), {"C": (1, 2)}, {}, "range or two choices"),
        (SVC(), {"C": [1]}, {"strategy": "grid"}, "your own lists"),
    ],
)
def test_refusals(estimator, entries, options, message):
    with pytest.raises(ValueError, match=message):
        search(estimator, entries, **options)


def test_what_is_no_use_of_it():
    for entries in ([{"C": [1]}], ConfigSpace.ConfigurationSpace({"C": (1, 2)})):
        with pytest.raises(TypeError, match="one dict"):
            hpo.BuiltIn(entries)
    with pytest.raises(TypeError, match="Only an estimator"):
        hpo.minimize(sum, hpo.BuiltIn(WEIGHT))
    with pytest.warns(UserWarning, match="'degree', which has no effect"):
        search(SVC(), {"degree": [2, 3]})


def test_it_can_be_copied_and_shown():
    unfitted = hpo.SearchCV(SVC(), hpo.BuiltIn({"C": hpo.Float(1, 2)}))
    assert clone(unfitted).space == pickle.loads(pickle.dumps(unfitted)).space == unfitted.space
    assert (
        eval(repr(unfitted.space), {"BuiltIn": hpo.BuiltIn, "Float": hpo.Float}) == unfitted.space
    )


def test_a_stored_study_goes_on_with_other_entries(tmp_path):
    store = tmp_path / "runs.db"
    first = search(XGBClassifier(), None, store=store)
    wider = search(XGBClassifier(), {"max_depth": hpo.Integer(1, 30)}, store=store, n_trials=4)
    assert wider.cv_results_["params"][:3] == first.cv_results_["params"]
    added = search(XGBClassifier(), WEIGHT, store=store, n_trials=6)
    assert all(not params or "scale_pos_weight" in params for params in added.cv_results_["params"])
    assert_repeats(added)


def test_in_a_comparison():
    options = FEW | {"strategies": ["random", "greedy"], "repeats": 1, "n_trials": 2}
    found = hpo.compare(XGBClassifier(), hpo.BuiltIn(WEIGHT), X, y, **options)
    for trial in found.study.trials:
        assert {"scale_pos_weight", "max_depth", "n_estimators"} <= set(trial.params)


@pytest.mark.parametrize(
    ("family", "entries", "kept"),
    [("xgboost", WEIGHT, "n_estimators"), ("linear", {"fit_intercept": [True, False]}, "scaling")],
)
def test_as_the_space_of_a_family(family, entries, kept):
    automl = hpo.AutoMLClassifier([family], space=hpo.BuiltIn(entries), **FEW).fit(X, y)
    for trial in automl.study_.trials:
        assert trial.error is None
        assert {f"{family}__{name}" for name in (*entries, kept)} <= set(trial.params)


def test_in_pairs():
    families = [
        (XGBClassifier(max_depth=2), hpo.BuiltIn(WEIGHT)),
        (CalibratedClassifierCV(SVC(gamma=0.1), cv=2), hpo.BuiltIn()),
        (CalibratedClassifierCV(LGBMClassifier(n_estimators=5), cv=2), hpo.BuiltIn()),
    ]
    labels = np.where(y, "yes", "no")
    automl = hpo.AutoMLClassifier(families, **FEW | {"n_trials": 12}).fit(X, labels)
    names = set(automl.study_.space.names)
    assert {"XGBClassifier__scale_pos_weight", "CalibratedClassifierCV__estimator__C"} <= names
    assert not {"XGBClassifier__max_depth", "CalibratedClassifierCV__estimator__gamma"} & names
    assert not any(trial.error for trial in automl.study_.trials)
    assert len(trials(automl, "given")) == 3
    assert np.mean(automl.predict(X) == labels) > 0.8
