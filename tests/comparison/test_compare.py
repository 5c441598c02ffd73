import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from xgboost import XGBClassifier

import hpo

PLANE = {"x": hpo.Float(-5, 5), "y": hpo.Float(-5, 5)}
LATTICE = {"x": list(range(-3, 4)), "y": list(range(-3, 4))}
QUICK = {"strategies": ["random", "greedy"], "n_trials": 12, "repeats": 3, "random_state": 0}


def bowl(params):
    return (params["x"] - 1) ** 2 + (params["y"] + 2) ** 2


class Around:
    """Draws near a point, so that its quality is known."""

    def __init__(self, x, y):
        self.centre = np.array([x, y])

    def propose(self, space, history, rng):
        x, y = self.centre + rng.uniform(-0.1, 0.1, 2)
        return space.encode({"x": x, "y": y})


def test_each_configuration_is_evaluated_once_and_runs_equal_searches_made_alone():
    calls = []
    comparison = hpo.compare(lambda p: calls.append((p["x"], p["y"])) or bowl(p), LATTICE, **QUICK)
    assert len(calls) == len(set(calls)) == len(comparison.study.trials) < len(comparison.trials)
    seeds = np.random.SeedSequence(0).generate_state(3)
    for (strategy, repeat), run in comparison.trials.groupby(["strategy", "repeat"]):
        alone = hpo.minimize(
            bowl, LATTICE, strategy=strategy, n_trials=12, random_state=seeds[repeat]
        )
        assert list(run["value"]) == [trial.value for trial in alone.trials]
        assert comparison.best.loc[repeat, strategy] == alone.best.value


def test_intervals_are_paired_t_intervals_that_allow_for_every_pair():
    strategies = {"far": Around(4, 4), "near": Around(1, -2), "twin": Around(1.01, -2)}
    comparison = hpo.compare(bowl, PLANE, strategies=strategies, n_trials=3, random_state=1)
    table, best = comparison.table, comparison.best
    leader = best.mean().idxmin()
    for name in set(strategies) - {leader}:
        expected = stats.ttest_rel(best[name], best[leader]).confidence_interval(1 - 0.05 / 3)
        assert list(table.loc[name, ["behind_low", "behind_high"]]) == pytest.approx(list(expected))
    assert list(table["within_noise"]) == [True, True, False]
    assert table.loc["far", "mean_rank"] == 3
    assert "clearly ahead of far." in comparison.verdict
    assert f"from {table.index[1]} is within noise" in str(comparison)


def test_equal_strategies_are_seldom_told_apart():
    class Redrawn:
        def propose(self, space, history, rng):
            return space.sample(2, rng)[1]

    options = {"strategies": ["random", Redrawn()], "n_trials": 3}
    tables = [hpo.compare(bowl, PLANE, random_state=s, **options).table for s in range(20)]
    assert sum(not table["within_noise"].all() for table in tables) <= 3


def test_every_run_ends_on_distributions_and_lists_of_dicts():
    space = [{"x": stats.norm(), "y": stats.poisson(3)}, {"x": stats.loguniform(1e-9, 9), "y": [0]}]
    assert list(hpo.compare(bowl, space, **QUICK | {"repeats": 1}).table["trials"]) == [12, 12]


def test_maximising_mirrors_minimising():
    low = hpo.compare(bowl, PLANE, **QUICK)
    high = hpo.compare(lambda params: -bowl(params), PLANE, direction="maximize", **QUICK)
    assert high.best.equals(-low.best)
    assert high.table["behind"].equals(low.table["behind"])


def test_an_infeasible_trial_is_no_runs_best():
    def objective(params):
        return {"value": params["x"], "constraints": [0.5 - params["x"]]}

    assert hpo.compare(objective, {"x": hpo.Float(0, 1)}, **QUICK).best.min(axis=None) >= 0.5


def test_the_verdict_owns_up_to_runs_with_no_feasible_trial():
    def compare(least):
        def objective(params):
            return {"value": params["x"], "constraints": [least - params["x"]]}

        options = {"strategies": ["grid", "random"], "n_trials": 2, "repeats": 3, "random_state": 0}
        return hpo.compare(objective, {"x": hpo.Float(0, 1)}, **options)

    some = compare(0.7)
    empty = sum(run["value"].isna().all() for _, run in some.trials.groupby(["strategy", "repeat"]))
    assert f"In {empty} of 6 runs every trial failed or broke" in some.verdict
    assert compare(2).verdict == "No trial meets the constraints, so no strategy leads."


def test_workers_do_not_change_the_result():
    two = hpo.compare(lambda p: p["x"] ** 2 + p["y"], LATTICE, n_jobs=2, **QUICK)
    one = hpo.compare(lambda p: p["x"] ** 2 + p["y"], LATTICE, **QUICK)
    assert two.trials["value"].equals(one.trials["value"])
    assert len(two.study.trials) == len(one.study.trials)


def test_an_estimator_is_scored_on_shared_folds_with_groups(regression):
    X, y = regression
    groups, space = np.arange(len(y)) // 10, {"alpha": [0.01, 1, 10, 100]}
    comparison = hpo.compare(
        Ridge(), space, X, y, groups=groups, n_jobs=1, **QUICK | {"strategies": ["grid", "random"]}
    )
    scores = [
        cross_val_score(Ridge(alpha), X, y, groups=groups, cv=GroupKFold(5)).mean()
        for alpha in space["alpha"]
    ]
    assert [trial.value for trial in comparison.study.trials] == pytest.approx(scores)
    assert list(comparison.table["trials"]) == [4, 4]
    assert "equally well" in comparison.verdict


def test_a_built_in_space_gives_real_scores(binary):
    options = QUICK | {"n_trials": 2, "repeats": 1, "cv": 2, "scoring": "neg_log_loss"}
    comparison = hpo.compare(XGBClassifier(), None, *binary, n_jobs=1, **options)
    best = comparison.study.best
    again = cross_val_score(XGBClassifier(**best.params), *binary, cv=2, scoring="neg_log_loss")
    assert comparison.best.max(axis=None) == pytest.approx(again.mean(), abs=1e-6)
    assert "one repeat cannot tell" in comparison.verdict


def test_a_grid_that_is_too_large_is_made_coarser_and_still_spans_the_space():
    seen = []
    options = {"strategies": ["grid", Around(4, 4)], "n_trials": 10, "repeats": 1}
    hpo.compare(lambda params: seen.append(params) or 0, PLANE, **options)
    steps = [-10 / 3, 0, 10 / 3]
    points = [(params["x"], params["y"]) for params in seen[:9]]
    np.testing.assert_allclose(points, [(x, y) for x in steps for y in steps], atol=1e-9)


def test_a_strategy_whose_trials_all_fail_comes_last():
    strategies = {"lost": Around(4, 4), "near": Around(1, -2)}
    comparison = hpo.compare(
        lambda p: bowl(p) if p["x"] < 3 else np.nan, PLANE, strategies=strategies, n_trials=4
    )
    assert comparison.table["failed"].to_dict() == {"near": 0, "lost": 4}
    assert list(comparison.table.index) == ["near", "lost"]
    comparison.plot(ax=Figure().subplots())


def test_an_interrupted_comparison_keeps_whole_repeats_and_resumes(tmp_path):
    calls = []

    def objective(params):
        if len(calls) == 40:
            calls.append("interrupted")
            raise KeyboardInterrupt
        calls.append((params["x"], params["y"]))
        return bowl(params)

    with pytest.raises(KeyboardInterrupt) as caught:
        hpo.compare(objective, PLANE, store=tmp_path / "s.db", **QUICK)
    whole = hpo.compare(bowl, PLANE, **QUICK)
    kept = caught.value.comparison.best
    assert len(kept) < 3
    assert kept.equals(whole.best[: len(kept)])
    resumed = hpo.compare(objective, PLANE, store=tmp_path / "s.db", **QUICK)
    assert resumed.best.equals(whole.best)
    assert len(calls) == len(set(calls))


def test_curves_are_medians_of_the_best_so_far():
    comparison = hpo.compare(bowl, PLANE, **QUICK)
    values = comparison.trials.query("strategy == 'random'")["value"].to_numpy().reshape(3, 12)
    expected = np.median(np.minimum.accumulate(values, axis=1), axis=0)
    by_trials, by_time = Figure().subplots(2)
    assert comparison.plot(ax=by_trials).lines[0].get_ydata() == pytest.approx(expected)
    assert comparison.plot("time", ax=by_time).lines[0].get_ydata()[-1] == expected[-1]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((bowl, PLANE), {"strategies": ["random"]}, "at least two"),
        ((bowl, PLANE), {"strategies": "random"}, "at least two"),
        ((bowl, PLANE), {"strategies": [hpo.Greedy(), hpo.Greedy()]}, "Label them"),
        ((bowl, PLANE), {"repeats": 0}, "repeats must be"),
        ((bowl, PLANE), {"cv": 3}, "cv does not apply to a function"),
        ((bowl,), {}, "needs a space"),
        ((Ridge(), {"alpha": [1, 2]}), {}, "needs data"),
        ((Ridge(), {"alpha": [1, 2]}), {"direction": "minimize"}, "direction does not apply"),
    ],
)
def test_bad_arguments_are_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        hpo.compare(*arguments, **options)
