"""What differs between boosting libraries. All that is common is written against this class."""

import inspect
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from hpo.boosting.copying import copy_model
from hpo.boosting.stages import FitControl, Training
from hpo.boosting.translation import BoostingParams
from hpo.data.frames import CONVERTED, as_frame

COUNT_LOSSES = ("poisson", "tweedie")
# The settings of any library that refer to columns, by position or by name.
COLUMN_SETTINGS = (
    *("monotonic_cst", "monotone_constraints", "interaction_cst", "interaction_constraints"),
    *("categorical_feature", "feature_name", "feature_types", "feature_weights", "feature_contri"),
    *("ignored_features", "max_bin_by_feature", "forcedbins_filename", "forcedsplits_filename"),
    *("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled", "first_feature_use_penalties"),
    *("per_float_feature_quantization", "per_object_feature_penalties"),
)


class Switch(NamedTuple):
    """Parameters that count only under another setting."""

    names: str
    #: That setting, as a user would write it.
    needs: str
    is_on: bool


class Adapter:
    """An adapter wraps one estimator, which it leaves as it found it."""

    library: str
    #: The library's other spellings, each with the name that the built-in space uses.
    aliases: ClassVar[Mapping[str, str]] = {}
    usual_rounds_name = "n_estimators"
    threads_name = "n_jobs"
    #: Whether random_state=None stands for a fixed seed.
    repeats_unseeded = True
    #: Whether fits on several threads of one process really run side by side.
    releases_gil = True
    #: Whether the plain estimator refuses to predict for a category that it has not seen.
    refuses_new_categories = False
    #: Whether it can train on a column of numbers that are all missing.
    takes_empty_columns = True
    #: Which of a polars frame's "enums" and "categories" the plain estimator reads.
    polars_kinds: ClassVar[Collection[str]] = ()
    #: The settings for columns that an encoding rewrites, and that `prepare` carries.
    naming_columns: ClassVar[Collection[str]] = ()
    #: The other settings that an encoding depends on or rewrites.
    encoding_settings: ClassVar[Collection[str]] = ()
    #: The parameters of Boosting* that it lacks, each with the value that asks for nothing.
    lacks: ClassVar[Mapping[str, float]] = {}
    #: Whether its classifier has the exponential loss. If not, a regressor gets it as an objective.
    has_exponential_loss = False
    #: The argument of `fit` for the rows' margins before the first tree.
    start_name = ""

    #: It finds no split whose gain is far below the first, nor any in rows that weigh so little.
    least_gain, least_weight = 1e-20, 1e-9

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        self.params: dict[str, Any] = booster.get_params(deep=False)

    def with_settings(self, settings: dict[str, Any]) -> Self:
        return type(self)(copy_model(self.booster).set_params(**settings))

    @staticmethod
    def translate(plain: BoostingParams) -> dict[str, Any]:
        """The settings of the library's estimator for those of Boosting*."""
        raise NotImplementedError

    # What the estimator is set to.

    @property
    def ranks(self) -> bool:
        return type(self.booster).__name__.endswith("Ranker")

    def parameter_names(self) -> set[str]:
        """Every name that the library knows, so that a misspelt one can be refused."""
        return {*self.params, *self.aliases, *self.aliases.values()}

    def spellings(self, names: Iterable[str]) -> set[str]:
        """These names, and all others for the same settings."""
        usual = {self.aliases.get(name, name) for name in names}
        return usual | {alias for alias, name in self.aliases.items() if name in usual}

    def spelling(self, name: str, also_set: Collection[str] = ()) -> str:
        """The alias under which the setting is given, or else `name`."""
        aliases = (alias for alias, usual in self.aliases.items() if usual == name)
        return next((a for a in aliases if self.params.get(a) is not None or a in also_set), name)

    def setting(self, name: str) -> Any:
        return self.params.get(self.spelling(name))

    def changed(self) -> set[str]:
        """Settings that differ from the constructor's default, in every spelling."""
        return self.spellings(changed_settings(self.booster))

    def unused(self) -> set[str]:
        """Parameters of the built-in space that the other settings rule out or make idle."""
        return set()

    def switches(self) -> list[Switch]:
        return []

    @property
    def rounds_name(self) -> str:
        return self.spelling(self.usual_rounds_name)

    def rounds_name_in(self, space_names: Collection[str]) -> str:
        """The name that will set the rounds once a trial has set `space_names` too."""
        return self.spelling(self.usual_rounds_name, space_names)

    @property
    def rate_name(self) -> str:
        return self.spelling("learning_rate")

    @property
    def rounds(self) -> int:
        return int(self.params[self.rounds_name])

    @property
    def rate(self) -> float:
        return float(self.params[self.rate_name])

    @property
    def threads(self) -> int | None:
        """The thread count, if the user fixed one."""
        count = self.setting(self.threads_name)
        return count if count is not None and count > 0 else None

    @property
    def uses_gpu(self) -> bool:
        return False

    @property
    def patience(self) -> int | None:
        """The estimator's own `early_stopping_rounds`."""
        rounds = self.setting("early_stopping_rounds")
        return rounds if rounds and rounds > 0 else None

    def settings_for_chosen_rounds(self) -> dict[str, Any]:
        """What makes a plain fit, with no validation set, equal the prefix that was scored."""
        return {self.spelling("early_stopping_rounds"): None} if self.patience else {}

    def settings_for_built_in_space(self) -> dict[str, Any]:
        """What the built-in space needs for its parameters to count and its fits to be shared."""
        return {}

    @property
    def most_bins(self) -> float:
        return math.inf

    def takes_units(self, target: float, weight: float) -> bool:
        """Whether it can learn from a target of this spread, in rows of this mean weight."""
        # Under these losses a row's Hessian is about its target, and a leaf needs some in all.
        models_counts = (self.setting("objective") or self.setting("loss")) in COUNT_LOSSES
        least_gain = 1e-3 if models_counts else self.least_gain
        # Larger sums of squares overflow single precision.
        return least_gain <= weight * target**2 <= 1e24 and self.least_weight <= weight <= 1e6

    def lean_settings(self, rows: int, cells: int) -> dict[str, Any]:
        """What keeps a fit of even the deepest trees from taking many times the table's memory."""
        return {}

    # Plain fits.

    def quiet_settings(self) -> dict[str, Any]:
        """What keeps a fit from printing or leaving files, without changing the model."""
        return {}

    @contextmanager
    def contained(self, threads: int) -> Iterator[None]:
        """Inside, the booster fits quietly on `threads`. Afterwards its params are as before."""
        settings = self.quiet_settings() | {self.spelling(self.threads_name): threads}
        self.booster.set_params(**settings)
        try:
            yield
        finally:
            self._restore(settings)

    def _restore(self, names: Collection[str]) -> None:
        self.booster.set_params(**{name: self.params[name] for name in names})

    def absorb(self, fit_params: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """An adapter that is set to do what these arguments of `fit` ask, and those left over."""
        return self, fit_params

    # Which data it takes.

    @property
    def max_categories(self) -> int | None:
        """The most that a column may have."""
        return None

    def accepts_labels(self, classes: np.ndarray) -> bool:
        """Whether it takes these sorted classes, and gives their probabilities in that order."""
        return True

    def settings_for_codes(self, classes: np.ndarray) -> dict[str, Any]:
        """What it needs once each label is replaced by its position in `classes`."""
        return {}

    def accepts_names(self, names: pd.Index) -> bool:
        return len(set(map(str, names))) == len(names)

    def accepts_columns(self, X: Any) -> bool:
        """A converted frame counts only if its source does, as the user will pass that again."""
        kinds = set(X.attrs.get(CONVERTED, ())) if isinstance(X, pd.DataFrame) else set()
        return kinds <= set(self.polars_kinds) and self._accepts_columns(X)

    def _accepts_columns(self, X: Any) -> bool:
        raise NotImplementedError

    def declared_categories(self, names: pd.Index) -> set[int]:
        """The positions of the columns that its settings call categories, whatever they hold."""
        return set()

    def column_settings(self, params: dict[str, Any]) -> dict[str, Any]:
        """Those of these settings, or arguments of `fit`, that refer to columns."""
        given = {n: v for n, v in params.items() if self.aliases.get(n, n) in COLUMN_SETTINGS}
        return {n: v for n, v in given.items() if v is not None and str(v) != "auto"}

    def _accepts_each(self, X: Any, accepts: Callable[[pd.Series, bool], bool]) -> bool:
        """`accepts` gets each column, and whether it is a declared category."""
        frame = as_frame(X)
        try:
            declared = self.declared_categories(frame.columns)
        except ValueError:
            # An earlier step of a Pipeline may yet make the missing columns.
            return False
        columns = enumerate(column for _, column in frame.items())
        accepted = (accepts(column, position in declared) for position, column in columns)
        return self.accepts_names(frame.columns) and all(accepted)

    def settings_for(self, frame: pd.DataFrame) -> dict[str, Any]:
        """What it needs to take `frame`, which holds numbers and categories of integers."""
        return {}

    def convert(self, frame: pd.DataFrame) -> Any:
        """The last step from such a frame to what the library takes. It learns nothing."""
        return frame

    def encoding_key(self) -> Hashable:
        """The settings that the answers above depend on."""
        own = [self.params.get(name) for name in self.encoding_settings]
        columns = self.column_settings(self.params).items()
        return repr([own, [(name, np.asarray(v, object).tolist()) for name, v in columns]])

    # The fast path.

    def can_boost(self) -> bool:
        """Whether `boost` gives exactly what fresh fits of the plain estimator would."""
        raise NotImplementedError

    def reads_single_precision(self, encodes: bool) -> bool:
        """Whether columns of doubles give the same model if they are rounded to that first."""
        return False

    def shares_prefixes(self) -> bool:
        """Whether `boost` reaches several round counts for less than a fit each."""
        return True

    def data_key(self) -> Hashable:
        """The settings that `prepare` depends on, besides those of `encoding_key`."""
        return None

    def prepare(self, training: Training, threads: int) -> Any:
        """The library's own form of a fold. It is reused, by one fit at a time.

        It must carry the effect of an encoding's settings, as the adapters that boost lack them.
        """
        raise NotImplementedError

    def boost(self, prepared: Any, control: FitControl) -> None:
        """Train and report, with `control.after_round` each round."""
        raise NotImplementedError

    @property
    def takes_start(self) -> bool:
        """Whether it can go on from the margins of a ridge or a logistic regression."""
        return False

    # The library's own model, as a stage holds it.

    def outputs(self, trees: Any, matrix: Any, start: np.ndarray | None) -> np.ndarray:
        """Probabilities of the sorted classes, or numbers. A category is its code in `matrix`."""
        raise NotImplementedError

    # A fitted booster.

    @property
    def trees(self) -> Any:
        raise NotImplementedError

    def margins(self, X: Any) -> np.ndarray:
        """The sum of the trees, before any link function."""
        raise NotImplementedError

    def staged_margins(self, X: Any) -> Iterator[np.ndarray]:
        """The same after each round."""
        raise NotImplementedError

    def importance_counts(self) -> np.ndarray | None:
        """For each column, the splits that its `feature_importances_` is the mean of, if it is."""
        return None

    def gains(self) -> np.ndarray:
        """For each column, in proportion, how much its splits lowered the training loss."""
        return self.booster.feature_importances_


def changed_settings(estimator: Any) -> set[str]:
    defaults = default_settings(estimator)
    given = estimator.get_params(deep=False).items()
    return {name for name, value in given if repr(value) != repr(defaults.get(name))}


def default_settings(estimator: Any) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    for base in reversed(type(estimator).__mro__):
        parameters = inspect.signature(base.__init__).parameters.values()  # type: ignore[misc]
        defaults |= {parameter.name: parameter.default for parameter in parameters}
    return defaults
