"""The memory that ships with the surrogate."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import xgboost
from lightgbm import LGBMRegressor
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_diabetes, make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hpo
from hpo_strategies import shipped

X, y = (part[:150] for part in load_diabetes(return_X_y=True))
COLD = hpo.Surrogate(memory=False)
WIDE = {"C": hpo.Float(1e-6, 1e3, log=True), "gamma": hpo.Float(1e-4, 1e5, log=True)}


def tried(estimator, space, n_trials=3, data=(X, y), **options):
    options = {"cv": 2, "n_jobs": 1, "random_state": 0, "refit": False} | options
    return hpo.SearchCV(estimator, space, n_trials=n_trials, **options).fit(*data).study_.trials


def vectors(trials):
    return np.array([trial.vector for trial in trials])


def test_the_first_trial_in_a_wide_space_is_good_unless_the_memory_is_off():
    model = make_pipeline(StandardScaler(), SVC())
    space, data = {f"svc__{k}": v for k, v in WIDE.items()}, load_breast_cancer(return_X_y=True)
    [warm], [cold] = (tried(model, space, 1, data, strategy=s) for s in ("surrogate", COLD))
    assert cold.vector.tolist() == [0.5, 0.5]
    assert warm.value > 0.95 > 0.7 > cold.value


def test_aliases_and_a_pipeline_change_nothing():
    rate, penalty = hpo.Float(0.001, 1, log=True), hpo.Float(0.01, 1000, log=True)
    model = XGBRegressor(n_estimators=20)
    plain = tried(model, {"learning_rate": rate, "reg_lambda": penalty})
    piped = make_pipeline(FunctionTransformer(), model)
    other = tried(piped, {"xgbregressor__eta": rate, "xgbregressor__lambda": penalty})
    np.testing.assert_array_equal(vectors(plain), vectors(other))


def test_it_knows_what_the_estimator_is_set_to():
    space = {"learning_rate": hpo.Float(0.001, 1, log=True)}
    few, many = (tried(XGBRegressor(n_estimators=n, max_depth=2), space, 1) for n in (10, 500))
    assert few[0].params["learning_rate"] > 4 * many[0].params["learning_rate"]


def test_it_follows_the_units_of_the_columns_and_the_target():
    wide = {name: hpo.Float(1e-12, 1e12, log=True) for name in ("C", "gamma")}
    [usual], [scaled] = (
        tried(SVR(epsilon=k, max_iter=5000), wide, 1, (X * k, y * k)) for k in (1, 1000)
    )
    assert 1e2 < scaled.params["C"] / usual.params["C"] < 1e4
    assert 1e5 < usual.params["gamma"] / scaled.params["gamma"] < 1e7


@pytest.mark.parametrize(
    ("model", "space"),
    [
        (DecisionTreeRegressor(), {"max_depth": [None, 3], "min_samples_leaf": [1, 0.1, 0.2, 9]}),
        (ExtraTreesRegressor(5), {"max_features": ["sqrt", "log2", None, 3, 0.5, 1.0]}),
        (SVR(), [{"kernel": ["linear"], "C": stats.expon()}, {"gamma": ["scale", "auto", 1.0]}]),
        (KNeighborsRegressor(), {"n_neighbors": hpo.Integer(1, 41, step=4), "leaf_size": [9, 30]}),
        (ElasticNet(), {"alpha": hpo.Float(0.001, 1), "l1_ratio": [0.5, 1]}),
        (Ridge(), {"alpha": [0, 1e-300, 1, 5, 10, 1e300]}),
        (GradientBoostingRegressor(n_estimators=5), {"subsample": stats.uniform(0.5, 0.5)}),
        (LGBMRegressor(n_estimators=5, verbose=-1), {"min_data": range(9), "max_depth": [-1, 2]}),
        (hpo.BoostingRegressor(n_estimators=5), {"max_depth": hpo.Integer(1, 1000)}),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_way_to_write_a_parameter(model, space):
    warm, cold = (tried(model, space, 6, strategy=s, racing=False) for s in ("surrogate", COLD))
    assert [trial.state for trial in warm] == ["complete"] * 6
    assert [trial.params for trial in warm] != [trial.params for trial in cold]


def test_a_parameter_that_it_does_not_know_is_spread_out():
    space = {"alpha": hpo.Float(1e-3, 1e3, log=True), "tol": hpo.Float(0, 1)}
    tols = [trial.params["tol"] for trial in tried(Ridge(), space, 5)]
    assert tols[0] == 0.5
    assert len({int(8 * tol) for tol in tols[1:]}) == 4


def test_a_resumed_search_and_a_pickled_study_go_on_alike(tmp_path):
    whole = tried(SVR(), WIDE, 10)
    options = {"cv": 2, "n_jobs": 1, "random_state": 0, "store": tmp_path / "runs.db"}
    half = hpo.SearchCV(SVR(), WIDE, n_trials=5, **options).fit(X, y)
    assert pickle.loads(pickle.dumps(half)).study_.ask().params == whole[5].params
    hpo.save_model(half, tmp_path / "model.zip")
    assert hpo.load_model(tmp_path / "model.zip").study_.ask().params == whole[5].params
    np.testing.assert_array_equal(vectors(tried(SVR(), WIDE, 10, **options)), vectors(whole))


def test_trials_do_not_gather_where_the_folds_cannot_tell_them_apart(monkeypatch):
    def near_copies():
        places = vectors(tried(Ridge(), {"alpha": hpo.Float(1e-4, 1e4, log=True)}, 40, cv=5))
        return (np.diff(np.sort(places[:, 0])) < 0.004).sum()

    spread = near_copies()
    monkeypatch.setattr(hpo.History, "noise", 0.0)
    assert 3 * spread < near_copies()


def test_with_no_time_to_search_one_trial_gets_it(monkeypatch):
    from hpo.planning import shortcut

    # A machine of any speed then counts as too slow.
    monkeypatch.setattr(shortcut, "SHORT", 1e-4)
    data = make_friedman1(600, noise=1, random_state=0)
    first, given, *_ = tried(XGBRegressor(), None, 2, data, time_budget=60)
    assert (first.role, given.role) == ("confirm", "given")
    assert first.params["learning_rate"] < 0.05
    assert first.value > given.value


def test_the_files_are_small_and_xgboosts_own():
    files = list(Path(shipped.__file__).parent.glob("*.ubj.gz"))
    assert 0 < sum(file.stat().st_size for file in files) < 2e6
    for file in files:
        booster = xgboost.Booster(model_file=bytearray(gzip.decompress(file.read_bytes())))
        assert booster.num_boosted_rounds() > 0


def test_studies_are_not_passed_as_the_memory():
    with pytest.raises(ValueError, match="warm_start"):
        hpo.Surrogate(memory="runs.db")
