"""Warn of a searched parameter that the estimator's other settings switch off."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from hpo.boosting.adapter import Switch
from hpo.boosting.libraries import adapter_for
from hpo_spaces import Space

# A parameter that counts in none of so many random configurations is as good as switched off.
DRAWS = 500
_SVMS = "SVC SVR NuSVC NuSVR OneClassSVM"
_SGD = "SGDClassifier SGDRegressor"
_MLP = "MLPClassifier MLPRegressor"
_KERNELS = "KernelRidge KernelPCA"
# scikit-learn's estimators, parameters of theirs, and the setting and values that these need.
NEEDS: list[tuple[str, str, str, tuple[Any, ...]]] = [
    (f"{_SVMS} {_KERNELS}", "degree", "kernel", ("poly", "polynomial")),
    (f"{_SVMS} {_KERNELS}", "coef0", "kernel", ("poly", "polynomial", "sigmoid")),
    (_SVMS, "gamma", "kernel", ("rbf", "poly", "sigmoid")),
    (_KERNELS, "gamma", "kernel", ("rbf", "poly", "polynomial", "sigmoid", "laplacian", "chi2")),
    (f"{_SGD} Perceptron", "l1_ratio", "penalty", ("elasticnet",)),
    ("Perceptron", "alpha", "penalty", ("l2", "l1", "elasticnet")),
    (_SGD, "eta0", "learning_rate", ("constant", "invscaling", "adaptive", "pa1", "pa2")),
    (_SGD, "power_t", "learning_rate", ("invscaling",)),
    (_SGD, "epsilon", "loss", ("huber", "epsilon_insensitive", "squared_epsilon_insensitive")),
    (f"{_SGD} {_MLP} Perceptron", "validation_fraction", "early_stopping", (True,)),
    (_MLP, "momentum nesterovs_momentum learning_rate power_t", "solver", ("sgd",)),
    (_MLP, "beta_1 beta_2 epsilon", "solver", ("adam",)),
    (_MLP, "learning_rate_init batch_size", "solver", ("adam", "sgd")),
    ("KNeighborsClassifier KNeighborsRegressor", "p", "metric", ("minkowski", "p")),
    ("LogisticRegression", "intercept_scaling", "solver", ("liblinear",)),
    ("LogisticRegression", "l1_ratio", "penalty", ("elasticnet", "deprecated")),
    ("SimpleImputer", "fill_value", "strategy", ("constant",)),
]


def warn_of_switched_off(estimator: Any, space: Space, names: Iterable[str]) -> None:
    parts = {"": estimator, **estimator.get_params()}
    vectors = space.sample(DRAWS, np.random.default_rng(0))
    for name in names:
        own = vectors[:, [column == name for column in space.columns]]
        is_searched = len(np.unique(own[~np.isnan(own)])) > 1
        trials = map(space.decode, vectors[~np.isnan(own).all(axis=1)])
        if is_searched and (needs := _unmet_need(name, parts, trials)):
            warnings.warn(
                f"The search varies {name!r}, which has no effect without {needs}. Set that on "
                "the estimator, or take the parameter out of the space.",
                stacklevel=2,
            )


def _unmet_need(name: str, parts: dict[str, Any], trials: Iterable[dict[str, Any]]) -> str | None:
    """What the parameter needs, if none of these trials gives it that."""
    step, _, own = name.rpartition("__")
    needs = None
    for params in trials:
        if any(step.startswith(f"{other}__") for other in params):
            # The trial replaces an estimator further out, so `parts` says nothing of this one.
            return None
        split = ((*key.rpartition("__"), value) for key, value in params.items())
        settings = {setting: value for owner, _, setting, value in split if owner == step}
        if (needs := _need(params.get(step, parts.get(step)), own, settings)) is None:
            return None
    return needs


def _need(estimator: Any, name: str, settings: dict[str, Any]) -> str | None:
    switches: list[Switch] = []
    if adapter := adapter_for(estimator):
        adapter.params |= settings
        name, switches = adapter.aliases.get(name, name), adapter.switches()
    elif type(estimator).__module__.startswith("sklearn."):
        params = estimator.get_params(deep=False) | settings
        switches = [
            Switch(names, f"{setting}={values[0]!r}", callable(given) or given in values)
            for kinds, names, setting, values in NEEDS
            if type(estimator).__name__ in kinds.split()
            for given in [params.get(setting, values[0])]
        ]
    return next((s.needs for s in switches if name in s.names.split() and not s.is_on), None)
