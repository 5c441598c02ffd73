"""The boosting libraries, and how to find a model's booster and its adapter."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from sklearn.pipeline import Pipeline

from hpo.boosting.adapter import Adapter
from hpo.boosting.copying import copy_model as copy_model
from hpo.boosting.translation import BoostingParams


@dataclass(frozen=True)
class Library:
    """A row names its classes, so that a library is imported only when it is used."""

    #: As in `library=` and in AutoML's families.
    name: str
    #: Where the estimators are imported from.
    module: str
    #: The start of their names, before "Classifier" or "Regressor".
    stem: str
    #: The adapter's module in this package, and its class.
    adapter: str

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def estimator_class(self, classifies: bool) -> Any:
        try:
            module = import_module(self.module)
        except ImportError as error:
            raise ImportError(
                f"library={self.name!r} is not installed: pip install {self.package}"
            ) from error
        return getattr(module, self.stem + ("Classifier" if classifies else "Regressor"))

    def adapter_class(self) -> type[Adapter]:
        # This raises the error that names the remedy.
        self.estimator_class(classifies=True)
        module, _, name = self.adapter.partition(".")
        return getattr(import_module(f"hpo.boosting.{module}"), name)

    def translate(self, plain: BoostingParams) -> Adapter:
        """The adapter of an estimator that boosts as `plain` says."""
        adapter = self.adapter_class()
        for name, nothing in adapter.lacks.items():
            if getattr(plain, name) != nothing:
                raise ValueError(
                    f"library={self.name!r} has no {name}. Leave it at {nothing}, or use "
                    "'xgboost' or 'lightgbm', which have every setting."
                )
        needs_objective = plain.exponential and not adapter.has_exponential_loss
        kind = self.estimator_class(classifies=plain.shares is not None and not needs_objective)
        common = {"learning_rate": plain.learning_rate, "random_state": plain.seed}
        return adapter(kind(**common, **adapter.translate(plain)))


_ROWS = (
    Library("xgboost", "xgboost", "XGB", "xgboost_adapter.XGBoostAdapter"),
    Library("lightgbm", "lightgbm", "LGBM", "lightgbm_adapter.LightGBMAdapter"),
    Library("catboost", "catboost", "CatBoost", "catboost_adapter.CatBoostAdapter"),
    Library(
        "gradient_boosting",
        "sklearn.ensemble",
        "GradientBoosting",
        "sklearn_adapters.GradientBoostingAdapter",
    ),
    Library(
        "hist_gradient_boosting",
        "sklearn.ensemble",
        "HistGradientBoosting",
        "sklearn_adapters.HistGradientBoostingAdapter",
    ),
)
LIBRARIES = {row.name: row for row in _ROWS}
_BY_CLASS = {
    (row.package, row.stem + task): row for row in _ROWS for task in ("Classifier", "Regressor")
} | {(name, LIBRARIES[name].stem + "Ranker"): LIBRARIES[name] for name in ("xgboost", "lightgbm")}


def adapter_for(estimator: Any) -> Adapter | None:
    """Only for the library's very classes, since a subclass may fit or predict in its own way."""
    kind = type(estimator)
    library = _BY_CLASS.get((kind.__module__.partition(".")[0], kind.__name__))
    return None if library is None else library.adapter_class()(estimator)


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
