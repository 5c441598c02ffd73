"""The user's changes to a built-in space."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpo_spaces.choice import Choice
from hpo_spaces.dimensions import Dimension, Range, is_finite_number

# Where along a range the starts lie, in turn, if no value is known to be good.
SPREAD = (0.5, 0.1, 0.9, 0.3, 0.7)


@dataclass(frozen=True)
class BuiltIn:
    """An estimator's built-in space, with entries added or replaced.

    The search keeps all that comes with that space: its starts, the choice of a booster's rounds,
    the seeds, and the trial of the estimator as given.

    With an entry for the learning rate, the rounds are still chosen for each trial. With one for
    the rounds, the rate is searched too. An entry that rules out a built-in one, as LightGBM's
    "goss" does `subsample`, removes it. A name in `fixed` is an error. If the objective is
    searched, the default metric stays that of the estimator as given, so that all trials compare.

    Args:
        entries: A dict of parameters and their values, as in any space. Each takes the place of
            the built-in entry for that parameter, under whichever of the library's names. Inside
            a Pipeline or a wrapper, a short name means the innermost model that has it.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> space = hpo.BuiltIn({"class_weight": [None, "balanced"]})
        >>> search = hpo.SearchCV(SVC(), space, n_trials=4, n_jobs=1)
        >>> search.fit(*load_iris(return_X_y=True)).study_.space.names
        ('C', 'class_weight', 'gamma')
    """

    entries: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A ConfigurationSpace is a mapping too, but its conditions would be lost.
        if not isinstance(self.entries, Mapping) or hasattr(self.entries, "forbidden_clauses"):
            raise TypeError(
                "BuiltIn takes one dict, such as {'max_depth': hpo.Integer(2, 6)}; got "
                f"{self.entries!r:.80}. Pass a list of dicts or a ConfigurationSpace as the space."
            )

    def __repr__(self) -> str:
        return f"BuiltIn({self.entries or ''})"


def starting_value(values: Dimension, wanted: Any, turn: int) -> Any:
    """The value nearest to `wanted`, for the start whose `turn` it is."""
    if (coordinate := values.encode(wanted)) is not None:
        return values.decode(coordinate)
    if is_finite_number(wanted) and isinstance(values, Range):
        return values.nearest(wanted)
    if is_finite_number(wanted) and isinstance(values, Choice) and values.ranks is not None:
        return min(values.options, key=lambda option: abs(option - wanted))
    return values.decode(values.from_unit(np.array([SPREAD[turn % len(SPREAD)]]))[0])
