"""A study's trials as this process knows them, kept in step with the store."""

import hashlib
import heapq
import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hpo.study.owners import Owner
from hpo.study.store import Entry, MemoryStore, Store
from hpo_spaces import Space
from hpo_strategies import History, State, Trial

MAX_CRASHES = 2


class Ledger:
    """Results reach the strategy's history only through `reveal`, which fixes their order."""

    def __init__(self, space: Space, history: History, store: Store, sign: float) -> None:
        self.space, self.history, self.store, self.sign = space, history, store, sign
        self.trials: dict[int, Trial] = {}
        self.waiting: set[int] = set()
        self.running: dict[int, str] = {}
        self.outside: set[int] = set()
        self.revealed: list[Trial] = []
        self.finished = 0
        self.best: Trial | None = None
        self._space_id = hashlib.sha256(json.dumps(space.describe()).encode()).hexdigest()[:12]
        self._hidden: list[int] = []
        self._crashes: dict[int, int] = {}
        self._position = 0
        self._owner = Owner()
        self._announced = False

    def __getstate__(self) -> dict[str, Any]:
        """A copy is a snapshot: it holds no connection, and no password."""
        store = self.store if isinstance(self.store, MemoryStore) else MemoryStore()
        return vars(self) | {"store": store}

    @property
    def begun(self) -> int:
        return self.finished + len(self.running)

    def sync(self) -> None:
        entries = self.store.read(self._position)
        # Only the last word on each trial counts.
        for entry in {entry.trial.number: entry for entry in entries}.values():
            self._bind(entry)
            self._apply(entry)
        self._position += len(entries)

    def commit(self, decide: Callable[[], list[Trial]]) -> list[Trial]:
        """Write the changes that `decide` returns. It decides again if another writer won."""
        while changed := decide():
            entries = [self._entry(trial) for trial in changed]
            if self._write(entries):
                return [self.trials[trial.number] for trial in changed]
        return []

    def start(self, trial: Trial) -> Trial:
        """The trial as it will be once committed as ours to run."""
        if not self._announced:
            self.store.announce(self._owner.name)
            self._announced = True
        return replace(trial, state=State.RUNNING, started=time.time())

    def finish(self, endings: list[Trial]) -> list[Trial]:
        """If a trial was taken over and so ran twice, its first result stands."""
        now = time.time()

        def decide() -> list[Trial]:
            open_ = [end for end in endings if not self.trials[end.number].state.finished]
            return [replace(end, ended=now) for end in open_]

        return self.commit(decide)

    def release(self, numbers: list[int]) -> None:
        """Put unfinished trials of ours back, to be run first next time."""

        def decide() -> list[Trial]:
            ours = [n for n in numbers if self.running.get(n) == self._owner.name]
            return [replace(self.trials[n], state=State.WAITING, started=None) for n in ours]

        self.commit(decide)

    def recover(self) -> None:
        """Free the trials of owners that have died."""
        others = set(self.running.values()) - {self._owner.name}
        dead = {name for name in others if not self._owner.sees_alive(name, self.store)}
        while orphans := [number for number, name in self.running.items() if name in dead]:
            self._write([self._orphan(number) for number in orphans])

    def others_are_running(self) -> bool:
        return any(not self._owner.is_neighbour(name) for name in self.running.values())

    def reveal(self, up_to: float = math.inf) -> None:
        while self._hidden and self._hidden[0] <= up_to:
            trial = self.trials[heapq.heappop(self._hidden)]
            self.history.record(trial)
            self.revealed.append(trial)

    def _entry(self, trial: Trial) -> Entry:
        owner = self._owner.name if trial.state == State.RUNNING else None
        return Entry(trial, self._space_id, owner, self._crashes.get(trial.number, 0))

    def _orphan(self, number: int) -> Entry:
        trial, crashes = self.trials[number], self._crashes.get(number, 0) + 1
        if crashes < MAX_CRASHES:
            trial = replace(trial, state=State.WAITING, started=None)
        else:
            error = f"The search died {crashes} times while this trial ran."
            trial = replace(trial, state=State.FAILED, error=error, ended=time.time())
        return Entry(trial, self._space_id, crashes=crashes)

    def _write(self, entries: list[Entry]) -> bool:
        if not self.store.append(self._position, entries):
            self.sync()
            return False
        for entry in entries:
            self._apply(entry)
        self._position += len(entries)
        return True

    def _bind(self, entry: Entry) -> None:
        """Give a stored trial the caller's own objects, and its place in the caller's space."""
        trial = entry.trial
        proposed = {k: v for k, v in trial.params.items() if k not in trial.settings}
        vector = trial.vector
        if entry.space != self._space_id or (vector is None and proposed):
            try:
                vector = self.space.encode(proposed) if proposed or vector is not None else None
            except ValueError:
                self.outside.add(trial.number)
                vector = None
        if vector is not None:
            trial.params = self.space.decode(vector) | trial.settings
        if trial.vector is not None:
            trial.vector = vector

    def _apply(self, entry: Entry) -> None:
        number = entry.trial.number
        # In place, so that the object that a caller got from `ask` shows the result.
        trial = self.trials.setdefault(number, entry.trial)
        already_finished = trial is not entry.trial and trial.state.finished
        if already_finished:
            return
        vars(trial).update(vars(entry.trial))
        self.waiting.discard(number)
        self.running.pop(number, None)
        if entry.crashes:
            self._crashes[number] = entry.crashes
        self.history.record(replace(trial, state=State.RUNNING, values=()))
        if entry.owner is not None:
            self.running[number] = entry.owner
        elif trial.state.finished:
            self._count(trial)
        elif number not in self.outside:
            self.waiting.add(number)

    def _count(self, trial: Trial) -> None:
        self.finished += 1
        if trial.number in self.outside:
            return
        heapq.heappush(self._hidden, trial.number)
        if trial.can_win:
            rivals = [trial] if self.best is None else [trial, self.best]
            self.best = min(rivals, key=lambda rival: (self.sign * rival.values[0], rival.number))
