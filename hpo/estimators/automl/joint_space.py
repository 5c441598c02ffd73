"""One conditional space over several families."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from hpo.boosting.views import PLAIN, VIEW
from hpo.models.naming import FAMILY, unqualified
from hpo_spaces import Choice, Dimension, Space, Vector
from hpo_spaces.rules import Rule
from hpo_spaces.space import Product
from hpo_strategies import Trial


class JointSpace(Product):
    """A parameter is named "<family>__<name>", and is active while "family" is that family."""

    def __init__(self, spaces: Mapping[str, Space]) -> None:
        self._spaces, self._places = dict(spaces), {}
        columns: list[str] = [FAMILY]
        dimensions: list[Dimension] = [Choice(list(spaces))]
        conditions: list[Rule | None] = [None]
        forbidden: list[Rule] = []
        for index, (family, space) in enumerate(spaces.items()):
            start, rules, chosen = len(columns), space.describe(), ["in", 0, [index]]
            self._places[family] = slice(start, start + space.width)
            columns += [f"{family}__{name}" for name in space.columns]
            dimensions += space.dimensions
            for rule in rules.get("conditions") or [None] * space.width:
                conditions.append(["and", chosen, _shifted(rule, start)] if rule else chosen)
            forbidden += [["and", chosen, _shifted(r, start)] for r in rules.get("forbidden", ())]
        super().__init__(columns, dimensions, conditions, forbidden)

    @cached_property
    def size(self) -> float:
        return sum(space.size for space in self._spaces.values())

    # Conditions cannot express a list of dicts, so each family's own space has the last word.

    def encode(self, params: Mapping[str, Any]) -> Vector:
        family = params.get(FAMILY)
        if family not in self._spaces:
            raise ValueError(f"{FAMILY}={family!r} is not one of {list(self._spaces)}.")
        space, own = self._spaces[family], unqualified(family, params)
        # Where there is no choice of views, a booster sees the plain table.
        if own.get(VIEW, PLAIN) == PLAIN:
            own.pop(VIEW, None)
            own |= {VIEW: PLAIN} if VIEW in space.names else {}
        return self._widen(family, space.encode(own)[None])[0]

    def blocks(self) -> Iterator[Vector]:
        for family, space in self._spaces.items():
            yield from (self._widen(family, block) for block in space.blocks())

    def _settle(self, vectors: Vector, rng: Generator) -> Vector:
        vectors, parts = super()._settle(vectors, rng), []
        for index, (family, space) in enumerate(self._spaces.items()):
            own = vectors[vectors[:, 0] == index, self._places[family]]
            parts.append(self._widen(family, space._settle(own, rng)))
        return np.vstack(parts)

    def _widen(self, family: str, own: Vector) -> Vector:
        vectors = np.full((len(own), self.width), np.nan)
        vectors[:, 0], vectors[:, self._places[family]] = list(self._spaces).index(family), own
        return vectors

    def within_family(self, trial: Trial) -> Trial:
        """The trial as a search of its family alone would hold it."""
        family = trial.params[FAMILY]
        return replace(
            trial,
            params=unqualified(family, trial.params),
            settings=unqualified(family, trial.settings),
            vector=None if trial.vector is None else trial.vector[self._places[family]],
        )


def _shifted(rule: Rule, by: int) -> Rule:
    word, *rest = rule
    if word in ("and", "or"):
        return [word, *(_shifted(part, by) for part in rest)]
    if word == "relation":
        return [word, rest[0], rest[1] + by, rest[2] + by]
    return [word, rest[0] + by, rest[1]]
