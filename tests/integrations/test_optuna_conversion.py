"""Trials go to Optuna and come from it."""

import math

import ConfigSpace as cs
import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.stats import norm
from sklearn.datasets import load_iris
from sklearn.svm import SVC
from xgboost import XGBClassifier

import hpo


def network(trial):
    """Nested conditions, a count of layers, and a name that two branches share."""
    loss = trial.suggest_float("dropout", 0, 0.5, step=0.1)
    if (kind := trial.suggest_categorical("kind", ["mlp", "svm", "constant"])) == "mlp":
        for layer in range(trial.suggest_int("layers", 1, 3)):
            loss += trial.suggest_int(f"units_{layer}", 32, 128, step=32) / 128
    elif kind == "svm" and trial.suggest_categorical("kernel", ["linear", "rbf"]) == "linear":
        return loss
    return loss + (kind != "constant" and trial.suggest_float("rate", 1e-3, 1, log=True))


def run(objective, n_trials, seed=0, **options):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed), **options)
    study.optimize(objective, n_trials=n_trials, catch=ZeroDivisionError)
    return study


@pytest.mark.parametrize("seed", range(6))
def test_the_space_of_an_optuna_study_gives_what_its_objective_asks_for(seed):
    theirs = run(network, 80, seed)
    ours = hpo.from_optuna(theirs)
    assert (ours.best.number, ours.best.value) == (theirs.best_trial.number, theirs.best_value)
    for vector in ours.space.sample(200, np.random.default_rng(0)):
        params = ours.space.decode(vector)
        network(replay := optuna.trial.FixedTrial(params))
        assert replay.params == params
    # By way of our own order of names, which is not the objective's.
    again = hpo.from_optuna(ours.to_optuna())
    assert [t.params for t in again.trials] == [t.params for t in ours.trials]


def test_every_kind_of_trial_comes_over_and_goes_back(tmp_path):
    def objective(trial):
        x = trial.suggest_int("x", 0, 99)
        trial.set_user_attr("note", {"x": [x]})
        trial.set_constraint("size", x - 90)
        for step in range(trial.number % 3):
            trial.report(x + step, step)
        if trial.number in (2, 3):
            raise optuna.TrialPruned
        return math.inf if trial.number == 5 else x / (trial.number != 4)

    theirs = run(objective, 7, direction="maximize", study_name="old")
    theirs.ask()
    theirs.enqueue_trial({"x": 1})
    store = tmp_path / "runs.db"
    hpo.from_optuna(theirs, store=store)
    hpo.from_optuna(theirs, store=store)
    ours = hpo.load_study(store, "old")
    states = "complete complete stopped stopped failed failed complete stopped"
    assert [trial.state for trial in ours.trials] == states.split()

    back = ours.to_optuna(storage=f"sqlite:///{tmp_path}/optuna.db")
    assert back.directions == theirs.directions
    for number in (0, 1, 2, 3, 6):
        one, other = theirs.trials[number], back.trials[number]
        for name in ("state", "values", "params", "distributions", "user_attrs", "last_step"):
            assert getattr(one, name) == getattr(other, name)
        assert one.duration.total_seconds() == pytest.approx(
            other.duration.total_seconds(), abs=1e-5
        )
        assert list(one.constraints.values()) == list(other.constraints.values())
    assert back.ask().suggest_int("x", 0, 99) == ours.ask().params["x"] == 1


def test_a_stored_import_goes_on_without_judging_the_old_values(tmp_path):
    theirs = run(lambda trial: trial.suggest_float("x", 0, 1) + 5, 6)
    for n_trials in (7, 8):
        study = hpo.from_optuna(theirs, store=tmp_path / "runs.db")
        study.optimize(lambda params: params["x"] + 9, n_trials=n_trials)
    assert [trial.value > 9 for trial in study.trials] == [False] * 6 + [True] * 2


@pytest.mark.filterwarnings("ignore:Fixed parameter")
def test_no_result_is_lost_when_the_objective_changed_on_the_way():
    theirs = run(lambda t: t.suggest_float("x", 0, 1) + t.suggest_float("gone", 2, 2), 5)
    theirs.enqueue_trial({"x": -7})
    theirs.optimize(lambda t: t.suggest_float("x", 0, 9) + network(t), n_trials=20)
    ours = hpo.from_optuna(theirs)
    assert len(ours.trials_in_space) == 25
    assert ours.best.params["x"] == -7


def test_a_trial_outside_the_given_space_is_kept_and_cannot_win(tmp_path):
    theirs, store = run(lambda trial: trial.suggest_float("x", 0, 1), 12), tmp_path / "runs.db"
    least = min(trial.value for trial in theirs.trials if trial.value >= 0.5)
    narrow = hpo.from_optuna(theirs, {"x": hpo.Float(0.5, 1)}, store=store, name="a")
    for study in (narrow, hpo.load_study(store)):
        assert (len(study.trials), study.best.value) == (12, least)
    wide = hpo.Study({"x": hpo.Float(0, 1)}, store=store, name="a")
    assert wide.best.value == theirs.best_value
    assert all(trial.vector is not None for trial in wide.trials)


def test_what_cannot_be_read_is_refused():
    with pytest.raises(TypeError, match=r"optuna\.load_study"):
        hpo.from_optuna("sqlite:///optuna.db")
    with pytest.raises(ValueError, match="space="):
        hpo.from_optuna(optuna.create_study())


def test_optuna_goes_on_with_our_ranges_and_front():
    space = {"a": hpo.Float(1e-3, 1, log=True), "b": hpo.Integer(8, 32, step=8), "c": ["u", None]}
    ours = hpo.Study(space, directions=["minimize", "maximize"], strategy="random", random_state=0)
    theirs = ours.optimize(lambda p: (p["a"] * p["b"], p["b"]), n_trials=15).to_optuna()
    assert {t.number for t in theirs.best_trials} == {t.number for t in ours.pareto_front}
    assert theirs.trials[0].distributions == {
        "a": FloatDistribution(1e-3, 1, log=True),
        "b": IntDistribution(8, 32, step=8),
        "c": CategoricalDistribution(["u", None]),
    }


def conditional():
    space = cs.ConfigurationSpace({"kind": ["a", "b"], "n": (1, 5)})
    space.add(cs.EqualsCondition(space["n"], space["kind"], "a"))
    return space


@pytest.mark.parametrize(
    "space",
    [
        {"x": norm(3, 2), "y": hpo.Float(0, 1, step=1 / 3), "z": hpo.Integer(4, 64, True, step=4)},
        {"x": [SVC(), (1, 2), np.int64(3), float("nan"), len]},
        [{"x": ["auto", 0, 7]}, {"x": hpo.Float(0.1, 1, log=True)}, {"x": hpo.Integer(2, 5)}],
        conditional(),
    ],
)
def test_any_space_fits_in_optunas_database(space, tmp_path):
    ours = hpo.minimize(lambda params: 0, space, strategy="random", n_trials=12, random_state=0)
    theirs = ours.to_optuna(storage=f"sqlite:///{tmp_path}/optuna.db", study_name="copy")
    for one, other in zip(ours.trials, theirs.trials, strict=True):
        aside = {name.removeprefix("param_"): value for name, value in other.user_attrs.items()}
        assert (other.params | aside).keys() == one.params.keys()
        for name, value in one.params.items():
            if isinstance(value, str | int | float) and value == value:
                assert (other.params | aside)[name] == value


def test_the_best_of_a_search_with_settings_is_the_best_in_optuna(tmp_path):
    search = hpo.SearchCV(XGBClassifier(), n_trials=6, n_jobs=1, cv=2, random_state=0)
    best = search.fit(*load_iris(return_X_y=True)).study_.best
    theirs = search.study_.to_optuna(storage=f"sqlite:///{tmp_path}/optuna.db")
    assert theirs.best_value == best.value
    assert theirs.trials[best.number].params.get("n_estimators") == best.params.get("n_estimators")
