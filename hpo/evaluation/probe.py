"""Learn what a fit would take, for a small part of that time."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from hpo.data.dataset import Dataset
from hpo.evaluation.fast_path import boosting_seconds, recipe_for
from hpo.evaluation.last_step import fit_last_step, shares_steps
from hpo.evaluation.problem import Problem, fit_fold
from hpo.planning.costs import extrapolate

# Each sample is this many times the last. The first has about so many rows, or cells.
STEP, FIRST_ROWS, FIRST_CELLS = 4, 200, 40_000
# Its result has a `fit_time` and a `score_time`.
Fit = Callable[..., Any]


def expected_seconds(
    problem: Problem, params: dict[str, Any], limit: float, growth: float, fit: Fit | None = None
) -> float:
    """For one fold. The estimate is only as close as it takes to compare it with `limit`.

    0 if it cannot be had, as where a sample is too small for the model. `fit` takes the place of
    `fit_fold`.
    """
    try:
        if recipe := recipe_for(problem, params):
            return boosting_seconds(problem, recipe)
        fit = fit or (fit_last_step if shares_steps(problem, params) else fit_fold)
        return _from_samples(partial(fit, problem, params, 0), problem.data, limit, growth)
    except Exception:
        # The whole fit will report an error that is not the sample's.
        return 0.0


def _from_samples(fit: Fit, data: Dataset, limit: float, growth: float) -> float:
    first = min(FIRST_ROWS, FIRST_CELLS * data.row_count / max(data.cells, 1))
    steps = max(math.floor(math.log(data.training_rows / first, STEP)), 2)
    samples: list[tuple[float, float]] = []
    for share in (float(STEP**-step) for step in range(steps, 0, -1)):
        if len(samples) > 1 and extrapolate(samples, share, growth) > limit / 2:
            break
        fitted = fit(share)
        samples.append((share, fitted.fit_time + fitted.score_time))
        if extrapolate(samples, 1, growth) <= limit:
            break
    return extrapolate(samples, 1, growth)
