"""scikit-learn's GradientBoosting and HistGradientBoosting."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import sklearn
from sklearn._loss.loss import ExponentialLoss
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.fixes import parse_version
from threadpoolctl import ThreadpoolController

from hpo.boosting.adapter import Adapter, Switch
from hpo.boosting.stages import FitControl, Prediction, Stage, Training
from hpo.boosting.translation import BoostingParams
from hpo.data.frames import (
    category_codes,
    has_infinity,
    has_text,
    is_category,
    is_number,
    positions,
)

# Below every real value, so that one split sets the missing ones apart. It fits a float32.
MISSING = -1e30
# With more rows than this, early_stopping="auto" holds some back.
AUTOMATIC_STOPPING_ROWS = 10_000


class Enough(Exception):
    """Ends a fit from inside a callback."""


class Reporter:
    """Reports from inside a fit. `predict` takes a number of trees, never less than before."""

    def __init__(self, control: FitControl, predict: Callable[[int], list[Prediction]]) -> None:
        self._control, self._predict = control, predict
        self._left = list(reversed(control.checkpoints))

    def after_round(self, rounds: int) -> None:
        self._control.after_round(rounds)
        if rounds == self._left[-1]:
            self._report(rounds)

    def after_fit(self, rounds: int) -> None:
        """A fit that stopped by its own rule would stop there under any higher cap."""
        while True:
            self._report(min(self._left[-1], rounds))

    def _report(self, trees: int) -> None:
        if not (self._control.report(Stage(self._left.pop(), self._predict(trees))) and self._left):
            raise Enough


class ScikitLearnAdapter(Adapter):
    repeats_unseeded = False
    has_exponential_loss = True

    @contextmanager
    def contained(self, threads: int) -> Iterator[None]:
        with limit_threads(threads):
            yield

    def accepts_names(self, names: pd.Index) -> bool:
        return len({type(name) is str for name in names}) < 2 and super().accepts_names(names)

    def can_boost(self) -> bool:
        return True

    def margins(self, X: Any) -> np.ndarray:
        model = self.booster
        return model.decision_function(X) if is_classifier(model) else model.predict(X)

    def staged_margins(self, X: Any) -> Iterator[np.ndarray]:
        return map(_squeezed, self.booster._staged_raw_predict(X))

    def _fresh(self, control: FitControl) -> Any:
        rounds = {self.rounds_name: control.checkpoints[-1]}
        model = clone(self.booster).set_params(verbose=0, **rounds)
        return model.set_params(random_state=control.seed) if model.random_state is None else model


class GradientBoostingAdapter(ScikitLearnAdapter):
    library = "gradient_boosting"
    least_gain = 1e-10
    lacks: ClassVar = {"l2_regularization": 0}

    @staticmethod
    def translate(plain: BoostingParams) -> dict[str, Any]:
        return {
            "loss": plain.loss,
            "n_estimators": plain.n_estimators,
            "max_depth": plain.max_depth,
            "subsample": plain.subsample,
            "min_samples_leaf": plain.min_samples_leaf,
            # It divides a split's gain by the weight of the tree's rows.
            "min_impurity_decrease": plain.min_split_gain / (plain.subsample * plain.weights.sum()),
        }

    def switches(self) -> list[Switch]:
        stops = self.params["n_iter_no_change"] is not None
        return [
            Switch("alpha", "loss='huber'", self.params["loss"] in ("huber", "quantile")),
            Switch("validation_fraction tol", "n_iter_no_change=10", stops),
        ]

    @property
    def threads(self) -> int:
        """It has no way to use more."""
        return 1

    def _accepts_columns(self, X: Any) -> bool:
        if isinstance(X, pd.DataFrame):
            values = (dtype.categories.dtype if is_category(dtype) else dtype for dtype in X.dtypes)
            if not (self.accepts_names(X.columns) and all(map(is_number, values))):
                return False
        elif not isinstance(X, np.ndarray | list):
            return True
        elif has_text(X):
            return False
        accepts_missing = get_tags(self.booster).input_tags.allow_nan or not np.any(pd.isna(X))
        return accepts_missing and not has_infinity(X)

    def convert(self, frame: pd.DataFrame) -> Any:
        return category_codes(frame).fillna(MISSING)

    def prepare(self, training: Training, threads: int) -> Training:
        return training

    def boost(self, prepared: Training, control: FitControl) -> None:
        model, done = self._fresh(control), 0
        # These generators start at their first use, and read each tree only when asked.
        staged = [model._staged_raw_predict(X) for X, _ in prepared.watched]
        sums: list[np.ndarray] = []

        def predict(rounds: int) -> list[Prediction]:
            nonlocal done, sums
            for _ in range(done, rounds):
                sums = [next(rows) for rows in staged]
            done = rounds
            return [self._link(model, _squeezed(margins)) for margins in sums]

        reporter = Reporter(control, predict)
        with suppress(Enough):
            monitor = lambda index, *_: reporter.after_round(index + 1)  # noqa: E731
            model.fit(prepared.X, prepared.y, sample_weight=prepared.weight, monitor=monitor)
            reporter.after_fit(model.n_estimators_)

    def _link(self, model: Any, margins: np.ndarray) -> Prediction:
        if not is_classifier(model):
            return Prediction(margins)
        chosen = (margins >= 0).astype(int) if margins.ndim == 1 else None
        return Prediction(model._loss.predict_proba(margins), margins, chosen)


class HistGradientBoostingAdapter(ScikitLearnAdapter):
    library = "hist_gradient_boosting"
    least_weight = 1e-2
    usual_rounds_name = "max_iter"
    # Its trees are grown by a loop in Python.
    releases_gil = False
    takes_empty_columns = False
    # Earlier releases need the interchange protocol, which polars has dropped.
    polars_kinds = ("enums", "categories") * (parse_version(sklearn.__version__).release >= (1, 9))
    naming_columns = ("monotonic_cst",)
    encoding_settings = ("max_bins", "categorical_features")
    lacks: ClassVar = {"subsample": 1, "min_split_gain": 0}

    @staticmethod
    def translate(plain: BoostingParams) -> dict[str, Any]:
        return {
            "loss": ExponentialLoss() if plain.exponential else plain.loss,
            "max_iter": plain.n_estimators,
            "max_depth": plain.max_depth,
            "max_leaf_nodes": None,
            "l2_regularization": plain.l2_regularization,
            "min_samples_leaf": plain.min_samples_leaf,
            "early_stopping": False,
        }

    def switches(self) -> list[Switch]:
        stops = bool(self.params["early_stopping"])
        return [
            Switch("quantile", "loss='quantile'", self.params["loss"] == "quantile"),
            Switch("validation_fraction n_iter_no_change tol", "early_stopping=True", stops),
        ]

    def settings_for_chosen_rounds(self) -> dict[str, Any]:
        return {"early_stopping": False} if self.params["early_stopping"] == "auto" else {}

    def settings_for_built_in_space(self) -> dict[str, Any]:
        return self.settings_for_chosen_rounds()

    @property
    def max_categories(self) -> int:
        return int(self.params["max_bins"])

    @property
    def _reads_dtypes(self) -> bool:
        return isinstance(self.params["categorical_features"], str)

    def declared_categories(self, names: pd.Index) -> set[int]:
        return positions(None if self._reads_dtypes else self.params["categorical_features"], names)

    def _accepts_columns(self, X: Any) -> bool:
        if not (isinstance(X, pd.DataFrame) or has_text(X)):
            return True
        return self._accepts_each(X, self._accepts_column)

    def _accepts_column(self, column: pd.Series, is_declared: bool) -> bool:
        dtype = column.dtype
        if is_declared or (is_category(dtype) and self._reads_dtypes):
            return column.nunique() <= self.max_categories
        is_numeric = is_number(dtype.categories.dtype if is_category(dtype) else dtype)
        return is_numeric and bool(column.notna().any())

    def settings_for(self, frame: pd.DataFrame) -> dict[str, Any]:
        found = [is_category(dtype) for dtype in frame.dtypes]
        is_allowed = self.params["categorical_features"] is not None
        return {"categorical_features": found if is_allowed and any(found) else None}

    def convert(self, frame: pd.DataFrame) -> Any:
        return category_codes(frame)

    def prepare(self, training: Training, threads: int) -> tuple[Training, Any]:
        return training, {n: self.params[n] for n in ("categorical_features", "monotonic_cst")}

    def boost(self, prepared: tuple[Training, Any], control: FitControl) -> None:
        training, settings = prepared
        model, done = self._fresh(control).set_params(**settings), 0
        watched: list[tuple[Any, np.ndarray]] = []

        def predict(rounds: int) -> list[Prediction]:
            nonlocal done
            for X, _ in training.watched[len(watched) :]:
                X = model._preprocess_X(X, reset=False)
                watched.append((X, np.repeat(model._baseline_prediction, len(X), axis=0)))
            for X, sums in watched:
                model._predict_iterations(
                    X, model._predictors[done:rounds], sums, False, control.threads
                )
            done = rounds
            return [self._link(model, _squeezed(sums.copy())) for _, sums in watched]

        def monitor(*_: Any, **__: Any) -> float:
            reporter.after_round(len(model._predictors))
            return len(model._predictors)

        reporter = Reporter(control, predict)
        if not self._stops_itself(len(training.y)):
            # The scorer of early stopping is the only hook. This one always finds progress.
            model.set_params(early_stopping=True, validation_fraction=None, scoring=monitor, tol=0)
        with limit_threads(control.threads), suppress(Enough):
            model.fit(training.X, training.y, sample_weight=training.weight)
            reporter.after_fit(model.n_iter_)

    def _stops_itself(self, rows: int) -> bool:
        stopping = self.params["early_stopping"]
        return rows > AUTOMATIC_STOPPING_ROWS if stopping == "auto" else bool(stopping)

    def _link(self, model: Any, margins: np.ndarray) -> Prediction:
        if is_classifier(model):
            return Prediction(model._loss.predict_proba(margins), margins)
        return Prediction(model._loss.link.inverse(margins))

    def gains(self) -> np.ndarray:
        model = self.booster
        nodes = np.concatenate([tree.nodes for trees in model._predictors for tree in trees])
        splits = nodes[nodes["is_leaf"] == 0]
        gains = np.bincount(splits["feature_idx"], splits["gain"], model.n_features_in_)
        if model.is_categorical_ is None:
            return gains
        # Inside the model, the category columns come first.
        return gains[np.argsort(np.argsort(~model.is_categorical_, kind="stable"))]


def _squeezed(margins: np.ndarray) -> np.ndarray:
    return margins[:, 0] if margins.shape[1] == 1 else margins


def limit_threads(threads: int) -> AbstractContextManager[Any]:
    """OpenMP keeps its limit for each calling thread, so workers do not disturb each other."""
    return _openmp().limit(limits=threads)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
