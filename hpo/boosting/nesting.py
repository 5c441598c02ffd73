"""Find the model that learns, inside any Pipelines and scikit-learn's wrappers around it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from hpo.boosting.adapter import Adapter
from hpo.boosting.libraries import adapter_for, with_final_step

# Each hands the table on as it is, to the model in this parameter.
WRAPPERS = {
    TransformedTargetRegressor: "regressor",
    CalibratedClassifierCV: "estimator",
    TunedThresholdClassifierCV: "estimator",
    FixedThresholdClassifier: "estimator",
}


@dataclass(frozen=True)
class Core:
    """
    Attributes:
        model: The innermost model. A bare one is its own core.
        layers: What holds it, outermost first, each with its name for what it holds.
    """

    model: Any
    layers: tuple[tuple[Any, str], ...] = ()

    @property
    def prefix(self) -> str:
        """Of the names of the model's parameters."""
        return "".join(f"{name}__" for _, name in self.layers)

    @property
    def fit_prefix(self) -> str:
        """Of the arguments of its `fit`, which only a Pipeline renames."""
        return "".join(f"{name}__" for layer, name in self.layers if isinstance(layer, Pipeline))

    @property
    def has_steps(self) -> bool:
        return any(isinstance(layer, Pipeline) and len(layer) > 1 for layer, _ in self.layers)

    @property
    def adapter(self) -> Adapter | None:
        return adapter_for(self.model)

    @property
    def direct_adapter(self) -> Adapter | None:
        """That of a booster in no Pipeline, which therefore gets the user's table."""
        return None if self.fit_prefix else self.adapter

    @property
    def ranks(self) -> bool:
        return bool((adapter := self.adapter) and adapter.ranks)

    def own(self, names: Iterable[str]) -> set[str]:
        """Those of these full names that are the model's, without their prefix."""
        return {name.removeprefix(self.prefix) for name in names if name.startswith(self.prefix)}

    def spellings(self, names: Iterable[str]) -> set[str]:
        """These full names, and all others for the same settings."""
        names, adapter = set(names), self.adapter
        aliases = adapter.spellings(self.own(names)) if adapter else ()
        return names | {self.prefix + alias for alias in aliases}

    def is_replaced_by(self, names: Iterable[str]) -> bool:
        """Whether one of these parameters is the model itself, or something that holds it."""
        return any(self.prefix.startswith(f"{name}__") for name in names)

    def replaced_by(self, model: Any) -> Any:
        """The whole estimator, changed in place, with another core."""
        if not self.layers:
            return model
        layer, name = self.layers[-1]
        if isinstance(layer, Pipeline):
            with_final_step(layer, model)
        else:
            setattr(layer, name, model)
        return self.layers[0][0]

    def features(self, X: Any, y: Any) -> Any:
        """The columns that reach the model."""
        for layer, _ in self.layers:
            # Steps that resample change the rows, and neither the columns nor their units.
            steps = layer.steps[:-1] if isinstance(layer, Pipeline) else []
            if steps := [step for step in steps if not hasattr(step[1], "fit_resample")]:
                X = clone(Pipeline(steps)).fit_transform(X, y)
            y = _passed_on(layer, y)
        return X

    def target(self, y: Any) -> Any:
        """The target that reaches the model."""
        for layer, _ in self.layers:
            y = _passed_on(layer, y)
        return y


def core_of(model: Any) -> Core:
    layers: list[tuple[Any, str]] = []
    while True:
        if isinstance(model, Pipeline):
            name, inner = model.steps[-1]
        else:
            name = next((name for kind, name in WRAPPERS.items() if isinstance(model, kind)), "")
            if (inner := getattr(model, name, None)) is None:
                return Core(model, tuple(layers))
        layers.append((model, name))
        model = inner


class TargetTransform:
    """What a TransformedTargetRegressor, fitted on `y`, does to targets and to predictions."""

    def __init__(self, layer: TransformedTargetRegressor, y: Any) -> None:
        options = {name: getattr(layer, name) for name in ("transformer", "func", "inverse_func")}
        idle = TransformedTargetRegressor(DummyRegressor(), check_inverse=False, **options)
        self._transformer = idle.fit(np.zeros(len(y)), y).transformer_

    def forward(self, y: Any) -> np.ndarray:
        return _by_column(self._transformer.transform, check_array(y, ensure_2d=False))

    def back(self, predicted: np.ndarray) -> np.ndarray:
        return _by_column(self._transformer.inverse_transform, predicted)


def _by_column(function: Callable[[np.ndarray], Any], values: np.ndarray) -> np.ndarray:
    result = np.asarray(function(values.reshape(len(values), -1)))
    return result[:, 0] if values.ndim == result.shape[1] == 1 else result


def _passed_on(layer: Any, y: Any) -> Any:
    is_transformed = isinstance(layer, TransformedTargetRegressor)
    return TargetTransform(layer, y).forward(y) if is_transformed else y
