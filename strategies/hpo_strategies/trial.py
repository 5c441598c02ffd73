"""One configuration and what became of it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    COMPLETE = "complete"
    STOPPED = "stopped"
    FAILED = "failed"

    @property
    def finished(self) -> bool:
        return self not in (State.WAITING, State.RUNNING)


class Role(StrEnum):
    """What a trial is for."""

    #: A configuration that the strategy proposed, or that the user enqueued.
    EXPLORE = "explore"
    #: A configuration that a built-in space is known to do well with.
    START = "start"
    #: The estimator with its own settings.
    GIVEN = "given"
    #: A leading configuration again, with more trees.
    CONFIRM = "confirm"
    #: Only fits on samples, which showed that a whole one would take too long.
    PROBE = "probe"

    @property
    def is_comparable(self) -> bool:
        """Whether the strategy can set such a trial's value beside those of its own."""
        return self in (Role.EXPLORE, Role.START)


@dataclass(eq=False)
class Trial:
    """One evaluation of one configuration.

    Attributes:
        number: Its place in the study, from 0.
        state: "waiting", "running", "complete", "stopped" or "failed".
        error: If it failed, the cause and the traceback.
        params: The configuration, `settings` included.
        values: One value an objective. For a stopped trial they are estimates, if it has any.
        vector: The place in the space, or None for a trial that the strategy cannot compare
            with its own, such as the estimator as given.
        settings: The part of `params` that was chosen outside the space, such as a round count.
        constraints: The trial is feasible if all are at most zero.
        fidelity: The share of the training rows used. Only a trial at 1 can be best.
        steps: (step, value) pairs reported on the way.
        cost: Seconds of work, summed over the trial's tasks.
        started, ended: Seconds since the epoch.
        details: Plain data from the evaluation, such as fold scores and times.
        attributes: What the objective noted, such as the path of a checkpoint.
        role: What the trial is for: "explore", "start", "given", "confirm" or "probe".
    """

    number: int
    params: dict[str, Any]
    state: State = State.RUNNING
    values: tuple[float, ...] = ()
    error: str | None = None
    vector: np.ndarray | None = field(default=None, repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    constraints: tuple[float, ...] = field(default=(), repr=False)
    fidelity: float = field(default=1.0, repr=False)
    steps: list[tuple[float, float]] = field(default_factory=list, repr=False)
    cost: float = field(default=0.0, repr=False)
    started: float | None = field(default=None, repr=False)
    ended: float | None = field(default=None, repr=False)
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    role: Role = field(default=Role.EXPLORE, repr=False)
    attributes: dict[str, Any] = field(default_factory=dict, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles have no attributes, and a default on the class would be shared."""
        vars(self).update({"attributes": {}} | state)

    @property
    def configuration(self) -> dict[str, Any]:
        """The part of `params` that lies in the space. Empty for the estimator as given."""
        return {name: value for name, value in self.params.items() if name not in self.settings}

    @property
    def value(self) -> float | None:
        """The first objective's value, or None if the trial has none."""
        return self.values[0] if self.values else None

    @property
    def feasible(self) -> bool:
        return all(constraint <= 0 for constraint in self.constraints)

    @property
    def can_win(self) -> bool:
        return self.state == State.COMPLETE and self.fidelity == 1 and self.feasible
