"""Learning from the user's earlier studies."""

import math
import pickle

import numpy as np
import optuna
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import hpo

SPACE = {name: hpo.Float(0, 1) for name in "abcd"}


def bowl(centre):
    return lambda params: sum((value - centre) ** 2 for value in params.values())


def search(objective, space=SPACE, n_trials=12, **options):
    return hpo.minimize(objective, space, **{"random_state": 0, "n_trials": n_trials} | options)


def tried(study):
    return [trial.params for trial in study.trials]


def mean_best(objective, space=SPACE, **options):
    studies = (search(objective, space, random_state=seed, **options) for seed in range(4))
    return np.exp(np.mean([np.log(study.best.value) for study in studies]))


def test_it_learns_from_trials_that_do_not_even_fit_the_space():
    old = search(bowl(0.2), SPACE | {"e": hpo.Float(2, 3)}, 1)
    for values in np.random.default_rng(0).random((200, 4)):
        params = dict(zip(SPACE, values.tolist(), strict=True))
        old.add(params | {"e": 2.5}, bowl(0.2)(params))
    space, objective = SPACE | {"e": [0.2]}, bowl(0.2)
    warm = mean_best(objective, space, n_trials=6, warm_start=old)
    assert 3 * warm < mean_best(objective, space, n_trials=6)


def test_of_several_studies_it_follows_those_that_are_like_this_one():
    old = [search(bowl(centre), n_trials=30) for centre in (0.1, 0.8, 0.9)]
    assert 4 * mean_best(bowl(0.13), warm_start=old) < mean_best(bowl(0.13))


def test_a_study_that_misleads_is_soon_dropped():
    old = hpo.maximize(bowl(0.3), SPACE, n_trials=40, random_state=0)
    assert mean_best(bowl(0.3), n_trials=32, warm_start=old) < mean_best(bowl(0.3), n_trials=20)


def test_a_new_parameter_starts_in_the_middle():
    old = search(bowl(0.2))
    new = search(
        lambda params: 0, SPACE | {"e": hpo.Float(0, 4), "f": ["x", "y", "z"]}, 1, warm_start=old
    )
    assert tried(new) == [old.best.params | {"e": 2.0, "f": "x"}]


def test_a_store_is_its_other_studies_and_a_resumed_search_goes_on_alike(tmp_path):
    store = tmp_path / "runs.db"
    old = [search(bowl(c), store=store, name=f"at {c}", warm_start=store) for c in (0.2, 0.7)]
    search(lambda params: params["z"], {"z": range(5)}, store=store, name="unrelated")
    for total in (7, 14):
        new = search(bowl(0.3), n_trials=total, store=store, name="new", warm_start=str(store))
    assert tried(new) == tried(search(bowl(0.3), n_trials=14, warm_start=old))


def test_an_optuna_study_counts_as_one_of_ours():
    def objective(trial):
        params = {name: trial.suggest_float(name, 0, 1) for name in SPACE}
        return math.nan if params["a"] > 0.9 else -bowl(0.2)(params)

    theirs = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    theirs.optimize(objective, n_trials=25)
    ours = hpo.Study(SPACE, direction="maximize")
    for trial in theirs.trials:
        ours.add(trial.params, math.nan if trial.value is None else trial.value)
    new = search(bowl(0.25), warm_start=theirs)
    assert tried(new)[0] == pytest.approx(theirs.best_params)
    assert tried(new) == tried(search(bowl(0.25), warm_start=ours))


def test_a_search_takes_its_family_from_automl_also_inside_a_pipeline(regression):
    options = {"cv": 2, "n_jobs": 1, "random_state": 0}
    old = hpo.AutoMLRegressor(["knn", "tree"], n_trials=12, **options).fit(*regression).study_
    trees = [t for t in old.trials if t.params["family"] == "tree" and t.can_win]
    best = max(trees, key=lambda trial: trial.value).params
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor())
    space = {"decisiontreeregressor__min_samples_leaf": hpo.Integer(1, 300)}
    new = clone(hpo.SearchCV(model, space, n_trials=1, warm_start=[old], **options))
    assert list(new.fit(*regression).best_params_.values()) == [best["tree__min_samples_leaf"]]


def test_a_password_stays_out_of_reprs_and_pickles():
    url = "postgresql://me:secret@localhost/runs"
    for warm_start in (url, [url, "other.db"]):
        model = clone(hpo.SearchCV(DecisionTreeRegressor(), warm_start=warm_start))
        assert "secret" not in repr(model)
        assert b"secret" not in pickle.dumps(model)


def test_what_cannot_help_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"starts cold.*'a'"):
        hpo.Study({"n": [99]}, warm_start=search(bowl(0.2), n_trials=3))
    with pytest.raises(FileNotFoundError):
        hpo.Study(SPACE, warm_start=tmp_path / "typo.db")
    with pytest.raises(TypeError, match="got a dict"):
        hpo.Study(SPACE, warm_start=[{"a": 1}])
    assert not list(tmp_path.iterdir())


def test_one_name_in_common_does_not_make_a_larger_space_related():
    svm = {"C": hpo.Float(0, 1), "gamma": hpo.Float(0, 1)}
    earlier = hpo.minimize(lambda params: params["gamma"], svm, n_trials=5, random_state=0)
    booster = {name: hpo.Float(0, 1) for name in ("gamma", "eta", "subsample", "lambda", "alpha")}
    with pytest.warns(UserWarning, match="starts cold"):
        hpo.minimize(lambda params: params["eta"], booster, n_trials=1, warm_start=earlier)
