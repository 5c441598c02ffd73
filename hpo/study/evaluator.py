"""What the loop needs to know about the thing being tuned."""

from collections.abc import Generator, Hashable
from dataclasses import dataclass, field
from typing import Any

from hpo.workers import Result, Task
from hpo_strategies import History, Role, Trial

# Yields tasks that may run side by side, is sent their results, and returns the ended trials.
Evaluation = Generator[list[Task], list[Result], list[Trial]]


@dataclass(frozen=True)
class Request:
    """The next trial. Without `params`, the strategy picks them.

    `settings` are added to the params. A trial whose role is not comparable with the strategy's
    own gets no vector, so that it cannot mislead the strategy. A warm start may take the place of
    `params`, if it has the values that are `pinned`.
    """

    params: dict[str, Any] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    role: Role = Role.EXPLORE
    pinned: dict[str, Any] = field(default_factory=dict)


class Evaluator:
    """Turns trials into tasks. Only `evaluate` is required."""

    #: Sent once to each worker, and passed to every task.
    context: Any = None
    #: Whether `plan` or `evaluate` depend on earlier results.
    adaptive = False
    #: Whether some trials end far sooner than others. It may change in `observe` alone.
    uneven = False
    #: Whether `group` ever puts two trials together.
    shares_work = False
    #: Whether the first error ends the search.
    raises = False

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        raise NotImplementedError

    def group(self, trial: Trial) -> Hashable:
        """Waiting trials with equal keys are evaluated together."""
        return trial.number

    def plan(self, history: History) -> Request | None:
        """None means that nothing is worth starting until a running trial has ended."""
        return Request()

    def stop_reason(self) -> str | None:
        """Why `plan` has nothing more, if the time budget is not the cause."""
        return None

    def observe(self, trial: Trial) -> None:
        """Called once for each ended trial, at the moment that the strategy may see it."""

    def is_settled(self) -> bool:
        """False while a trial has yet to end that the time budget must not cut off."""
        return True

    def reserve(self) -> float:
        """Seconds of the time budget to leave for after the search."""
        return 0.0
