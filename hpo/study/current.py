"""Which trial the objective is working on."""

from contextvars import ContextVar

from hpo_strategies import Trial

_here: ContextVar["Running"] = ContextVar("running")
_in_process: set["Running"] = set()


class Running:
    """Within this context, `current_trial` gives the trial."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.was_asked_for = trial, False

    def __enter__(self) -> None:
        self._token = _here.set(self)
        _in_process.add(self)

    def __exit__(self, *error: object) -> None:
        _in_process.discard(self)
        _here.reset(self._token)


def current_trial() -> Trial:
    """The trial that the objective is evaluating, in this process, in a worker or on Dask.

    Returns:
        A trial with its `number`, `params` and `steps` so far. What you put in its `attributes`
        is kept with the trial, even if that goes on to raise or is stopped. Paths and dates
        become text and arrays become lists. Of other objects only a description is kept.

    Raises:
        RuntimeError: The call does not come from the objective of a search.

    Example:
        >>> import hpo
        >>> def objective(params):
        ...     trial = hpo.current_trial()
        ...     trial.attributes["checkpoint"] = f"{trial.number}.pt"
        ...     return params["x"]
        >>> hpo.minimize(objective, {"x": [2, 1]}, strategy="grid").best.attributes
        {'checkpoint': '1.pt'}
    """
    # A thread that the objective starts has a context of its own.
    found = [_here.get()] if _here.get(None) else list(_in_process)
    if len(found) > 1:
        raise RuntimeError(
            "Several trials are running in this process, and this thread belongs to none of "
            "them. Call hpo.current_trial() in the objective itself, and pass the trial on."
        )
    if not found:
        raise RuntimeError(
            "No trial is running here. hpo.current_trial() works inside the objective of "
            "minimize, maximize or Study.optimize. In your own loop, use what ask() returned."
        )
    found[0].was_asked_for = True
    return found[0].trial
