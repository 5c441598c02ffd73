"""A study's trials as this process knows them, kept in step with the store."""

import heapq
import json
import math
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from hpo.store.liveness import Owner
from hpo.store.log import Entry, MemoryStore, Store, StoreError
from hpo.study.front import Front
from hpo.workers import uninterrupted
from hpo_spaces import Choice, Space
from hpo_spaces.plain import digest
from hpo_strategies import History, State, Trial

MAX_CRASHES = 2
# A trial in a process of its own is hardly ever why the search died, but a container that runs
# out of memory can be killed whole.
MAX_CRASHES_ISOLATED = 10
# To hold Ctrl-C back costs as much as to take in a trial.
APPLIED_AT_ONCE = 200


class Ledger:
    """Results reach the strategy's history only through `reveal`, which fixes their order.

    Attributes:
        running: The owner of each running trial.
        outside: Trials that do not fit the present space.
        crashes: How often the search has died with a trial running, for those where it has.
        isolated: Whether trials that start now run outside this process.
        nearest_infeasible: Of the trials that only a constraint keeps from winning, the nearest.
    """

    def __init__(self, space: Space, history: History, store: Store) -> None:
        self.space, self.history, self.store = space, history, store
        self.trials: dict[int, Trial] = {}
        self.waiting: set[int] = set()
        self.running: dict[int, str] = {}
        self.outside: set[int] = set()
        self.revealed: list[Trial] = []
        self.crashes: dict[int, int] = {}
        self.isolated = False
        self.lock = threading.RLock()
        self.finished = 0
        self.front = Front(history.directions)
        self.nearest_infeasible: Trial | None = None
        self.space_id = digest(json.dumps(space.describe()))
        columns = zip(range(space.width), space.columns, space.dimensions, strict=True)
        self._choices = [column for column in columns if isinstance(column[2], Choice)]
        self._hidden: list[int] = []
        self._running_isolated: set[int] = set()
        self._position = 0
        self._last_owner = Owner()

    def __getstate__(self) -> dict[str, Any]:
        """A copy is a snapshot: it holds no connection, and no password."""
        store = self.store
        if not isinstance(store, MemoryStore):
            store = MemoryStore()
            store.open(self.store.header)
        return vars(self) | {"store": store, "lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock(), _last_owner=Owner())
        # Nobody else can reach the copy, so nobody else can be waited for.
        self.running = dict.fromkeys(self.running, self._owner.name)

    @property
    def _owner(self) -> Owner:
        if not self._last_owner.is_here():
            self._last_owner = Owner()
        return self._last_owner

    @property
    def ours(self) -> set[int]:
        name = self._owner.name
        return {number for number, owner in self.running.items() if owner == name}

    @property
    def best(self) -> Trial | None:
        return self.front.best

    @property
    def has_result(self) -> bool:
        """Whether a trial has run in full. A feasible one may never come, so none waits for it."""
        return self.best is not None or self.nearest_infeasible is not None

    @property
    def begun(self) -> int:
        return self.finished + len(self.running)

    def sync(self) -> None:
        with self.lock:
            # Hearing an entry twice, after Ctrl-C, is harmless.
            latest, end = self.store.read(self._position)
            for entry in latest:
                self._bind(entry)
            for start in range(0, len(latest), APPLIED_AT_ONCE):
                with uninterrupted():
                    for entry in latest[start : start + APPLIED_AT_ONCE]:
                        self._apply(entry)
            self._position = end

    def commit(self, decide: Callable[[], list[Trial]]) -> list[Trial]:
        """Write the changes that `decide` returns. It decides again if another writer won."""
        with self.lock:
            while changed := decide():
                if self._write([self._entry(trial) for trial in changed]):
                    return [self.trials[trial.number] for trial in changed]
        return []

    def start(self, trial: Trial) -> Trial:
        """The trial as it will be once committed as ours to run."""
        self.store.announce(self._owner.name)
        return replace(trial, state=State.RUNNING, started=time.time(), steps=[])

    def finish(self, endings: list[Trial]) -> list[Trial]:
        """If a trial was taken over and so ran twice, its first result stands."""
        now = time.time()

        def decide() -> list[Trial]:
            open_ = [end for end in endings if not self.trials[end.number].state.finished]
            return [replace(end, ended=now) for end in open_]

        return self.commit(decide)

    def release(self, but: Collection[int]) -> None:
        """Put our unfinished trials back, to be run first next time."""

        def decide() -> list[Trial]:
            ours = sorted(self.ours.difference(but))
            return [replace(self.trials[n], state=State.WAITING, started=None) for n in ours]

        try:
            # An interrupted commit may have claimed a trial without our knowing.
            self.sync()
            self.commit(decide)
        except StoreError:
            # With their owner gone, they are recovered once the store is back.
            self._last_owner = Owner()
            raise

    def rest(self) -> None:
        self.store.rest(keep_beating=bool(self.ours))

    def recover(self) -> None:
        """Free the trials of owners that have died."""
        others = set(self.running.values()) - {self._owner.name}
        dead = {name for name in others if not self._owner.sees_alive(name, self.store)}
        while orphans := [number for number, name in self.running.items() if name in dead]:
            self._write([self._orphan(number) for number in orphans])

    def others_are_running(self) -> bool:
        return any(not self._owner.is_neighbour(name) for name in self.running.values())

    def needs_solitude(self, number: int) -> bool:
        """A suspect on a thread runs alone, so that a second death blames no other trial."""
        return not self.isolated and any(n in self.crashes for n in (number, *self.ours))

    def reveal(self, up_to: float = math.inf) -> None:
        while self._hidden and self._hidden[0] <= up_to:
            trial = self.trials[heapq.heappop(self._hidden)]
            self.history.record(trial)
            self.revealed.append(trial)

    def _entry(self, trial: Trial) -> Entry:
        entry = Entry(trial, self.space_id, crashes=self.crashes.get(trial.number, 0))
        if trial.state == State.RUNNING:
            entry.owner, entry.isolated = self._owner.name, self.isolated
        return entry

    def _orphan(self, number: int) -> Entry:
        trial, crashes = self.trials[number], self.crashes.get(number, 0)
        # An owner that gave up inside this very process has not died.
        crashes += not self._owner.is_neighbour(self.running[number])
        if crashes < (MAX_CRASHES_ISOLATED if number in self._running_isolated else MAX_CRASHES):
            trial = replace(trial, state=State.WAITING, started=None)
        else:
            error = f"RuntimeError: The search died {crashes} times while this trial ran."
            trial = replace(trial, state=State.FAILED, error=error, ended=time.time())
        return Entry(trial, self.space_id, crashes=crashes)

    def _write(self, entries: list[Entry]) -> bool:
        if not self.store.append(self._position, entries):
            self.sync()
            return False
        for entry in entries:
            # Only a trial from elsewhere can lack its vector, and it may lie outside the space.
            if entry.trial.vector is None and entry.trial.role.is_comparable:
                self._bind(entry)
        with uninterrupted():
            for entry in entries:
                self._apply(entry)
            self._position += len(entries)
        return True

    def _bind(self, entry: Entry) -> None:
        """Give a stored trial the caller's own objects, and its place in the caller's space."""
        trial = entry.trial
        vector = trial.vector
        if vector is not None and entry.space == self.space_id and trial.state.finished:
            # Numbers come back from a store as they went in.
            for column, name, choice in self._choices:
                if name not in trial.settings and not math.isnan(vector[column]):
                    trial.params[name] = choice.decode(vector[column])
            return
        proposed = {k: v for k, v in trial.params.items() if k not in trial.settings}
        if entry.space != self.space_id or (vector is None and proposed):
            try:
                vector = self.space.encode(proposed) if proposed or vector is not None else None
            except ValueError:
                self.outside.add(trial.number)
                vector = None
        if vector is not None:
            trial.params = self.space.decode(vector) | trial.settings
        if trial.vector is not None or trial.role.is_comparable:
            trial.vector = vector

    def _apply(self, entry: Entry) -> None:
        number = entry.trial.number
        # In place, so that the object that a caller got from `ask` shows the result.
        is_new = number not in self.trials
        trial = self.trials.setdefault(number, entry.trial)
        if not is_new and trial.state.finished:
            return
        vars(trial).update(vars(entry.trial))
        self.waiting.discard(number)
        self.running.pop(number, None)
        self._running_isolated.discard(number)
        if entry.crashes:
            self.crashes[number] = entry.crashes
        # Until it is revealed, nothing of an ending may show, since its timing is chance.
        if is_new or not trial.state.finished:
            unknown: dict[str, Any] = {"values": (), "constraints": (), "steps": [], "cost": 0.0}
            self.history.record(replace(trial, state=State.RUNNING, attributes={}, **unknown))
        if trial.state.finished:
            self._count(trial)
        elif number in self.outside:
            return
        elif entry.owner is None:
            self.waiting.add(number)
        else:
            self.running[number] = entry.owner
            if entry.isolated:
                self._running_isolated.add(number)

    def _count(self, trial: Trial) -> None:
        self.finished += 1
        if trial.number in self.outside:
            return
        heapq.heappush(self._hidden, trial.number)
        self.front.add(trial)
        if trial.state == State.COMPLETE and trial.fidelity == 1 and not trial.can_win:
            rivals = [self.nearest_infeasible or trial, trial]
            self.nearest_infeasible = min(rivals, key=lambda rival: max(rival.constraints))
