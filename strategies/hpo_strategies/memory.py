"""What earlier searches say about a space: the interface, and the user's own studies."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from hpo_spaces import Choice, Space, Vector
from hpo_spaces.dimensions import Distribution, Range, is_finite_number
from hpo_spaces.plain import label_of
from hpo_strategies.trees import Trees

# Gaps to a task's best loss are in units of its median gap. Below the first of these they are
# mostly noise, and above the second all alike.
LEAST_GAP, MOST_GAP = 0.3, 100.0
MOST_TRIALS = 2000


class Memory(Protocol):
    """XGBoost's models of some earlier tasks, as seen from one space.

    Attributes:
        is_shipped: Whether it is the package's, and not the user's.
        names: The parameters of the space that it knows.
    """

    @property
    def is_shipped(self) -> bool: ...

    @property
    def names(self) -> Collection[str]: ...

    def predict(self, vectors: Vector) -> Vector:
        """The `log_gaps` of each vector (rows) on each task (columns)."""

    def log_cost(self, vectors: Vector) -> Vector:
        """Up to a constant, so zeros if it does not know."""


def log_gaps(gaps: Vector, typical: Any) -> Vector:
    """What a memory learns. NaN, for a trial that failed, is as bad as can be."""
    return np.log(np.fmin(np.maximum(gaps, 0) / typical, MOST_GAP) + LEAST_GAP)


def natural(
    space: Space, name: str, number: Callable[[Any], float], inactive: float
) -> Callable[[Vector], Vector]:
    """What takes vectors to the `number` of one parameter's value."""
    columns = [index for index, column in enumerate(space.columns) if column == name]
    readers = [_reader(space.dimensions[column], number) for column in columns]

    def read(vectors: Vector) -> Vector:
        found = np.full(len(vectors), inactive)
        for column, reader in zip(columns, readers, strict=True):
            is_active = ~np.isnan(vectors[:, column])
            found[is_active] = reader(vectors[is_active, column])
        return found

    return read


def _reader(values: Any, number: Callable[[Any], float]) -> Callable[[Vector], Vector]:
    if isinstance(values, Choice):
        listed = np.array([number(option) for option in values.options])
        return lambda coordinates: listed[coordinates.astype(int)]
    # Much quicker than decoding each coordinate, and as exact as a tree can use.
    is_short = isinstance(values, Range) and values.size <= 200
    places = values.walk(np.arange(values.walk_length)) if is_short else np.linspace(0, 1, 129)
    places = values.snap(places) if isinstance(values, Distribution) else places
    known = np.array([number(values.decode(place)) for place in places])
    middles = (places[1:] + places[:-1]) / 2
    return lambda coordinates: known[middles.searchsorted(coordinates)]


class Remembered:
    """One of the user's studies. What only that study searched stays as in its best trial."""

    is_shipped = False

    def __init__(
        self, space: Space, configurations: Sequence[Mapping[str, Any]], losses: Vector
    ) -> None:
        """A loss is NaN if its trial failed."""
        searched = dict.fromkeys(name for each in configurations for name in each)
        self._space, self.names = space, [name for name in searched if name in space.names]
        order = np.argsort(losses, kind="stable")
        kept = order[np.linspace(0, len(order) - 1, min(len(order), MOST_TRIALS)).astype(int)]
        tried = {name: [configurations[index].get(name) for index in kept] for name in searched}
        self._ranks = {name: _Ranks(values) for name, values in tried.items()}
        self._inputs = np.array([list(map(self._ranks[n], tried[n])) for n in tried]).T
        gaps = losses[kept] / 4 - losses[kept[0]] / 4
        self._targets = log_gaps(gaps, np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1.0)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_trees", "_readers")}

    def predict(self, vectors: Vector) -> Vector:
        inputs = np.tile(self._inputs[0], (len(vectors), 1))
        for column, read in self._readers.items():
            inputs[:, column] = read(vectors)
        return self._trees.predict(inputs)[:, None]

    def log_cost(self, vectors: Vector) -> Vector:
        return np.zeros(len(vectors))

    @cached_property
    def _readers(self) -> dict[int, Callable[[Vector], Vector]]:
        return {
            column: natural(self._space, name, rank, rank(None))
            for column, (name, rank) in enumerate(self._ranks.items())
            if name in self.names
        }

    @cached_property
    def _trees(self) -> Trees:
        sampling = {"subsample": 0.8, "colsample_bylevel": 0.5, "reg_lambda": 0.5}
        return Trees(
            self._inputs, self._targets, 40, max_depth=4, eta=0.12, tree_method="exact", **sampling
        )


class _Ranks:
    """Numbers by their rank among those tried, so that no scale matters. Other values follow."""

    def __init__(self, tried: Sequence[Any]) -> None:
        self._numbers = np.unique([float(value) for value in tried if is_finite_number(value)])
        labels = dict.fromkeys(label_of(value) for value in tried if not is_finite_number(value))
        self._others = {label: -1.0 - index for index, label in enumerate(labels)}

    def __call__(self, value: Any) -> float:
        if not (is_finite_number(value) and len(self._numbers)):
            return self._others.get(label_of(value), np.nan)
        return float(np.interp(float(value), self._numbers, np.arange(len(self._numbers))))
