"""The surrogate's models of loss and cost, with their inputs and targets."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hpo_spaces import Choice, Space, Vector
from hpo_strategies.history import History
from hpo_strategies.kernel import GaussianProcess, fit_theta, waves
from hpo_strategies.memory import Memory
from hpo_strategies.prior import COLD, Prior, Recalled, Trust, expected_cost, trusts_at
from hpo_strategies.trees import Forest

T = TypeVar("T")
Rows = NDArray[np.intp]

# The variance of the kernel on single inputs, relative to the smooth one's.
ADDITIVE_WEIGHT = 2.0
# The share of the best loss's standard error that adds to the typical gap.
NOISE_IN_SCALE = 0.5
# The most finished trials that the Gaussian process holds.
MAX_ROWS = 128
MAX_PENDING = 64
MAX_FOREST_ROWS = 1000
MAX_INDICATORS = 32


@dataclass(frozen=True)
class Response:
    """What to model: `values` has an entry for each row of the history, of which `rows` count."""

    name: str
    values: Vector
    rows: Rows
    standardise: Callable[[Vector], Vector]


class Account:
    """The Gaussian process under one degree of trust in the memories.

    Attributes:
        score: The log of its odds, given the results.
        best: The least predicted target of a finished trial.
    """

    def __init__(
        self, inputs: Vector, recalled: Recalled | None, y: Vector, theta: Vector, trust: Trust
    ) -> None:
        signal, noise = np.exp(theta[-2:])
        self.trust, self._signal = trust, signal * trust.own
        theta = np.append(theta[:-2], np.log([self._signal, noise + trust.noise]))
        mean, shared = self._parts(inputs, recalled)
        self._process = GaussianProcess(_filled(inputs), shared, y - mean[: len(y)], theta)
        self.score = self._process.evidence + trust.odds
        self.best = (self._process.fitted + mean[: len(y)]).min()

    def predict(self, inputs: Vector, recalled: Recalled | None) -> tuple[Vector, Vector]:
        expected, shared = self._parts(inputs, recalled)
        mean, deviation = self._process.predict(_filled(inputs), shared)
        return expected + mean, deviation

    def _parts(self, inputs: Vector, recalled: Recalled | None) -> tuple[Vector, Vector]:
        """The mean of the process, and the features that add to its kernel."""
        additive = (self._signal * ADDITIVE_WEIGHT) ** 0.5 * waves(inputs).astype(float)
        if recalled is None or not (weight := self.trust.weight):
            return np.zeros(len(inputs)), additive
        return weight * recalled[0], np.hstack([additive, weight * recalled[1]])


class Model:
    """A Gaussian process in which configurations are alike if they are near each other, agree on
    single parameters, or did alike on the tasks that XGBoost remembers.

    The kernel's settings and the forest of costs are the slow part. They are learnt from the first
    trials, up to a count that grows in steps, and so can be cached without changing any answer.

    Attributes:
        leaders: The vectors of the best trials.
        best: The least predicted target of a finished trial.
        noise: That of the best loss, on the scale of the targets.
        remembers: Whether it follows the memories, which it does while they explain the results.
    """

    def __init__(
        self,
        history: History,
        response: Response | None = None,
        max_rows: int = MAX_ROWS,
        memories: Sequence[Memory] = (),
    ) -> None:
        """Without a `response`, it is a model of the first objective. Only that has `memories`."""
        self._history, self._memories, noise = history, memories, history.noise
        self._response = response or Response(
            "loss", history.losses, np.flatnonzero(~history.pending), partial(targets, noise=noise)
        )
        finished = self._response.rows
        fidelities = history.fidelities[finished]
        self._fidelity = fidelities.max() if np.ptp(fidelities) else None
        self._early = finished[: _checkpoint(len(finished))]
        theta = self._cached(self._response.name, self._fit, self._targets(self._early))

        y, losses = self._targets(finished), history.losses[finished]
        self.leaders = history.vectors[finished[np.argsort(y, kind="stable")[:4]]]
        kept = _most_telling(y, max_rows)
        rows = np.append(finished[kept], np.flatnonzero(history.pending)[-MAX_PENDING:])
        unit = _scaled(losses, noise).std() or 1.0
        self.noise = noise / _typical(losses, noise) / unit
        trusts, self._prior = trusts_at(len(history.vectors)) if memories else [COLD], None
        if any(trust.weight for trust in trusts):
            self._prior = Prior(memories, history.vectors[rows], y[kept], unit)
        known = self._inputs_of(rows), self._prior.at_trials if self._prior else None, y[kept]
        accounts = [Account(*known, theta, trust) for trust in trusts]
        self._account = max(accounts, key=lambda account: account.score)
        self.best, self.remembers = self._account.best, self._account.trust.weight > 0

    def predict(self, vectors: Vector) -> tuple[Vector, Vector]:
        """The mean and the deviation of the target, at the highest fidelity so far."""
        recalled = self._prior.at(vectors) if self._prior and self.remembers else None
        return self._account.predict(self._inputs(vectors), recalled)

    def log_cost(self, vectors: Vector) -> Vector:
        """What the memories expect, and a forest for what they got wrong."""
        history = self._history
        # A stopped or failed trial is cheap because it was bad, which is no reason to repeat it.
        known = history.complete & (history.costs > 0)
        values = np.log(np.where(known, history.costs, np.nan))

        def fit() -> Forest | None:
            if not len(rows := self._early[known[self._early]][-MAX_FOREST_ROWS:]):
                return None
            expected = expected_cost(self._memories, history.vectors[rows])
            return Forest(self._inputs_of(rows), values[rows] - expected)

        forest = self._cached("cost", fit, values[self._early])
        learnt = 0.0 if forest is None else forest.predict(self._inputs(vectors))
        return expected_cost(self._memories, vectors) + learnt

    def _cached(self, name: str, fit: Callable[[], T], values: Vector) -> T:
        history = self._history
        facts = (history.numbers[self._early], history.fidelities[self._early], values)
        key = [self._fidelity is None, len(self._memories), *(each.tobytes() for each in facts)]
        slot = (Model, name)
        if slot not in history.cache or history.cache[slot][0] != key:
            history.cache[slot] = key, fit()
        return history.cache[slot][1]

    def _fit(self) -> Vector:
        y = self._targets(self._early)
        few = _most_telling(y, MAX_ROWS)
        return fit_theta(_filled(self._inputs_of(self._early[few])), y[few])

    def _targets(self, rows: Rows) -> Vector:
        return self._response.standardise(self._response.values[rows])

    def _inputs_of(self, rows: Rows) -> Vector:
        return self._inputs(self._history.vectors[rows], self._history.fidelities[rows])

    def _inputs(self, vectors: Vector, fidelities: Vector | None = None) -> Vector:
        columns = features(self._history.space, vectors)
        if self._fidelity is None:
            return columns
        if fidelities is None:
            fidelities = np.full(len(vectors), self._fidelity)
        return np.column_stack([columns, np.cbrt(fidelities)])


def features(space: Space, vectors: Vector) -> Vector:
    """Columns in [0, 1], NaN where inactive. An unordered choice has one for each option."""
    if not any(isinstance(values, Choice) for values in space.dimensions):
        return vectors
    columns = zip(space.dimensions, vectors.T[:, :, None], strict=True)
    return np.hstack(
        [_choice(v, column) if isinstance(v, Choice) else column for v, column in columns]
    )


def _choice(values: Choice, column: Vector) -> Vector:
    count = len(values.options)
    if count <= 2:
        return column
    indices = np.fmax(column, 0).astype(int)
    if values.ranks is not None:
        block = values.ranks[indices] / (count - 1)
    elif count <= MAX_INDICATORS:
        # Two options are then a distance of 1 apart, like the ends of a range.
        block = (indices == np.arange(count)) * np.sqrt(0.5)
    else:
        # The binary digits of the index keep the matrix narrow.
        block = (indices >> np.arange(count.bit_length()) & 1) * np.sqrt(0.5)
    return np.where(np.isnan(column), np.nan, block)


def targets(losses: Vector, noise: float = 0.0) -> Vector:
    """With a deviation of 1, and lower is better.

    Zero is what a model expects far from any trial. It lies between the average and the worst,
    since trials gather where the loss is low.
    """
    values = _scaled(losses, noise)
    return (values - 0.4 * values.mean() - 0.6 * values.max()) / (values.std() or 1.0)


def _scaled(losses: Vector, noise: float) -> Vector:
    """The best is 0 and the typical 0.5. However bad a loss, it stays below 1.

    A trial that failed is level with the worst.
    """
    scored, values = np.isfinite(losses), np.zeros(len(losses))
    if scored.any():
        gaps = _gaps(losses)
        values[scored] = gaps / (gaps + _typical(losses, noise) / 4)
        values[~scored] = values.max() or 1.0
    return values


def _gaps(losses: Vector) -> Vector:
    # Quartering keeps sums and differences of the largest floats finite.
    known = losses[np.isfinite(losses)] / 4
    return known - known.min(initial=np.inf)


def _typical(losses: Vector, noise: float) -> float:
    """The median gap to the best loss. Once trials gather, that alone would magnify the noise."""
    gaps = _gaps(losses)
    median = (np.median(gaps) or gaps[gaps > 0].min()) if gaps.any() else 1.0
    return 4 * min(float(median), 1e307) + NOISE_IN_SCALE * noise


def _filled(inputs: Vector) -> Vector:
    return np.where(np.isnan(inputs), 0.5, inputs)


def _checkpoint(count: int) -> int:
    """The largest size up to `count` in a series that grows by a sixth at a time."""
    size = 1
    while (following := size + max(1, round(size / 6))) <= count:
        size = following
    return size


def _most_telling(y: Vector, limit: int) -> Rows:
    """All rows, or `limit` of them: the best, the latest, and an even spread of the others."""
    if len(y) <= limit:
        return np.arange(len(y))
    kept = np.zeros(len(y), bool)
    kept[np.argsort(y, kind="stable")[: limit // 3]] = True
    # Without the latest, a proposal that turned out badly would be made again and again.
    kept[-(limit // 3) :] = True
    others = np.flatnonzero(~kept)
    kept[others[np.linspace(0, len(others) - 1, limit - kept.sum()).astype(int)]] = True
    return np.flatnonzero(kept)


@cache
def _thread_pools() -> Any:
    # SciPy brings a BLAS of its own, which must be loaded to be found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[Any]:
    """More threads are slower on matrices this small, and would change the rounding."""
    return _thread_pools().limit(limits=1)


def predict_losses(space: Space, history: History, vectors: Vector) -> Vector:
    """The surrogate's view of the first objective without its noise, on a scale of its own.

    Lower is better. Failing regions look bad. All zeros if nothing is scored.
    """
    if not (history.scored.any() and space.width and len(vectors)):
        return np.zeros(len(vectors))
    vectors = np.asarray(vectors, dtype=float)
    with one_thread():
        model = Model(history, max_rows=512)
        parts = np.array_split(vectors, len(vectors) // 2000 + 1)
        return np.concatenate([model.predict(part)[0] for part in parts])
