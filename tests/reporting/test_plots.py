import io

import ConfigSpace as cs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.linear_model import LinearRegression, Ridge
from xgboost import XGBRegressor

import hpo

STUDY_PLOTS = ["plot_history", "plot_importance", "plot_effect", "plot_parallel", "plot_timeline"]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def study():
    def objective(params):
        if params["idle"] > 0.9:
            raise ValueError("no")
        return 10 * (params["strong"] - 0.3) ** 2 + (params["weak"] == "b")

    space = {"idle": hpo.Float(0, 1), "strong": hpo.Float(0, 1), "weak": ["a", "b"]}
    return hpo.minimize(objective, space, strategy="random", n_trials=60, random_state=0)


def texts(labels):
    return [label.get_text() for label in labels]


def test_history_ends_at_the_best_value_and_marks_failures(study, ax):
    best, failures = hpo.plot_history(study, ax=ax).lines
    values = [trial.value for trial in study.trials if trial.state == "complete"]
    assert list(best.get_ydata()[:-1]) == list(np.minimum.accumulate(values))
    assert list(failures.get_xdata()) == [t.number for t in study.trials if t.state == "failed"]


def test_the_front_plot_tells_front_dominated_and_infeasible_apart(study, ax, tmp_path):
    two = hpo.Study({"n": range(9)}, directions=["minimize", "maximize"])
    for n, (value, excess) in enumerate([((2, 5), 0), ((1, 3), 0), ((3, 4), 0), ((1, 6), 1)]):
        two.add({"n": n}, {"value": value, "constraints": [excess]})
    drawn = hpo.plot_pareto_front(two, ax=ax).collections
    assert {marks.get_label(): marks.get_offsets().tolist() for marks in drawn} == {
        "infeasible": [[1, 6]],
        "dominated": [[3, 4]],
        "front": [[2, 5], [1, 3]],
    }
    best = hpo.plot_history(two, objective=1, ax=Figure().subplots()).lines[0]
    assert set(best.get_ydata()) == {5}
    hpo.write_report(two, tmp_path / "report.html")
    assert "The Pareto front has 2 trials" in (tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match=r"objectives are \[0, 1\]"):
        hpo.plot_pareto_front(two, (0, 2))
    with pytest.raises(ValueError, match="several objectives"):
        hpo.plot_pareto_front(study)


def test_the_front_plot_marks_a_trial_that_is_not_drawn_at_its_value(ax):
    study = hpo.Study({"n": range(9)}, directions=["minimize"] * 2)
    for n in range(9):
        study.add({"n": n}, (500 if n == 8 else n, n))
    drawn = hpo.plot_pareto_front(study, ax=ax).collections
    heights = {marks.get_label(): list(marks.get_offsets()[:, 1]) for marks in drawn}
    assert heights == {"dominated": list(range(1, 8)), "off the scale": [8], "front": [0]}


def test_importance_is_that_for_the_objective_named():
    space, options = {"a": hpo.Float(0, 1), "b": hpo.Float(0, 1)}, {"strategy": "random"}
    options |= {"directions": ["minimize"] * 2, "n_trials": 20, "random_state": 0}
    study = hpo.minimize(lambda params: (params["a"], params["b"]), space, **options)
    plots = (hpo.plot_importance(study, objective=n, ax=Figure().subplots()) for n in (0, 1))
    assert [texts(ax.get_yticklabels())[0] for ax in plots] == ["a", "b"]


def test_steps_are_drawn_as_far_as_each_trial_went_and_are_not_rounds(ax):
    def objective(params):
        yield from (params["n"] + 1 / epoch for epoch in range(1, 9))

    study = hpo.minimize(objective, {"n": [3, 2, 1, 0, 4]}, strategy="grid", racing=True)
    curves = [
        each for each in hpo.plot_steps(study, ax=ax).collections if each.get_label()[0] != "_"
    ]
    lengths = {each.get_label(): list(map(len, each.get_segments())) for each in curves}
    assert lengths == {"complete": [8] * 4, "stopped": [2]}
    assert ax.lines[0].get_ydata()[-1] == 1 / 8
    with pytest.raises(ValueError, match="No trial chose its boosting rounds"):
        hpo.plot_rounds(study)


def test_importance_is_near_the_true_shares_of_variance():
    space, found = {name: hpo.Float(0, 1) for name in ("idle", "strong", "weak")}, []
    for seed in range(3):
        study = hpo.maximize(
            lambda p: 3 * p["strong"] + p["weak"], space, strategy="random", random_state=seed
        )
        ax = hpo.plot_importance(study, ax=Figure().subplots())
        assert texts(ax.get_yticklabels()) == ["strong", "weak", "idle"]
        found.append([bar.get_width() for bar in ax.patches])
    assert np.mean(found, axis=0) == pytest.approx([0.9, 0.1, 0], abs=0.08)


def test_the_modelled_effect_is_lowest_near_the_true_optimum(study, ax):
    x, expected = hpo.plot_effect(study, "strong", ax=ax).lines[0].get_data()
    assert x[expected.argmin()] == pytest.approx(0.3, abs=0.15)
    assert expected[-1] > 2
    with pytest.raises(ValueError, match=r"Choose from \['idle', 'strong', 'weak'\]"):
        hpo.plot_effect(study, "strnog")


def test_parallel_coordinates_draw_every_scored_trial(study, ax):
    hpo.plot_parallel(study, ["weak", "strong"], ax=ax)
    assert texts(ax.get_xticklabels()) == ["weak", "strong", "value"]
    lines = [line for collection in ax.collections for line in collection.get_segments()]
    assert len(lines) == sum(trial.state == "complete" for trial in study.trials)
    assert lines[-1][-1, 1] == 0


def test_trials_that_overlap_get_lanes_of_their_own(ax):
    study = hpo.Study({"x": hpo.Float(0, 1)})
    for trial in [study.ask() for _ in range(3)]:
        study.tell(trial, 1)
    study.ask()
    complete, running = hpo.plot_timeline(study, ax=ax).collections
    assert [round(path.vertices[0, 1]) for path in complete.get_paths()] == [1, 2, 3]
    assert round(running.get_paths()[0].vertices[0, 1]) == 1


@pytest.mark.parametrize("plot", STUDY_PLOTS)
def test_conditions_forbidden_clauses_and_dollar_signs_are_drawn(plot, ax):
    name = r"$\bad{$"
    space = cs.ConfigurationSpace({"kind": [name, "b", "c"], name: (0.0, 1.0), "n": [1, 2]})
    space.add(cs.EqualsCondition(space[name], space["kind"], "b"))
    pair = cs.ForbiddenEqualsClause(space["kind"], "c"), cs.ForbiddenEqualsClause(space["n"], 2)
    space.add(cs.ForbiddenAndConjunction(*pair))
    study = hpo.minimize(
        lambda p: p.get(name, 2) + p["n"], space, strategy="random", n_trials=12, random_state=0
    )
    getattr(hpo, plot)(study, ax=ax).figure.savefig(io.BytesIO(), dpi=20)


def test_an_empty_study_is_drawn_or_refused_clearly(ax):
    study = hpo.Study({"x": hpo.Float(0, 1)})
    assert not hpo.plot_history(study, ax=ax).lines
    assert not hpo.plot_timeline(study, ax=ax).collections
    with pytest.raises(ValueError, match="Run more trials"):
        hpo.plot_importance(study)
    with pytest.raises(ValueError, match="No trial chose its boosting rounds"):
        hpo.plot_rounds(study)
    with pytest.raises(TypeError, match="has been fitted"):
        hpo.plot_history(hpo.SearchCV(LinearRegression()))


def test_the_rounds_plot_marks_the_count_that_was_chosen(regression, ax):
    options = {"early_stopping_rounds": 5, "scoring": "neg_mean_absolute_error", "cv": 2}
    search = hpo.SearchCV(XGBRegressor(), {"max_depth": [2, 3]}, n_jobs=1, **options)
    *_, curve, chosen = hpo.plot_rounds(search.fit(*regression), ax=ax).lines
    assert chosen.get_xdata()[0] == search.best_params_["n_estimators"]
    assert np.interp(chosen.get_xdata()[0], *curve.get_data()) == pytest.approx(-search.best_score_)
    assert ax.get_ylabel() == "MAE"


def test_the_rounds_plot_takes_a_boosting_estimator(regression, ax):
    model = hpo.BoostingRegressor(n_estimators=20, cv=2, n_jobs=1).fit(*regression)
    curve, chosen = hpo.plot_rounds(model, ax=ax).lines
    assert list(curve.get_ydata()) == list(model.cv_curve_)
    assert chosen.get_xdata()[0] == model.best_iteration_


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_influence_follows_the_coefficients(ax, form):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=["a", "b", "c"])
    y = 3 * X["c"] + X["a"]
    model = LinearRegression().fit(form(X), y)
    hpo.plot_influence(model, form(X), y, scoring="neg_mean_squared_error", ax=ax)
    names = [f"column {j}" for j in (2, 0, 1)] if form is np.asarray else ["c", "a", "b"]
    assert texts(ax.get_yticklabels()) == names
    # Shuffling a column of unit variance adds twice its squared coefficient.
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([18, 2, 0], rel=0.1, abs=1e-9)


def test_the_report_names_the_trial_that_the_search_took(tmp_path, regression):
    search = hpo.SearchCV(
        Ridge(), {"alpha": [1, 1e4]}, strategy="grid", refit=lambda _: 1, n_jobs=1
    )
    hpo.write_report(search.fit(*regression), tmp_path / "report.html")
    assert "from trial 1." in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_thresholds_and_roc_agree_with_scikit_learn(ax):
    rng = np.random.default_rng(0)
    chance, weights = rng.random(200), rng.random(200)
    y = np.where(rng.random(200) < chance, "fire", "not fire")
    options = {"positive": "fire", "sample_weight": weights}
    table = hpo.threshold_table(y, np.c_[chance, 1 - chance], **options)
    for threshold, row in table.iterrows():
        for name in ("precision", "recall", "accuracy"):
            score = getattr(metrics, f"{name}_score")
            expected = score(y == "fire", chance >= threshold, sample_weight=weights)
            assert row[name] == pytest.approx(expected)
    area = metrics.roc_auc_score(y == "fire", chance, sample_weight=weights)
    assert hpo.plot_roc(y, chance, ax=ax, **options).lines[1].get_label() == f"AUC {area:.3f}"
    with pytest.raises(ValueError, match="need two classes"):
        hpo.threshold_table([0, 1, 2], [0.1, 0.2, 0.3])


@pytest.mark.parametrize("classes", [3, 40])
def test_the_confusion_matrix_counts_every_row(classes, ax):
    y, predicted = np.random.default_rng(0).integers(classes, size=(2, 300))
    counts = list(map(int, texts(hpo.plot_confusion(y, predicted, ax=ax).texts)))
    assert sum(counts) == 300
    if classes == 3:
        assert counts == list(metrics.confusion_matrix(y, predicted).ravel())


def test_residuals_are_true_minus_predicted(ax):
    points = hpo.plot_residuals([3, 1], [2, 4], ax=ax).collections[0].get_offsets()
    assert points.tolist() == [[2, 1], [4, -3]]


def test_history_sets_several_studies_side_by_side(study, ax):
    space = {"x": hpo.Float(20, 30)}
    other = hpo.minimize(lambda p: p["x"], space, strategy="random", n_trials=7, name="other")
    lines = hpo.plot_history({"_a $x$": study, "b": other, "none": hpo.Study(space)}, ax=ax).lines
    for line, each in zip(lines, (study, other), strict=False):
        assert line.get_xydata()[-1].tolist() == [len(each.trials) - 1, each.best.value]
        first = next(trial for trial in each.trials if trial.can_win)
        assert line.get_ydata()[0] == first.value
        assert each.best.value < ax.get_ylim()[1]
    assert len({line.get_color() for line in lines}) == 3
    assert texts(ax.get_legend().texts) == [r"_a \$x\$", "b", "none"]
    for studies, labels in [([other, study], "other,default"), ([study] * 2, "study 1,study 2")]:
        legend = hpo.plot_history(studies, ax=Figure().subplots()).get_legend()
        assert texts(legend.texts) == labels.split(",")
    with pytest.raises(ValueError, match="Lower is better in some"):
        hpo.plot_history([study, hpo.Study(space, direction="maximize")], ax=ax)
