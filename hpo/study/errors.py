"""How a search ends when it has nothing to give, or is interrupted."""

import warnings
from typing import TYPE_CHECKING

from hpo.study.ledger import Ledger
from hpo_strategies import State

if TYPE_CHECKING:
    from hpo.study.study import Study


class SpaceExhausted(RuntimeError):
    """Every configuration of the space has been tried."""


class AllTrialsFailed(ValueError, TypeError):
    """No trial gave a value. `study` holds each one's error.

    Callers of an estimator expect either base class for bad input.
    """

    study: "Study"


def raise_if_all_failed(study: "Study", ledger: Ledger, cause: BaseException | None) -> None:
    trials = () if ledger.has_result else ledger.trials.values()
    if failed := [trial for trial in trials if trial.state == State.FAILED]:
        error = AllTrialsFailed(
            f"All {len(failed)} trials failed. The first, with {failed[0].params}, gave "
            f"{failed[0].error}"
        )
        error.study = study
        raise error from cause


def why_no_best(ledger: Ledger) -> str:
    if (nearest := ledger.nearest_infeasible) is None:
        return "No trial has completed yet. Look at study.trials for their errors."
    return (
        f"No trial meets the constraints, so none is best. The nearest is trial {nearest.number}, "
        f"with {list(nearest.constraints)} where each must be at most 0. Run more trials, or "
        "loosen the constraints."
    )


def warn_if_none_is_feasible(ledger: Ledger) -> None:
    if ledger.has_result and ledger.best is None:
        warnings.warn(why_no_best(ledger), stacklevel=3)


def attach(study: "Study", interrupt: KeyboardInterrupt) -> None:
    """Keep the results within reach of a caller who never got them back."""
    interrupt.study = study  # type: ignore[attr-defined]
    interrupt.add_note(f"{study!r} is kept as this error's .study (sys.last_value.study).")
