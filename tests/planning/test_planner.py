"""The planner on made-up costs. A second is the time of one untuned fit."""

import math
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpo.planning.costs import Allowance, CostModel, extrapolate
from hpo.planning.effort import forest_size, learning_rate
from hpo.planning.folds import affordable
from hpo.planning.planner import Planner
from hpo_strategies import History, Role, State, Trial
from tests.planning.world import SPACE, STARTS, World, booster_planner

PEAKS = st.sampled_from([3, 12, 60, 500])


def world(fits, peak=12, **options):
    """With the folds that such a budget gets."""
    return World(booster_planner(affordable(5, 1, fits, 0.8)), fits, peak, **options)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(2, 300), PEAKS)
def test_a_budget_of_two_untuned_fits_or_more_is_kept_and_used(fits, peak):
    assert 0.8 * fits <= world(fits, peak).run().spent <= 1.1 * fits


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0.01, 30), PEAKS, st.sampled_from([1, 2, 5]))
def test_no_budget_gives_a_model_worse_than_untuned(fits, peak, folds):
    found = World(booster_planner(folds), fits, peak).run()
    assert found.best.value >= found.untuned_score


@pytest.mark.parametrize("peak", [12, 60, 500])
def test_more_time_gives_a_better_model(peak):
    scores = [world(fits, peak).run().best.value for fits in (3, 6, 40, 400)]
    assert all(later > earlier for earlier, later in pairwise(scores))


@pytest.mark.parametrize("effort", [learning_rate("rate"), learning_rate("rate").fixed()])
def test_a_start_that_was_cut_short_is_run_again_in_the_time_left(effort):
    found = World(booster_planner(effort=effort, given=None), 6, peak=500).run()
    assert found.best.role == Role.CONFIRM
    assert found.best.settings["rounds"] > 2 * found.trials[0].settings["rounds"]


def test_a_start_that_mostly_prepared_its_fold_is_run_again():
    found = World(booster_planner(1, given=None), 10, peak=500, preparing=1.5).run()
    assert found.best.settings["rounds"] > 5 * found.trials[0].settings["rounds"]
    assert found.spent <= 11


def test_a_configuration_is_confirmed_at_a_rate_only_once():
    confirmed = world(2000, peak=3).run().with_role(Role.CONFIRM)
    counts = Counter((trial.params["x"], trial.params["rate"]) for trial in confirmed)
    assert len(counts) >= 3
    assert set(counts.values()) == {1}


def test_ample_time_lowers_the_rate_and_a_resumed_search_keeps_it():
    ample, scarce = world(2000).run(n_trials=8), world(40).run(n_trials=8)
    assert [found.with_role(Role.START)[-1].params["rate"] for found in (ample, scarce)] == [
        0.05,
        0.2,
    ]
    assert ample.planner.next_request(ample.trials, ample.history, Allowance(40, 40)).settings == {
        "rate": 0.05
    }


def test_a_scorer_that_fits_each_fold_twice_halves_the_fits():
    once, start = booster_planner(), Trial(0, {}, role=Role.START)
    twice = replace(once, costs=replace(once.costs, fits_a_fold=2))
    cuts = [planner.limits(start, [], Allowance(100, 100)).cut for planner in (once, twice)]
    assert cuts[1] * 10 < 20
    assert cuts[1] < 0.6 * cuts[0]


def test_without_a_time_budget_costs_play_no_part():
    quick, slow = (World(booster_planner(), math.inf, round_seconds=s).run(25) for s in (1e-6, 9))
    assert [trial.params for trial in quick.trials] == [trial.params for trial in slow.trials]
    assert [trial.number for trial in quick.with_role(Role.CONFIRM)][:1] == [9]


def timed(number, seconds, role, **params):
    folds = [{"fit_time": seconds, "prepare_time": 0.0, "score_time": 0.0}]
    details = {"folds": folds}
    trial = Trial(number, params, State.COMPLETE, (number,), details=details, role=role)
    trial.settings = {name: params[name] for name in params.keys() - {"x"}}
    return trial


def test_a_fit_that_cannot_be_cut_is_probed_unless_it_is_sure_to_fit():
    planner = Planner(CostModel(1, [1.25]), STARTS, given={}, may_skip=True)
    ended, trial = [timed(0, 10, Role.GIVEN)], Trial(1, STARTS[0], role=Role.START)

    def probe(total, left, ended=ended):
        return planner.limits(trial, ended, Allowance(total, left, needs_result=True)).probe

    assert probe(10_000, 9_000) == probe(1, 1, ended=[]) == math.inf
    # Its own fit and the refit of the estimator as given must both fit.
    assert 0 < probe(30, 20) + 12.5 < 20


def test_a_forest_explores_with_few_trees_and_confirms_with_what_fits():
    planner = Planner(CostModel(5, [1.25]), STARTS, effort=forest_size("trees", 300))
    history = History(SPACE, ["maximize"])
    assert planner.next_request([], history, Allowance(100, 100)).settings == {"trees": 40}
    history.record(timed(0, 2, Role.START, x=0.25, trees=40))
    confirmation = planner.next_request(history.trials, history, Allowance(100, 45))
    assert (confirmation.role, confirmation.params) == (Role.CONFIRM, {"x": 0.25})
    assert 36 < confirmation.settings["trees"] / 40 * 2 * 6.25 < 45


@pytest.mark.parametrize("growth", [1.0, 2.0])
def test_two_samples_tell_a_fixed_overhead_from_the_work(growth):
    samples = [(share, 0.1 + 50 * share**growth) for share in (1 / 64, 1 / 16)]
    assert extrapolate(samples, 1, growth) == pytest.approx(50.1)
    assert extrapolate(samples[:1], 1, growth) > 50.1


def test_the_estimator_as_given_does_not_wait_for_a_start_if_trials_are_counted():
    running, history = [Trial(0, STARTS[0], role=Role.START)], History(SPACE, ["maximize"])
    roles = [
        booster_planner(is_counted=counted).next_request(running, history, Allowance(9, 9, 4)).role
        for counted in (False, True)
    ]
    assert roles == [Role.START, Role.GIVEN]
