"""Create trials and claim them."""

import math
from dataclasses import replace

import numpy as np

from hpo.study.evaluator import Request
from hpo.study.ledger import Ledger
from hpo_spaces import Vector
from hpo_strategies import State, Strategy, Trial


class Proposer:
    def __init__(
        self, ledger: Ledger, strategy: Strategy, seed: int, warm_starts: list[Vector]
    ) -> None:
        self.ledger, self.strategy, self.seed = ledger, strategy, seed
        self._warm_starts = warm_starts

    def create(self, request: Request, start: bool, limit: float = math.inf) -> Trial | None:
        """Commit a new trial. None if the space is used up or `limit` trials have begun."""
        ledger, drafted = self.ledger, None

        def decide() -> list[Trial]:
            nonlocal drafted
            if ledger.begun >= limit:
                return []
            # After losing a position to another writer, a proposal is still good unless it has
            # been taken. Drafting anew each time could starve a slow writer.
            if drafted is None:
                drafted = self._draft(self._warmed(request))
            elif drafted.vector is not None and drafted.vector in ledger.history:
                drafted = self._draft(self._warmed(replace(request, params=None)))
            if drafted is None:
                return []
            trial = replace(drafted, number=len(ledger.trials))
            return [ledger.start(trial) if start else trial]

        return next(iter(ledger.commit(decide)), None)

    def enqueue(self, vector: Vector) -> None:
        """Commit a waiting trial, unless the study has this configuration."""
        ledger = self.ledger

        def decide() -> list[Trial]:
            trial = Trial(len(ledger.trials), ledger.space.decode(vector), State.WAITING)
            return [] if vector in ledger.history else [replace(trial, vector=vector)]

        ledger.commit(decide)

    def claim(self, numbers: list[int], limit: float = math.inf) -> list[Trial]:
        """Start those of the trials that are still waiting."""
        ledger = self.ledger

        def decide() -> list[Trial]:
            free = [number for number in numbers if number in ledger.waiting]
            room = int(max(min(limit - ledger.begun, len(free)), 0))
            return [ledger.start(ledger.trials[number]) for number in free[:room]]

        return ledger.commit(decide)

    def _warmed(self, request: Request) -> Request:
        """A warm start takes the place of any ordinary trial, and so gets the same settings."""
        space = self.ledger.space
        starts = self._warm_starts if request.role.is_comparable else []
        starts = [each for each in starts if request.pinned.items() <= space.decode(each).items()]
        vector = self.ledger.history.first_unseen(starts)
        return request if vector is None else replace(request, params=space.decode(vector))

    def _draft(self, request: Request) -> Trial | None:
        space, number = self.ledger.space, len(self.ledger.trials)
        params, vector = request.params, None
        if params is None:
            rng = np.random.default_rng([self.seed, number])
            vector = self.strategy.propose(space, self.ledger.history, rng)
            if vector is None:
                return None
        elif request.role.is_comparable:
            vector = space.encode(params)
        chosen = dict(params or {}) if vector is None else space.decode(vector)
        return Trial(
            number,
            chosen | request.settings,
            State.WAITING,
            vector=vector,
            settings=dict(request.settings),
            role=request.role,
        )
