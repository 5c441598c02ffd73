"""The shipped memory of one model, seen from one space.

A group's file is an XGBoost model with several outputs: the mean of the past tasks' log gaps, and
the main ways in which tasks differ from it. Its attribute "tasks" has each task's mix of those.
Smaller files have the logarithms of the seconds of a round, a tree or a fit, and of a booster's
best round count times its learning rate.
"""

import gzip
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from hpo_spaces import Space, Vector
from hpo_spaces.boosters import MANY_CLASSES, MANY_ROWS, are_thin
from hpo_strategies.memory import natural
from hpo_strategies.shipped.inputs import MODELS, Facts, as_matrix, inputs, number
from hpo_strategies.trees import import_xgboost

FOLDER = Path(__file__).parent


@cache
def _load(name: str) -> Any:
    content = bytearray(gzip.decompress((FOLDER / f"{name}.ubj.gz").read_bytes()))
    booster = import_xgboost().Booster(model_file=content)
    booster.set_param("nthread", 1)
    return booster


@cache
def _mixes(group: str, classifies: bool) -> Vector:
    return np.array(json.loads(_load(group).attr("tasks"))[classifies]).T


def work(facts: Facts) -> float:
    """Seconds are learnt as a multiple of this, so that they carry over to larger tables."""
    shape = facts.shape
    trees = shape.classes if shape.classifies and shape.classes > 2 else 1
    return trees * (shape.columns + 5) * (shape.rows + 3000)


@dataclass(frozen=True)
class Shipped:
    """
    Attributes:
        model: A key of `MODELS`.
        names: For each parameter of the space that the memory knows, the library's usual name.
        own, settings: The estimator's own values, and those that every trial adds. Both go by
            the usual names.
        stops_early: Whether a booster gets its best round count, whatever else is said.
    """

    space: Space
    model: str
    facts: Facts
    names: Mapping[str, str]
    own: Mapping[str, Any]
    settings: Mapping[str, Any] = field(default_factory=dict)
    stops_early: bool = False

    is_shipped = True

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_readers"}

    @property
    def covers_all(self) -> bool:
        """Whether it knows the whole space, and has seen tables like this one."""
        shape = self.facts.shape
        is_usual = shape.rows < MANY_ROWS and shape.classes < MANY_CLASSES
        is_usual = is_usual and not are_thin(shape.categories, shape.rows)
        return is_usual and len(self.names) == len(self.space.names)

    def predict(self, vectors: Vector, rates: Vector | None = None) -> Vector:
        """`rates` are a booster's learning rates, in place of the one that it was told."""
        numbers = self._numbers(vectors) | ({} if rates is None else {"learning_rate": rates})
        mixes = _mixes(MODELS[self.model][0], self.facts.shape.classifies)
        return self._outputs("", numbers, len(vectors)) @ mixes

    def log_cost(self, vectors: Vector) -> Vector:
        return np.log(self._seconds(self._numbers(vectors), len(vectors)))

    def boosting(self, vectors: Vector) -> tuple[Vector, Vector]:
        """The best round count times the learning rate, and the seconds of a round."""
        known = self._numbers(vectors), len(vectors)
        steps, seconds = (np.exp(self._outputs(part, *known)) for part in ("_steps", "_seconds"))
        return steps, seconds * work(self.facts)

    def seconds_as_given(self) -> float:
        """For a fit with none of the space's parameters set, on the machine that collected."""
        known = MODELS[self.model][1]
        numbers = {name: number(self.model, name, self.facts, self.own.get(name)) for name in known}
        return float(self._seconds(numbers, 1)[0])

    def _seconds(self, numbers: Mapping[str, Any], count: int) -> Vector:
        roles = {MODELS[self.model][1][name][0]: value for name, value in numbers.items()}
        size = roles.get("rounds", roles.get("trees", 1))
        if np.isnan(size).any():
            size = np.exp(self._outputs("_steps", numbers, count)) / np.maximum(roles["rate"], 1e-6)
        seconds = np.exp(self._outputs("_seconds", numbers, count))
        return np.maximum(size, 1) * seconds * work(self.facts)

    def _outputs(self, suffix: str, numbers: Mapping[str, Any], count: int) -> Vector:
        booster = _load(MODELS[self.model][0] + suffix)
        matrix = as_matrix(inputs(self.model, self.facts, numbers), count)
        return booster.inplace_predict(matrix, validate_features=False).astype(float)

    def _numbers(self, vectors: Vector) -> dict[str, Any]:
        return {name: read(vectors) for name, read in self._readers.items()}

    @cached_property
    def _readers(self) -> dict[str, Callable[[Vector], Any]]:
        searched, readers = {usual: name for name, usual in self.names.items()}, {}
        for usual, (role, _) in MODELS[self.model][1].items():
            convert = partial(number, self.model, usual, self.facts)
            fixed = convert(self.settings.get(usual, self.own.get(usual)))
            if role == "rounds" and self.stops_early:
                readers[usual] = _constant(np.nan)
            elif usual in searched:
                readers[usual] = natural(self.space, searched[usual], convert, fixed)
            else:
                readers[usual] = _constant(fixed)
        return readers


def _constant(value: float) -> Callable[[Vector], Any]:
    return lambda vectors: np.float64(value)
