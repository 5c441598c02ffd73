"""What a candidate promises when there are several objectives, or constraints.

Each objective and each constraint has a model of its own. A candidate's merit is the hypervolume
that it is expected to add to the front, times its chance of being feasible. The first is an
integral, over the points that the front does not dominate, of the chance that the candidate
dominates them. With one objective it is the expected improvement.
"""

import numpy as np
from numpy.random import Generator

from hpo_spaces import Vector
from hpo_strategies.history import History
from hpo_strategies.model import MAX_PENDING, Model, Response, Rows

POINTS = 192
# How far beyond the front the points lie, where it is 1 from the reference to the best losses.
NEAREST, FARTHEST = 0.002, 0.5
# From nearly a logarithm to nearly linear, in units of the median gap to the best value.
BENDS = (0.1, 0.3, 1.0, 3.0, 30.0)
# In the same units, the most that a model is told, and the farthest reference point.
FAR_FOR_MODEL, FAR_FOR_REFERENCE = 1000, 20
# Differences and squares of larger values would overflow.
LARGEST = 1e100
LEADERS = 5


class Scale:
    """Standardises values, after bending them by the logarithm that makes them the most normal.

    Unlike the scale of a single loss, it has an inverse and goes on beyond the known values.
    """

    def __init__(self, values: Vector) -> None:
        known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
        self._low, self._high = known.min(), min(known.max(), _far_out(known, FAR_FOR_MODEL))
        gaps = np.minimum(known, self._high) - self._low
        typical = np.median(gaps[gaps > 0]) if gaps.any() else 1.0

        def likelihood(unit: float) -> float:
            return -np.log(np.log1p(gaps / unit).std() or 1) - np.log(gaps + unit).mean()

        self._unit = max((bend * typical for bend in BENDS), key=likelihood)
        bent = np.log1p(gaps / self._unit)
        self._mean, self._deviation = bent.mean(), bent.std() or 1.0

    def forward(self, values: Vector) -> Vector:
        gaps = (values - self._low) / self._unit
        bent = np.log1p(np.maximum(gaps, 0)) + np.minimum(gaps, 0)
        return (bent - self._mean) / self._deviation

    def back(self, targets: Vector) -> Vector:
        bent = targets * self._deviation + self._mean
        return self._low + self._unit * (np.expm1(np.maximum(bent, 0)) + np.minimum(bent, 0))

    @classmethod
    def standardise(cls, values: Vector) -> Vector:
        """NaN, for a trial that failed, is level with the worst."""
        scale = cls(values)
        return scale.forward(np.fmin(values, scale._high))


def _far_out(values: Vector, times: float) -> float:
    """Beyond this lie only the likes of a diverged loss, which must not set the scale."""
    low, typical = np.quantile(np.unique(values), [0, 0.5])
    return float(low + times * (typical - low))


class Quantity:
    """An objective or a constraint, modelled on these rows of the history."""

    def __init__(self, history: History, name: str, values: Vector, rows: Rows) -> None:
        self._scale = Scale(values[rows])
        self.model = Model(history, Response(name, values, rows, Scale.standardise))

    def expected(self, vectors: Vector) -> Vector:
        return self._scale.back(self.model.predict(vectors)[0])

    def margins(self, vectors: Vector, bounds: Vector) -> Vector:
        """By how many deviations each vector (rows) should stay below each bound (columns)."""
        mean, deviation = self.model.predict(vectors)
        return (self._scale.forward(bounds) - mean[:, None]) / deviation[:, None]


class TradeOff:
    """The models behind one proposal.

    Attributes:
        leaders: The vectors around which to look for candidates.
        model: That of the first objective, which also knows the costs.
    """

    def __init__(self, history: History, rng: Generator) -> None:
        finished = np.flatnonzero(~history.pending)
        losses = np.clip(history.all_losses, -LARGEST, LARGEST)
        self._objectives = [
            Quantity(history, f"objective {index}", column, finished)
            for index, column in enumerate(losses.T)
        ]
        self._constraints = _constraints(history)
        self.model = self._objectives[0].model

        # A stopped trial's losses are only estimates, and its constraints are unknown.
        known = history.complete & history.scored
        rows = np.flatnonzero(known if known.any() else history.scored)
        rows = rows[history.fidelities[rows] == history.fidelities[rows].max()]
        feasible = rows[history.violations[rows] == 0]
        self.leaders = history.vectors[_leading(history, rows, feasible)]
        self._points = None
        if len(feasible):
            reached = np.vstack([losses[feasible], self._hoped_for(history)])
            front = reached[_undominated(reached)]
            self._points = _points_beyond(front, losses[history.scored], rng)

    def log_gains(self, candidates: Vector) -> Vector:
        """Until one trial is feasible, only the chance of that counts."""
        from scipy.special import ndtr

        gains = self._log_feasible(candidates)
        if self._points is not None:
            points, weights = self._points
            pairs = zip(self._objectives, points.T, strict=True)
            chances = np.prod([ndtr(each.margins(candidates, at)) for each, at in pairs], axis=0)
            gains += np.log(chances @ weights + 1e-300)
        return gains

    def _log_feasible(self, vectors: Vector) -> Vector:
        from scipy.special import log_ndtr

        total = np.zeros(len(vectors))
        for constraint, bound in self._constraints:
            total += log_ndtr(constraint.margins(vectors, np.array([bound]))[:, 0])
        return total

    def _hoped_for(self, history: History) -> Vector:
        """The expected losses of pending trials, so that the next aims at another gap."""
        vectors = history.vectors[history.pending][-MAX_PENDING:]
        if not len(vectors):
            return np.empty((0, len(self._objectives)))
        losses = np.column_stack([objective.expected(vectors) for objective in self._objectives])
        return losses[self._log_feasible(vectors) > np.log(0.5)]


def _constraints(history: History) -> list[tuple[Quantity, float]]:
    """Each that some trial has broken, with the value that it must stay below."""
    given = [trial.constraints for trial in history.trials if trial.vector is not None]
    found = []
    for index in range(max(map(len, given))):
        values = np.array([own[index] if index < len(own) else np.nan for own in given])
        rows = np.flatnonzero(history.scored & ~np.isnan(values))
        if (values[rows] > 0).any():
            # An infinite value becomes a clear breach on the scale of the others.
            reach = 2 * np.abs(values[np.abs(values) < LARGEST]).max(initial=0) or 1
            values = np.clip(values, -reach, reach)
            quantity = Quantity(history, f"constraint {index}", values, rows)
            found.append((quantity, _bound(values[rows])))
    return found


def _bound(values: Vector) -> float:
    # Where every feasible trial has 0, a bound of 0 would give each only an even chance.
    bound = values[values > 0].min() / 2 if values.min() == 0 else 0.0
    # The model is not told the whole of a vast breach, but must still see one.
    return min(bound, _far_out(values, FAR_FOR_MODEL / 2))


def _leading(history: History, rows: Rows, feasible: Rows) -> Rows:
    """The front, the best on the first objective, and failing those the nearest to feasible."""
    losses = history.all_losses[feasible]
    best = feasible[np.argsort(losses[:, 0], kind="stable")]
    nearest = rows[np.argsort(history.violations[rows], kind="stable")]
    front = feasible[_undominated(losses)]
    ranked = list(dict.fromkeys([*front, *best[:LEADERS], *nearest[:LEADERS]]))
    return np.array(ranked[: max(len(front), LEADERS)])


def _undominated(losses: Vector) -> list[int]:
    kept, rest = [], np.lexsort(losses.T[::-1])
    while len(rest):
        kept.append(rest[0])
        rest = rest[(losses[rest] < losses[rest[0]]).any(axis=1)]
    return kept


def _points_beyond(front: Vector, losses: Vector, rng: Generator) -> tuple[Vector, Vector]:
    """Points that the front does not dominate, and the share of the volume that each stands for.

    They lie on random rays from a reference point, and most of them just past the front.
    """
    count, best = front.shape[1], front.min(axis=0)
    worst = np.maximum(front.max(axis=0), np.quantile(losses, 0.9, axis=0))
    far = np.array([_far_out(column, FAR_FOR_REFERENCE) for column in losses.T])
    worst = np.where(far > best, np.minimum(worst, far), worst)
    span = np.where(worst > best, 1.1 * (worst - best), np.abs(worst) + 1)
    reference = best + span
    rays = np.abs(rng.normal(size=(POINTS, count)))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    reach = ((reference - front) / span / rays[:, None]).min(axis=2).max(axis=1)
    beyond = np.exp(rng.uniform(np.log(NEAREST), np.log(FARTHEST), POINTS))
    radii = np.maximum(reach, 0) + beyond
    return reference - span * rays * radii[:, None], beyond * radii ** (count - 1)
