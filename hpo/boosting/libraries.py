"""Find the booster in a model, and its adapter."""

from importlib import import_module
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from hpo.boosting.adapter import Adapter

# (package, estimator): (module, adapter). Only these very classes, since a subclass may fit
# or predict in its own way.
ADAPTERS = {
    ("xgboost", "XGBClassifier"): ("xgboost_adapter", "XGBoostAdapter"),
    ("xgboost", "XGBRegressor"): ("xgboost_adapter", "XGBoostAdapter"),
}


def adapter_for(estimator: Any) -> Adapter | None:
    kind = type(estimator)
    entry = ADAPTERS.get((kind.__module__.partition(".")[0], kind.__name__))
    if entry is None:
        return None
    return getattr(import_module(f"hpo.boosting.{entry[0]}"), entry[1])(estimator)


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


def copy_model(model: Any) -> Any:
    """An unfitted copy."""
    return clone(model)
