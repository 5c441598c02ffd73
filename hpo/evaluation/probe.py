"""Learn what a fit would take, for a small part of that time."""

import math
import time
from typing import Any

from hpo.evaluation.fast_path import boosting_seconds, recipe_for
from hpo.evaluation.last_step import fit_last_step, shares_steps
from hpo.evaluation.problem import Problem, fit_fold
from hpo.planning.costs import extrapolate

# Each sample is this many times the last. The first has about so many rows, or cells.
STEP, FIRST_ROWS, FIRST_CELLS = 4, 200, 40_000


def expected_seconds(
    problem: Problem, params: dict[str, Any], limit: float, growth: float
) -> float:
    """For one fold. The estimate is only as close as it takes to compare it with `limit`.

    0 if it cannot be had, as where a sample is too small for the model.
    """
    try:
        if recipe := recipe_for(problem, params):
            return boosting_seconds(problem, recipe)
        return _from_samples(problem, params, limit, growth)
    except Exception:
        # The whole fit will report an error that is not the sample's.
        return 0.0


def _from_samples(problem: Problem, params: dict[str, Any], limit: float, growth: float) -> float:
    fit, data = fit_last_step if shares_steps(problem, params) else fit_fold, problem.data
    first = min(FIRST_ROWS, FIRST_CELLS * data.row_count / max(data.cells, 1))
    steps = max(math.floor(math.log(data.training_rows / first, STEP)), 2)
    samples: list[tuple[float, float]] = []
    for share in (float(STEP**-step) for step in range(steps, 0, -1)):
        if len(samples) > 1 and extrapolate(samples, share, growth) > limit / 2:
            break
        start = time.perf_counter()
        fit(problem, params, 0, share)
        samples.append((share, time.perf_counter() - start))
        if extrapolate(samples, 1, growth) <= limit:
            break
    return extrapolate(samples, 1, growth)
