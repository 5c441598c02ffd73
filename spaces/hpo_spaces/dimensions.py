"""The values of one parameter, and their coordinates in a vector.

A range has coordinates in [0, 1], a choice has indices, and NaN means inactive.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpo_spaces.limits import MAX_INTEGER

Vector: TypeAlias = NDArray[np.float64]

# Coordinates are multiples of 1 / CELLS, so that rounding errors in a logarithm cannot give one
# configuration two vectors.
CELLS = 2.0**40


def quantise(coordinates: Any) -> Any:
    return np.rint(coordinates * CELLS) / CELLS


def is_finite_number(value: Any) -> bool:
    """A bool is no number here."""
    real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    return real and -math.inf < value < math.inf


class Dimension(ABC):
    """The defaults suit a continuous range."""

    @property
    def size(self) -> float:
        return math.inf

    @property
    def walk_length(self) -> int:
        """The length of a walk through every coordinate."""
        return int(CELLS) + 1

    def walk(self, indices: NDArray[np.int64]) -> Vector:
        return indices / CELLS

    def from_unit(self, shares: Vector) -> Vector:
        """Coordinates that follow the prior if `shares` are uniform on [0, 1)."""
        return self.snap(shares)

    def snap(self, coordinates: Vector) -> Vector:
        """The nearest coordinates that stand for a value."""
        return coordinates

    def log_prior(self, coordinates: Vector) -> Vector | None:
        """Log density relative to a uniform prior, or None if the prior is uniform."""
        return None

    @abstractmethod
    def decode(self, coordinate: float) -> Any: ...

    @abstractmethod
    def encode(self, value: Any) -> float | None:
        """The coordinate of `value`, or None if it is not one of the values."""

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...


@dataclass(frozen=True, repr=False)
class Range(Dimension):
    """`prior` is a frozen SciPy distribution of the coordinates."""

    low: float
    high: float
    log: bool = False
    step: float | None = field(default=None, kw_only=True)
    prior: Any = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        step = "" if self.step is None else f", step={self.step!r}"
        return (
            f"{type(self).__name__}(low={self.low!r}, high={self.high!r}, log={self.log!r}{step})"
        )

    def __post_init__(self) -> None:
        if not (
            is_finite_number(self.low)
            and is_finite_number(self.high)
            and is_finite_number(self.high - self.low)
        ):
            raise ValueError(f"{self} needs two finite numbers as its bounds.")
        if self.low > self.high:
            raise ValueError(f"{self} is empty. Give the lower bound first.")
        if self.log and self.low <= 0:
            raise ValueError(f"{self} has a log scale, so its lower bound must be above zero.")
        if self.step is not None:
            self._end_on_a_step(self.step)

    def _end_on_a_step(self, step: float) -> None:
        if not (is_finite_number(step) and step > 0):
            raise ValueError(f"{self} needs a number above zero as its step.")
        if (self.high - self.low) / step > 2 * MAX_INTEGER:
            raise ValueError(f"{self} has over {2 * MAX_INTEGER:,} values. Leave out the step.")
        if self.size == 1 and self.low < self.high:
            raise ValueError(f"{self} has a step longer than its range. Give a smaller one.")
        last = self._nth(int(self.size) - 1)
        if self.high - last > self._tolerance:
            object.__setattr__(self, "high", last)

    @property
    def spacing(self) -> float:
        """The distance between neighbouring values, or 0 if the range is continuous."""
        return self.step or 0

    @cached_property
    def size(self) -> float:
        if not self.spacing:
            return math.inf
        return math.floor((float(self.high) - float(self.low) + self._tolerance) / self.spacing) + 1

    @property
    def _tolerance(self) -> float:
        """By how much a value may miss a step, as 0.1 + 0.2 misses 0.3."""
        last_digit = math.ulp(max(abs(self.low), abs(self.high)))
        return 0 if isinstance(self, Integer) else 1e-5 * self.spacing + 2 * last_digit

    @property
    def walk_length(self) -> int:
        return int(self.size) if self.spacing else super().walk_length

    def walk(self, indices: NDArray[np.int64]) -> Vector:
        if not self.spacing:
            return super().walk(indices)
        return quantise(self.snap(self.coordinates(indices * float(self.spacing) + self.low)))

    def _nth(self, index: int) -> Any:
        """In decimal arithmetic, where three steps of 0.1 make 0.3."""
        return self._cast(float(Decimal(str(self.low)) + index * Decimal(str(self.spacing))))

    def nearest(self, value: float) -> Any:
        """The value of the range that is nearest to this number."""
        value = min(max(value, self.low), self.high)
        if not self.spacing:
            return float(value)
        index = round((float(value) - float(self.low)) / self.spacing)
        return self._cast(self.high) if index >= self.size - 1 else self._nth(index)

    def _cast(self, value: float) -> Any:
        return int(value) if isinstance(self, Integer) else float(value)

    @cached_property
    def _axis(self) -> tuple[float, float]:
        """Where coordinate 0 lies on the linear or log scale, and the distance to coordinate 1."""
        # Half a step at each end gives the bounds their full share.
        margin = self.spacing / 2
        start, end = float(self.low) - margin, float(self.high) + margin
        if self.log:
            start, end = math.log(max(start, self.low / 2)), math.log(end)
        return start, end - start

    def values(self, coordinates: Any) -> Any:
        start, length = self._axis
        scaled = start + length * coordinates
        values = np.exp(scaled) if self.log else scaled
        if not (spacing := self.spacing):
            return values
        # Whole numbers are rounded as they are, so that halves go to the even one.
        origin = self.low % spacing
        rounded = np.rint((values - origin) / spacing) * spacing + origin
        return np.minimum(np.maximum(rounded, self.low), self.high)

    def snap(self, coordinates: Vector) -> Vector:
        return self.coordinates(self.values(coordinates)) if self.spacing else coordinates

    def coordinates(self, values: Any) -> Any:
        start, length = self._axis
        return ((np.log(values) if self.log else values) - start) / length

    def from_unit(self, shares: Vector) -> Vector:
        return self.snap(shares if self.prior is None else self.prior.ppf(shares))

    def log_prior(self, coordinates: Vector) -> Vector | None:
        if self.prior is None:
            return None
        return self.prior.logpdf(np.clip(coordinates, 1e-3, 1 - 1e-3))

    def encode(self, value: Any) -> float | None:
        if not is_finite_number(value):
            return None
        if self.step is None:
            if not self.low <= value <= self.high:
                return None
        elif abs(self.nearest(value) - value) <= self._tolerance:
            # The very sum that `snap` makes, so that the value has one coordinate.
            value = self.values(self.coordinates(float(self.nearest(value))))
        else:
            return None
        return round(self.coordinates(float(value)) * CELLS) / CELLS

    def describe(self) -> dict[str, Any]:
        # A range without a step is described as it always was, since stores know it by that.
        step = {} if self.step is None else {"step": self._cast(self.step)}
        return step | {
            "type": type(self).__name__,
            "low": self._cast(self.low),
            "high": self._cast(self.high),
            "log": bool(self.log),
            "prior": None if self.prior is None else _describe_frozen(self.prior),
        }


class Float(Range):
    """Any real number from `low` to `high`, both included.

    Args:
        low: The least value.
        high: The greatest value, above `low`. To fix a parameter, give a list of one value.
        log: Search on a logarithmic scale, so that each factor of ten gets as many trials.
            `low` must then be above zero.
        step: Take only `low`, `low + step` and so on, as far as `high`. A grid can then hold it.
        prior: A frozen SciPy distribution over [0, 1], the place along the scale. It is set
            for ConfigSpace's normal and beta parameters. By default all places are alike.

    Example:
        >>> import hpo
        >>> space = {"rate": hpo.Float(1e-4, 1, log=True)}
        >>> study = hpo.minimize(lambda params: params["rate"], space, n_trials=5)
        >>> 1e-4 <= study.best.params["rate"] <= 1
        True
        >>> study = hpo.minimize(lambda p: p["x"], {"x": hpo.Float(0, 0.3, step=0.1)})
        >>> sorted(trial.params["x"] for trial in study.trials)
        [0.0, 0.1, 0.2, 0.3]
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size == 1 or not self._axis[1] > 0:
            raise ValueError(f"{self} holds one value. Write [{self.low}] to fix a parameter.")

    def decode(self, coordinate: float) -> float:
        if self.step:
            return self.nearest(self.values(coordinate))
        if not 0 < coordinate < 1:
            return float(self.low if coordinate <= 0 else self.high)
        value = float(self.values(coordinate))
        # An encoded 0.1 comes back as 0.1, not as 0.10000000000002.
        for short in (float(f"{value:.8g}"), round(value, 8)):
            if abs(short - value) < 1e-11 * (self.high - self.low) and (
                self.encode(short) == coordinate
            ):
                return short
        return float(min(max(value, self.low), self.high))


class Integer(Range):
    """Any whole number from `low` to `high`, both included. Values are Python ints.

    Args:
        low: The least value.
        high: The greatest value, which may equal `low`.
        log: Search on a logarithmic scale, so that small values get more trials than large ones.
            `low` must then be at least 1.
        step: Take only `low`, `low + step` and so on, as far as `high`.
        prior: As for `Float`.

    Example:
        >>> import hpo
        >>> space = {"depth": hpo.Integer(2, 6)}
        >>> hpo.minimize(lambda params: abs(params["depth"] - 4), space).best.params
        {'depth': 4}
    """

    def __post_init__(self) -> None:
        if is_finite_number(self.step) and self.step == 1:
            object.__setattr__(self, "step", None)
        given = {"bounds": (self.low, self.high), "step": (self.spacing,)}
        for what, numbers in given.items():
            if any(is_finite_number(number) and number % 1 for number in numbers):
                raise ValueError(
                    f"{self} needs whole numbers as its {what}. Use Float for fractions."
                )
        super().__post_init__()
        if max(-self.low, self.high) > MAX_INTEGER:
            raise ValueError(f"{self} reaches beyond ±{MAX_INTEGER:,}. Use Float and round it.")

    @property
    def spacing(self) -> float:
        return self.step or 1

    # A prior comes from ConfigSpace, whose log axis runs from bound to bound. Our half step beyond
    # each bound would shift it, and on a log axis by much.

    def from_unit(self, shares: Vector) -> Vector:
        if self.prior is None or not self.log or self.step or self.size == 1:
            return super().from_unit(shares)
        places, ratio, size = self.prior.ppf(shares), self.high / self.low, self.size
        # ConfigSpace cuts the values of a uniform prior into equal bins, and the places of others.
        if self.prior.dist.name == "uniform":
            values = self.low + np.floor(self.low * (ratio**places - 1) * size / (size - 1))
        else:
            values = self.low * ratio ** (np.floor(places * size) / (size - 1))
        return self.snap(self.coordinates(values))

    def log_prior(self, coordinates: Vector) -> Vector | None:
        if self.prior is None or not self.log or self.step or self.size == 1:
            return super().log_prior(coordinates)
        places = np.log(self.values(coordinates) / self.low) / math.log(self.high / self.low)
        return super().log_prior(places)

    def decode(self, coordinate: float) -> int:
        return int(self.values(coordinate))

    def encode(self, value: Any) -> float | None:
        return super().encode(value) if isinstance(value, Integral) else None


@dataclass(frozen=True, repr=False)
class Distribution(Dimension):
    """A continuous SciPy distribution. The coordinate of a value is its quantile."""

    frozen: Any

    def __repr__(self) -> str:
        return f"scipy.stats.{self.frozen.dist.name}{(*self.frozen.args, self.frozen.kwds)}"

    def snap(self, coordinates: Vector) -> Vector:
        # The extreme quantiles may be infinite.
        return np.clip(coordinates, 1e-6, 1 - 1e-6)

    def decode(self, coordinate: float) -> float:
        return float(self.frozen.ppf(np.clip(coordinate, 1 / CELLS, 1 - 1 / CELLS)))

    def encode(self, value: Any) -> float | None:
        low, high = self.frozen.support()
        inside = is_finite_number(value) and low <= value <= high
        return float(quantise(self.frozen.cdf(value))) if inside else None

    def describe(self) -> dict[str, Any]:
        return {"type": "Distribution", "frozen": _describe_frozen(self.frozen)}


def _describe_frozen(frozen: Any) -> dict[str, Any]:
    keywords = {name: float(value) for name, value in sorted(frozen.kwds.items())}
    return {"name": frozen.dist.name, "args": list(map(float, frozen.args)), "keywords": keywords}


def frozen_from(description: dict[str, Any]) -> Any:
    from scipy import stats

    family = getattr(stats, description["name"], None)
    if not isinstance(family, stats.rv_continuous):
        raise ValueError(f"{description['name']!r} is not a distribution in scipy.stats.")
    return family(*description["args"], **description["keywords"])
