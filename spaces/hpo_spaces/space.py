"""The interface that strategies and the study see, and its two kinds: a product and a union."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from hpo_spaces.choice import Choice
from hpo_spaces.dimensions import (
    Dimension,
    Distribution,
    Float,
    Integer,
    Vector,
    frozen_from,
    quantise,
)
from hpo_spaces.hints import did_you_mean
from hpo_spaces.limits import MAX_GRID, check_dimensions, check_limit
from hpo_spaces.plain import from_plain
from hpo_spaces.rules import Rule, columns_of, holds

# [column, indices of the listed options or None for a range], for each parameter of a branch.
Branch: TypeAlias = list[list[Any]]


class Space(ABC):
    """A set of configurations, each of which is a vector with NaN for an inactive parameter.

    Every vector that a method returns is allowed and canonical: a configuration has just one.
    Several vectors are the rows of a matrix. A range has coordinates from 0 to 1, and a list of
    values has their indices. You do not build a space yourself: a study makes one from your dict,
    list of dicts or `ConfigurationSpace`, and hands it to its strategy.

    Attributes:
        names: The distinct names of the parameters.
        columns: The parameter of each column. In a list of dicts, a name may have several.
        dimensions: The values of each column.
        width: The number of columns.
        size: The number of distinct configurations, or `math.inf`.
        grid_size: Like `size`, but counting a configuration as often as it is listed.

    Example:
        >>> import hpo
        >>> space = hpo.Study({"depth": hpo.Integer(1, 3), "loss": ["l1", "l2"]}).space
        >>> space.size
        6
        >>> space.decode(space.encode({"depth": 2, "loss": "l1"}))
        {'depth': 2, 'loss': 'l1'}
    """

    def __init__(self, columns: Sequence[str], dimensions: Sequence[Dimension]) -> None:
        check_dimensions(len(columns))
        self.columns = tuple(columns)
        self.dimensions = tuple(dimensions)
        self.names = tuple(dict.fromkeys(columns))
        self.width = len(self.columns)

    def __repr__(self) -> str:
        pairs = zip(self.columns, self.dimensions, strict=True)
        return "Space(" + ", ".join(f"{name}={values}" for name, values in pairs) + ")"

    @property
    @abstractmethod
    def size(self) -> float:
        """The number of distinct configurations: an int, or math.inf.

        An upper bound where counting would mean walking more than `MAX_GRID` of them.
        """

    @abstractmethod
    def encode(self, params: Mapping[str, Any]) -> Vector:
        """The vector of a configuration, or a ValueError that says why it is outside the space."""

    @abstractmethod
    def from_unit(self, points: Vector, rng: Generator) -> Vector:
        """Map points of the unit cube through the priors, and drop those that are forbidden."""

    @abstractmethod
    def blocks(self) -> Iterator[Vector]:
        """Every configuration in grid order, a matrix at a time. A Float takes 2**40 steps."""

    @abstractmethod
    def _settle(self, vectors: Vector, rng: Generator) -> Vector:
        """Make rows of valid coordinates into configurations, dropping any that cannot be."""

    @abstractmethod
    def _structure(self) -> dict[str, Any]:
        """The part of the description that says how the columns depend on each other."""

    @property
    @abstractmethod
    def grid_size(self) -> float:
        """Like `size`, but counting a configuration as often as it is listed."""

    def decode(self, vector: Vector) -> dict[str, Any]:
        """The active parameters, with choices as the very objects that were put in."""
        cells = zip(self.columns, self.dimensions, vector.tolist(), strict=True)
        return {name: values.decode(x) for name, values, x in cells if not math.isnan(x)}

    def key(self, vector: Vector) -> bytes:
        """Hashable, and equal for equal configurations."""
        # NaN and zero each have more than one pattern of bits.
        return (np.fmax(vector, -1.0) + 0.0).tobytes()

    def choices(self, name: str) -> list[Any]:
        """The listed values of a parameter; none for a range."""
        self._check_names([name])
        lists = (values for column, values in self._choices if self.columns[column] == name)
        return [option for values in lists for option in values.options]

    def _check_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names:
                hint = did_you_mean(name, self.names)
                raise ValueError(
                    f"The search space has no {name!r}. {hint}It has {list(self.names)}."
                )

    def sample(self, n: int, rng: Generator) -> Vector:
        """`n` independent draws from the prior."""
        found = self.from_unit(rng.random((n, self.width)), rng)
        for batch in (2 * n + 16, 8 * n + 256, *[4096] * 16):
            if len(found) >= n:
                return found[:n]
            found = np.vstack([found, self.from_unit(rng.random((batch, self.width)), rng)])
        # Nearly everything is forbidden, so make do with what can be found.
        pool = found if len(found) else self._first_block()
        return pool[rng.integers(len(pool), size=n)]

    def _first_block(self) -> Vector:
        block = next(self.blocks(), None) if self.size < math.inf else None
        if block is None:
            raise ValueError(
                "The forbidden clauses rule out all or nearly all of the search space. "
                "Narrow the ranges instead of forbidding most of them."
            )
        return block

    def neighbours(self, vector: Vector, n: int, rng: Generator) -> Vector:
        """Up to `n` other configurations, each from a change to one active parameter."""
        free = [j for j in np.flatnonzero(~np.isnan(vector)) if self.dimensions[j].size > 1]
        if not free:
            return np.empty((0, self.width))
        tries = 3 * n + 8
        spread = np.zeros((tries, self.width))
        spread[np.arange(tries), rng.choice(free, tries)] = 0.2
        moved = self.perturb(np.tile(vector, (tries, 1)), spread, rng)
        return moved[(np.fmax(moved, -1) != np.fmax(vector, -1)).any(axis=1)][:n]

    def perturb(self, vectors: Vector, spread: Vector, rng: Generator) -> Vector:
        """Move each entry by a normal step of deviation `spread`, as a share of its range.

        Where `spread` is above zero, a discrete step is wide enough to reach the next value and
        an unordered choice is drawn anew. Parameters that become active are drawn from their
        priors. Forbidden results are dropped.
        """
        spread = np.where(spread > 0, np.maximum(spread, self._least_spread), 0.0)
        steps = spread * rng.standard_normal(vectors.shape)
        moved = np.clip(vectors + steps, 0.0, 1.0)
        for column, values in enumerate(self.dimensions):
            if isinstance(values, Choice):
                moved[:, column] = values.move(vectors[:, column], steps[:, column], rng)
            else:
                moved[:, column] = values.snap(moved[:, column])
        return self._settle(quantise(moved), rng)

    def build(self, pick: Callable[[int], float], rng: Generator) -> Vector:
        """One row from `pick(column)` for each active column, or no row if it is forbidden."""
        vectors = np.full((1, self.width), np.nan)
        for column, values in enumerate(self.dimensions):
            if self._active(column, vectors)[0]:
                vectors[:, column] = quantise(values.snap(np.array([pick(column)], dtype=float)))
        return self._settle(vectors, rng)

    def _active(self, column: int, vectors: Vector) -> NDArray[np.bool_]:
        """In which rows the column may be active, given the columns before it."""
        return np.ones(len(vectors), bool)

    def log_prior(self, vectors: Vector) -> Vector:
        """Log density of each row relative to a uniform prior: zeros if none was stated."""
        total = np.zeros(len(vectors))
        for column, values in zip(vectors.T, self.dimensions, strict=True):
            if (density := values.log_prior(column)) is not None:
                total += np.where(np.isnan(column), 0.0, density)
        return total

    def grid(self) -> Iterator[Vector]:
        """Every configuration, lazily, in the order and with the repeats of `ParameterGrid`."""
        self.check_grid()
        return (vector for block in self.blocks() for vector in block)

    def check_grid(self) -> None:
        for name, values in zip(self.columns, self.dimensions, strict=True):
            if values.size == math.inf:
                raise ValueError(
                    f"A grid cannot hold {name!r}, which is continuous: {values}. "
                    "Give it a step=, list the values to try, or use another strategy."
                )
        remedy = "List fewer values, or use another strategy."
        check_limit(self.grid_size, MAX_GRID, "configurations for a grid", remedy)

    def describe(self) -> dict[str, Any]:
        """JSON data, the same in every process. Equal descriptions mean equal vectors."""
        pairs = zip(self.columns, self.dimensions, strict=True)
        return {"columns": [{"name": name} | v.describe() for name, v in pairs]} | self._structure()

    @staticmethod
    def from_description(description: Mapping[str, Any]) -> "Space":
        """The described space, with a `Label` for each choice that is not plain data."""
        columns = [column["name"] for column in description["columns"]]
        dimensions = [_dimension_from(column) for column in description["columns"]]
        if "branches" in description:
            return Union(columns, dimensions, description["branches"])
        return Product(columns, dimensions, description["conditions"], description["forbidden"])

    @cached_property
    def _choices(self) -> list[tuple[int, Choice]]:
        return [(j, v) for j, v in enumerate(self.dimensions) if isinstance(v, Choice)]

    @cached_property
    def _least_spread(self) -> Vector:
        return np.array([0.7 / values.size for values in self.dimensions])


def _dimension_from(description: dict[str, Any]) -> Dimension:
    match description:
        case {"type": "Choice", "options": options, "listed": listed}:
            return Choice(from_plain(options), listed, description["ranks"], description["weights"])
        case {"type": "Distribution", "frozen": frozen}:
            return Distribution(frozen_from(frozen))
        case {"type": "Float" | "Integer" as kind, "low": low, "high": high, "prior": prior}:
            make = Float if kind == "Float" else Integer
            step, prior = description.get("step"), prior and frozen_from(prior)
            return make(low, high, description["log"], step=step, prior=prior)
    raise ValueError(f"{description!r} does not describe a parameter.")


class Product(Space):
    """Every combination of some parameters, less what conditions and forbidden clauses rule out.

    `conditions` has a rule or None for each column, and parents come before their children.
    """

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
        self._check_names(params)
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
        counts = np.where(active, values.walk_length, 1)
        ends = np.cumsum(counts)
        # The walk holds one block for each column, so wide spaces get short blocks.
        length = min(max(2**21 // self.width**2, 2), 4096)
        for start in range(0, ends[-1], length):
            places = np.arange(start, min(start + length, ends[-1]))
            rows = ends.searchsorted(places, side="right")
            part = block[rows]
            coordinates = values.walk(places - (ends - counts)[rows])
            part[:, column] = np.where(active[rows], coordinates, np.nan)
            if len(part := self._allowed(part)):
                yield part

    @cached_property
    def size(self) -> float:
        return self._count([values.size for values in self.dimensions])

    @cached_property
    def grid_size(self) -> float:
        lengths = [v.walk_length if v.size < math.inf else v.size for v in self.dimensions]
        return self._count(lengths)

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


class Union(Space):
    """A list of dicts: the configurations of any one of several branches.

    Branches share columns, so that what is learnt in one carries over to the others.
    """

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
