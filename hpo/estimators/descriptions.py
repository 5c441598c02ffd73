"""The texts by which a stored study knows its data, folds, estimator and metric."""

from collections.abc import Collection
from typing import Any

from hpo.data.dataset import count_rows
from hpo.data.folds import Folds, is_unseeded, make_splits
from hpo.data.frame_reading import Reading
from hpo.data.frames import as_pandas
from hpo.study.fingerprint import IDLE_PARAMETERS, source_of
from hpo.study.hashing import digest_data
from hpo.study.user_code import is_users_function
from hpo_spaces.plain import digest, label_of


def describe_data(X: Any, y: Any, params: dict[str, Any]) -> str:
    given = {name: as_pandas(v) for name, v in {**params, "X": X, "y": y}.items() if v is not None}
    return f"{count_rows(X)} rows (hash {digest_data(given)})"


def describe_folds(folds: Folds) -> str:
    """What the user asked for. Ours follow the budget, which may change on resuming."""
    text = "the default" if folds.cv is None else _describe_cv(folds)
    if folds.is_ours and folds.reading is not None:
        stated = folds.reading.stated
        text += "" if stated.time_columns is None else f", time_column={list(stated.time_columns)}"
        text += "" if stated.group_column is None else f", group_column={stated.group_column!r}"
    return text


def _describe_cv(folds: Folds) -> str:
    """Folds drawn at random are described by how they are drawn: the study keeps its own."""
    splitter, rows = folds.given, folds.data.rows
    try:
        count, exact = len(folds.given_splits), digest_data(folds.given_splits)
    except ValueError:
        # There are fewer groups or rows than that, so only our own splitter has made any.
        return f"at most {folds.cv} folds"
    varies = is_unseeded(splitter)
    if not varies and not type(splitter).__module__.startswith("sklearn."):
        # The user's own splitter may shuffle without saying so.
        varies = exact != digest_data(make_splits(splitter, rows.X, rows.y, folds.params, 1))
    if not varies:
        return f"{count} folds (hash {exact})"
    settings = {k: v for k, v in vars(splitter).items() if k != "random_state" and k[0] != "_"}
    kind = type(splitter).__name__
    return f"{count} folds of an unseeded {kind} (settings {digest(label_of(settings))})"


def describe_estimator(estimator: Any, ignored: Collection[str] = ()) -> str:
    """Its class and settings. The user's own code in it is stated apart, as `Code`."""
    params = estimator.get_params()
    settings = {}
    for name, value in params.items():
        if name in ignored or name.rpartition("__")[2] in IDLE_PARAMETERS or value is None:
            continue
        # The parameters of a nested estimator are listed under their own names.
        if hasattr(value, "get_params"):
            settings[name] = type(value).__name__
        elif is_users_function(value):
            settings[name] = _source_text(value)
        elif name.rpartition("__")[2] == "steps":
            settings[name] = repr([step for step, _ in value])
        else:
            settings[name] = label_of(value)
    return f"{type(estimator).__name__} (settings {digest(label_of(settings))})"


def describe_reading(reading: Reading | None) -> str:
    """To follow the estimator. Nothing for a table whose columns are what their dtypes say."""
    columns = reading.instructions() if reading else ()
    # Whether an identifier is a feature follows from the folds, which the study keeps.
    kinds = [(c.name, c.name in reading.repeating or c.kind) for c in columns if reading]
    return f", reading {len(kinds)} columns anew (kinds {digest(repr(kinds))})" if kinds else ""


def describe_metric(scoring: Any, followed: Any) -> str:
    if isinstance(scoring, dict | list | tuple | set):
        specs = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        listed = ", ".join(
            f"{name}: {describe_metric(specs[name], None)}" for name in sorted(specs)
        )
        return f"{followed} of {listed}"
    if scoring is None or isinstance(scoring, str):
        return scoring or "the estimator's score method"
    if hasattr(scoring, "_score_func"):
        return f"{scoring!r} of {_source_text(scoring._score_func)}"
    return _source_text(scoring) + (f", {followed}" if isinstance(followed, str) else "")


def _source_text(function: Any) -> str:
    source = source_of(function)
    return source.former_text or source.text
