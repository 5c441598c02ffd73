"""Optuna's trials as ours, and the space that they imply.

An Optuna study has no space: each trial lists what its objective asked for. So a name's values are
all that it was ever offered, and its condition is whatever tells the trials that asked for it from
those that did not.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hpo_spaces import Choice, Dimension, Float, Integer, Range, Vector
from hpo_spaces.dimensions import is_finite_number
from hpo_spaces.rules import Rule, holds
from hpo_strategies.to_optuna import STATES, enclosing
from hpo_strategies.trial import State, Trial

if TYPE_CHECKING:
    from optuna.trial import FrozenTrial

Mask = NDArray[np.bool_]
_STATES = {theirs: ours for ours, theirs in STATES.items()}


def directions_of(study: Any) -> list[str]:
    return [direction.name.lower() for direction in study.directions]


def dimension_of(distribution: Any) -> Dimension:
    from optuna.distributions import CategoricalDistribution, IntDistribution

    if isinstance(distribution, CategoricalDistribution):
        return Choice.of(distribution.choices)
    low, high, log = distribution.low, distribution.high, distribution.log
    with suppress(ValueError):
        make = Integer if isinstance(distribution, IntDistribution) else Float
        return make(low, high, log, step=distribution.step)
    # A Float has more than one value, and steps such as a seed's may be too many to count.
    with suppress(ValueError):
        return Float(low, high, log)
    return Choice([low])


class Parameters:
    """What the trials so far have asked for.

    Attributes:
        dimensions: All the values of each name, in the order in which the objective asks.
        latest: The distribution that each name had in the last trial to ask for it.
    """

    def __init__(self) -> None:
        self.dimensions: dict[str, Dimension] = {}
        self.latest: dict[str, Any] = {}
        self._numbers: dict[str, int] = {}
        self._earlier: dict[str, list[str]] = {}

    def see(self, distributions: Mapping[str, Any], number: int) -> bool:
        """Take in those of a trial, and return whether the dimensions have changed."""
        has_changed = False
        for name, distribution in distributions.items():
            if distribution != self.latest.get(name):
                old = self.dimensions.get(name)
                new = _joined(old, dimension_of(distribution), hasattr(distribution, "low"))
                if old is None or new.describe() != old.describe():
                    self.dimensions[name], has_changed = new, True
            if number >= self._numbers.get(name, 0):
                self.latest[name], self._numbers[name] = distribution, number
        return self._order(list(distributions)) or has_changed

    def _order(self, names: list[str]) -> bool:
        """A branch that comes up late may hold a parent of a name that others share."""
        was = list(self.dimensions)
        for first, second in pairwise(names):
            if first not in self._earlier.setdefault(second, []):
                graph = {name: self._earlier.get(name, []) for name in self.dimensions}
                # An objective need not keep to one order.
                with suppress(CycleError):
                    graph[second] = [*graph[second], first]
                    order = TopologicalSorter(graph).static_order()
                    self.dimensions = {name: self.dimensions[name] for name in order}
                    self._earlier[second].append(first)
        return was != list(self.dimensions)

    def vector(self, params: Mapping[str, Any]) -> Vector:
        """The nearest place to these values, and NaN for a name that has none."""
        pairs = self.dimensions.items()
        return np.array(
            [_place(v, params[name]) if name in params else np.nan for name, v in pairs]
        )


def _joined(old: Dimension | None, new: Dimension, is_numeric: bool) -> Dimension:
    """Optuna lets a range change from trial to trial, but not a list or a scale."""
    if old is None or not is_numeric:
        return new
    ranges = [values for values in (old, new) if isinstance(values, Range)]
    if len(ranges) == 2:
        return enclosing(ranges)
    # A range that has shrunk to a point is a Choice.
    points = [
        x for v in (old, new) if isinstance(v, Choice) for x in v.options if is_finite_number(x)
    ]
    if ranges and all(ranges[0].encode(point) is not None for point in points):
        return ranges[0]
    ends = points + [end for values in ranges for end in (values.low, values.high)]
    log = bool(ranges) and ranges[0].log and min(ends) > 0
    return Float(min(ends), max(ends), log) if min(ends) < max(ends) else new


def _place(values: Dimension, value: Any) -> float:
    """An enqueued value may lie outside its range, or be 1.0 for the choice 1."""
    if isinstance(values, Range) and is_finite_number(value):
        value = values.nearest(value)
    coordinate = values.encode(value)
    if coordinate is None and isinstance(values, Choice) and value in values.options:
        return values.options.index(value)
    return np.nan if coordinate is None else coordinate


def has_all_params(trial: "FrozenTrial") -> bool:
    """Any other trial may have ended before it asked for them all."""
    return trial.state.name == "COMPLETE" or bool(trial.intermediate_values)


def learn_conditions(dimensions: Sequence[Dimension], vectors: Vector) -> list[Rule | None]:
    """For each column, a rule on earlier ones that holds in just the rows that have a value.

    If there is none, the objective has changed, and the last row shows how it is now.
    """
    rules: dict[bytes, Rule | None] = {}
    asked = ~np.isnan(vectors.T)
    for column, rows in enumerate(asked):
        if rows.tobytes() not in rules and rows.any() and not rows.all():
            found = _separating(dimensions[:column], vectors, rows)
            rules[rows.tobytes()] = found or (None if rows[-1] else ["in", 0, []])
    return [rules.get(rows.tobytes()) for rows in asked]


def _separating(parents: Sequence[Dimension], vectors: Vector, asked: Mask) -> Rule | None:
    """Each test passes all the rows that asked. Take the one that stops most others, and so on."""
    tests = [
        (rule, ~holds(rule, vectors[~asked], parents), values.size)
        for column, values in enumerate(parents)
        for rule in _tests(column, values, vectors[asked, column], vectors[~asked, column])
    ]
    chosen, left = [], np.ones((~asked).sum(), bool)
    while left.any() and tests:
        # Of tests that do equally well, one on few values is the least likely to be chance.
        rule, stops, _ = max(tests, key=lambda test: ((test[1] & left).sum(), -test[2]))
        if not (stops & left).any():
            break
        chosen.append(rule)
        left &= ~stops
    return None if left.any() else ["and", *chosen]


def _tests(column: int, values: Dimension, asked: Vector, others: Vector) -> Iterable[Rule]:
    if np.isnan(asked).any():
        # Only "not in" passes a row without the parent, as when two branches share a name.
        if isinstance(values, Choice):
            yield ["not in", column, np.setdiff1d(others[~np.isnan(others)], asked).tolist()]
    elif isinstance(values, Choice):
        yield ["in", column, np.unique(asked).tolist()]
    else:
        low, high = asked.min(), asked.max()
        if len(below := others[others < low]):
            yield [">", column, float(low + below.max()) / 2]
        if len(above := others[others > high]):
            yield ["<", column, float(high + above.min()) / 2]


class TrialReader:
    """Converts the trials of one study, whose constraints it keeps in one order."""

    def __init__(self) -> None:
        self._constraints: dict[str, None] = {}

    def __call__(self, theirs: "FrozenTrial") -> Trial:
        """The trial without a vector."""
        state, error = _STATES[theirs.state.name], None
        values = tuple(map(float, theirs.values or ()))
        if not all(map(math.isfinite, values)):
            if state == State.COMPLETE:
                state, error = State.FAILED, f"ValueError: The trial's values are {values}."
            values = ()
        elif state == State.FAILED:
            error = str(theirs.user_attrs.get("error", "RuntimeError: The trial failed in Optuna."))
        constraints = theirs.constraints
        self._constraints |= dict.fromkeys(constraints)
        names = self._constraints if constraints else ()
        enqueued = {} if state.finished else theirs.system_attrs.get("fixed_params", {})
        moments = theirs.datetime_start, theirs.datetime_complete
        started, ended = (moment.timestamp() if moment else None for moment in moments)
        return Trial(
            theirs.number,
            enqueued | theirs.params,
            state,
            values,
            error,
            constraints=tuple(float(constraints.get(name, 0)) for name in names),
            steps=sorted(
                pair for pair in theirs.intermediate_values.items() if math.isfinite(pair[1])
            ),
            cost=ended - started if started and ended else 0.0,
            started=started,
            ended=ended,
            attributes=dict(theirs.user_attrs),
        )
