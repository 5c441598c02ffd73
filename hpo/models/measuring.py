"""The shape and the units of the table that reaches a model's core."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from hpo.data.cache import sharing
from hpo.data.dataset import seeded
from hpo.data.encoder import ColumnEncoder
from hpo.data.frames import is_number
from hpo.data.text import Lesson
from hpo.evaluation.problem import Problem
from hpo_spaces.boosters import Shape
from hpo_spaces.families import Units

SAMPLED_ROWS = 5000
# Where earlier steps hide the table's width.
USUAL_COLUMNS = 20
# The arguments of a booster's `fit` that say where to start from, for a target in its own unit.
OFFSETS = ("base_margin", "init_score", "baseline")


def booster_shape(problem: Problem) -> Shape:
    data, X = problem.data, problem.booster_input
    rows, classes = data.training_rows, len(data.classes) if data.classifies else 0
    if not isinstance(X, pd.DataFrame | np.ndarray | list):
        # Sparse, or made by earlier steps.
        columns = getattr(X, "shape", (0, USUAL_COLUMNS))[1]
        return Shape(data.classifies, rows, columns, categories=0, distinct=256, classes=classes)
    every = slice(None, None, len(X) // SAMPLED_ROWS + 1)
    sample = pd.DataFrame(X[every]).infer_objects()
    if problem.columns:
        lesson = Lesson(np.asarray(data.rows.y)[every], data.classifies)
        with sharing(data.shared):
            sample = ColumnEncoder(problem.columns).fit_transform(sample, lesson)
    counts = sample.nunique().to_numpy()
    numeric = np.array([is_number(dtype) for dtype in sample.dtypes], dtype=bool)
    categories, distinct = (int(counts[kind].max(initial=0)) for kind in (~numeric, numeric))
    return Shape(data.classifies, rows, sample.shape[1], categories, distinct, classes)


def measure_units(problem: Problem, variance: float = 1.0) -> Units:
    rows, prefix = problem.data.rows, problem.core.fit_prefix
    weights = rows.fit_params.get(f"{prefix}sample_weight", rows.fit_params.get("sample_weight"))
    is_graded = problem.data.classifies or problem.ranks
    keeps_unit = is_graded or any(n.endswith(OFFSETS) for n in rows.fit_params)
    try:
        with seeded(0):
            target = 1.0 if keeps_unit else np.std(np.asarray(problem.core.target(rows.y), float))
        weight = 1.0 if weights is None else np.mean(np.asarray(weights, dtype=float))
    except (TypeError, ValueError):
        # The trials will meet this error too, and report it.
        target = weight = 1.0
    return Units(*(float(size) if size > 0 else 1.0 for size in (variance, target, weight)))


def measure_input(
    problem: Problem, transform: Callable[[Any, Any], Any] | None = None
) -> tuple[Shape, Units]:
    """The table as it reaches the core, or as `transform` makes it."""
    data, transform = problem.data, transform or problem.core.features
    # Not a fold: those may be drawn anew when a study resumes, and its space must stay the same.
    sample = data.rows.take(np.arange(0, data.row_count, data.row_count // SAMPLED_ROWS + 1))
    try:
        with seeded(0), sharing(data.shared):
            X = transform(sample.X, sample.y)
        scaler = StandardScaler(with_mean=False).fit(X)
        columns, variance = scaler.n_features_in_, np.nanmean(scaler.var_)
    except (TypeError, ValueError):
        # The trials will meet this error too, and report it.
        columns, variance = USUAL_COLUMNS, 1.0
    rows = min(len(train) for train, _ in data.splits)
    shape = Shape(data.classifies, rows, columns, categories=0, distinct=rows)
    return shape, measure_units(problem, variance)
