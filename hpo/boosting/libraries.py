"""Find the booster in a model, and its adapter."""

from importlib import import_module
from typing import Any

from sklearn.pipeline import Pipeline

from hpo.boosting.adapter import Adapter
from hpo.boosting.copying import copy_model as copy_model

# (package, start of the estimators' names): (module, adapter). Only these very classes, since a
# subclass may fit or predict in its own way.
LIBRARIES = {
    ("xgboost", "XGB"): ("xgboost_adapter", "XGBoostAdapter"),
    ("lightgbm", "LGBM"): ("lightgbm_adapter", "LightGBMAdapter"),
    ("catboost", "CatBoost"): ("catboost_adapter", "CatBoostAdapter"),
    ("sklearn", "GradientBoosting"): ("sklearn_adapters", "GradientBoostingAdapter"),
    ("sklearn", "HistGradientBoosting"): ("sklearn_adapters", "HistGradientBoostingAdapter"),
}
ADAPTERS = {
    (package, start + task): entry
    for (package, start), entry in LIBRARIES.items()
    for task in ("Classifier", "Regressor")
}


def adapter_for(estimator: Any) -> Adapter | None:
    kind = type(estimator)
    entry = ADAPTERS.get((kind.__module__.partition(".")[0], kind.__name__))
    if entry is None:
        return None
    return getattr(import_module(f"hpo.boosting.{entry[0]}"), entry[1])(estimator)


def require_adapter(estimator: Any) -> Adapter:
    if adapter := adapter_for(estimator):
        return adapter
    raise TypeError(f"{type(estimator).__name__} is not a booster that hpo knows.")


def final_step(model: Any) -> tuple[str, Any]:
    """The prefix of the last step's parameter names, and that step. A bare model is its own."""
    if isinstance(model, Pipeline):
        name, step = model.steps[-1]
        return f"{name}__", step
    return "", model


def with_final_step(model: Any, step: Any) -> Any:
    """Put `step` last. A Pipeline is changed in place."""
    if isinstance(model, Pipeline):
        model.steps = [*model.steps[:-1], (model.steps[-1][0], step)]
        return model
    return step


def own_fit_params(fit_params: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The arguments of `fit` that reach the last step, by that step's names for them."""
    return {k.removeprefix(prefix): v for k, v in fit_params.items() if k.startswith(prefix)}


def refuses_new_levels(model: Any) -> bool:
    adapter = adapter_for(final_step(model)[1])
    return adapter is not None and adapter.refuses_new_levels
