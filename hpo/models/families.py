"""AutoML's model families, and the description of each on a given table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import TweedieRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from hpo.boosting.adapter import changed_settings
from hpo.boosting.encoding import EncodedBooster
from hpo.boosting.libraries import LIBRARIES, adapter_for, copy_model, final_step
from hpo.boosting.nesting import core_of
from hpo.data.columns import Column
from hpo.evaluation.problem import Problem
from hpo.evaluation.scoring import SINGLE
from hpo.models import spec
from hpo.models.checks import check_column_settings, check_estimator, check_own_space, read_entries
from hpo.models.measuring import measure_input
from hpo.models.objectives import Objective
from hpo.models.opening import with_views
from hpo.models.prepared import Prepared
from hpo.models.quantile_ridge import QuantileRidge
from hpo.models.target import TargetScale
from hpo_spaces import BuiltIn, Space, as_space, did_you_mean

# In single precision, a matrix with so many times the table's columns takes as much memory.
MOST_WIDENING = 2


class Unsuited(Exception):
    """The family cannot be tried here. The message says why."""


@dataclass(frozen=True)
class Family:
    """
    Attributes:
        classes: The module, and the names of the classifier and the regressor in it.
        scaling: How `Prepared` encodes the table. None for what takes the table as it is.
        gain: What tuning usually gains it, with XGBoost's as 1.
        cost: A trial's usual time, with XGBoost's as 1.
        most_rows: Above this many training rows it is not tried.
        is_bulky: Whether it takes several times the memory of a table with many rows.
        has_views: Whether its built-in space chooses among views of the table.
        is_default: Whether it is tried without being named.
        is_named: Whether the user asked for it.
        settings: For the classifier.
        space, estimator: The user's own.
        objective: What a regressor is trained for, and the `scale` of its target.
    """

    name: str
    classes: tuple[str, str, str] = ("", "", "")
    scaling: str | None = None
    gain: float = 1.0
    cost: float = 1.0
    most_rows: float = math.inf
    takes_sparse: bool = True
    is_bulky: bool = False
    has_views: bool = False
    is_default: bool = True
    is_named: bool = False
    calibrates: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    space: Any = None
    estimator: Any = None
    objective: Objective = field(default_factory=Objective)
    scale: TargetScale | None = None

    def plain(self, classifies: bool) -> Any:
        """The library's estimator. Raises ImportError if the library is missing."""
        if self.estimator is not None:
            return self._aimed(copy_model(self.estimator))
        module, classifier, regressor = self.classes
        kind = getattr(import_module(module), classifier if classifies else regressor)
        settings = self.settings if classifies else self._for_objective(self.name, kind())
        if self.classes == _LINEAR and settings and not classifies:
            kind = TweedieRegressor if self.objective.quantile is None else QuantileRidge
        return kind(**settings)

    def _aimed(self, model: Any) -> Any:
        """With a built-in space, the user's booster gets the objective as a named one does."""
        core = core_of(model)
        sees_target = all(isinstance(layer, Pipeline) for layer, _ in core.layers)
        if isinstance(self.space, BuiltIn) and core.adapter and sees_target:
            settings = self._for_objective(core.adapter.library, model)
            left_open = settings.keys() - changed_settings(core.model)
            core.model.set_params(**{name: settings[name] for name in sorted(left_open)})
        return model

    def _for_objective(self, family: str, model: Any) -> dict[str, Any]:
        own = self.space.names if isinstance(self.space, Space) else ()
        names = read_entries(model, self.space) if isinstance(self.space, BuiltIn) else own
        taken = spec.left_alone(core_of(model), names)
        if (settings := self.objective.settings(family, taken)) is None:
            hint = " Your settings rule that out." if self.objective.settings(family) else ""
            raise Unsuited(self.objective.lack + hint)
        return settings

    def model(self, classifies: bool, columns: Sequence[Column] | None = None) -> Any:
        plain = self.plain(classifies)
        if adapter := adapter_for(plain):
            plain.set_params(**adapter.quiet_settings())
        return plain if self.scaling is None else Prepared(plain, self.scaling, columns=columns)

    def describe(self, base: Problem, is_grid: bool, measured: dict[str, Any]) -> spec.ModelSpec:
        """`measured` is shared by the families, so that each scaling is measured once."""
        added = BuiltIn() if self.space is None else self.space
        if not isinstance(added, BuiltIn):
            space = as_space(self.space, grid=is_grid or self.space == {})
            return replace(self, space=space)._with_own_space(base)
        problem = self._problem(base)
        if is_grid:
            raise ValueError("strategy='grid' needs your own lists of values for every family.")
        if self.scaling is None:
            described = spec.with_built_in_space(problem, added=added)
            return with_views(described) if self.has_views and self.is_untouched else described
        if self.scaling not in measured:
            encode = problem.estimator.encode
            measured[self.scaling] = measure_input(problem, lambda X, y: encode(X, y)[1])
        self._check_memory(problem, measured[self.scaling][0].columns)
        described = spec.prepared_with_built_in_space(problem, measured[self.scaling], added)
        check_column_settings(problem.estimator, described.space, base.data.rows)
        return described

    @property
    def is_untouched(self) -> bool:
        """Whether the user has left both the estimator and the space to us."""
        return self.estimator is None and self.space is None

    def _with_own_space(self, base: Problem) -> spec.ModelSpec:
        problem, plain, space = self._problem(base), self.plain(base.data.classifies), self.space
        check_own_space(plain, space, f"The space of {self.name}")
        if self.scaling is not None:
            check_column_settings(problem.estimator, space, base.data.rows)
        unseeded = spec.unseeded_names(plain, space.names)
        return replace(spec.with_own_space(problem, space), unseeded=unseeded)

    def _problem(self, base: Problem) -> Problem:
        try:
            model = self.model(base.data.classifies, base.columns)
        except ImportError as error:
            raise Unsuited(f"It needs `pip install {self.classes[0]}` ({error}).") from error
        rows = base.data.rows
        weights = rows.fit_params.get("sample_weight")
        rows = replace(rows, fit_params=weight_params(model, weights, rows.y, self.scale))
        wrapper_names = ("scaling", "calibration") if self.estimator is None else ()
        problem = replace(
            base,
            estimator=model,
            data=replace(base.data, rows=rows),
            keeps_predictions=base.scoring.uses_only_predictions,
            always_encodes=True,
            columns=None if isinstance(model, Pipeline) else base.columns,
            wrapper_names=None if self.scaling is None else wrapper_names,
        )
        self._check(problem)
        return problem

    def _check(self, problem: Problem) -> None:
        data, most = problem.data, self.most_rows
        if data.rows.fit_params and not _takes_weights(problem.estimator):
            raise Unsuited("It takes no sample_weight.")
        needs_probabilities = problem.scoring.specs[SINGLE] in ("neg_log_loss", "neg_brier_score")
        if needs_probabilities and not hasattr(problem.estimator, "predict_proba"):
            raise Unsuited("It gives no probabilities. Pass another scoring, such as 'accuracy'.")
        if (rows := max(len(train) for train, _ in data.splits)) > most:
            raise Unsuited(f"It does not scale past {most:,} training rows, and has {rows:,}.")
        if sparse.issparse(data.rows.X) and not self.takes_sparse:
            raise Unsuited("It takes no sparse input.")
        self._check_memory(problem, data.rows.X.shape[1])

    def _check_memory(self, problem: Problem, columns: int) -> None:
        data = problem.data
        is_bulky = self.is_bulky or columns > MOST_WIDENING * data.rows.X.shape[1]
        if is_bulky and data.is_long_and_large and not self.is_named:
            raise Unsuited("It would take several times the table's memory. Name it in families.")


def _takes_weights(model: Any) -> bool:
    last = final_step(model)[1]
    last = last.estimator if isinstance(last, Prepared | EncodedBooster) else last
    last = last.regressor if isinstance(last, TransformedTargetRegressor) else last
    return has_fit_parameter(last, "sample_weight")


def weight_params(
    model: Any, sample_weight: Any, y: Any = None, scale: TargetScale | None = None
) -> dict[str, Any]:
    """The arguments of `fit`, for a target `y` that is on the `scale` already."""
    if scale is not None and _takes_weights(model):
        sample_weight = scale.weights(y, sample_weight)
    return {} if sample_weight is None else {f"{final_step(model)[0]}sample_weight": sample_weight}


def _pair(module: str, stem: str) -> tuple[str, str, str]:
    return module, f"{stem}Classifier", f"{stem}Regressor"


def _booster(name: str, **facts: Any) -> Family:
    return Family(name, _pair(LIBRARIES[name].module, LIBRARIES[name].stem), **facts)


def _trees(name: str, module: str, stem: str, **facts: Any) -> Family:
    return Family(name, _pair(module, stem), "none", is_bulky=True, calibrates=True, **facts)


_LINEAR = ("sklearn.linear_model", "LogisticRegression", "Ridge")
_SVM = ("sklearn.svm", "SVC", "SVR")
_KNN = _pair("sklearn.neighbors", "KNeighbors")
# Outside the opening, they are first tried in this order.
_BUILT_IN = [
    _booster("xgboost", has_views=True),
    Family("linear", _LINEAR, "standard", gain=0.15, cost=0.3, settings={"max_iter": 200}),
    _booster("catboost", cost=2, has_views=True),
    _booster("lightgbm", has_views=True),
    Family("svm", _SVM, "standard", gain=0.7, most_rows=20_000, calibrates=True),
    _trees("extra_trees", "sklearn.ensemble", "ExtraTrees", gain=0.4),
]
# These add nothing to an ensemble of those, as experiments/opening.py shows.
_OTHERS = [
    Family("knn", _KNN, "standard", 0.15, 0.3, most_rows=100_000, is_bulky=True, calibrates=True),
    _trees("random_forest", "sklearn.ensemble", "RandomForest", gain=0.3, cost=1.5),
    _trees("tree", "sklearn.tree", "DecisionTree", gain=0.05, cost=0.3),
    _booster("hist_gradient_boosting", gain=0.2, cost=3, takes_sparse=False, is_bulky=True),
]
_BUILT_IN += [replace(family, is_default=False) for family in _OTHERS]
# Any other library that has an adapter is a family too. GradientBoosting is too slow to be one.
_BUILT_IN += map(
    _booster, sorted(LIBRARIES.keys() - {f.name for f in _BUILT_IN} - {"gradient_boosting"})
)
BY_NAME = {family.name: family for family in _BUILT_IN}
FAMILY_NAMES = tuple(BY_NAME)


def read_families(given: Any, space: Any, classifies: bool) -> list[Family]:
    usual = [family for family in _BUILT_IN if family.is_default]
    families = usual if given is None else _read_list(given, classifies)
    if space is None:
        return families
    if len(families) > 1:
        raise ValueError(
            "space replaces the built-in space of one family, so name that family: "
            "families=['xgboost']. For several, write families=[(estimator, space), ...]."
        )
    return [replace(families[0], space=space)]


def _read_list(given: Any, classifies: bool) -> list[Family]:
    if isinstance(given, str) or not isinstance(given, Sequence) or not given:
        raise ValueError(
            "families takes a list of names and (estimator, space) pairs, such as "
            f"['linear', 'xgboost']; got {given!r:.80}."
        )
    families: dict[str, Family] = {}
    for item in given:
        family = _named(item) if isinstance(item, str) else _own(item, classifies)
        name, count = family.name, 1
        while name in families and not isinstance(item, str):
            name = f"{family.name}{(count := count + 1)}"
        families[name] = replace(family, name=name, is_named=True)
    return list(families.values())


def _named(name: str) -> Family:
    if name not in BY_NAME:
        hint = did_you_mean(name, FAMILY_NAMES)
        raise ValueError(f"There is no family {name!r}. {hint}The names are {FAMILY_NAMES}.")
    return BY_NAME[name]


def _own(item: Any, classifies: bool) -> Family:
    if not (isinstance(item, tuple | list) and len(item) == 2) or item[1] is None:
        raise ValueError(
            f"A family is a name or an (estimator, space) pair; got {item!r:.80}. "
            "Write (estimator, hpo.BuiltIn()) for its built-in space, or (estimator, {}) to try it "
            "just as it is."
        )
    estimator, space = item
    check_estimator(estimator)
    name = type(estimator[-1] if isinstance(estimator, Pipeline) else estimator).__name__
    if not (is_classifier if classifies else is_regressor)(estimator):
        raise ValueError(
            f"{name} is not a {'classifier' if classifies else 'regressor'}. Take it out of "
            f"families, or use AutoML{'Regressor' if classifies else 'Classifier'}."
        )
    takes_table = isinstance(estimator, Pipeline) or adapter_for(estimator) is not None
    if isinstance(space, BuiltIn):
        core = core_of(estimator)
        takes_table = bool(core.adapter or core.fit_prefix)
    scaling = None if takes_table else "standard"
    return Family(name, scaling=scaling, space=space, estimator=estimator)
