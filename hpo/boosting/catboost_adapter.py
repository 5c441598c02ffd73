"""CatBoost.

It derives some defaults from `iterations`, so only round counts with equal defaults share a fit.
It orders classes by `class_names` or `class_weights`, and text such as "9" and "10" by value.
scikit-learn's metrics need the sorted order, so in those cases a search wraps it in an encoder.
"""

import time
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, pairwise
from typing import Any, ClassVar, Self

import catboost
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from hpo.boosting.adapter import Adapter, Switch, default_settings
from hpo.boosting.clock import Timed
from hpo.boosting.copying import clonable_settings
from hpo.boosting.rounds import horizon
from hpo.boosting.stages import FitControl, Prediction, Stage, Training, probabilities
from hpo.boosting.translation import BoostingParams
from hpo.data.frames import has_text, is_category, is_number, positions
from hpo.workers import Cancelled

ALIASES = {
    **dict.fromkeys(("n_estimators", "num_boost_round", "num_trees"), "iterations"),
    "eta": "learning_rate",
    "max_bin": "border_count",
    "max_depth": "depth",
    "colsample_bylevel": "rsm",
    "random_seed": "random_state",
    "reg_lambda": "l2_leaf_reg",
    "od_wait": "early_stopping_rounds",
    "custom_loss": "custom_metric",
    "num_leaves": "max_leaves",
    "min_child_samples": "min_data_in_leaf",
    "objective": "loss_function",
}
VERBOSITY_NAMES = ("verbose", "silent", "logging_level")
# With any of these set, the learning rate no longer follows the round count.
RATE_FIXERS = "learning_rate l2_leaf_reg leaf_estimation_method leaf_estimation_iterations"
DEFAULT_ROUNDS, DEFAULT_RATE = 1000, 0.03
# Shorter fits get no combinations of categories, and one Newton step a leaf on a narrow table.
LONG_FIT, WIDE_TABLE = 200, 20
# These rescale earlier trees, make their own classes, hold rows back or keep state elsewhere.
UNSUPPORTED = """
    monotone_constraints model_shrink_rate langevin diffusion_temperature posterior_sampling
    classes_count target_border eval_fraction save_snapshot callback
    text_features embedding_features
"""
# These only watch a fit, or are part of the prepared fold.
NOT_FOR_BOOSTING = """
    iterations cat_features early_stopping_rounds od_type od_pval custom_metric best_model_min_trees
"""
LABEL_NAMES = ("class_names", "class_weights")
EXPONENTIATED_LOSSES = ("Poisson", "Tweedie")
PLAIN_LOSSES = "Logloss MultiClass RMSE MAE MAPE Quantile Huber Expectile LogCosh Lq custom"


@dataclass(frozen=True)
class Pools:
    train: catboost.Pool
    watched: list[catboost.Pool]
    #: The validation rows, unless they hold a class that training lacks, which CatBoost refuses.
    followed: catboost.Pool | None
    classes: int
    #: The settings that refer to classes, by the labels that these have in the pools.
    labelling: dict[str, Any]


class CatBoostAdapter(Adapter):
    library = "catboost"
    least_gain, least_weight = 1e-6, 1e-6
    aliases = ALIASES
    usual_rounds_name = "iterations"
    threads_name = "thread_count"
    encoding_settings = ("cat_features", *LABEL_NAMES)
    lacks: ClassVar = {"min_split_gain": 0}

    @staticmethod
    def translate(plain: BoostingParams) -> dict[str, Any]:
        newton = {"leaf_estimation_method": "Newton", "leaf_estimation_backtracking": "No"}
        by_loss: dict[str, Any] = {
            "absolute_error": {"loss_function": "MAE"},
            "exponential": {"loss_function": plain.exponential, "eval_metric": "RMSE", **newton},
        }
        settings = by_loss.get(plain.loss, newton)
        if plain.loss == "log_loss" and plain.shares is not None and len(plain.shares) == 2:
            settings["boost_from_average"] = True
        if plain.subsample < 1:
            settings["subsample"] = plain.subsample
        return settings | {
            "iterations": plain.n_estimators,
            "depth": plain.max_depth,
            "bootstrap_type": "Bernoulli" if plain.subsample < 1 else "No",
            "l2_leaf_reg": plain.l2_regularization,
            "min_data_in_leaf": plain.min_samples_leaf,
            "grow_policy": "Depthwise",
            "score_function": "L2",
            "random_strength": 0,
            "leaf_estimation_iterations": 1,
            "max_ctr_complexity": 1,
        }

    def parameter_names(self) -> set[str]:
        return {*default_settings(self.booster), *ALIASES} - {"self", "params", "args", "kwargs"}

    def unused(self) -> set[str]:
        # On a GPU, only pairwise losses take it.
        return {"rsm"} if self.uses_gpu else set()

    def switches(self) -> list[Switch]:
        # Bayesian is the default on a GPU, and for several classes or targets.
        loss = self._loss if self.setting("loss_function") or not self._classifies else "Multi"
        usual = "Bayesian" if self.uses_gpu or loss.startswith(("Multi", "custom")) else "MVS"
        bootstrap = self.setting("bootstrap_type") or usual
        is_symmetric = self.setting("grow_policy") in (None, "SymmetricTree")
        return [
            Switch("bagging_temperature", "bootstrap_type='Bayesian'", bootstrap == "Bayesian"),
            Switch("min_data_in_leaf", "grow_policy='Depthwise'", not is_symmetric),
        ]

    @property
    def rounds(self) -> int:
        rounds = self.setting("iterations")
        return DEFAULT_ROUNDS if rounds is None else int(rounds)

    @property
    def rate(self) -> float:
        """CatBoost's automatic rate also follows the row count, so this is only near it."""
        if self._has_automatic_rate:
            return float(f"{min(DEFAULT_RATE * (DEFAULT_ROUNDS / self.rounds) ** 0.8, 0.5):.3g}")
        rate = self.setting("learning_rate")
        return DEFAULT_RATE if rate is None else float(rate)

    @property
    def _has_automatic_rate(self) -> bool:
        is_free = all(self.setting(name) is None for name in RATE_FIXERS.split())
        return is_free and self._loss in ("Logloss", "MultiClass", "RMSE")

    @property
    def _loss(self) -> str:
        """Its name. A classifier's default is Logloss here, whatever the class count."""
        loss = self.setting("loss_function") or ("Logloss" if self._classifies else "RMSE")
        return loss.partition(":")[0] if isinstance(loss, str) else "custom"

    @property
    def _classifies(self) -> bool:
        return isinstance(self.booster, catboost.CatBoostClassifier)

    @property
    def uses_gpu(self) -> bool:
        return self.params.get("task_type") == "GPU"

    def settings_for_chosen_rounds(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"learning_rate": self.rate} if self._has_automatic_rate else {}
        return settings | ({"use_best_model": False} if self.params.get("use_best_model") else {})

    def settings_for_built_in_space(self) -> dict[str, Any]:
        return {"max_ctr_complexity": 1}

    def quiet_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if all(self.params.get(name) is None for name in VERBOSITY_NAMES):
            settings["verbose"] = False
        if not {"allow_writing_files", "train_dir", "save_snapshot"} & set(self.params):
            settings["allow_writing_files"] = False
        return settings

    def _restore(self, names: Collection[str]) -> None:
        # `set_params` refuses a fitted model.
        self.booster._init_params = clonable_settings(self.params)
        self.booster._canonized_params = None

    def absorb(self, fit_params: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        rest = {name: value for name, value in fit_params.items() if name not in VERBOSITY_NAMES}
        declared = rest.pop("cat_features", None)
        return self if declared is None else self.with_settings({"cat_features": declared}), rest

    def accepts_labels(self, classes: np.ndarray) -> bool:
        return self._class_order(classes) == classes.tolist()

    def settings_for_codes(self, classes: np.ndarray) -> dict[str, Any]:
        """The codes keep CatBoost's order of the classes, so the model is the one asked for."""
        order, labels = self._class_order(classes), classes.tolist()
        # CatBoost also takes "1" as the name of the class 1.
        by_name = {name: code for code, label in enumerate(labels) for name in (str(label), label)}
        codes = [by_name.get(name, by_name.get(str(name))) for name in order]
        if unnamed := [label for code, label in enumerate(labels) if code not in codes]:
            raise ValueError(
                f"y has the classes {unnamed!r:.80}, which CatBoost's class_names or class_weights "
                f"lack: it has {order!r:.80}. Name every class there."
            )
        # A class without rows gets no column.
        kept = [place for place, code in enumerate(codes) if code is not None]
        settings: dict[str, Any] = {"class_names": tuple(codes[place] for place in kept)}
        if (weights := self.params.get("class_weights")) is not None:
            listed = [weights[name] for name in order] if isinstance(weights, dict) else weights
            settings["class_weights"] = tuple(listed[place] for place in kept)
        return settings | ({"classes_count": len(kept)} if "classes_count" in self.params else {})

    def _class_order(self, classes: np.ndarray) -> list[Any]:
        """The classes of the columns of the plain estimator's `predict_proba`."""
        names, weights = map(self.params.get, LABEL_NAMES)
        if names is not None:
            return list(names)
        if isinstance(weights, dict):
            return list(weights)
        try:
            # Text that reads as numbers is sorted as numbers.
            return sorted(classes.tolist(), key=float)
        except (TypeError, ValueError):
            return classes.tolist()

    def declared_categories(self, names: pd.Index) -> set[int]:
        return positions(self.params.get("cat_features"), names)

    def _accepts_columns(self, X: Any) -> bool:
        if {"text_features", "embedding_features"} & set(self.params):
            return True
        if not isinstance(X, pd.DataFrame | np.ndarray | list):
            return True
        if not isinstance(X, pd.DataFrame) and self.params.get("cat_features") is None:
            return not has_text(X)
        return self._accepts_each(X, _accepts_column)

    def settings_for(self, frame: pd.DataFrame) -> dict[str, Any]:
        found = tuple(index for index, dtype in enumerate(frame.dtypes) if is_category(dtype))
        return {"cat_features": found} if found else {}

    def convert(self, frame: pd.DataFrame) -> Any:
        """CatBoost's categories cannot be missing, so the code -1 is one like any other."""
        frame = frame.copy(deep=False)
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.codes.astype(np.int32)
        return frame

    def can_boost(self) -> bool:
        # The categories of the validation rows would be counted too.
        peeks = self.params.get("counter_calc_method") == "Full"
        needs_eval_set = self.params.get("use_best_model") and not self.patience
        is_unusual = any(np.any(self.params.get(name)) for name in UNSUPPORTED.split())
        is_known = self._loss in (*PLAIN_LOSSES.split(), *EXPONENTIATED_LOSSES)
        # A GPU fit takes no callback, so nothing could stop it.
        return is_known and not (is_unusual or peeks or needs_eval_set or self.uses_gpu)

    def reads_single_precision(self, encodes: bool) -> bool:
        # A column of numbers may be declared a category.
        return self.params.get("cat_features") is None

    def shares_prefixes(self) -> bool:
        return not self._has_automatic_rate

    def prepare(self, training: Training, threads: int) -> Pools:
        declared = self.params.get("cat_features")
        common = {
            "thread_count": threads,
            "cat_features": None if declared is None else [*declared],
        }
        train = catboost.Pool(training.X, training.y, weight=training.weight, **common)
        watched = [catboost.Pool(X, y, **common) for X, y in training.watched]
        if training.classes is None:
            return Pools(train, watched, watched[0], 0, {})
        is_known = np.isin(training.watched[0][1], training.classes)
        followed = watched[0] if is_known.all() else None
        labelling = {name: self.params[name] for name in LABEL_NAMES if name in self.params}
        return Pools(train, watched, followed, len(training.classes), labelling)

    def boost(self, prepared: Pools, control: FitControl) -> None:
        """CatBoost cannot predict while it trains, so each fit runs ahead and is then replayed."""
        at_least = control.at_least
        for _, group in groupby(control.checkpoints, lambda rounds: self._regime(rounds, prepared)):
            left = list(group)
            while left:
                watch = Watch(control, left, at_least)
                model = self._fit(prepared, left[-1], watch)
                if not self._replay(model, prepared, watch):
                    return
                left = [rounds for rounds in left if rounds > model.tree_count_]
                at_least = max(at_least, 2 * model.tree_count_ if left else 0)

    def _regime(self, rounds: int, prepared: Pools) -> Hashable:
        """Equal for round counts that leave CatBoost with the same defaults."""
        if self._has_automatic_rate:
            return rounds
        takes_one_step = self._loss in ("RMSE", "MultiClass") or prepared.classes > 2
        has_steps = takes_one_step or self.setting("leaf_estimation_iterations") is not None
        steps_vary = not has_steps and prepared.train.num_col() < WIDE_TABLE
        has_categories = bool(prepared.train.get_cat_feature_indices())
        combinations_vary = has_categories and self.setting("max_ctr_complexity") is None
        return (steps_vary or combinations_vary) and rounds >= LONG_FIT

    def _fit(self, prepared: Pools, rounds: int, watch: "Watch") -> Any:
        left_out = self.spellings([*NOT_FOR_BOOSTING.split(), *VERBOSITY_NAMES])
        if self._loss != "custom":
            left_out.add("eval_metric")
        params = {name: value for name, value in self.params.items() if name not in left_out}
        patience = watch.control.patience or 0
        followed = prepared.followed if patience else None
        params |= {"iterations": rounds, "thread_count": watch.control.threads}
        params |= {"use_best_model": False, "logging_level": "Silent", "allow_writing_files": False}
        # Each round copies the whole history of metrics for the callback, so it must stay short.
        params["metric_period"] = rounds if followed is None else max(patience // 5, 1)
        model = type(self.booster)(**params | prepared.labelling)
        model.fit(prepared.train, eval_set=followed, callbacks=[watch])
        if watch.ending is not None:
            raise watch.ending
        return model

    def _replay(self, model: Any, prepared: Pools, watch: "Watch") -> bool:
        """Whether the caller wants more."""
        control, counts = watch.control, list(watch.reached)
        stages = zip(
            *(_margins_at(model, rows, counts, control) for rows in prepared.watched), strict=True
        )
        for rounds, sums in zip(counts, stages, strict=False):
            predictions = [self._link(model, margins) for margins in sums]
            trees = partial(_shrunk, model, rounds)
            if not control.report(Stage(rounds, predictions, watch.reached[rounds], trees)):
                return False
        return True

    def _link(self, model: Any, margins: np.ndarray) -> Prediction:
        if self._classifies:
            return Prediction(probabilities(margins)[:, np.argsort(model.classes_)])
        return Prediction(np.exp(margins) if self._loss in EXPONENTIATED_LOSSES else margins)

    def outputs(self, trees: Any, matrix: Any, start: Any) -> np.ndarray:
        if declared := trees.get_cat_feature_indices():
            codes = np.nan_to_num(matrix[:, declared], nan=-1).astype(np.int32)
            columns = dict(enumerate(matrix.T)) | dict(zip(declared, codes.T, strict=True))
            matrix = pd.DataFrame(dict(zip(trees.feature_names_, columns.values(), strict=True)))
        return self._link(trees, trees.predict(matrix, "RawFormulaVal")).values

    def margins(self, X: Any) -> np.ndarray:
        return self.booster.predict(X, "RawFormulaVal", thread_count=self.threads or -1)

    def staged_margins(self, X: Any) -> Iterator[np.ndarray]:
        return self.booster.staged_predict(X, "RawFormulaVal", thread_count=self.threads or -1)


class Watch:
    """Notes when a fit passes each checkpoint, and ends it once the caller should have enough."""

    def __init__(self, control: FitControl, checkpoints: Sequence[int], at_least: int) -> None:
        self.control, self._checkpoints, self._at_least = control, set(checkpoints), at_least
        self.reached: dict[int, float] = {}
        #: CatBoost would turn an exception in a callback into an error of its own.
        self.ending: BaseException | None = None
        self._best = (np.inf, 0)

    def after_iteration(self, info: Any) -> bool:
        try:
            self.control.after_round(info.iteration)
        except (Cancelled, Timed) as ending:
            self.ending = ending
            return False
        if info.iteration not in self._checkpoints:
            return True
        now = self.reached[info.iteration] = time.monotonic()
        if now > self.control.clock.deadline:
            return False
        if not (self.control.patience and "validation" in info.metrics):
            return True
        losses = next(iter(info.metrics["validation"].values()))
        self._best = min(self._best, (losses[-1], info.iteration))
        # The caller's metric may peak later than the loss, and starting again is dear.
        end = horizon(horizon(self._best[1], self.control.patience), self.control.patience)
        return info.iteration < max(end, self._at_least)


def _shrunk(model: Any, rounds: int) -> Any:
    model.shrink(rounds)
    return model


def _margins_at(
    model: Any, rows: catboost.Pool, counts: list[int], control: FitControl
) -> Iterator[Any]:
    if control.traces:
        stages = model.staged_predict(rows, "RawFormulaVal", thread_count=control.threads)
        yield from islice(stages, counts[0] - 1, counts[-1])
        return
    margins: Any = 0.0
    for done, rounds in pairwise([0, *counts]):
        margins = margins + model.predict(rows, "RawFormulaVal", done, rounds, control.threads)
        yield margins


def _accepts_column(column: pd.Series, is_declared: bool) -> bool:
    if is_declared:
        values = column.cat.categories if is_category(column.dtype) else column
        return not column.hasnans and infer_dtype(values) in ("string", "integer", "boolean")
    # It takes NaN, but not pandas' NA.
    return is_number(column.dtype) and (isinstance(column.dtype, np.dtype) or not column.hasnans)
