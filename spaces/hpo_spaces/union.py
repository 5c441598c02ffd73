"""A list of dicts: the configurations of any one of several branches."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from hpo_spaces.choice import Choice
from hpo_spaces.dimensions import Dimension, Vector, quantise
from hpo_spaces.limits import MAX_GRID
from hpo_spaces.product import Product
from hpo_spaces.space import Space

# [column, indices of the listed options or None for a range], for each parameter of a branch.
Branch: TypeAlias = list[list[Any]]


class Union(Space):
    """Branches share columns, so that what is learnt in one carries over to the others."""

    def __init__(
        self, columns: Sequence[str], dimensions: Sequence[Dimension], branches: Sequence[Branch]
    ) -> None:
        super().__init__(columns, dimensions)
        self._branches = list(branches)
        self._places = [[column for column, _ in branch] for branch in branches]
        self._parts = [self._part(branch) for branch in branches]
        self._by_names: dict[frozenset[str], list[int]] = defaultdict(list)
        for index, part in enumerate(self._parts):
            self._by_names[frozenset(part.names)].append(index)
        self._ambiguous = any(map(self._may_overlap, self._by_names.values()))

    def _part(self, branch: Branch) -> Product:
        whole: Sequence[Any] = self.dimensions
        values = [whole[j] if listed is None else whole[j].only(listed) for j, listed in branch]
        return Product([self.columns[column] for column, _ in branch], values)

    def _may_overlap(self, indices: list[int]) -> bool:
        """Whether these branches, which have the same names, may give two vectors for one thing."""
        if len({tuple(self._places[index]) for index in indices}) == 1:
            return False
        return any(
            self._places[a] != self._places[b]
            and all(map(_may_meet, self._parts[a].dimensions, self._parts[b].dimensions))
            for a, b in combinations(indices, 2)
        )

    def _structure(self) -> dict[str, Any]:
        return {"branches": self._branches}

    def _widen(self, index: int, narrow: Vector) -> Vector:
        vectors = np.full((len(narrow), self.width), np.nan)
        vectors[:, self._places[index]] = narrow
        return vectors

    def _canonical(self, vectors: Vector) -> Vector:
        if self._ambiguous:
            for vector in vectors:
                vector[:] = self.encode(self.decode(vector))
        return vectors

    def encode(self, params: Mapping[str, Any]) -> Vector:
        found, reasons = [], []
        for index in self._by_names.get(frozenset(params), ()):
            try:
                found.append(self._widen(index, self._parts[index].encode(params)[None])[0])
            except ValueError as reason:
                reasons.append(str(reason))
        if not found:
            why = " ".join(reasons[:3]) or "None has exactly these names."
            raise ValueError(f"{dict(params)} fits no dict of the search space. {why}")
        # A Float accepts 1, but a branch that lists 1 holds it as it is.
        return min(found, key=lambda vector: self._changed_types(vector, params))

    def _changed_types(self, vector: Vector, params: Mapping[str, Any]) -> int:
        pairs = ((value, params[name]) for name, value in self.decode(vector).items())
        return sum(isinstance(ours, float) != isinstance(given, float) for ours, given in pairs)

    @cached_property
    def _shares(self) -> Vector:
        """As in `ParameterSampler`: by size if all values are listed, and otherwise equal."""
        if len(self._choices) < self.width:
            return np.full(len(self._parts), 1 / len(self._parts))
        total = sum(part.size for part in self._parts)
        return np.array([part.size / total for part in self._parts])

    def from_unit(self, points: Vector, rng: Generator) -> Vector:
        picks = rng.choice(len(self._parts), size=len(points), p=self._shares)
        vectors = np.empty(points.shape)
        for index in np.unique(picks):
            narrow = points[picks == index][:, self._places[index]]
            vectors[picks == index] = self._widen(index, self._parts[index].from_unit(narrow, rng))
        return self._canonical(vectors)

    def _settle(self, vectors: Vector, rng: Generator) -> Vector:
        """Move each row to the branch that keeps most of its choices, and draw what is missing."""
        least, picks = np.full(len(vectors), np.inf), np.zeros(len(vectors), int)
        for index in range(len(self._parts)):
            given = vectors[:, self._places[index]]
            wrong = (self._misfits(index, given) & ~np.isnan(given)).sum(axis=1)
            distance = wrong + 0.01 * np.isnan(given).any(axis=1) + 0.011 * rng.random(len(given))
            picks[distance < least] = index
            least = np.minimum(least, distance)
        for index in np.unique(picks):
            narrow = vectors[picks == index][:, self._places[index]]
            drawn = self._parts[index].sample(len(narrow), rng)
            narrow = np.where(self._misfits(index, narrow), drawn, narrow)
            vectors[picks == index] = self._widen(index, quantise(narrow))
        return self._canonical(vectors)

    def _misfits(self, index: int, narrow: Vector) -> Any:
        misfits = np.isnan(narrow)
        for column, values in enumerate(self._parts[index].dimensions):
            if isinstance(values, Choice):
                misfits[:, column] = ~np.isin(narrow[:, column], values.allowed)
        return misfits

    def blocks(self) -> Iterator[Vector]:
        return self._blocks_of(range(len(self._parts)))

    def _blocks_of(self, indices: Sequence[int]) -> Iterator[Vector]:
        for index in indices:
            for block in self._parts[index].blocks():
                yield self._canonical(self._widen(index, block))

    @cached_property
    def grid_size(self) -> float:
        return _total([part.grid_size for part in self._parts])

    @cached_property
    def size(self) -> float:
        return _total([self._count_distinct(indices) for indices in self._by_names.values()])

    def _count_distinct(self, indices: list[int]) -> float:
        bound = _total([self._parts[index].size for index in indices])
        if len(indices) == 1 or bound > MAX_GRID:
            return bound
        return len({self.key(vector) for block in self._blocks_of(indices) for vector in block})


def _may_meet(a: Dimension, b: Dimension) -> bool:
    if isinstance(a, Choice) and isinstance(b, Choice):
        return bool(np.isin(a.allowed, b.allowed).any())
    return True


def _total(sizes: list[float]) -> float:
    # A huge int plus math.inf overflows.
    return math.inf if math.inf in sizes else sum(sizes)
