"""LightGBM."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from numbers import Integral
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from lightgbm.basic import _ConfigAliases
from lightgbm.sklearn import _ObjectiveFunctionWrapper
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_sample_weight

from hpo.boosting.adapter import Adapter, Switch
from hpo.boosting.stages import FitControl, Prediction, Stage, Training, both_classes, probabilities
from hpo.boosting.translation import BoostingParams
from hpo.data.frames import has_text, in_single_precision, is_category, is_number

# Each setting's names, the one that LightGBM prefers first.
NAMES: dict[str, list[str]] = _ConfigAliases._get_all_param_aliases()
USUAL_NAMES = {*lightgbm.LGBMModel().get_params(), "early_stopping_rounds", "verbose"}
# The binned data depends on these, besides those that `Dataset.get_params` names.
BINNING_NAMES = "random_state class_weight objective device_type"
MOST_LEAVES, FEW_ROWS = 2**17, 1000
BAGGING_NAMES = "subsample pos_bagging_fraction neg_bagging_fraction"
DROPOUT_NAMES = "drop_rate max_drop skip_drop xgboost_dart_mode uniform_drop"
FORESTS = ("rf", "random_forest")
OBJECTIVES_OF = {
    "alpha": ("quantile", "huber"),
    "fair_c": ("fair",),
    "poisson_max_delta_step": ("poisson",),
    "tweedie_variance_power": ("tweedie",),
}
LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    **dict.fromkeys(("binary", "multiclass"), probabilities),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), np.exp),
    **dict.fromkeys(("regression", "regression_l1", "l1", "l2", "mae", "mse", "rmse"), np.asarray),
    **dict.fromkeys(("huber", "fair", "quantile", "mape", "none"), np.asarray),
    **dict.fromkeys(("lambdarank", "rank_xendcg"), np.asarray),
}


def _aliases() -> dict[str, str]:
    aliases: dict[str, str] = {}
    for names in NAMES.values():
        usual = next((name for name in names if name in USUAL_NAMES), names[0])
        aliases |= {name: usual for name in names if name != usual}
    return aliases


@dataclass(frozen=True)
class Bins:
    train: lightgbm.Dataset
    watched: list[Any]
    classes: int
    constraints: dict[str, Any]
    #: The watched rows' margins before the first tree.
    starts: Sequence[np.ndarray]


class LightGBMAdapter(Adapter):
    library = "lightgbm"
    aliases = _aliases()
    start_name = "init_score"
    naming_columns = ("categorical_feature", "monotone_constraints")

    @staticmethod
    def translate(plain: BoostingParams) -> dict[str, Any]:
        return plain.step_limit | {
            "objective": plain.exponential or {"absolute_error": "l1"}.get(plain.loss),
            "n_estimators": plain.n_estimators,
            "max_depth": plain.max_depth,
            # It sets memory aside for every leaf that a tree may have.
            "num_leaves": max(min(2**plain.max_depth, len(plain.weights), MOST_LEAVES), 2),
            "subsample": plain.subsample,
            "subsample_freq": 1,
            "reg_lambda": plain.l2_regularization,
            "min_child_samples": plain.min_samples_leaf,
            "min_child_weight": 1e-3 * float(plain.weights.mean()),
            "min_split_gain": plain.min_split_gain,
            "min_data_in_bin": 1,
            "min_data_per_group": plain.min_samples_leaf,
            "cat_l2": 0,
            "feature_pre_filter": False,
        }

    def parameter_names(self) -> set[str]:
        return super().parameter_names() | set(NAMES)

    def spelling(self, name: str, also_set: Collection[str] = ()) -> str:
        is_preferred = name in NAMES and self.params.get(name) is not None
        return name if is_preferred else super().spelling(name, also_set)

    def setting(self, name: str) -> Any:
        """LightGBM reads the words among its values in any letter case."""
        value = super().setting(name)
        return value.strip().lower() if isinstance(value, str) else value

    @property
    def _uses_goss(self) -> bool:
        return "goss" in (self.setting("boosting_type"), self.setting("data_sample_strategy"))

    def unused(self) -> set[str]:
        has_no_bags = "subsample_freq" in self.changed() and not self.setting("subsample_freq")
        balances = {"pos_bagging_fraction", "neg_bagging_fraction"} & self.changed()
        unused = {"subsample"} if self._uses_goss or has_no_bags or balances else set()
        if self.setting("boosting_type") in FORESTS:
            unused.add("learning_rate")
        return unused | ({"max_bin"} if self.params.get("max_bin_by_feature") else set())

    def switches(self) -> list[Switch]:
        kind, objective = self.setting("boosting_type"), self.setting("objective")
        samples = any(self.setting(name) not in (None, 1) for name in BAGGING_NAMES.split())
        return [
            Switch(BAGGING_NAMES, "subsample_freq=1", bool(self.setting("subsample_freq"))),
            Switch("subsample_freq", "subsample below 1", samples),
            Switch(DROPOUT_NAMES, "boosting_type='dart'", kind == "dart"),
            Switch("top_rate other_rate", "data_sample_strategy='goss'", self._uses_goss),
            Switch("learning_rate", "boosting_type='gbdt'", kind not in FORESTS),
            Switch("linear_lambda", "linear_tree=True", bool(self.setting("linear_tree"))),
            *(
                Switch(name, f"objective={needed[0]!r}", objective in needed)
                for name, needed in OBJECTIVES_OF.items()
            ),
        ]

    @property
    def uses_gpu(self) -> bool:
        return self.setting("device_type") in ("gpu", "cuda")

    def settings_for_built_in_space(self) -> dict[str, Any]:
        # Without the filter, one binned fold serves every `min_child_samples`.
        settings: dict[str, Any] = {"feature_pre_filter": False}
        return settings if "subsample" in self.unused() else settings | {"subsample_freq": 1}

    @property
    def most_bins(self) -> float:
        return 255 if self.uses_gpu else super().most_bins

    def lean_settings(self, rows: int, cells: int) -> dict[str, Any]:
        megabytes = 4 * cells // 2**20
        # The rows from which the bins are found are held at one and a half times their size.
        sampled = int(np.clip(rows // 5, 20_000, 200_000))
        return {"histogram_pool_size": max(megabytes, 16), "subsample_for_bin": sampled}

    def quiet_settings(self) -> dict[str, Any]:
        return {"verbose": -1} if self.setting("verbose") is None else {}

    def _restore(self, names: Collection[str]) -> None:
        super()._restore([name for name in names if name in self.params])
        # `set_params` can add a keyword, but not take one away.
        for name in set(names) - set(self.params):
            del self.booster._other_params[name]
            delattr(self.booster, name)

    def accepts_names(self, names: pd.Index) -> bool:
        # LightGBM reads a space as an underscore.
        written = pd.Index([str(name).replace(" ", "_") for name in names])
        is_plain = all(name and not set(name) & set('",:[]{}\n\r') for name in written)
        return is_plain and super().accepts_names(written)

    def _accepts_columns(self, X: Any) -> bool:
        if not isinstance(X, pd.DataFrame):
            return not has_text(X)
        return self.accepts_names(X.columns) and all(map(_accepts_dtype, X.dtypes))

    def convert(self, frame: pd.DataFrame) -> Any:
        """It copies a frame into one matrix. The other libraries too work in single precision."""
        return in_single_precision(frame) if self.reads_single_precision(encodes=True) else frame

    def reads_single_precision(self, encodes: bool) -> bool:
        # Rounding would merge the long codes of a column that is declared a category.
        return encodes and self.setting("categorical_feature") is None

    def can_boost(self) -> bool:
        # A classifier with its own objective gives margins in place of probabilities and labels.
        is_custom = callable(self.setting("objective")) and is_classifier(self.booster)
        is_seeded = isinstance(self.params["random_state"], Integral | None)
        # The estimator settles these itself, in ways that are not worth repeating.
        is_renamed = self.spelling("objective") != "objective" or self.setting("num_class")
        return is_seeded and not (is_custom or is_renamed or self.setting("pred_early_stop"))

    def data_key(self) -> Hashable:
        names = {*lightgbm.Dataset(None, params=self.params).get_params(), *BINNING_NAMES.split()}
        if self.params.get("feature_pre_filter") is not False:
            names.add("min_child_samples")
        return repr(sorted((n, self.params[n]) for n in self.spellings(names) & set(self.params)))

    def prepare(self, training: Training, threads: int) -> Bins:
        y, weight, classes = training.y, training.weight, training.classes
        class_weight = self.params["class_weight"]
        if classes is not None:
            y = np.searchsorted(classes, y)
            if isinstance(class_weight, dict):
                # By code, as in the estimator. scikit-learn would read the label "2" as a number.
                class_weight = {k: class_weight.get(label, 1) for k, label in enumerate(classes)}
        if class_weight is not None:
            by_class = compute_sample_weight(class_weight, y)
            weight = by_class if weight is None else weight * by_class
        count = 0 if classes is None else len(classes)
        X = training.X if isinstance(training.X, pd.DataFrame) else _as_matrix(training.X)
        params = self._native(count, threads)
        train = lightgbm.Dataset(X, y, weight=weight, group=training.group, params=params)
        train.set_init_score(training.starts[0] if training.starts else None)
        categories = train.construct().pandas_categorical
        watched = [_as_matrix(X, categories) for X, _ in training.watched]
        return Bins(train, watched, count, self.column_settings(self.params), training.starts[1:])

    def _native(self, classes: int, threads: int) -> dict[str, Any]:
        objective = self.setting("objective") or ("lambdarank" if self.ranks else None)
        if objective is None:
            objective = "regression" if not classes else "multiclass" if classes > 2 else "binary"
        own = {"objective": "none" if callable(objective) else objective, "metric": "None"}
        own |= {"num_threads": threads, "verbosity": -1, "num_class": classes if classes > 2 else 1}
        return self._model_params | own

    @cached_property
    def _model_params(self) -> dict[str, Any]:
        ours = "importance_type class_weight n_estimators n_jobs verbose metric"
        left_out = self.spellings([*ours.split(), "early_stopping_rounds"])
        return {name: value for name, value in self.params.items() if name not in left_out}

    def boost(self, prepared: Bins, control: FitControl) -> None:
        params = self._native(prepared.classes, control.threads) | prepared.constraints
        objective = self.params["objective"]
        gradients = _ObjectiveFunctionWrapper(objective) if callable(objective) else None
        model = lightgbm.Booster(params, prepared.train)
        predict = self._predictor(model, prepared, control, LINKS.get(params["objective"]))

        def stage(rounds: int) -> Stage:
            # A round in which no split is found adds no tree.
            trees = partial(_first_iterations, model, model.current_iteration())
            return Stage(rounds, predict(), trees=trees)

        control.run(lambda _: model.update(fobj=gradients), stage)

    def _predictor(
        self, model: lightgbm.Booster, prepared: Bins, control: FitControl, link: Any
    ) -> Callable[[], list[Prediction]]:
        if control.traces:
            # Binned rows cost a third as much a round, but give no margins.
            for X in prepared.watched:
                labels, params = np.zeros(X.shape[0]), prepared.train.params
                model.add_valid(prepared.train.create_valid(X, labels, params=params), "watched")
            return partial(_tracked, model, bool(prepared.classes))
        pairs = zip_longest(prepared.watched, prepared.starts, fillvalue=0.0)
        sums = [RunningSum(model, X, control.threads, start) for X, start in pairs]
        link = link if self._adds_up else None
        return lambda: [rows.predict(link, bool(prepared.classes)) for rows in sums]

    @property
    def _adds_up(self) -> bool:
        """Whether predictions are the objective's usual link of a sum of trees that stay put."""
        bends = self.params.get("reg_sqrt") or self.params.get("sigmoid", 1) != 1
        return self.setting("boosting_type") in ("gbdt", "gbrt", "goss") and not bends

    @property
    def takes_start(self) -> bool:
        return self._adds_up and self.setting("objective") is None and not self.ranks

    def outputs(self, trees: lightgbm.Booster, matrix: Any, start: Any) -> np.ndarray:
        classifies = is_classifier(self.booster)
        # To wake other threads takes longer than a few rows do.
        threads = int(matrix.shape[0] < FEW_ROWS)
        values: Any = trees.predict(matrix, raw_score=start is not None, num_threads=threads)
        if start is not None:
            return probabilities(values + start) if classifies else values + start
        return both_classes(values) if classifies else values

    @property
    def trees(self) -> lightgbm.Booster:
        return self.booster.booster_

    def margins(self, X: Any) -> np.ndarray:
        return self.booster.predict(X, raw_score=True)

    def staged_margins(self, X: Any) -> Iterator[np.ndarray]:
        model = self.booster.booster_
        rows = RunningSum(model, _as_matrix(X, model.pandas_categorical), self.threads or 0)
        return (rows.margins(rounds) for rounds in range(1, self.rounds + 1))

    def gains(self) -> np.ndarray:
        return self.booster.booster_.feature_importance("gain")


class RunningSum:
    """Predicts one set of rows from a growing model, applying each tree once."""

    def __init__(self, model: lightgbm.Booster, X: Any, threads: int, start: Any = 0.0) -> None:
        self._model, self._X, self._threads = model, X, threads
        self._done = 0
        self._sum = start

    def margins(self, rounds: int) -> np.ndarray:
        # A round in which no split is found adds no tree.
        rounds = min(rounds, self._model.current_iteration())
        if rounds > self._done:
            new = {"start_iteration": self._done, "num_iteration": rounds - self._done}
            self._sum, self._done = self._sum + self._call(raw_score=True, **new), rounds
        return self._sum

    def predict(self, link: Callable[[Any], np.ndarray] | None, classifies: bool) -> Prediction:
        if link is None:
            values, margins = self._call(), self._call(raw_score=True)
        else:
            margins = self.margins(self._model.current_iteration())
            values = link(margins)
        if not classifies:
            return Prediction(values)
        has_margins = hasattr(lightgbm.LGBMClassifier, "decision_function")
        return Prediction(both_classes(values), margins if has_margins else None)

    def _call(self, **options: Any) -> Any:
        return self._model.predict(self._X, num_threads=self._threads, **options)


def _first_iterations(model: lightgbm.Booster, count: int) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=model.model_to_string(count))


def _tracked(model: lightgbm.Booster, classifies: bool) -> list[Prediction]:
    """What the model predicts for its validation sets, which it hands only to a metric."""
    found = []

    def note(values: np.ndarray, _: Any) -> list[Any]:
        # LightGBM writes the next round's into the same array.
        values = values.copy()
        found.append(Prediction(both_classes(values) if classifies else values))
        return []

    model.eval_valid(note)
    return found


def _accepts_dtype(dtype: Any) -> bool:
    # The categories are saved as JSON.
    kinds = ("string", "integer", "floating", "boolean")
    return is_number(dtype) or (is_category(dtype) and dtype.categories.inferred_type in kinds)


def _as_matrix(X: Any, categories: Any = None) -> Any:
    """What LightGBM would make of `X` on every call."""
    if isinstance(X, pd.DataFrame):
        return lightgbm.basic._data_from_pandas(X, "auto", "auto", categories)[0]
    X = check_array(X, accept_sparse=True, ensure_all_finite=False)
    return sparse.csr_matrix(X) if sparse.issparse(X) else X
