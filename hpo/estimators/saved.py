"""A model together with the way that its table is read, and the file that holds both."""

import io
import json
import os
import pickle
import platform
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from copy import copy
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import IO, Any, Self

import cloudpickle
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hpo.boosting.libraries import copy_model
from hpo.data.cells import to_cell, to_text
from hpo.data.columns import Matcher
from hpo.data.files import MODEL_FILE, replacing
from hpo.data.frames import as_pandas
from hpo.data.messages import option
from hpo.estimators.automl.ensemble import Ensemble, choices
from hpo.estimators.delegation import HoldsBest
from hpo.tables import Schema
from hpo.tables.sources import Source

# Raise this, and add a migration, whenever the archive or the state of a pickled class changes.
FORMAT_VERSION = 2
# These promise nothing about pickles from their other releases, which may load and predict wrongly.
LEARNERS = {"sklearn": "scikit-learn"} | {n: n for n in ("xgboost", "lightgbm", "catboost")}
MODULES = {name: module for module, name in LEARNERS.items()} | {
    n: n for n in ("hpo", "numpy", "pandas")
}
# Python, where a pickle holds code. Another minor version may crash on it.
BYTECODE = "code for Python"

# The files in a model's archive, by name.
Archive = dict[str, bytes]


class TableModel(BaseEstimator):
    """A fitted model that reads a raw DataFrame or a file exactly as it read its training table.

    `hpo tune` saves one. Each method takes as `X` a DataFrame of pandas or polars, or the path
    of a file. Unreadable cells and unseen categories count as missing, with a warning.

    Args:
        schema: How to read the rows.
        estimator: Fitted on the schema's features. Its classes are positions in `labels`.
        labels: The classes, with the positive one of two last. Empty for regression.

    Attributes:
        classes_: The labels in the order of the columns of `predict_proba`. Only for classifiers.
        threshold_: Of two classes, the positive one is predicted from this probability on. Assign
            another to change it. None for more classes, and for regression.

    Example:
        >>> import hpo
        >>> import pandas as pd
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> from hpo.estimators.saved import TableModel
        >>> table = hpo.read_table(pd.DataFrame({"x": ["$1", "$2", "$4"], "y": [3, 5, 9]}), "y")
        >>> model = TableModel(table.schema, DecisionTreeRegressor().fit(table.X, table.y))
        >>> model.predict(pd.DataFrame({"x": ["$2"]})).tolist()
        [5.0]
    """

    _threshold: float | None = None

    def __init__(self, schema: Schema, estimator: Any, labels: Sequence[Any] = ()) -> None:
        self.schema = schema
        self.estimator = estimator
        self.labels = labels

    @property
    def classes_(self) -> np.ndarray:
        if not self.labels:
            raise AttributeError("A regression model has no classes.")
        return np.array(self.schema.classes)

    @property
    def threshold_(self) -> float | None:
        return self.decision.get("threshold", 0.5) if len(self.labels) == 2 else None

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        if len(self.labels) != 2:
            raise ValueError(
                f"A threshold needs two classes, but this model's task is {self.schema.task}."
            )
        if not 0 <= threshold <= 1:
            raise ValueError(f"A threshold is a probability, from 0 to 1; got {threshold}.")
        self._threshold = threshold

    @property
    def decision(self) -> dict[str, Any]:
        """As in `Ensemble`."""
        if self._threshold is not None:
            return {"threshold": self._threshold}
        return self.estimator.decision if isinstance(self.estimator, Ensemble) else {}

    def fit(self, X: Source, y: Any, **params: Any) -> Self:
        """Train again with the same schema and settings. `params` go to the estimator's `fit`."""
        params = {name: as_pandas(value) for name, value in params.items()}
        self.estimator = copy_model(self.estimator).fit(
            self._features(X), encode_labels(y, self.labels), **params
        )
        return self

    def predict(self, X: Source) -> np.ndarray:
        """Return a label or a number for each row."""
        return self.answers(self._features(X))[0]

    @available_if(lambda self: bool(self.labels))
    def predict_proba(self, X: Source) -> np.ndarray:
        """Return each row's probabilities, with a column for each of `classes_`."""
        return np.asarray(self.answers(self._features(X))[1])

    def score(self, X: Source, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or R² against `y`, as other estimators do."""
        predicted = self.predict(X)
        if not self.labels:
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        is_right = _positions(y, self.labels) == _positions(predicted, self.labels)
        return float(np.average(is_right, weights=sample_weight))

    def answers(self, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | None]:
        """Predictions, and any probabilities, for rows that the schema has already read."""
        if not self.labels:
            return np.ravel(self.estimator.predict(features) if len(features) else []), None
        by_code = all_probabilities(self.estimator, features, len(self.labels))
        columns = [self.labels.index(label) for label in self.schema.classes]
        chosen = choices(by_code, np.arange(len(self.labels)), **self.decision)
        return np.array(self.labels)[chosen], by_code[:, columns]

    def _features(self, X: Source) -> pd.DataFrame:
        table = self.schema.read(X)
        for note in table.notes:
            warnings.warn(note, stacklevel=3)
        return table.X

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.labels else "regressor"
        tags.classifier_tags = ClassifierTags() if self.labels else None
        tags.regressor_tags = None if self.labels else RegressorTags()
        return tags


def encode_labels(y: Any, labels: Sequence[Any]) -> np.ndarray:
    """Positions in `labels`; without any, the numbers themselves."""
    if not labels:
        return np.asarray(y, dtype=float)
    codes = _positions(y, labels)
    if (codes < 0).any():
        raise ValueError(f"y has {list(y)[codes.argmin()]!r}, but the classes are {list(labels)}.")
    return codes


def _positions(y: Any, labels: Sequence[Any]) -> np.ndarray:
    """Or -1. A raw label is read as in training: " yes" is "yes", and 1.5 is "1.5"."""
    codes, found = pd.factorize(pd.Index(as_pandas(y)), use_na_sentinel=False)
    texts = [to_text(to_cell(label)) for label in labels]
    return Matcher(texts).positions([to_text(to_cell(label)) for label in found])[codes]


def all_probabilities(estimator: Any, features: pd.DataFrame, n_classes: int) -> np.ndarray:
    """With zeros for a class that the estimator's training rows lacked."""
    probabilities = np.zeros((len(features), n_classes))
    if len(features):
        probabilities[:, np.asarray(estimator.classes_, int)] = estimator.predict_proba(features)
    return probabilities


class _Pickler(cloudpickle.Pickler):
    """Notes what the pickle will need. A lambda, or a script's own class, goes in as bytecode."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.packages: set[str] = set()
        self.has_code = False

    def reducer_override(self, value: Any) -> Any:
        self.packages.add(type(value).__module__.partition(".")[0])
        self.has_code |= isinstance(value, CodeType)
        return super().reducer_override(value)


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, with the versions of the libraries that made it.

    A search keeps its results and its `study_`. It loses its `callbacks`, its `warm_start` and any
    password. For a file that needs no hpo, use `export_booster`.

    Args:
        model: A fitted `SearchCV`, Boosting or AutoML estimator, or its `best_estimator_`, or what
            `load_model` returned.
        path: The file to write or replace, or a folder that exists, which gets a `model.zip`.

    Raises:
        ValueError: The model is not fitted, or holds something that cannot be pickled.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> hpo.save_model(hpo.BoostingClassifier(n_estimators=10).fit(X, y), "model.zip")
        >>> hpo.load_model("model.zip").predict(X[:3]).tolist()
        [0, 0, 0]
    """
    check_fitted(model)
    path = _model_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        with archive.open("model.pkl", "w", force_zip64=True) as file:
            pickler = _Pickler(file)
            try:
                for part in _parts(model):
                    pickler.dump(part)
            except (pickle.PicklingError, TypeError) as error:
                raise ValueError(
                    f"The model cannot be saved: {error}. Remove that from its settings, or from "
                    "what its functions refer to. Of a search, best_estimator_ alone may do."
                ) from error
        # These lie beside the pickle, so that they can be checked before it is run.
        used = [LEARNERS[package] for package in LEARNERS if package in pickler.packages]
        used += ["numpy", "pandas", BYTECODE if pickler.has_code else "Python"]
        archive.writestr("versions.json", json.dumps({name: _installed(name) for name in used}))
        about = {"format": FORMAT_VERSION, "hpo": _installed("hpo")}
        archive.writestr("format.json", json.dumps(about))


def check_fitted(model: Any) -> None:
    if not hasattr(model, "fit") or isinstance(model, type):
        raise TypeError(f"Pass a fitted estimator, and then the path; got {model!r:.80}.")
    check_is_fitted(model)
    if isinstance(model, HoldsBest) and not hasattr(model, "best_estimator_"):
        raise ValueError("This search has refit=False, so it holds no model. Set refit=True.")


def _parts(model: Any) -> list[Any]:
    """The study is pickled after the model, which then loads even if the study no longer does."""
    if not hasattr(model, "splits_"):
        return [model]
    model = copy(model)
    own = vars(model)
    own |= dict.fromkeys(own.keys() & {"callbacks", "warm_start"})
    if isinstance(model.cv, Iterator):
        model.cv = model.splits_
    return [model, own.pop("study_")] if "study_" in own else [model]


def load_model(path: str | os.PathLike[str], *, allow_changes: bool = False) -> Any:
    """Load what `save_model` or `hpo tune` saved, with this or any earlier version of hpo.

    The model is a pickle, and loading it can run any code: load only what you trust.

    Args:
        path: The file, or a folder that has a `model.zip`, such as that of a run.
        allow_changes: Load the model even if scikit-learn or a boosting library that it is made of
            has another minor version now, at the risk of wrong predictions. The same goes for
            Python, if the model holds code of yours, such as a lambda.

    Returns:
        The estimator that was saved. One from `hpo tune` has `predict`, `predict_proba` and `score`
        that take a raw DataFrame or a path.

    Raises:
        FileNotFoundError: There is no model at `path`.
        ValueError: The file is damaged, has the format of a newer hpo, or needs other versions of
            its libraries, which the message names.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_iris
        >>> from hpo.cli.main import main
        >>> load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
        >>> command = "tune iris.csv --target target --model linear --n-trials 1 --out run"
        >>> status = main(command.split())  # doctest: +ELLIPSIS
        column...
        >>> hpo.load_model("run").predict("iris.csv")[:3].tolist()
        [0, 0, 0]
    """
    path = _model_file(path)
    versions, content = _read(path)
    changed = {n: v for n, v in versions.items() if _minor(v) != _minor(_installed(n))}
    if not allow_changes and changed.keys() & {*LEARNERS.values(), BYTECODE}:
        raise ValueError(
            f"{_describe_changes(changed)} To load it regardless, at the risk of wrong "
            f"predictions, pass {option('allow_changes', True)}."
        )
    unpickler = pickle.Unpickler(io.BytesIO(content))
    try:
        model = unpickler.load()
    except Exception as error:
        advice = _describe_changes(changed) if changed else "Fit it and save it again."
        if isinstance(error, ModuleNotFoundError) and not changed:
            advice = f"It uses code from {error.name}, which must be importable here too."
        raise ValueError(f"{path} cannot be loaded ({error!r:.200}). {advice}") from error
    if isinstance(model, HoldsBest):
        try:
            model.study_ = unpickler.load()
        except Exception as error:
            warnings.warn(f"The model is loaded without its study_ ({error!r:.200}).", stacklevel=2)
    return model


def _model_file(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path / MODEL_FILE if path.is_dir() else path


def _read(path: Path) -> tuple[dict[str, str], bytes]:
    """Return the libraries' versions and the pickle, from an archive of any format so far."""
    if not path.exists():
        raise FileNotFoundError(
            f"There is no model at {path}. save_model writes one, as does hpo tune when it ends."
        )
    try:
        with zipfile.ZipFile(path) as file:
            archive = {name: file.read(name) for name in file.namelist()}
        while (about := _about(archive))["format"] < FORMAT_VERSION:
            archive = _MIGRATIONS[about["format"]](archive)
        if about["format"] == FORMAT_VERSION:
            return json.loads(archive["versions.json"]), archive["model.pkl"]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged or is not a model that hpo saved: {error}.") from None
    raise ValueError(
        f"{path} has format {about['format']}, and this hpo reads formats up to {FORMAT_VERSION}. "
        f"Upgrade to hpo {about.get('hpo')}, which saved it."
    )


def _about(archive: Archive) -> dict[str, Any]:
    return json.loads(archive["format.json"]) if "format.json" in archive else {"format": 1}


def _from_format_1(archive: Archive) -> Archive:
    """Format 1 has no marker, and lists hpo among the libraries whose versions must match."""
    versions = json.loads(archive["versions.json"])
    about = {"format": 2, "hpo": versions.pop("surrogate-hpo", None)}
    changed = {"format.json": about, "versions.json": versions}
    return archive | {name: json.dumps(content).encode() for name, content in changed.items()}


# Each takes an archive of that format to the next.
_MIGRATIONS = {1: _from_format_1}


def _describe_changes(changed: dict[str, str]) -> str:
    pairs = [f"{name} {old} (here: {_installed(name)})" for name, old in changed.items()]
    return f"The model was saved with {', '.join(pairs)}. Install those, or fit it again."


def _minor(version: str) -> list[str]:
    return version.split(".")[:2]


def _installed(name: str) -> str:
    """As the module has it: XGBoost, for one, comes under two distributions' names."""
    if name in ("Python", BYTECODE):
        return platform.python_version()
    try:
        return import_module(MODULES[name]).__version__
    except (ImportError, KeyError):
        return "not installed"
