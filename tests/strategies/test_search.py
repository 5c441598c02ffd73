"""What the strategies find, on functions whose optimum is known."""

import math

import ConfigSpace as cs
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.model_selection import ParameterGrid

from hpo_spaces import Float, Integer, as_space
from hpo_strategies import Greedy, History, State, Surrogate, Trial, as_strategy, predict_losses

LINE = {"x": Float(0, 1)}
SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}


def search(strategy, spec, objective, count, seed=0, spent=None, history=None, **settings):
    """`objective` returns a loss, NaN to fail, or a dict of the trial's fields."""
    strategy = as_strategy(strategy)
    history = history or History(as_space(spec), **settings)
    history.seed, history.spent = seed, spent
    for number in range(len(history), len(history) + count):
        vector = strategy.propose(history.space, history, np.random.default_rng([seed, number]))
        if vector is None:
            break
        params = history.space.decode(vector)
        fields = objective(**params)
        if not isinstance(fields, dict):
            fields = {"state": State.FAILED} if math.isnan(fields) else {"values": (fields,)}
        history.record(Trial(number, params, vector=vector, **{"state": State.COMPLETE} | fields))
    return history


def column(history, name):
    return np.array([trial.params[name] for trial in history.trials])


def bowl(x, y):
    return (x - 0.3) ** 2 + (y - 0.6) ** 2


def test_the_grid_keeps_the_order_and_repeats_of_parameter_grid():
    spec = [{"b": [2, 1, 2], "a": ["y", "x"]}, {"a": ["x"], "b": [1]}, {}]
    history = search("grid", spec, lambda **params: 0.0, 99)
    assert [trial.params for trial in history.trials] == list(ParameterGrid(spec))


def test_random_finds_the_last_configurations_of_a_skewed_space():
    rare = cs.Categorical("a", [0, 1], weights=[1, 1e-9])
    history = search("random", {"a": rare, "b": Integer(1, 20)}, lambda a, b: 0.0, 99)
    assert len(history) == len(np.unique(history.vectors, axis=0)) == 40


@pytest.mark.parametrize("strategy", ["random", "greedy", "surrogate", "tpe"])
def test_a_noisy_study_is_never_used_up(strategy):
    assert len(search(strategy, {"x": [1, 2, 3]}, lambda x: x, 14, noisy=True)) == 14


@pytest.mark.parametrize("strategy", ["greedy", "surrogate", "tpe"])
def test_adaptive_strategies_home_in(strategy):
    history = search(strategy, SQUARE, lambda x, y: -bowl(x, y), 35, directions=("maximize",))
    at_random = search("random", SQUARE, bowl, 35)
    assert np.median(history.losses[-15:]) < np.median(at_random.losses) / 2


def test_the_surrogate_sees_past_huge_outliers():
    history = search("surrogate", SQUARE, lambda x, y: bowl(x, y) + (x > 0.7) * 10 ** (90 * y), 40)
    assert history.losses.min() < 1e-3


def test_the_surrogate_finds_a_mixed_optimum():
    spec = {"x": Float(1e-4, 1, log=True), "n": Integer(1, 20), "kind": list("abcd")}

    def loss(x, n, kind):
        return (math.log10(x) + 3) ** 2 + (n - 7) ** 2 / 20 + (kind != "c")

    assert search("surrogate", spec, loss, 45).losses.min() < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_the_surrogate_fails_less_than_random_search(seed):
    history = search("surrogate", LINE, lambda x: x if x >= 0.3 else math.nan, 50, seed)
    assert history.failed.sum() < 0.3 * 50
    assert np.nanmin(history.losses) < 0.32


def test_the_surrogate_respects_constraints():
    history = search("surrogate", LINE, lambda x: {"values": (x,), "constraints": (0.5 - x,)}, 30)
    assert 0.5 <= history.space.decode(history.best)["x"] < 0.52


def test_pending_trials_are_spread_apart():
    def least_distances(seed):
        history = search("surrogate", SQUARE, bowl, 10, seed)
        rngs = map(np.random.default_rng, range(4))
        unaware = [Surrogate().propose(history.space, history, rng) for rng in rngs]
        search("surrogate", SQUARE, lambda x, y: {"state": State.RUNNING}, 4, seed, history=history)
        return pdist(history.vectors[history.pending]).min(), pdist(unaware).min()

    aware, unaware = np.median([least_distances(seed) for seed in range(9)], axis=0)
    assert aware > 5 * unaware


def test_a_prior_guides_the_surrogate_but_does_not_bind_it():
    spec = {"x": cs.Float("x", (0, 1), distribution=cs.Normal(0.8, 0.05)), "y": Float(0, 1)}
    indifferent = search("surrogate", spec, lambda x, y: (y - 0.5) ** 2, 25)
    assert np.mean(abs(column(indifferent, "x") - 0.8) < 0.15) > 0.8
    assert search("surrogate", spec, bowl, 50).losses.min() < 0.01


def test_under_a_time_budget_proposals_go_to_the_cheap_side():
    def proposed_x(cost_ratio, spent):
        """The losses are the same all along x, so only the costs can favour a side."""
        history = History(as_space(SQUARE))
        history.spent = spent
        for number, params in enumerate(ParameterGrid(dict.fromkeys("xy", np.linspace(0, 1, 5)))):
            loss, cost = (params["y"] - 0.4) ** 2, cost_ratio ** params["x"]
            vector = history.space.encode(params)
            history.record(Trial(number, params, State.COMPLETE, (loss,), vector=vector, cost=cost))
        rngs = map(np.random.default_rng, range(20))
        return np.array([Surrogate().propose(history.space, history, rng)[0] for rng in rngs])

    assert proposed_x(1000, spent=0.2).max() < 0.5 < proposed_x(1 / 1000, spent=0.2).min()
    # At the end of the budget only the result matters.
    np.testing.assert_array_equal(proposed_x(1000, spent=1.0), proposed_x(1 / 1000, spent=1.0))


def test_several_objectives_spread_along_the_front():
    def objective(x, y):
        return {"values": (x + y, 1 - x + y)}

    history = search("surrogate", SQUARE, objective, 40, directions=("minimize",) * 2)
    on_front = column(history, "x")[column(history, "y") < 0.05]
    assert np.histogram(on_front, bins=3, range=(0, 1))[0].min() >= 2


@pytest.mark.parametrize("diverged", [1.0, 1e30])
def test_a_diverged_region_does_not_hide_the_front(diverged):
    def objective(x, y):
        return {"values": (x + y + diverged * (x + y > 1.4), 1 - x + y)}

    both = ("minimize",) * 2
    runs = [search("surrogate", SQUARE, objective, 30, seed, directions=both) for seed in range(6)]
    # Random search puts 2% of its trials there.
    assert np.mean([column(history, "y")[15:] < 0.02 for history in runs]) > 0.3


@pytest.mark.parametrize("shape", [lambda c: c, lambda c: max(c, 0), lambda c: 1e6 * c])
def test_an_optimum_on_the_edge_of_a_small_feasible_region_is_found(shape):
    def objective(x, y):
        return {"values": (x + y,), "constraints": (-1, shape(math.dist((x, y), (0.8, 0.7)) - 0.1))}

    history = search("surrogate", SQUARE, objective, 35)
    assert history.best.sum() < 1.5 - 0.1 * math.sqrt(2) + 0.04


def test_a_long_history_gives_the_same_answer_with_and_without_the_cache():
    history = search("random", SQUARE, bowl, 600)
    search("surrogate", SQUARE, bowl, 6, history=history)
    resumed = History(history.space)
    for trial in history.trials[:-1]:
        resumed.record(trial)
    search("surrogate", SQUARE, bowl, 1, history=resumed)
    np.testing.assert_array_equal(resumed.vectors, history.vectors)
    assert np.median(history.losses[600:]) < 0.01


def test_predicted_losses_are_nearer_the_truth_than_the_noisy_ones():
    noise = np.random.default_rng(0)
    history = search("random", SQUARE, lambda x, y: bowl(x, y) + noise.normal(0, 0.1), 80)
    truth = bowl(column(history, "x"), column(history, "y"))
    predicted = predict_losses(history.space, history, history.vectors)
    assert stats.spearmanr(predicted, truth)[0] > stats.spearmanr(history.losses, truth)[0] + 0.1


def test_low_fidelity_does_not_make_a_region_look_bad():
    def objective(x):
        return {"values": (x + 1,), "fidelity": 0.1} if x < 0.5 and x * 1e6 % 4 > 1 else x

    history = search("random", LINE, objective, 60)
    low, high = predict_losses(history.space, history, np.array([[0.2], [0.8]]))
    assert low < high


@pytest.mark.parametrize(
    ("given", "message"),
    [("bayes", "no strategy 'bayes'.*'surrogate'"), (Greedy, r"Greedy\(\)"), (3, "propose method")],
)
def test_a_bad_strategy_is_refused(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        as_strategy(given)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="n_initial must be"):
        Surrogate(n_initial=0)
