"""What the memories make the surrogate expect: before any result, and beside a few."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpo_spaces import Vector
from hpo_strategies.memory import Memory

# What the memories expect of some vectors, and their features for the kernel.
Recalled = tuple[Vector, Vector]
# Each of the user's studies counts for this many times the whole of the shipped memory.
OWN_WEIGHT = 2.0
# How far the present task may follow the remembered mean more or less steeply.
SLOPE_SPREAD = 0.4
# A past task's least gap includes its noise, of which this share adds to its typical gap.
FLOOR = 0.5


class Trust(NamedTuple):
    """One account of how the present task relates to those remembered.

    Attributes:
        weight: Of the memories.
        own: The share of a cold model's variance that no past task explains.
        noise: Added to the model's. A few good trials differ mostly by chance.
        odds: Their logarithm, before any result.
    """

    weight: float
    own: float
    noise: float
    odds: float


COLD = Trust(0.0, 1.0, 0.0, 0.0)
TRUSTS = (Trust(1.0, 0.3, 0.05, 2.0), Trust(0.5, 0.7, 0.0, 1.0), COLD)

# From the first of these trials on, only every other proposal may trust the memories, and from the
# second none does.
FADING, FADED = 10, 30


def trusts_at(count: int) -> Sequence[Trust]:
    """A memory goes on explaining the bad trials long after it is too coarse for the good ones."""
    return TRUSTS if count < FADING or (count < FADED and count % 2) else [COLD]


def recall(memories: Sequence[Memory], vectors: Vector) -> tuple[Vector, Vector]:
    """The log gaps of each vector (rows) on each past task (columns), and each task's weight."""
    parts = [memory.predict(vectors) for memory in memories]
    shares = [1.0 if memory.is_shipped else OWN_WEIGHT for memory in memories]
    counts = [part.shape[1] for part in parts]
    return np.hstack(parts), np.repeat(np.divide(shares, counts) / sum(shares), counts)


def expected_cost(memories: Sequence[Memory], vectors: Vector) -> Vector:
    return sum((memory.log_cost(vectors) for memory in memories), np.zeros(len(vectors)))


class Cover:
    """How well the past tasks would be served by these vectors and one more."""

    def __init__(self, memories: Sequence[Memory], vectors: Vector) -> None:
        self._memories = memories
        self._reached = recall(memories, vectors)[0].min(axis=0) if len(vectors) else np.inf

    def gaps(self, candidates: Vector) -> Vector:
        """The logarithm of the mean gap that each would leave."""
        gaps, weights = recall(self._memories, candidates)
        # Among candidates that add nothing, the best on average.
        return np.log((np.exp(np.minimum(gaps, self._reached)) + 0.1 * np.exp(gaps)) @ weights)


class Prior:
    """Each past task's predictions, squashed as the present losses are, on the same trials.

    Their mean is that of the Gaussian process, and their deviations from it are features of its
    kernel. So a few results tell which tasks the present one resembles.

    Args:
        vectors: Those of the trials, with the pending ones last.
        y, unit: The targets of the others, and one unit of them on the scale from 0 to 1.
    """

    def __init__(self, memories: Sequence[Memory], vectors: Vector, y: Vector, unit: float) -> None:
        self._memories, self._unit, self._level = memories, unit, y.mean()
        log_gaps, self._weights = recall(memories, vectors)
        gaps = np.exp(log_gaps[: len(y)])
        self._least = gaps.min(axis=0)
        self._typical = np.median(gaps, axis=0) - (1 - FLOOR) * self._least
        self._centre = self._squashed(log_gaps[: len(y)]).mean(axis=0)
        self.at_trials = self._parts(log_gaps)

    def at(self, vectors: Vector) -> Recalled:
        return self._parts(recall(self._memories, vectors)[0])

    def _parts(self, log_gaps: Vector) -> Recalled:
        tasks = (self._squashed(log_gaps) - self._centre) / self._unit
        mean = tasks @ self._weights
        deviations = (tasks - mean[:, None]) * np.sqrt(self._weights)
        return mean + self._level, np.column_stack([deviations, SLOPE_SPREAD * mean])

    def _squashed(self, log_gaps: Vector) -> Vector:
        gaps = np.exp(log_gaps) - self._least
        return gaps / (np.abs(gaps) + self._typical)
