"""Carry on from an Optuna study."""

from typing import Any

from hpo.study.optuna_studies import is_optuna_study, read_space, read_trials
from hpo.study.study import Study
from hpo_strategies.from_optuna import directions_of


def from_optuna(study: Any, space: Any = None, **options: Any) -> Study:
    """A study with the trials of an Optuna study, to plot, report on or go on with.

    Trials keep their numbers. Pruned ones become stopped, `user_attrs` become attributes, and
    those that are unfinished run next if they have all their parameters.

    Args:
        study: The `optuna.Study`, which is only read.
        space: What to search from now on. Trials that do not fit it are kept, but cannot be best.
            By default the ranges and conditions are worked out from the trials, so a branch of
            the objective that none of them took is unknown.
        **options: For `hpo.Study`, such as `store`, `strategy` or `name`, which is by default the
            Optuna study's. A trial that the store has from an earlier call is not added again.

    Returns:
        The new study.

    Example:
        >>> import hpo, optuna
        >>> theirs = optuna.create_study()
        >>> theirs.optimize(lambda trial: trial.suggest_int("n", 1, 9), n_trials=4)
        >>> hpo.from_optuna(theirs).best.params == theirs.best_params
        True
    """
    if not is_optuna_study(study):
        raise TypeError(
            "from_optuna takes an optuna.Study, such as optuna.load_study(study_name=..., "
            f"storage=...) returns; got {study!r:.80}."
        )
    space = read_space(study) if space is None else space
    ours = Study(space, directions=directions_of(study), **{"name": study.study_name} | options)
    ours.take_over(read_trials(study, ours.space))
    return ours
