"""A Pipeline of which only the last step is searched: the earlier ones are fitted once a fold."""

import time
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline

from hpo.boosting.libraries import copy_model, final_step, own_fit_params
from hpo.boosting.nesting import core_of
from hpo.data.dataset import Rows, count_cells, count_rows
from hpo.evaluation.fast_path import transform_fold
from hpo.evaluation.problem import FoldScore, Problem

# For all folds together, in each worker. The steps may make a table far larger than the input.
KEPT_CELLS = 20_000_000


def shares_steps(problem: Problem, params: dict[str, Any]) -> bool:
    """Whether `fit_last_step` gives the scores that fits of the whole Pipeline would."""
    model, rows = problem.estimator, problem.data.rows
    # A subclass may resample, and routing may send the weights to any step.
    if type(model) is not Pipeline or len(model) < 2 or problem.config["enable_metadata_routing"]:
        return False
    prefix, last = final_step(model)
    needs_whole = problem.keeps_predictions or problem.times_predictions or problem.data.pairwise
    return (
        all(name.startswith(prefix) for name in (*params, *rows.fit_params))
        and problem.scoring.uses_only_predictions
        and hasattr(last, "fit")
        and not (needs_whole or problem.ranks)
    )


def fit_last_step(
    problem: Problem, params: dict[str, Any], fold: int, fidelity: float
) -> FoldScore:
    prefix, last = final_step(problem.estimator)
    with config_context(**problem.config):
        (train, *watched), preparing = _transformed(problem, fold, fidelity)
        start = time.perf_counter()
        model = copy_model(last).set_params(**copy_model(own_fit_params(params, prefix)))
        with problem.fitting(model, problem.threads, prefix + core_of(model).fit_prefix) as model:
            model.fit(train.X, train.y, **own_fit_params(train.fit_params, prefix))
        fitted = time.perf_counter()
        scores = problem.scoring.score(model, watched[0])
        scored = time.perf_counter()
        on_train = problem.scoring.score(model, watched[1]) if watched[1:] else None
    # The refit, for which a time budget must leave room, has every step to fit.
    return FoldScore(scores, on_train, preparing + fitted - start, scored - fitted, None, preparing)


def _transformed(problem: Problem, fold: int, fidelity: float) -> tuple[list[Rows], float]:
    """The rows that reach the last step, and the seconds that the earlier ones took."""
    with problem.transformed.borrow((fit_last_step, fold, fidelity), list, fidelity) as kept:
        if not kept:
            start = time.perf_counter()
            sides = transform_fold(problem, problem.estimator[:-1], fold, fidelity)
            made = sides, time.perf_counter() - start
            if not _can_keep(sides, len(problem.data.splits)):
                return made
            kept += made
        return [_copy(rows) for rows in kept[0]], kept[1]


def _can_keep(sides: list[Rows], folds: int) -> bool:
    """What has no rows to count, such as a generator, may not be readable twice."""
    are_tables = all(count_rows(rows.X) for rows in sides)
    return are_tables and sum(count_cells(rows.X) for rows in sides) * folds <= KEPT_CELLS


def _copy(rows: Rows) -> Rows:
    """The last step may overwrite its input, as with copy_X=False, and its weights."""
    params = {k: copy(v) if count_rows(v) else v for k, v in rows.fit_params.items()}
    return replace(rows, X=deepcopy(rows.X), y=deepcopy(rows.y), fit_params=params)
