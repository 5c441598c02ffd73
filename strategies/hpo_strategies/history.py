"""The trials that a strategy may see, as objects and as arrays."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpo_spaces import Space, Vector
from hpo_strategies.memory import Memory
from hpo_strategies.trial import State, Trial

Mask = NDArray[np.bool_]

_CODES = {state: code for code, state in enumerate(State)}
_NUMBER, _STATE, _COST, _FIDELITY, _VIOLATION, _LOSSES = range(6)


class History:
    """The trials that a strategy may see. A study makes one and passes it to `propose`.

    The arrays are read-only, and have a row for each trial that has a vector, in order of trial
    number. `vector in history` says whether a configuration has been tried or is pending.

    Args:
        space: The space that the vectors belong to.
        directions: "minimize" or "maximize", for each objective.
        noisy: Whether a configuration is worth evaluating more than once.

    Attributes:
        trials: Copies of all trials, those without a vector included.
        vectors, numbers, costs, fidelities: Arrays of those fields of the trials.
        losses, all_losses: The first objective, and a column for each. Lower is always better.
            NaN for a pending or failed trial, and an estimate for a stopped one.
        violations: The sum of each trial's constraints above zero.
        pending, complete, stopped, failed, scored: Masks. A scored trial has finite losses.
        leader, best: The best trial that can win and its vector, or None.
        seed: The study's seed, for randomness that all trials must share.
        spent: The share of the time budget used. None without one, and then costs must play no
            part in a proposal.
        noise: The standard error of the best loss, as the folds show it. Zero if it is unknown.
        memories: Models of earlier searches, which `Surrogate` reads.
        cache: Room for a strategy's working results, which must never change its answers. It is
            emptied if a trial's vector changes, and left out of copies.

    Example:
        >>> import hpo
        >>> study = hpo.maximize(lambda p: p["x"], {"x": [1, 2]}, strategy="grid")
        >>> history = hpo.History(study.space, study.directions)
        >>> for trial in study.trials:
        ...     history.record(trial)
        >>> history.losses.tolist(), study.space.decode(history.best)
        ([-1.0, -2.0], {'x': 2})
    """

    memories: Sequence[Memory] = ()

    def __init__(
        self, space: Space, directions: Sequence[str] = ("minimize",), noisy: bool = False
    ) -> None:
        if not directions or not set(directions) <= {"minimize", "maximize"}:
            raise ValueError(f"Each direction is 'minimize' or 'maximize', but got {directions!r}.")
        self.space = space
        self.directions = tuple(directions)
        self.noisy = noisy
        self.seed = 0
        self.spent: float | None = None
        self.cache: dict[Any, Any] = {}
        self._signs = [1.0 if word == "minimize" else -1.0 for word in directions]
        self._trials: dict[int, Trial] = {}
        self._counts: Counter[bytes] = Counter()
        self._rows: dict[int, int] = {}
        self._table = np.empty((64, _LOSSES + len(directions) + space.width))
        self._sorted: Vector | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    def __len__(self) -> int:
        return len(self._trials)

    def __contains__(self, vector: Vector) -> bool:
        return self.count(vector) > 0

    def count(self, vector: Vector) -> int:
        """How many trials, in any state, have this configuration."""
        return self._counts.get(self.space.key(vector), 0)

    def first_unseen(self, vectors: Iterable[Vector]) -> Vector | None:
        """The first of these vectors that no trial has, or None."""
        return next((vector for vector in vectors if vector not in self), None)

    def record(self, trial: Trial) -> None:
        """Add a copy of the trial, or replace the one that has its number."""
        trial = _snapshot(trial)
        old = self._trials.get(trial.number)
        key = None if trial.vector is None else self.space.key(trial.vector)
        if old is not None and old.vector is not None:
            old_key = self.space.key(old.vector)
            self._counts[old_key] -= 1
            if old_key != key:
                self.cache.clear()
                self._table[self._rows[trial.number], _NUMBER] = np.nan
        self._trials[trial.number] = trial
        self._sorted = None
        if key is not None:
            self._counts[key] += 1
            self._write(trial)

    def _write(self, trial: Trial) -> None:
        index = self._rows.setdefault(trial.number, len(self._rows))
        if index == len(self._table):
            self._table = np.vstack([self._table, np.empty_like(self._table)])
        losses = [np.nan] * len(self._signs)
        if trial.state in (State.COMPLETE, State.STOPPED) and len(trial.values) == len(losses):
            losses = [sign * value for sign, value in zip(self._signs, trial.values, strict=True)]
        violation = sum(0.0 if excess <= 0 else excess for excess in trial.constraints)
        facts = [trial.number, _CODES[trial.state], trial.cost, trial.fidelity, violation, *losses]
        self._table[index, : len(facts)] = facts
        self._table[index, len(facts) :] = trial.vector

    def _ordered(self) -> Vector:
        if self._sorted is None:
            numbers = self._table[: len(self._rows), _NUMBER]
            # The NaN of a row that lost its vector sorts last.
            self._sorted = self._table[np.argsort(numbers)[: np.isfinite(numbers).sum()]]
            self._sorted.flags.writeable = False
        return self._sorted

    def _in_state(self, state: State) -> Mask:
        return self._ordered()[:, _STATE] == _CODES[state]

    @property
    def trials(self) -> list[Trial]:
        """Every trial in order of number, those without a vector included."""
        return [self._trials[number] for number in sorted(self._trials)]

    @property
    def numbers(self) -> NDArray[np.int64]:
        return self._ordered()[:, _NUMBER].astype(np.int64)

    @property
    def vectors(self) -> Vector:
        return self._ordered()[:, _LOSSES + len(self._signs) :]

    @property
    def all_losses(self) -> Vector:
        """A column for each objective. Lower is better; NaN for pending and failed trials."""
        return self._ordered()[:, _LOSSES : _LOSSES + len(self._signs)]

    @property
    def losses(self) -> Vector:
        """The first column of `all_losses`."""
        return self._ordered()[:, _LOSSES]

    @property
    def costs(self) -> Vector:
        return self._ordered()[:, _COST]

    @property
    def fidelities(self) -> Vector:
        return self._ordered()[:, _FIDELITY]

    @property
    def violations(self) -> Vector:
        """The sum of the constraints above zero."""
        return self._ordered()[:, _VIOLATION]

    @property
    def pending(self) -> Mask:
        return self._in_state(State.WAITING) | self._in_state(State.RUNNING)

    @property
    def complete(self) -> Mask:
        return self._in_state(State.COMPLETE)

    @property
    def stopped(self) -> Mask:
        return self._in_state(State.STOPPED)

    @property
    def failed(self) -> Mask:
        return self._in_state(State.FAILED)

    @property
    def scored(self) -> Mask:
        """Trials with finite losses, be they results or estimates."""
        return np.isfinite(self.all_losses).sum(axis=1) == len(self.directions)

    @property
    def best(self) -> Vector | None:
        return None if (leader := self.leader) is None else leader.vector

    @property
    def noise(self) -> float:
        running = np.array(leader.details.get("running", ()) if (leader := self.leader) else ())
        folds = np.diff(running * np.arange(1, len(running) + 1), prepend=0)
        return float(folds.std(ddof=1) / len(folds) ** 0.5) if len(folds) > 1 else 0.0

    @property
    def leader(self) -> Trial | None:
        """Of the trials that can win, the first with the least loss on the first objective."""
        able = self.complete & self.scored & (self.fidelities == 1) & (self.violations == 0)
        return self._trials[self.numbers[able][self.losses[able].argmin()]] if able.any() else None


def _snapshot(trial: Trial) -> Trial:
    kept = Trial(**vars(trial))
    kept.params, kept.settings = dict(trial.params), dict(trial.settings)
    kept.steps, kept.details = list(trial.steps), dict(trial.details)
    kept.vector = None if trial.vector is None else np.array(trial.vector, dtype=float)
    return kept
