"""All that a worker needs to evaluate configurations of one estimator on one data set."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.compose import TransformedTargetRegressor

from hpo.boosting.adapter import Adapter
from hpo.boosting.encoding import EncodedBooster
from hpo.boosting.fold_model import Trained
from hpo.boosting.inputs import from_unit, in_unit
from hpo.boosting.libraries import copy_model, own_fit_params
from hpo.boosting.nesting import Core, core_of
from hpo.boosting.threads import useful_threads
from hpo.boosting.views import PLAIN, VIEW
from hpo.data.cache import Cache, sharing
from hpo.data.columns import Column
from hpo.data.dataset import Dataset, Rows, count_rows, seeded
from hpo.data.frames import as_pandas
from hpo.evaluation.ranking import for_training
from hpo.evaluation.scoring import Scores, Scoring
from hpo.workers.pools import usable_cores

# Prepared folds are kept for several settings (of max_bin, say) while they fit in about this.
CACHED_CELLS = 100_000_000
# Of a large table, one setting is kept, with some samples beside it.
LARGE_VARIANTS = 1.5
# Predictions are timed this often, or until they have taken this long.
TIMINGS, TIMING_SECONDS = 5, 0.1


@dataclass
class FoldScore:
    test: Scores
    train: Scores | None
    fit_time: float
    score_time: float
    #: Probabilities or numbers for the validation rows, if the problem keeps predictions.
    predicted: np.ndarray | None = None
    #: The part of `fit_time` that went on preparing the fold.
    prepare_time: float = 0.0
    #: Seconds a row for the model's `predict`, if the problem times predictions.
    predict_time: float | None = None
    #: The booster that was scored, if the problem keeps models.
    model: Trained | None = None


@dataclass
class Problem:
    estimator: Any
    data: Dataset
    scoring: Scoring
    seed: int
    scores_training: bool = False
    threads: int = 1
    #: For a fit that runs alone, such as the refit. None is all that are usable.
    cores: int | None = None
    keeps_predictions: bool = False
    keeps_models: bool = False
    times_predictions: bool = False
    #: Whether params may name a view, which is the encoder's and not the booster's.
    has_views: bool = False
    #: The user's `early_stopping_rounds`.
    early_stopping_rounds: int | None = None
    #: Whether a bare booster gets an encoder even if it takes this table, as it may not the next.
    always_encodes: bool = False
    #: If params are named as those of a wrapper's `estimator`: the names of the wrapper's own.
    wrapper_names: Collection[str] | None = None
    #: The target and the weights are divided by these, if the estimator cannot take their own.
    units: tuple[float, float] = (1.0, 1.0)
    #: An encoder's `columns`. None where only each fit can tell, as after a Pipeline's steps.
    columns: Sequence[Column] | None = None
    # scikit-learn's settings belong to a thread, so each task must enter them again.
    config: dict[str, Any] = field(default_factory=get_config)

    def __post_init__(self) -> None:
        folds = len(self.data.splits)
        variants = int(np.clip(CACHED_CELLS / max(self.data.cells * folds, 1), 2, 12))
        self.transformed = Cache(folds * variants)
        self.prepared = Cache(folds * (LARGE_VARIANTS if self.data.is_large else variants))

    def build(self, params: dict[str, Any]) -> Any:
        """The plain estimator with these params."""
        params = {k: v for k, v in params.items() if not (self.has_views and k == VIEW)}
        return copy_model(self.estimator).set_params(**copy_model(self.in_full(params)))

    def view(self, params: dict[str, Any]) -> str:
        return params.get(VIEW, PLAIN) if self.has_views else PLAIN

    def in_full(self, params: dict[str, Any]) -> dict[str, Any]:
        if self.wrapper_names is None:
            return params
        return {k if k in self.wrapper_names else f"estimator__{k}": v for k, v in params.items()}

    def fit(self, params: dict[str, Any], rows: Rows, threads: int | None = None) -> Any:
        """Fit the plain estimator, with an encoder around its booster if the data needs one.

        Without `threads`, the fit has all the `cores` to itself, and the memory of the folds too.
        """
        if threads is None:
            self.transformed.clear()
            self.prepared.clear()
        core = core_of(model := self.build(params))
        rows = for_training(rows, core) if self.ranks else rows
        with self.fitting(model, threads or self.cores or usable_cores(), core.fit_prefix) as model:
            model = model.set_params(view=self.view(params)) if self.has_views else model
            model.fit(*((rows.X,) if rows.y is None else (rows.X, rows.y)), **rows.fit_params)
        return model

    @contextmanager
    def fitting(self, model: Any, threads: int, prefix: str) -> Iterator[Any]:
        """Gives what to fit in place of `model`. `prefix` is the whole estimator's `fit_prefix`."""
        core = core_of(model)
        with ExitStack() as stack:
            if adapter := core.adapter:
                stack.enter_context(adapter.contained(self.threads_for(adapter, threads)))
                # Nothing is known of what reaches a booster in a Pipeline that the space put there.
                if prefix == self.core.fit_prefix and self.needs_encoding(adapter):
                    model = core.replaced_by(EncodedBooster(core.model, *self.units, self.columns))
            elif (unit := self.units[0]) != 1:
                scale = {"func": partial(in_unit, unit=unit)}
                scale["inverse_func"] = partial(from_unit, unit=unit)
                model = core.replaced_by(TransformedTargetRegressor(core.model, **scale))
            stack.enter_context(config_context(**self.config))
            stack.enter_context(self.data.copying())
            stack.enter_context(self.seeded())
            stack.enter_context(sharing(self.data.shared))
            yield model

    @cached_property
    def core(self) -> Core:
        return core_of(self.estimator)

    @cached_property
    def ranks(self) -> bool:
        return self.core.ranks

    @contextmanager
    def seeded(self) -> Iterator[None]:
        with self.data.random_lock, seeded(self.seed):
            yield

    def needs_encoding(self, adapter: Adapter) -> bool:
        prefix = self.core.fit_prefix
        if self.is_rescaled or (self.always_encodes and not prefix):
            return True
        adapter = adapter.absorb(own_fit_params(self.data.rows.fit_params, prefix))[0]
        if self.data.classifies and not self.has_several_targets:
            everywhere = [self.data.classes, *self.data.training_classes]
            if not all(map(adapter.accepts_labels, everywhere)):
                return True
        return self.booster_input is not None and not adapter.accepts_columns(self.booster_input)

    @property
    def is_rescaled(self) -> bool:
        return self.units != (1, 1)

    @cached_property
    def has_several_targets(self) -> bool:
        return np.ndim(self.data.rows.y) > 1 and np.shape(self.data.rows.y)[1] > 1

    @cached_property
    def booster_input(self) -> Any:
        """What reaches the core, or None where that is surely a matrix of numbers."""
        X = as_pandas(self.data.rows.X)
        if not self.core.has_steps:
            return X
        if not isinstance(X, pd.DataFrame):
            return None
        # Without an adapter, the booster that asks is one that the space puts last.
        adapter = self.core.adapter
        if adapter and adapter.accepts_columns(X) and X.select_dtypes("category").empty:
            return None
        # Earlier steps may or may not encode the text. Only their output can tell.
        sample = self.data.fold(0, min(2000 / len(X), 1))[0]
        try:
            with self.seeded():
                return as_pandas(self.core.features(sample.X, sample.y))
        except Exception:
            # The trials will meet this error too, and report it.
            return None

    def categories_passed_on(self) -> dict[Any, pd.CategoricalDtype]:
        """The category columns whose levels reach the core as they are."""
        X, reaching = self.data.rows.X, self.booster_input
        if not (isinstance(X, pd.DataFrame) and isinstance(reaching, pd.DataFrame)):
            return {}
        kept = list(reaching.select_dtypes("category").dtypes)
        dtypes = X.select_dtypes("category").dtypes
        return {name: dtype for name, dtype in dtypes.items() if dtype in kept}

    def threads_for(self, adapter: Adapter, available: int | None = None) -> int:
        return adapter.threads or useful_threads(self.data.cells, available or self.threads)


def fit_fold(problem: Problem, params: dict[str, Any], fold: int, fidelity: float) -> FoldScore:
    """The general path, which works for any estimator."""
    with config_context(**problem.config):
        start = time.perf_counter()
        train, test = problem.data.fold(fold, fidelity)
        model = problem.fit(params, train, problem.threads)
        fitted = time.perf_counter()
        scores = problem.scoring.score(model, test)
        scored = time.perf_counter()
        on_train = problem.scoring.score(model, train) if problem.scores_training else None
        predict = getattr(model, "predict_proba" if problem.data.classifies else "predict", None)
        predicted = predict(test.X) if predict and problem.keeps_predictions else None
        seconds = _predict_time(model, test.X) if problem.times_predictions else None
    return FoldScore(scores, on_train, fitted - start, scored - fitted, predicted, 0.0, seconds)


def _predict_time(model: Any, X: Any) -> float:
    """The least of a few timings, since other work on the machine can only add to one."""
    times: list[float] = []
    while len(times) < TIMINGS and sum(times) < TIMING_SECONDS:
        start = time.perf_counter()
        model.predict(X)
        times.append(time.perf_counter() - start)
    return min(times) / (count_rows(X) or 1)
