"""A booster's validation loss after every round."""

from contextlib import closing

import pandas as pd

from hpo.boosting.adapter import Adapter
from hpo.boosting.rounds import mean_curve
from hpo.evaluation.fast_path import Recipe, Stages, boost_fold
from hpo.evaluation.metrics import Metric
from hpo.evaluation.problem import Problem
from hpo.evaluation.scoring import SINGLE
from hpo.workers import Resources, Task, open_pool, run_tasks


def loss_by_round(adapter: Adapter, problem: Problem, metric: Metric, cores: int) -> pd.Series:
    """The mean over the folds of `-metric`. The booster must have a seed of its own."""
    folds = range(len(problem.data.splits))
    workers = min(cores, len(folds))
    problem.threads = cores // workers
    recipe = Recipe(adapter, prefix="", steps=None, steps_key="", encodes=True)
    stages = Stages(range(1, adapter.rounds + 1), metric=metric)
    tasks, curves = [Task(boost_fold, (recipe, fold, 1.0, stages)) for fold in folds], {}
    # Closing the pool ends the other folds at their next round, after an error or Ctrl-C.
    with closing(open_pool(problem, Resources(workers, releases_gil=True))) as pool:
        for task, result in run_tasks(pool, tasks):
            if result.exception is not None:
                raise result.exception
            curves[task] = [stage.test[SINGLE] for stage in result.value.values()]
    scores = mean_curve([curves[task] for task in tasks])
    return pd.Series(-scores, pd.RangeIndex(1, len(scores) + 1, name="rounds"))
