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

from hpo_spaces import Choice, Space, Vector
from hpo_strategies.memory import natural
from hpo_strategies.shipped.inputs import MODELS, Facts, as_matrix, inputs, number
from hpo_strategies.trees import import_xgboost

FOLDER = Path(__file__).parent
# Where the trees see little difference, their least prediction lies at an end of a range by chance.
# This much is added for each squared step from the middle.
DOUBT = 0.2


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

    def predict(self, vectors: Vector) -> Vector:
        mixes = _mixes(MODELS[self.model][0], self.facts.shape.classifies)
        gaps = self._outputs("", self._numbers(vectors), len(vectors)) @ mixes
        return gaps + DOUBT * np.nansum((vectors[:, self._ranges] - 0.5) ** 2, axis=1)[:, None]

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
    def _ranges(self) -> list[int]:
        columns = enumerate(zip(self.space.columns, self.space.dimensions, strict=True))
        return [j for j, (name, v) in columns if name in self.names and not isinstance(v, Choice)]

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
