"""What differs between boosting libraries. All that is common is written against this class."""

import inspect
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Training:
    """Rows to boost on, in a form that the plain estimator accepts, and rows to predict."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    #: The sorted classes of `y`, or None for a regressor.
    classes: np.ndarray | None
    #: (X, y) pairs. The first is the validation fold.
    watched: Sequence[tuple[Any, np.ndarray]]


@dataclass(frozen=True)
class Schedule:
    """When to report predictions. The caller stops reading when it has seen enough.

    A library that cannot predict while it trains must know beforehand when to stop, so it
    gets `patience` (rounds without progress on the validation fold) and `deadline`
    (on `time.monotonic`). It then reports at least the first checkpoint.
    """

    checkpoints: Sequence[int]
    patience: int | None = None
    deadline: float = float("inf")


# The round count, and for each watched set what `predict_proba` (classifiers) or `predict`
# (regressors) of a fresh fit with that many rounds would return.
Stage = tuple[int, list[np.ndarray]]


class Adapter:
    """An adapter wraps one unfitted estimator, which it never changes."""

    library: str
    rounds_name = "n_estimators"
    rate_name = "learning_rate"
    #: Whether random_state=None stands for a fixed seed.
    repeats_unseeded = True
    #: The most levels that a category column may have.
    max_levels: int | None = None

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        self.params: dict[str, Any] = booster.get_params(deep=False)

    # What the estimator is set to.

    def parameter_names(self) -> set[str]:
        """Every name that the library knows, so that a misspelt one can be refused."""
        return set(self.params)

    def changed(self) -> set[str]:
        """Settings that differ from the constructor's default, by their built-in space's name."""
        return changed_settings(self.booster)

    def unused(self) -> set[str]:
        """Parameters of the built-in space that the other settings rule out or make idle."""
        return set()

    @property
    def rounds(self) -> int:
        return int(self.params[self.rounds_name])

    @property
    def rate(self) -> float:
        return float(self.params[self.rate_name])

    @property
    def threads(self) -> int | None:
        """The thread count, if the user fixed one."""
        count = self.params.get("n_jobs")
        return count if count is not None and count > 0 else None

    @property
    def uses_gpu(self) -> bool:
        return False

    @property
    def patience(self) -> int | None:
        """The estimator's own `early_stopping_rounds`."""
        return self.params.get("early_stopping_rounds")

    def settings_for_chosen_rounds(self) -> dict[str, Any]:
        """What makes a plain fit, with no validation set, equal the prefix that was scored."""
        return {"early_stopping_rounds": None} if self.patience else {}

    def settings_for_built_in_space(self) -> dict[str, Any]:
        """What the built-in space needs for its parameters to count and its fits to be shared."""
        return {}

    def quiet_settings(self) -> dict[str, Any]:
        """What keeps a fit from printing or leaving files, without changing the model."""
        return {}

    # Which data it takes.

    def accepts_labels(self, classes: np.ndarray) -> bool:
        return True

    def accepts_columns(self, X: Any) -> bool:
        raise NotImplementedError

    def settings_for(self, frame: pd.DataFrame) -> dict[str, Any]:
        """What it needs to take `frame`: plain names, and numbers or categories of integers."""
        return {}

    def convert(self, frame: pd.DataFrame) -> Any:
        """The last step from such a frame to what the library takes. It learns nothing."""
        return frame

    # The fast path.

    def can_boost(self) -> bool:
        """Whether `boost` gives exactly what fresh fits of the plain estimator would."""
        raise NotImplementedError

    def shares_prefixes(self) -> bool:
        """Whether a shorter fit is the start of a longer one, with no other setting changed."""
        return True

    def data_key(self) -> Hashable:
        """The settings that `prepare` depends on."""
        raise NotImplementedError

    def prepare(self, training: Training, threads: int) -> Any:
        """The library's own form of a fold. It is reused, by one fit at a time."""
        raise NotImplementedError

    def boost(self, prepared: Any, schedule: Schedule, threads: int, seed: int) -> Iterator[Stage]:
        """Train once, with `check_cancelled` each round. `seed` replaces NumPy's global one."""
        raise NotImplementedError


def changed_settings(estimator: Any) -> set[str]:
    defaults: dict[str, Any] = {}
    for base in reversed(type(estimator).__mro__):
        parameters = inspect.signature(base.__init__).parameters.values()  # type: ignore[misc]
        defaults |= {parameter.name: parameter.default for parameter in parameters}
    given = estimator.get_params(deep=False).items()
    return {name for name, value in given if repr(value) != repr(defaults.get(name))}
