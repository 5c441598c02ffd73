"""AutoML's schedule on made-up costs."""

from hpo.planning.costs import Allowance, CostModel
from hpo.planning.planner import Planner
from hpo.planning.schedule import Candidate, turns
from hpo_strategies import Role, State, Trial
from tests.planning.world import World, booster_planner

PLAIN = Planner(CostModel(5, [1.25]), may_skip=True)


def names(candidates, *time):
    return [name for name, _ in turns(candidates, Allowance(*time))]


def booster(name, budget=None, peak=12):
    planner = booster_planner(given=None)
    return Candidate(name, planner, World(planner, budget, peak).run(1).trials if budget else [])


def plain(name, scores, seconds=1.0, **facts):
    trials = [Trial(n, {}, State.COMPLETE, (v,), cost=seconds) for n, v in enumerate(scores)]
    return Candidate(name, PLAIN, trials, **facts)


def test_one_booster_runs_its_course_where_two_would_be_cut_short():
    def order(peak):
        return names([booster("first", 30, peak), booster("second"), plain("linear", [])], 30, 24)

    assert order(peak=12)[:2] == ["second", "linear"]
    assert order(peak=500)[:2] == ["linear", "first"]
    assert "second" not in order(peak=500)


def test_with_no_time_at_all_the_first_family_must_still_give_a_result():
    name, time = next(turns([plain("slow", []), booster("quick")], Allowance(0, -1)))
    assert (name, time.needs_result) == ("slow", True)


def test_a_family_that_proved_too_slow_is_tried_again_only_with_more_time():
    probe = Trial(0, {}, State.STOPPED, role=Role.PROBE, details={"expected_seconds": 10})
    candidates = [plain("linear", [1]), Candidate("svm", PLAIN, [probe])]
    assert names(candidates, 60, 50) == ["linear"]
    assert names(candidates, 600, 500)[0] == "svm"


def test_the_opening_goes_step_by_step_and_then_gives_other_families_a_turn():
    def first(*counts):
        candidates = [plain(name, range(count)) for name, count in zip("abc", counts, strict=True)]
        return next(turns(candidates, Allowance(100, 50), ["a", "b", "a", "absent"]))[0]

    assert [first(1, 0, 0), first(1, 1, 0), first(2, 1, 0)] == ["b", "a", "c"]


def test_time_follows_the_ensemble_and_fades_without_progress():
    rising = list(range(1, 11))
    assert names([plain("a", rising), plain("b", rising, weight=1)], 100, 50)[0] == "b"
    stale = [10, *[1] * 9]
    assert names([plain("a", stale), plain("b", rising)], 100, 50)[0] == "b"


def test_without_a_time_budget_timings_play_no_part_and_pending_families_go_on():
    for seconds in (1e-6, 1e6):
        assert names([plain("a", [2], seconds, cost=9), plain("b", [1])]) == ["b", "a"]
    assert names([Candidate("a", PLAIN, [Trial(0, {})])]) == ["a"]


def test_a_booster_that_is_cut_short_and_behind_gets_only_its_share():
    first, better = booster("first", 30, peak=500), plain("svm", [0], weight=1)
    assert names([first, better], 30, 24) == ["svm", "first"]
