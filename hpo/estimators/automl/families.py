"""The model families: what each is, what it costs, and how much tuning can gain it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from hpo.boosting.libraries import adapter_for, copy_model
from hpo.models.checks import check_estimator
from hpo.models.prepared import Prepared
from hpo_spaces import did_you_mean


@dataclass(frozen=True)
class Family:
    """
    Attributes:
        classes: The module, and the names of the classifier and the regressor in it.
        scaling: How `Prepared` encodes the table. None for what takes the table as it is.
        room: The gain to expect from tuning it, with a booster's as 1.
        cost: A trial's usual time, with XGBoost's as 1.
        appetite: The share of a time budget that its first trial may take.
        growth: The power of the row count with which its time grows.
        most_rows: Above this many training rows it is not tried.
        is_bulky: Whether it takes several times the memory of a table with many rows.
        is_named: Whether the user asked for it.
        space: The user's own space, or None for the built-in one.
        estimator: The user's own estimator.
    """

    name: str
    classes: tuple[str, str, str] = ("", "", "")
    scaling: str | None = None
    room: float = 1.0
    cost: float = 1.0
    appetite: float = 0.5
    growth: float = 1.15
    most_rows: float = math.inf
    is_bulky: bool = False
    is_named: bool = False
    calibrates: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    space: Any = None
    estimator: Any = None

    def plain(self, classifies: bool) -> Any:
        """The library's estimator. Raises ImportError if the library is missing."""
        if self.estimator is not None:
            return copy_model(self.estimator)
        module, classifier, regressor = self.classes
        kind = getattr(import_module(module), classifier if classifies else regressor)
        return kind(**(self.settings if classifies else {}))

    def model(self, classifies: bool) -> Any:
        plain = self.plain(classifies)
        if adapter := adapter_for(plain):
            plain.set_params(**adapter.quiet_settings())
        return plain if self.scaling is None else Prepared(plain, self.scaling)


def _pair(module: str, stem: str) -> tuple[str, str, str]:
    return module, f"{stem}Classifier", f"{stem}Regressor"


# In the order in which they are first tried.
_BUILT_IN = [
    Family("xgboost", _pair("xgboost", "XGB")),
    Family(
        "linear",
        ("sklearn.linear_model", "LogisticRegression", "Ridge"),
        "standard",
        room=0.15,
        cost=0.3,
        appetite=0.15,
        settings={"max_iter": 200},
    ),
    Family("catboost", _pair("catboost", "CatBoost"), cost=2, appetite=0.4),
    Family("lightgbm", _pair("lightgbm", "LGBM"), appetite=0.15),
    Family(
        "svm",
        ("sklearn.svm", "SVC", "SVR"),
        "standard",
        room=0.7,
        appetite=0.15,
        growth=2,
        most_rows=20_000,
        calibrates=True,
    ),
    Family(
        "extra_trees",
        _pair("sklearn.ensemble", "ExtraTrees"),
        "none",
        room=0.4,
        is_bulky=True,
        appetite=0.15,
        calibrates=True,
    ),
    Family(
        "knn",
        _pair("sklearn.neighbors", "KNeighbors"),
        "standard",
        room=0.15,
        cost=0.3,
        appetite=0.05,
        growth=1.7,
        most_rows=100_000,
        is_bulky=True,
        calibrates=True,
    ),
    Family(
        "random_forest",
        _pair("sklearn.ensemble", "RandomForest"),
        "none",
        room=0.3,
        cost=1.5,
        appetite=0.06,
        is_bulky=True,
        calibrates=True,
    ),
    Family(
        "tree",
        _pair("sklearn.tree", "DecisionTree"),
        "none",
        room=0.05,
        cost=0.3,
        appetite=0.02,
        is_bulky=True,
        calibrates=True,
    ),
    # It learns much as LightGBM does, more slowly.
    Family(
        "hist_gradient_boosting",
        _pair("sklearn.ensemble", "HistGradientBoosting"),
        room=0.2,
        cost=3,
        appetite=0.03,
        is_bulky=True,
    ),
]
BY_NAME = {family.name: family for family in _BUILT_IN}
FAMILY_NAMES = tuple(BY_NAME)


def read_families(given: Any, space: Any, classifies: bool) -> list[Family]:
    families = list(_BUILT_IN) if given is None else _read_list(given, classifies)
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
        # What the user asks for by name is worth more of the time.
        appetite = max(family.appetite, 0.8 / len(given))
        families[name] = replace(family, name=name, appetite=appetite, is_named=True)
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
            "To try an estimator just as it is, write (estimator, {})."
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
    scaling = None if takes_table else "standard"
    # Nothing is known of how it scales, so assume the worst that is common.
    return Family(name, scaling=scaling, growth=2, space=space, estimator=estimator)
