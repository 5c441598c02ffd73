"""A parameter whose values are listed."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hpo_spaces.dimensions import Dimension, Vector, is_finite_number
from hpo_spaces.plain import from_plain, key_of, label_of, to_plain


class Choice(Dimension):
    """One of some objects.

    Attributes:
        options: The distinct objects. A coordinate is an index into them.
        listed: The indices that may be chosen, in the order given and with any repeats.
        ranks: The place of each option in their order, or None if they have no order.
        weights: The prior weight of each option, or None for equal ones.
    """

    def __init__(
        self,
        options: Sequence[Any],
        listed: Sequence[int] | None = None,
        ranks: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        self.options = tuple(options)
        self.ranks = None if ranks is None else np.array(ranks)
        self.weights = None if weights is None else np.array(weights, dtype=float)
        # Taken now, because an objective may fit or change the objects later.
        self._plain = [to_plain(option) for option in self.options]
        self._by_label: dict[str, list[int]] = {}
        for index, data in enumerate(self._plain):
            self._by_label.setdefault(label_of(from_plain(data)), []).append(index)
        self._allow(range(len(self.options)) if listed is None else listed)

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Choice":
        """Repeats become one option, and numbers are ordered by size."""
        places: dict[str, int] = {}
        options: list[Any] = []
        listed = []
        for value in values:
            identity = key_of(value)
            if identity not in places:
                places[identity] = len(options)
                options.append(value)
            listed.append(places[identity])
        ordered = all(map(is_finite_number, options))
        ranks = np.argsort(np.argsort(options, kind="stable")).tolist() if ordered else None
        return cls(options, listed, ranks)

    def only(self, listed: Sequence[int]) -> "Choice":
        """The same coordinates, with only these allowed."""
        part = copy.copy(self)
        part._allow(listed)
        return part

    def _allow(self, listed: Sequence[int]) -> None:
        self.listed = np.array(listed, dtype=float)
        self.allowed = np.unique(np.array(listed, dtype=int))
        weights = np.ones(self.size) if self.weights is None else self.weights[self.allowed]
        self._edges = np.cumsum(weights / weights.sum())[:-1]

    def __repr__(self) -> str:
        shown = [repr(self.options[index]) for index in self.allowed[:10]]
        return "[" + ", ".join(shown + ["..."] * (self.size > 10)) + "]"

    @property
    def size(self) -> int:
        return len(self.allowed)

    @property
    def walk_length(self) -> int:
        return len(self.listed)

    def walk(self, indices: NDArray[np.int64]) -> Vector:
        return self.listed[indices]

    def from_unit(self, shares: Vector) -> Vector:
        return self.allowed[self._edges.searchsorted(shares, side="right")].astype(float)

    def move(self, coordinates: Vector, steps: Vector, rng: np.random.Generator) -> Vector:
        """Take steps along the order, as shares of its length; with no order, draw anew."""
        moved = coordinates.copy()
        rows = np.flatnonzero((steps != 0) & ~np.isnan(coordinates))
        if self.ranks is None:
            moved[rows] = self.from_unit(rng.random(len(rows)))
        else:
            ranks = self.ranks[coordinates[rows].astype(int)] + np.rint(steps[rows] * self.size)
            moved[rows] = np.argsort(self.ranks)[np.clip(ranks, 0, self.size - 1).astype(int)]
        return moved

    def values(self, coordinates: Vector) -> NDArray[Any]:
        return np.fromiter(self.options, dtype=object)[coordinates.astype(int)]

    def log_prior(self, coordinates: Vector) -> Vector | None:
        if self.weights is None:
            return None
        weights = self.weights[np.nan_to_num(coordinates).astype(int)] / self.weights.mean()
        return np.log(np.maximum(weights, 1e-300))

    def decode(self, coordinate: float) -> Any:
        return self.options[int(coordinate)]

    def encode(self, value: Any) -> float | None:
        same = (index for index in self.allowed.tolist() if self.options[index] is value)
        index = None if is_finite_number(value) else next(same, None)
        if index is None:
            alike = (i for i in self._by_label.get(label_of(value), ()) if i in self.allowed)
            index = next(alike, None)
        return None if index is None else float(index)

    def describe(self) -> dict[str, Any]:
        return {
            "type": "Choice",
            "options": copy.deepcopy(self._plain),
            "listed": self.listed.astype(int).tolist(),
            "ranks": None if self.ranks is None else self.ranks.tolist(),
            "weights": None if self.weights is None else self.weights.tolist(),
        }
