"""A booster's cross-validated loss after every round."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from hpo.boosting.adapter import Adapter
from hpo.boosting.encoding import Encoding
from hpo.boosting.rounds import mean_curve
from hpo.data.dataset import LARGE_CELLS, Dataset, Rows, Split
from hpo.data.frames import is_number
from hpo.evaluation.fast_path import Curve, Recipe, Stages, boost_fold
from hpo.evaluation.metrics import Metric
from hpo.evaluation.problem import Problem
from hpo.evaluation.scoring import SINGLE, Scoring
from hpo.workers import Resources, Task, open_pool


def loss_by_round(
    adapter: Adapter, rows: Rows, splits: list[Split], metric: Metric, cores: int
) -> pd.Series:
    """The mean over the folds of `-metric`. The booster must have a seed of its own."""
    booster, workers = adapter.booster, min(cores, len(splits))
    matrix = _encoded_once(adapter, rows)
    data = Dataset(
        rows if matrix is None else replace(rows, X=matrix), splits, is_classifier(booster)
    )
    problem = Problem(booster, data, Scoring(booster, None), seed=0, threads=cores // workers)
    encodes = matrix is None or problem.needs_encoding(adapter)
    recipe = Recipe(adapter, prefix="", steps=None, steps_key="", encodes=encodes)
    stages = Stages(range(1, adapter.rounds + 1), metric=metric)
    tasks = [Task(boost_fold, (recipe, fold, 1.0, stages)) for fold in range(len(splits))]
    curves = _run(problem, tasks, workers)
    scores = mean_curve([[stage.test[SINGLE] for stage in curve.values()] for curve in curves])
    return pd.Series(-scores, pd.RangeIndex(1, len(scores) + 1, name="rounds"))


def _encoded_once(adapter: Adapter, rows: Rows) -> np.ndarray | None:
    """A matrix for all folds, if the encoding has nothing to learn from a fold's rows."""
    X = rows.X
    if not (isinstance(X, pd.DataFrame) and all(map(is_number, X.dtypes))) or X.size > LARGE_CELLS:
        return None
    matrix = np.ascontiguousarray(Encoding(adapter, X, rows.y).features(X))
    return (
        matrix
        if adapter.takes_empty_columns or np.isfinite(X.to_numpy(float, na_value=np.nan)).all()
        else None
    )


def _run(problem: Problem, tasks: list[Task], workers: int) -> list[Curve]:
    """Closing the pool ends the other folds at their next round, after an error or Ctrl-C."""
    waiting = list(tasks)
    curves: dict[Task, Curve] = {}
    with closing(open_pool(problem, Resources(workers, releases_gil=True))) as pool:
        while len(curves) < len(tasks):
            while waiting and pool.idle():
                pool.submit(waiting.pop(0))
            for task, result in pool.collect(None):
                if result.exception is not None:
                    raise result.exception
                curves[task] = result.value
    return [curves[task] for task in tasks]
