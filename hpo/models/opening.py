"""The trials that AutoML begins with, in the order in which they add most to an ensemble.

experiments/opening.py learns them.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from scipy import sparse

from hpo.boosting.views import PLAIN, VIEW, VIEWS, has_start
from hpo.data.dataset import Dataset
from hpo.data.derived import FEW_VALUES, RANKED_ROWS
from hpo.data.frames import as_frame
from hpo.models.spec import ModelSpec
from hpo_spaces import as_space
from hpo_spaces.boosters import MANY_CLASSES, MANY_ROWS
from hpo_spaces.families import nearest
from hpo_spaces.portfolios import in_weight

FILE = Path(__file__).with_suffix(".json")
# A family's name, and where its configuration differs from the family's first start.
Step = tuple[str, dict[str, Any]]
# No table that the opening was learnt on is like these, so the families' own starts hold.
FOR_MANY_ROWS: list[Step] = [("xgboost", {}), ("linear", {}), ("lightgbm", {VIEW: "all"})]
# A round grows a tree for each class, and a linear start saves most of the rounds.
FOR_MANY_CLASSES: list[Step] = [("xgboost", {VIEW: "linear"}), ("linear", {}), ("xgboost", {})]


@cache
def _stored() -> dict[str, list[Step]]:
    return json.loads(FILE.read_text())


def steps_for(data: Dataset) -> list[Step]:
    classes = len(data.classes) if data.classifies else 0
    if classes >= MANY_CLASSES:
        return FOR_MANY_CLASSES
    if data.training_rows >= MANY_ROWS:
        return FOR_MANY_ROWS
    return _stored()["classes" if classes else "numbers"]


def with_views(spec: ModelSpec) -> ModelSpec:
    """A booster's built-in space, with a choice among the views that can change its model."""
    assert spec.adapter is not None
    assert spec.measured is not None
    data, takes_start = spec.problem.data, spec.adapter.takes_start
    # A view takes one or two more copies of the table.
    if sparse.issparse(data.rows.X) or data.is_long_and_large:
        return spec
    views = [PLAIN, *(view for view in VIEWS if takes_start or not has_start(view))]
    counts = as_frame(data.rows.X[:RANKED_ROWS]).nunique()
    if counts.min() > FEW_VALUES and not (spec.problem.columns or spec.measured[0].categories):
        views.remove("statistics")
    ranges = (spec.ranges or {}) | {VIEW: views}
    return replace(
        spec,
        problem=replace(spec.problem, has_views=True),
        space=as_space(ranges),
        ranges=ranges,
        starts=[start | {VIEW: PLAIN} for start in spec.starts],
    )


def opened(
    specs: Mapping[str, ModelSpec], steps: list[Step]
) -> tuple[dict[str, ModelSpec], list[str]]:
    """The specs with their steps as their first starts, and the family of each step in turn."""
    starts: dict[str, list[dict[str, Any]]] = {name: [] for name in specs}
    order = []
    for name, params in steps:
        if (spec := specs.get(name)) and spec.measured:
            params = in_weight(params, name, spec.measured[1].weight)
            start = nearest(spec.starts[0] | params, spec.ranges or {})
            if start not in starts[name]:
                starts[name].append(start)
                order.append(name)
    return {n: replace(s, starts=[*starts[n], *s.starts]) for n, s in specs.items()}, order
