"""A booster in its library's own format, and what hpo does before and after it as JSON.

docs/production.md has the recipe that reads both, and the tests run that very text.
"""

import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hpo.boosting.encoding import EncodedBooster
from hpo.boosting.libraries import adapter_for
from hpo.data.files import replacing, write_text
from hpo.estimators.automl import AutoMLClassifier, AutoMLRegressor
from hpo.estimators.automl.ensemble import Ensemble
from hpo.estimators.automl.fold_mean import FoldMean
from hpo.estimators.boosting import BoostingClassifier, BoostingRegressor
from hpo.estimators.export_features import Features, of_encoded, of_plain, refusal
from hpo.estimators.saved import TableModel, check_fitted
from hpo.estimators.search import SearchCV
from hpo.tables import Schema

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
FILES = {"xgboost": "booster.ubj", "lightgbm": "booster.txt", "catboost": "booster.cbm"}
_GIVE_PROBABILITIES = ("binary:logistic", "reg:logistic", "multi:softprob")
_FOR_ONE = (
    "For one plain booster, fit AutoML with families=['xgboost'] and ensemble=False, or run hpo "
    "tune with --model xgboost."
)


@dataclass
class Export:
    """What is known so far, on the way from the booster out to the user's estimator."""

    booster: Any
    library: str
    features: Features = None
    #: For the library's `predict`.
    options: dict[str, Any] = field(default_factory=dict)
    #: Of the booster's columns of probabilities.
    labels: list[Any] | None = None
    #: The booster's output x becomes max(unit * link(scale * x + shift), floor).
    output: dict[str, Any] = field(
        default_factory=lambda: {"scale": 1, "shift": 0, "link": None, "unit": 1, "floor": None}
    )
    decision: dict[str, Any] = field(default_factory=dict)


def export_booster(model: Any, folder: str | os.PathLike[str]) -> None:
    """Write a model that is one booster in its library's own format, for use without hpo.

    Beside it goes `model.json`, with the columns, categories, labels, units and threshold. The
    manual's page "Going to production" has a function that predicts from the two files.

    Args:
        model: A fitted `SearchCV`, Boosting or AutoML estimator, an `EncodedBooster` or the model
            of `hpo tune`. It must come down to one booster of XGBoost, LightGBM or CatBoost.
        folder: It is made if need be. Files of the same names in it are replaced.

    Raises:
        ValueError: The model is more than one booster, or has a column of free text. The message
            gives the reason, and nothing is written.

    Example:
        >>> import hpo, os
        >>> from sklearn.datasets import load_iris
        >>> model = hpo.BoostingClassifier(n_estimators=10).fit(*load_iris(return_X_y=True))
        >>> hpo.export_booster(model, "exported")
        >>> sorted(os.listdir("exported"))
        ['booster.ubj', 'model.json']
    """
    check_fitted(model)
    export = _export(model)
    text = _describe(export)
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / FILES[export.library]) as draft:
        _native(export).save_model(str(draft))
        write_text(folder / DESCRIPTION, text + "\n")


def _export(model: Any, schema: Schema | None = None) -> Export:
    """Only for these very types, since any other may predict in its own way.

    `schema` has read the table before it reaches `model`.
    """
    if type(model) in _LAYERS:
        return _LAYERS[type(model)](model, schema)
    if adapter_for(model) and _library(model) in FILES:
        raise refusal(
            f"a bare {type(model).__name__} does not record all that its columns need. Pass the "
            "search itself, in place of its best_estimator_."
        )
    raise _no_booster(model)


def _search(search: SearchCV, schema: Schema | None) -> Export:
    if not adapter_for(best := search.best_estimator_):
        return _export(best, schema)
    export = _bare(best)
    export.features = of_plain(best, export.library, search._columns, search._categories)
    return export


def _encoded(model: EncodedBooster, schema: Schema | None) -> Export:
    export, encoding = _bare(model.estimator_), model.encoding_
    if encoding.view:
        raise refusal(f"it has the view {model.view!r}, which only hpo works out. {_FOR_ONE}")
    export.features = of_encoded(model, export.library, schema)
    export.output["scale"] = model.target_unit
    if encoding.codes_labels:
        export.labels = model.classes_[export.labels].tolist()
    if encoding._sparse_width and export.options.get("missing") == "nan":
        # XGBoost has learnt the zeros as missing, and must take those of a dense table so too.
        export.options["missing"] = "0"
    return export


def _boosting(model: Any, schema: Schema | None) -> Export:
    export = _export(model.estimator_, schema)
    if model._exponential:
        # The exponential loss is least at half the log-odds.
        export.output |= {"scale": 2, "shift": 2 * model._exponential.offset, "link": "logistic"}
    if is_classifier(model):
        export.labels = model.classes_[export.labels or [0, 1]].tolist()
    if not hasattr(model, "feature_names_in_") and export.features:
        # It has named an array's columns itself.
        places = {f"x{place}": place for place in range(model.n_features_in_)}
        for feature in export.features:
            feature["column"] = places.get(feature["column"], feature["column"])
    return export


def _ensemble(model: Ensemble, schema: Schema | None) -> Export:
    count = sum(len(m.models) if isinstance(m, FoldMean) else 1 for m in model.estimators_)
    if count > 1:
        raise refusal(f"it is an ensemble of {count} models. {_FOR_ONE}")
    export = _export(model.estimators_[0], schema)
    export.decision = model.decision
    if scale := model.scale:
        floor = scale.floor if math.isfinite(scale.floor) else None
        link = "expm1" if scale.is_log else None
        export.output |= {"link": link, "unit": scale.unit, "floor": floor}
    return export


def _table_model(model: TableModel, schema: Schema | None) -> Export:
    export = _export(model.estimator, model.schema)
    if export.labels:
        label, decision = list(model.labels), model.decision
        weights = decision.get("class_weights", {})
        export.labels = [label[code] for code in export.labels]
        export.decision = decision | {
            "pos_label": label[decision.get("pos_label", -1)],
            "class_weights": {label[code]: weight for code, weight in weights.items()},
        }
    return export


def _automl(model: Any, schema: Schema | None) -> Export:
    return _export(model.best_estimator_, schema)


_LAYERS: dict[type, Callable[[Any, Schema | None], Export]] = {
    TableModel: _table_model,
    AutoMLClassifier: _automl,
    AutoMLRegressor: _automl,
    Ensemble: _ensemble,
    SearchCV: _search,
    BoostingClassifier: _boosting,
    BoostingRegressor: _boosting,
    EncodedBooster: _encoded,
}


def _library(booster: Any) -> str:
    return type(booster).__module__.partition(".")[0]


def _no_booster(model: Any) -> ValueError:
    names = [type(model).__name__]
    while (model := getattr(model, "estimator_", None)) is not None:
        names.append(type(model).__name__)
    return refusal(
        f"it is a {' around a '.join(names)}, and the files can hold only a plain booster of "
        "XGBoost, LightGBM or CatBoost."
    )


def _bare(booster: Any) -> Export:
    if (library := _library(booster)) not in FILES:
        raise _no_booster(booster)
    export, classifies = Export(booster, library), is_classifier(booster)
    if library == "xgboost":
        # As text, since JSON has no NaN.
        export.options["missing"] = str(float(booster.missing))
    elif library == "catboost":
        kind = "Probability" if classifies else booster._get_default_prediction_type()
        export.options["prediction_type"] = kind
    if classifies:
        _check_probabilities(booster, library)
        export.labels = np.asarray(booster.classes_).tolist()
    return export


def _check_probabilities(booster: Any, library: str) -> None:
    """The library's own format must give one probability for each class."""
    if library == "catboost":
        objective = booster.get_all_params()["loss_function"]
        is_plain = objective.startswith(("Logloss", "CrossEntropy", "MultiClass", "Focal"))
    elif library == "xgboost":
        objective = booster.objective
        learner = json.loads(booster.get_booster().save_config())["learner"]
        if int(learner["learner_model_param"]["num_target"]) > 1:
            raise refusal("it predicts several labels a row, and the files describe one.")
        is_plain = objective in _GIVE_PROBABILITIES
    else:
        objective = booster.objective_
        is_plain = not callable(objective)
    if not is_plain:
        raise refusal(
            f"with the objective {objective!r:.60}, {library}'s own format does not give the "
            "probability of each class. Use the default objective."
        )


def _native(export: Export) -> Any:
    """With the rounds that the estimator predicts from."""
    booster = export.booster
    if export.library == "xgboost":
        native, best = booster.get_booster(), getattr(booster, "best_iteration", None)
        return native if best is None or booster.booster == "gblinear" else native[: best + 1]
    return booster.booster_ if export.library == "lightgbm" else booster


def _describe(export: Export) -> str:
    labels, decision = export.labels or [], export.decision
    if strange := [label for label in labels if not isinstance(label, str | int | float)]:
        raise refusal(f"JSON cannot hold the label {strange[0]!r}. Make the labels text.")
    threshold, weights = decision.get("threshold"), decision.get("class_weights")
    about = {
        "format": FORMAT_VERSION,
        "library": export.library,
        "version": import_module(export.library).__version__,
        "file": FILES[export.library],
        "options": export.options,
        "output": export.output,
        "labels": export.labels,
        "threshold": threshold,
        "positive": None if threshold is None else decision.get("pos_label", max(labels)),
        "class_weights": [weights.get(label, 1.0) for label in labels] if weights else None,
        "features": export.features,
    }
    return json.dumps(about, indent=1, allow_nan=False, default=lambda scalar: scalar.item())
