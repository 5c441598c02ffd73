"""The interface that strategies and the study see, and all that the kinds of space share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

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
from hpo_spaces.limits import MAX_GRID, check_dimensions, check_limit
from hpo_spaces.plain import from_plain


class Space(ABC):
    """A set of configurations, each of which is a vector with NaN for an inactive parameter.

    Every vector that a method returns is allowed and canonical: a configuration has just one.
    Several vectors are the rows of a matrix.

    Attributes:
        columns: The parameter of each column. In a list of dicts, a name may have several.
        dimensions: The values of each column.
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
        if name not in self.names:
            raise ValueError(f"The search space has no {name!r}. It has {list(self.names)}.")
        lists = (values for column, values in self._choices if self.columns[column] == name)
        return [option for values in lists for option in values.options]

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
                    "List the values to try, or use another strategy."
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
        from hpo_spaces.product import Product
        from hpo_spaces.union import Union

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
            return make(low, high, description["log"], prior=prior and frozen_from(prior))
    raise ValueError(f"{description!r} does not describe a parameter.")
