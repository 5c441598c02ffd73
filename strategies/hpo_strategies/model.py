"""The surrogate's models of loss and cost, with their inputs and targets."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hpo_spaces import Choice, Space, Vector
from hpo_strategies.history import History
from hpo_strategies.kernel import GaussianProcess, fit_theta, waves
from hpo_strategies.trees import FOREST_SIZE, Forest

T = TypeVar("T")
Rows = NDArray[np.intp]

# The variances of the kernels on shared leaves and on single inputs, relative to the smooth one's.
LEAF_WEIGHT, ADDITIVE_WEIGHT = 0.6, 2.0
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


class Model:
    """A Gaussian process in which configurations are alike if they are near each other, agree on
    single parameters, or share the leaves of an XGBoost forest.

    The forests and the kernel's settings are the slow part. They are learnt from the first
    trials, up to a count that grows in steps, and so can be cached without changing any answer.

    Attributes:
        leaders: The vectors of the best trials.
        best: The least predicted target of a finished trial.
    """

    def __init__(
        self, history: History, response: Response | None = None, max_rows: int = MAX_ROWS
    ) -> None:
        """Without a `response`, it is a model of the first objective."""
        self._history = history
        self._response = response or Response(
            "loss", history.losses, np.flatnonzero(~history.pending), targets
        )
        finished = self._response.rows
        fidelities = history.fidelities[finished]
        self._fidelity = fidelities.max() if np.ptp(fidelities) else None
        self._early = finished[: _checkpoint(len(finished))]
        self._theta, self._forest = self._cached(
            self._response.name, self._fit, self._response.values
        )

        y = self._targets(finished)
        self.leaders = history.vectors[finished[np.argsort(y, kind="stable")[:4]]]
        kept = _most_telling(y, max_rows)
        rows = np.append(finished[kept], np.flatnonzero(history.pending)[-MAX_PENDING:])
        self._process = GaussianProcess(
            *self._for_kernel(self._inputs_of(rows)), y[kept], self._theta
        )
        self.best = self._process.fitted.min()

    def inputs(self, vectors: Vector, fidelities: Vector | None = None) -> Vector:
        """Features, at the highest fidelity so far unless told otherwise."""
        columns = features(self._history.space, vectors)
        if self._fidelity is None:
            return columns
        if fidelities is None:
            fidelities = np.full(len(vectors), self._fidelity)
        return np.column_stack([columns, np.cbrt(fidelities)])

    def predict(self, inputs: Vector) -> tuple[Vector, Vector]:
        """The mean and the deviation of the target."""
        return self._process.predict(*self._for_kernel(inputs))

    def log_cost(self, inputs: Vector) -> Vector | float:
        history = self._history
        # A stopped or failed trial is cheap because it was bad, which is no reason to repeat it.
        known = history.complete & (history.costs > 0)
        values = np.log(np.where(known, history.costs, np.nan))

        def fit() -> Forest | None:
            rows = self._early[known[self._early]][-MAX_FOREST_ROWS:]
            return Forest(self._inputs_of(rows), values[rows]) if len(rows) else None

        forest = self._cached("cost", fit, values)
        return 0.0 if forest is None else forest.predict(inputs)

    def _cached(self, name: str, fit: Callable[[], T], values: Vector) -> T:
        history = self._history
        facts = (history.numbers, history.fidelities, values)
        key = [self._fidelity is None, *(column[self._early].tobytes() for column in facts)]
        slot = (Model, name)
        if slot not in history.cache or history.cache[slot][0] != key:
            history.cache[slot] = key, fit()
        return history.cache[slot][1]

    def _fit(self) -> tuple[Vector, Forest]:
        y = self._targets(self._early)
        kept = _most_telling(y, MAX_FOREST_ROWS)
        inputs, y = self._inputs_of(self._early[kept]), y[kept]
        few = _most_telling(y, MAX_ROWS)
        return fit_theta(_filled(inputs[few]), y[few]), Forest(inputs, y)

    def _targets(self, rows: Rows) -> Vector:
        return self._response.standardise(self._response.values[rows])

    def _inputs_of(self, rows: Rows) -> Vector:
        return self.inputs(self._history.vectors[rows], self._history.fidelities[rows])

    def _for_kernel(self, inputs: Vector) -> tuple[Vector, Any]:
        leaves = (LEAF_WEIGHT / FOREST_SIZE) ** 0.5 * self._forest.leaves(inputs)
        additive = ADDITIVE_WEIGHT**0.5 * waves(inputs)
        return _filled(inputs), np.hstack([leaves, additive], dtype=float)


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


def targets(losses: Vector) -> Vector:
    """With a deviation of 1, and lower is better. A trial that failed is level with the worst.

    Zero is what a model expects far from any trial. It lies between the average and the worst,
    since trials gather where the loss is low.
    """
    scored = np.isfinite(losses)
    values = np.zeros(len(losses))
    if scored.any():
        values[scored] = _scaled(losses[scored])
        values[~scored] = values.max() or 1.0
    return (values - 0.4 * values.mean() - 0.6 * values.max()) / (values.std() or 1.0)


def _scaled(losses: Vector) -> Vector:
    """The best is 0 and the median 0.5. However bad a loss, it stays below 1."""
    # Quartering keeps sums and differences of the largest floats finite.
    gaps = losses / 4 - losses.min() / 4
    if not gaps.any():
        return gaps
    typical = np.median(gaps) or gaps[gaps > 0].min()
    return gaps / (gaps + typical)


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
        return np.concatenate([model.predict(model.inputs(part))[0] for part in parts])
