"""How a search ends when it has nothing to give, or is interrupted."""

from typing import Any


class SpaceExhausted(RuntimeError):
    """`Study.ask` has no configuration left to give: every one of the space has been tried.

    Widen the space to go on, or pass `noisy=True` to let configurations be tried again.

    Example:
        >>> import hpo
        >>> study = hpo.Study({"depth": [3]})
        >>> first = study.ask()
        >>> try:
        ...     study.ask()
        ... except hpo.SpaceExhausted:
        ...     print("done")
        done
    """


class AllTrialsFailed(ValueError, TypeError):
    """No trial gave a value. The message has the cause of the first failure.

    It has both base classes because callers of an estimator expect either for bad input.

    Attributes:
        study: The `Study`, in which each trial has its `error`.

    Example:
        >>> import hpo
        >>> try:
        ...     hpo.minimize(lambda params: 1 / 0, {"depth": [3, 4]}, verbose=0)
        ... except hpo.AllTrialsFailed as error:
        ...     print(error.study.trials[0].error.splitlines()[0])
        ZeroDivisionError: division by zero
    """

    study: Any


def attach(study: Any, interrupt: KeyboardInterrupt) -> None:
    """Keep the results within reach of a caller who never got them back."""
    interrupt.study = study  # type: ignore[attr-defined]
    interrupt.add_note(f"{study!r} is kept as this error's .study (sys.last_value.study).")
