"""The ways to take a trial through its folds. Each yields tasks and returns ended trials."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpo.boosting import rounds
from hpo.evaluation.fast_path import Curve, Recipe, Stages, boost_fold
from hpo.evaluation.last_step import fit_last_step, shares_steps
from hpo.evaluation.outcome import conclude, followed_scores, with_settings
from hpo.evaluation.problem import Problem, fit_fold
from hpo.evaluation.racing import Race
from hpo.study.evaluator import Evaluation
from hpo.workers import Result, Task
from hpo_strategies import State, Trial

# The results of the folds that ran, and the estimate if the race was lost.
Raced = Generator[list[Task], list[Result], tuple[list[Result], float | None]]


@dataclass(frozen=True)
class RoundSearch:
    """How to look for a trial's round count.

    `seconds` limits the first fold, and through it the rest. `thorough` boosts again, further,
    if the mean curve still rises where the first fold stopped.
    """

    cap: int
    patience: int
    at_least: int = 0
    seconds: float = math.inf
    thorough: bool = True


def race_folds(
    race: Race,
    folds: int,
    task: Callable[[int, list[Result]], Task],
    running: Callable[[list[Result]], float],
    first: Sequence[Result] = (),
) -> Raced:
    """Judge the folds in order, whichever worker is fastest. The `first` have already run."""
    results = list(first)
    while (done := len(results)) < folds:
        if done:
            if any(r.error for r in results) or not math.isfinite(score := running(results)):
                break
            if race.leaders and (estimate := race.estimate_if_behind(done, score)) is not None:
                return results, estimate
        stage = race.next_stage(done, folds)
        results = results + (yield [task(fold, results) for fold in range(done, stage)])
    return results, None


def plain_fits(problem: Problem, trial: Trial, race: Race) -> Evaluation:
    fit = fit_last_step if shares_steps(problem, trial.params) else fit_fold

    def task(fold: int, _: list[Result]) -> Task:
        return Task(fit, (trial.params, fold, trial.fidelity))

    def running(results: list[Result]) -> float:
        return float(np.mean(followed_scores([r.value for r in results], problem.scoring)))

    results, estimate = yield from race_folds(race, len(problem.data.splits), task, running)
    return [conclude(trial, results, problem.scoring, estimate)]


def shared_fits(
    problem: Problem,
    trials: list[Trial],
    counts: list[int],
    recipe: Recipe,
    race: Race,
) -> Evaluation:
    """Trials that differ only in their round count, from one fit a fold."""
    stages = Stages(sorted(set(counts)))

    def task(fold: int, _: list[Result]) -> Task:
        return Task(boost_fold, (recipe, fold, trials[0].fidelity, stages))

    running = partial(_best_mean, problem)
    results, estimate = yield from race_folds(race, len(problem.data.splits), task, running)
    return [
        conclude(trial, _at(results, count), problem.scoring, estimate)
        for trial, count in zip(trials, counts, strict=True)
    ]


def chosen_rounds(
    problem: Problem, trial: Trial, recipe: Recipe, search: RoundSearch, race: Race
) -> Evaluation:
    """The first fold's early stop sets the horizon. The best round on the mean curve is taken."""
    results, estimate = yield from _boost_folds(problem, trial, recipe, search, race)
    while estimate is None and search.thorough and (end := _rising_end(problem, results, search)):
        search = replace(search, at_least=2 * end)
        results, estimate = yield from _boost_folds(problem, trial, recipe, search, Race())
    if any(result.error for result in results):
        return [conclude(trial, [r for r in results if r.error], problem.scoring)]

    curves = _curves(problem, results)
    count = list(results[0].value)[rounds.best_checkpoint(curves)]
    trial = with_settings(trial, {recipe.prefix + recipe.adapter.rounds_name: count})
    steps = list(zip(results[0].value, rounds.mean_curve(curves).tolist(), strict=False))
    first: Curve = results[0].value
    cut = {"cut": True} if first[max(first)].fit_time >= search.seconds else {}
    if not problem.scoring.uses_only_predictions:
        [ended] = yield from plain_fits(problem, trial, Race())
        return [replace(ended, steps=steps, details=ended.details | cut)]
    ended = replace(conclude(trial, _at(results, count), problem.scoring, estimate), steps=steps)
    ended.details |= cut
    if ended.state == State.COMPLETE:
        # A later trial is judged at its best round so far, so this one must be too.
        ended.details["running"] = [
            _best_mean(problem, results[: n + 1]) for n in range(len(curves))
        ]
    return [ended]


def _boost_folds(
    problem: Problem, trial: Trial, recipe: Recipe, search: RoundSearch, race: Race
) -> Raced:
    checkpoints = rounds.checkpoints(search.cap, recipe.adapter.rate)

    def task(fold: int, results: list[Result]) -> Task:
        if results:
            stages = Stages(_worth_reaching(problem, results, search), quickly=True)
        else:
            stages = Stages(checkpoints, True, search.patience, search.at_least, search.seconds)
        return Task(boost_fold, (recipe, fold, trial.fidelity, stages))

    if not problem.scoring.uses_only_predictions:
        race = Race()
    folds, running = len(problem.data.splits), partial(_best_mean, problem)
    first = yield [task(0, [])]
    return (yield from race_folds(race, folds, task, running, first))


def _worth_reaching(problem: Problem, results: list[Result], search: RoundSearch) -> list[int]:
    """The horizon draws in as more folds agree that the best round lies well before it."""
    reached = list(min((result.value for result in results), key=len))
    if len(results) < 2 or search.thorough:
        return reached
    best = reached[rounds.best_checkpoint(_curves(problem, results))]
    return [count for count in reached if count <= rounds.horizon(best, search.patience)]


def _rising_end(problem: Problem, results: list[Result], search: RoundSearch) -> int | None:
    """The last round, if it was also the best and neither the cap nor the time ended the fit."""
    if any(result.error for result in results):
        return None
    first: Curve = results[0].value
    last = max(first)
    is_best = rounds.best_checkpoint(_curves(problem, results)) == len(first) - 1
    has_room = search.at_least <= last < search.cap and 3 * first[last].fit_time < search.seconds
    return last if is_best and has_room else None


def _curves(problem: Problem, results: Sequence[Result]) -> list[list[float]]:
    return [followed_scores(list(result.value.values()), problem.scoring) for result in results]


def _best_mean(problem: Problem, results: list[Result]) -> float:
    curves = _curves(problem, results)
    return float(rounds.mean_curve(curves)[rounds.best_checkpoint(curves)])


def _at(results: Sequence[Result], count: int) -> list[Result]:
    return [result if result.error else Result(result.value[count]) for result in results]
