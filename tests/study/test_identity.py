"""Unlike results are never mixed, and like ones are never turned away."""

from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupShuffleSplit, KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBRegressor

import hpo
from tests.study.support import SPACE, bowl, outline

pytestmark = pytest.mark.filterwarnings("error:The study")


def run(objective, store, **options):
    return hpo.minimize(objective, SPACE, strategy="random", n_trials=2, store=store, **options)


def shifted(params, by):
    return bowl(params) + np.sum(by)


def closure(by):
    return lambda params: shifted(params, by)


class Counting:
    def __init__(self, by):
        self.by, self.calls = by, 0

    def __call__(self, params):
        self.calls += 1
        return shifted(params, self.by)


def notebook(source):
    cells = {"np": np}
    exec(source, cells)
    return cells["f"]


@pytest.mark.parametrize(
    "make",
    [
        closure,
        Counting,
        lambda by: closure(np.full(3, by)),
        lambda by: partial(shifted, by=by),
        lambda by: lambda params, by=by: by,
        lambda by: notebook(f"def f(p): return p['x'] + {by}"),
        lambda by: notebook(f"X = np.full(3, {by})\ndef f(p): return X.sum()"),
        lambda by: notebook(f"def g(): return {by}\ndef f(p): return g()"),
    ],
)
def test_an_objective_is_known_by_its_code_and_values(store, make):
    objective = make(1)
    first = run(objective, store)
    assert outline(run(objective, store)) == outline(run(make(1), store)) == outline(first)
    with pytest.raises(ValueError, match=r"other objective.*name=.*allow_changes"):
        run(make(2), store)


def test_comments_and_layout_are_no_change(store):
    run(notebook("def f(p): return p['x'] + 1"), store)
    run(notebook("\n\ndef f(p):\n    # Shifted.\n    return (p['x']\n        + 1)"), store)


def test_a_changed_global_is_refused_without_being_shown(store):
    run(notebook("KEY = 'secret'\ndef f(p): return len(KEY)"), store)
    with pytest.raises(ValueError, match=r"objective's KEY.*warm_start") as caught:
        run(notebook("KEY = 'long secret'\ndef f(p): return len(KEY)"), store)
    assert b"secret" not in store.read_bytes() + str(caught.value).encode()


def test_the_callers_own_identity_counts_too(store):
    hpo.Study(SPACE, store=store, identity={"data": "v1"}).optimize(bowl, n_trials=1)
    with pytest.raises(ValueError, match="data: was v1, now v2"):
        run(bowl, store, identity={"data": "v2"})


def test_of_two_that_open_a_new_study_at_once_the_second_objective_is_refused(store):
    first, second = (hpo.Study(SPACE, store=store) for _ in range(2))
    first.optimize(bowl, n_trials=1)
    with pytest.raises(ValueError, match="other objective"):
        second.optimize(closure(1), n_trials=2)


def test_a_refusal_leaves_the_stored_space(store):
    run(bowl, store)
    with pytest.raises(ValueError, match="other objective"):
        hpo.minimize(closure(1), {"z": [1, 2]}, store=store)
    assert set(hpo.load_study(store).space.names) == set(SPACE)


def ridge_search(store, **changes):
    options = {"estimator": Ridge(), "space": {"alpha": hpo.Float(0.1, 99)}, "cv": 3, "name": "a"}
    options |= {"strategy": "random", "n_trials": 2, "n_jobs": 1, "store": store}
    return hpo.SearchCV(**options | changes)


def transforming(source):
    model = make_pipeline(FunctionTransformer(notebook(source)), Ridge())
    return {"estimator": model, "space": {"ridge__alpha": [1, 2]}}


@pytest.mark.parametrize(
    ("before", "after", "part"),
    [
        ({}, {"cv": 4}, "folds"),
        ({}, {"cv": KFold(3, shuffle=True, random_state=0)}, "folds"),
        ({"cv": ShuffleSplit(2)}, {"cv": ShuffleSplit(2, train_size=99, test_size=0.1)}, "folds"),
        ({}, {"estimator": Ridge(fit_intercept=False)}, "estimator"),
        (transforming("def f(X): return X"), transforming("def f(X): return -X"), "estimator"),
        ({}, {"scoring": "neg_mean_absolute_error"}, "metric"),
        ({"scoring": lambda m, X, y: 1}, {"scoring": lambda m, X, y: 2}, "metric"),
    ],
)
def test_a_changed_search_is_refused_by_name(store, regression, before, after, part):
    for _ in range(2):
        ridge_search(store, **before).fit(*regression)
    with pytest.raises(ValueError, match=rf"other {part} \("):
        ridge_search(store, **after).fit(*regression)


@pytest.mark.parametrize("changed", ["X", "y", "sample_weight", "groups"])
def test_one_changed_cell_is_other_data(store, regression, changed):
    data = dict(zip("Xy", regression, strict=True))
    data |= {"sample_weight": np.ones(300), "groups": np.arange(300) % 9}
    search = ridge_search(store, cv=GroupShuffleSplit(2)).fit(**data)
    data[changed] = data[changed].copy()
    data[changed].flat[7] += 1
    with pytest.raises(ValueError, match=r"other data \("):
        search.fit(**data)


def test_a_function_cannot_join_the_study_of_an_estimator(store, regression):
    ridge_search(store).fit(*regression)
    with pytest.raises(ValueError, match="other objective"):
        hpo.maximize(lambda params: 1, {"alpha": [1]}, store=store, name="a")


class OwnShuffle:
    def split(self, X, y, groups):
        yield np.split(np.random.permutation(len(X)), [200])

    def get_n_splits(self, *_):
        return 1


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True), ShuffleSplit(2), OwnShuffle()])
def test_an_unseeded_search_resumes_on_its_own_folds(store, regression, cv):
    first = ridge_search(store, cv=cv).fit(*regression)
    resumed = ridge_search(store, cv=cv, n_trials=4).fit(*regression)
    np.testing.assert_equal(resumed.splits_, first.splits_)
    for trial in resumed.study_.trials:
        scores = cross_val_score(Ridge(**trial.params), *regression, cv=first.splits_)
        assert trial.value == pytest.approx(scores.mean())


def test_nested_cross_validation_gives_each_fold_a_study(store, regression):
    search = ridge_search(store, name=None)
    scores = [cross_val_score(search, *regression, cv=2) for _ in range(2)]
    np.testing.assert_equal(*scores)
    with pytest.raises(ValueError, match=r"studies \['Ridge-\w+', 'Ridge-\w+'\]"):
        hpo.load_study(store)


def test_a_changed_grid_goes_on_from_the_trials_that_fit(store):
    calls = []

    def objective(params):
        calls.append(params["n"])
        return params["n"]

    for values, best in [([2, 4], 2), ([4, 3, 2, 1], 1), ([3, 5], 3), ([1, 2, 3, 4, 5], 1)]:
        study = hpo.minimize(objective, {"n": values}, strategy="grid", store=store)
        assert study.best.params == {"n": best}
        assert sorted(trial.params["n"] for trial in study.trials_in_space) == sorted(values)
    assert calls == [2, 4, 3, 1, 5]


def test_a_changed_range_keeps_the_values_of_old_trials(store):
    options = {"strategy": "random", "n_trials": 12, "random_state": 0}
    old = outline(hpo.minimize(bowl, SPACE, store=store, **options))
    for total, (low, high) in [(14, (1, 2)), (16, (-5, 5))]:
        study = hpo.minimize(bowl, SPACE | {"x": hpo.Float(low, high)}, n_trials=total, store=store)
        inside = [trial for trial in study.trials if low <= trial.params["x"] <= high]
        assert study.trials_in_space == inside
        assert study.best.value == min(trial.value for trial in inside)
        assert [t.params["x"] for t in study.trials[:12]] == pytest.approx([o[1]["x"] for o in old])


def test_a_trial_in_flight_waits_while_it_does_not_fit(store):
    hpo.Study({"n": [1, 2]}, strategy="grid", store=store).ask()
    for values, asked in [([2, 3], 2), ([1, 2, 3], 1)]:
        study = hpo.Study({"n": values}, strategy="grid", store=store)
        assert study.tell(study.ask(), 0).params == {"n": asked}


def test_a_warm_start_tries_the_best_that_fit_once(store):
    old = hpo.maximize(lambda p: p["n"], {"n": range(20), "gone": [0]}, strategy="grid")
    for total in (3, 8):
        new = hpo.minimize(
            lambda p: 0, {"n": hpo.Integer(0, 15)}, warm_start=old, n_trials=total, store=store
        )
    tried = [trial.params["n"] for trial in new.trials]
    assert (tried[:5], len(set(tried))) == ([15, 14, 13, 12, 11], 8)


def test_a_warm_start_works_with_a_built_in_space(regression):
    X, y = (part[:90] for part in regression)
    search = hpo.SearchCV(XGBRegressor(n_estimators=5), n_trials=5, cv=2, n_jobs=1, racing=False)
    search.set_params(random_state=0)
    old = clone(search).fit(X, y).study_
    new = clone(search.set_params(warm_start=old, n_trials=2)).fit(X, y).study_
    best = max((t for t in old.trials if t.vector is not None), key=lambda trial: trial.value)
    [first] = [trial for trial in new.trials if trial.vector is not None]
    np.testing.assert_allclose(first.vector, best.vector)


def test_a_warm_start_of_automl_goes_to_its_own_family(regression):
    options = {"cv": 2, "n_jobs": 1, "ensemble": False, "random_state": 0}
    old = hpo.AutoMLRegressor(["tree"], n_trials=6, **options).fit(*regression).study_
    new = hpo.AutoMLRegressor(["linear", "tree"], n_trials=10, warm_start=old, **options)
    trials = new.fit(*regression).study_.trials
    best = max((t for t in old.trials if t.vector is not None), key=lambda trial: trial.value)
    first = {t.params["family"]: t for t in reversed(trials) if t.vector is not None}
    assert first.keys() == {"linear", "tree"}
    assert first["tree"].params == pytest.approx(best.params)
    assert not any(trial.error for trial in trials)
