"""Every combination of some parameters, less what conditions and forbidden clauses rule out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from hpo_spaces.dimensions import Dimension, Vector, quantise
from hpo_spaces.limits import MAX_GRID
from hpo_spaces.rules import Rule, columns_of, holds
from hpo_spaces.space import Space


class Product(Space):
    """`conditions` has a rule or None for each column, and parents come before their children."""

    def __init__(
        self,
        columns: Sequence[str],
        dimensions: Sequence[Dimension],
        conditions: Sequence[Rule | None] | None = None,
        forbidden: Sequence[Rule] = (),
    ) -> None:
        super().__init__(columns, dimensions)
        self._conditions = list(conditions or [None] * self.width)
        self._conditional = [column for column, rule in enumerate(self._conditions) if rule]
        self._forbidden = list(forbidden)

    def _structure(self) -> dict[str, Any]:
        return {"conditions": self._conditions, "forbidden": self._forbidden}

    def _active(self, column: int, vectors: Vector) -> NDArray[np.bool_]:
        rule = self._conditions[column]
        return holds(rule, vectors, self.dimensions) if rule else super()._active(column, vectors)

    def _allowed(self, vectors: Vector) -> Vector:
        for rule in self._forbidden:
            vectors = vectors[~holds(rule, vectors, self.dimensions)]
        return vectors

    def from_unit(self, points: Vector, rng: Generator) -> Vector:
        vectors = np.empty(points.shape)
        for column, values in enumerate(self.dimensions):
            vectors[:, column] = values.from_unit(points[:, column])
        return self._settle(quantise(vectors), rng)

    def _settle(self, vectors: Vector, rng: Generator) -> Vector:
        for column in self._conditional:
            active = self._active(column, vectors)
            vectors[~active, column] = np.nan
            if len(new := np.flatnonzero(active & np.isnan(vectors[:, column]))):
                drawn = self.dimensions[column].from_unit(rng.random(len(new)))
                vectors[new, column] = quantise(drawn)
        return self._allowed(vectors)

    def encode(self, params: Mapping[str, Any]) -> Vector:
        if unknown := [name for name in params if name not in self.names]:
            raise ValueError(f"The search space has no {unknown[0]!r}. It has {list(self.names)}.")
        vectors = np.full((1, self.width), np.nan)
        for column, (name, values) in enumerate(zip(self.columns, self.dimensions, strict=True)):
            if self._conditions[column] and not self._active(column, vectors)[0]:
                if name in params:
                    raise ValueError(f"{name!r} is inactive in {dict(params)}. Leave it out.")
            elif name not in params:
                raise ValueError(f"{name!r} is missing from {dict(params)}. Give it a value.")
            elif (coordinate := values.encode(params[name])) is None:
                raise ValueError(f"{name}={params[name]!r} is outside {values}.")
            else:
                vectors[0, column] = coordinate
        if not len(self._allowed(vectors)):
            raise ValueError(f"{dict(params)} is forbidden by a clause of the search space.")
        return vectors[0]

    def blocks(self) -> Iterator[Vector]:
        return self._walk(range(self.width))

    def _walk(self, columns: Sequence[int]) -> Iterator[Vector]:
        """Allowed combinations of these columns, depth first, with the others left NaN."""
        stack: list[Iterator[Vector]] = [iter([np.full((1, self.width), np.nan)])]
        while stack:
            block = next(stack[-1], None)
            if block is None:
                stack.pop()
            elif len(stack) > len(columns):
                yield block
            else:
                stack.append(self._expand(block, columns[len(stack) - 1]))

    def _expand(self, block: Vector, column: int) -> Iterator[Vector]:
        """Each row once for every value of the column, or just once where that is inactive."""
        values, active = self.dimensions[column], self._active(column, block)
        counts = np.where(active, values.steps, 1)
        ends = np.cumsum(counts)
        # The walk holds one block for each column, so wide spaces get short blocks.
        length = min(max(2**21 // self.width**2, 2), 4096)
        for start in range(0, ends[-1], length):
            places = np.arange(start, min(start + length, ends[-1]))
            rows = ends.searchsorted(places, side="right")
            part = block[rows]
            coordinates = values.step(places - (ends - counts)[rows])
            part[:, column] = np.where(active[rows], coordinates, np.nan)
            if len(part := self._allowed(part)):
                yield part

    @cached_property
    def size(self) -> float:
        return self._count([values.size for values in self.dimensions])

    @cached_property
    def grid_size(self) -> float:
        return self._count([v.steps if v.size < math.inf else v.size for v in self.dimensions])

    def _count(self, sizes: list[float]) -> float:
        if not self._read_by_rules:
            return _times(sizes)
        return _times([self._count_group(group, sizes) for group in self._groups()])

    def _groups(self) -> list[set[int]]:
        """Sets of columns such that no rule joins two of them."""
        groups = [{column} for column in range(self.width)]
        links = [{j} | columns_of(rule) for j, rule in enumerate(self._conditions) if rule]
        for link in links + [columns_of(rule) for rule in self._forbidden]:
            joined = link.union(*(group for group in groups if group & link))
            groups = [group for group in groups if not group & link] + [joined]
        return groups

    def _count_group(self, group: set[int], sizes: list[float]) -> float:
        """Walk only the columns that rules read. The others multiply where they are active."""
        read = group & self._read_by_rules
        if any(sizes[column] == math.inf for column in read):
            return math.inf
        total: float = 0
        walked = 0
        for block in self._walk(sorted(read)):
            if (walked := walked + len(block)) > MAX_GRID:
                return _times([sizes[column] for column in group])
            leaves = sorted(group - read)
            active = np.array([self._active(j, block) for j in leaves]).reshape(-1, len(block))
            for pattern, count in zip(
                *np.unique(active.T, axis=0, return_counts=True), strict=True
            ):
                factors = [sizes[j] for j, on in zip(leaves, pattern, strict=True) if on]
                if math.inf in factors:
                    return math.inf
                total += int(count) * math.prod(factors)
        return total

    @cached_property
    def _read_by_rules(self) -> set[int]:
        rules = [rule for rule in self._conditions + self._forbidden if rule]
        return set().union(*map(columns_of, rules))


def _times(sizes: list[float]) -> float:
    # A huge int times math.inf overflows.
    return math.inf if math.inf in sizes else math.prod(sizes)
