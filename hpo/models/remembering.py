"""Tell the shipped memory about a model: its names, its other settings and its table."""

import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from hpo.boosting.nesting import Core, core_of
from hpo.evaluation.problem import Problem
from hpo.models.measuring import booster_shape, measure_input, measure_units
from hpo.models.spec import ModelSpec
from hpo_spaces.boosters import Shape
from hpo_spaces.families import Units
from hpo_strategies.shipped import MODELS, Facts, Shipped

# By the name of the class, without "Classifier" or "Regressor".
SCIKIT_LEARN = {
    **{"RandomForest": "random_forest", "ExtraTrees": "extra_trees", "DecisionTree": "tree"},
    **{"SVC": "svm", "SVR": "svm", "KNeighbors": "knn"},
    **{"LogisticRegression": "logistic", "LinearSVC": "logistic", "Ridge": "ridge"},
    **{"Lasso": "elastic_net", "ElasticNet": "elastic_net"},
}
# BoostingClassifier and BoostingRegressor have most of their names from GradientBoosting.
PLAIN_BOOSTING = "gradient_boosting"


def shipped_memory(spec: ModelSpec) -> Shipped | None:
    """None unless it knows the model and a parameter of the space."""
    problem = spec.problem
    core, model = _core(problem), _model_name(spec)
    is_usual = problem.data.rows.y is not None and not (problem.ranks or problem.times_predictions)
    if model not in MODELS or not is_usual or core.is_replaced_by(spec.space.names):
        return None
    aliases, known = core.adapter.aliases if core.adapter else {}, MODELS[model][1]
    names = {core.prefix + name: aliases.get(name, name) for name in core.own(spec.space.names)}
    if not (names := {name: usual for name, usual in sorted(names.items()) if usual in known}):
        return None

    def by_usual_names(params: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in params.items() if _is_plain(value)}
        # An alias overrules the default that stands under the usual name.
        given |= {aliases[name]: value for name, value in given.items() if name in aliases}
        return {name: value for name, value in given.items() if name in known}

    planned = spec.settings | (spec.effort.setting(spec.effort.counted[0]) if spec.effort else {})
    settings = by_usual_names({name: planned[core.prefix + name] for name in core.own(planned)})
    try:
        shape, units = spec.measured or _measure(problem)
    except Exception:
        # Earlier steps may work only with values from the space. If not, the trials will say why.
        return None
    shape = replace(shape, classes=len(problem.data.classes) if shape.classifies else 0)
    facts = Facts(shape, units, _judges_probabilities(problem))
    own = by_usual_names(core.model.get_params())
    return Shipped(spec.space, model, facts, names, own, settings, spec.chooses_rounds)


def _core(problem: Problem) -> Core:
    return problem.core if problem.wrapper_names is None else core_of(problem.estimator.estimator)


def family_name(spec: ModelSpec) -> str | None:
    """That of AutoML's family of such models."""
    name = _model_name(spec)
    return "linear" if name in ("logistic", "ridge") else name


def _model_name(spec: ModelSpec) -> str | None:
    core = _core(spec.problem)
    if core.adapter:
        return core.adapter.library
    kind = type(core.model)
    stem = re.sub("(Classifier|Regressor)$", "", kind.__name__)
    if kind.__module__.startswith("hpo.") and stem == "Boosting":
        return PLAIN_BOOSTING
    return SCIKIT_LEARN.get(stem) if kind.__module__.startswith("sklearn.") else None


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | Real)


def _measure(problem: Problem) -> tuple[Shape, Units]:
    if problem.wrapper_names is not None:
        return measure_input(problem, lambda X, y: problem.estimator.encode(X, y)[1])
    if problem.core.adapter and problem.booster_input is not None:
        return booster_shape(problem), measure_units(problem)
    return measure_input(problem)


def _judges_probabilities(problem: Problem) -> bool:
    """Accuracy and its like do not mind a model that is too sure of itself."""
    specs = [spec for spec in problem.scoring.specs.values() if spec is not None]
    return any(
        re.search("log_loss|brier", spec if isinstance(spec, str) else repr(spec)) for spec in specs
    )
