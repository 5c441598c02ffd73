"""Refuse bad input before anything is fitted."""

import warnings
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import get_tags

from hpo.boosting.adapter import COLUMN_SETTINGS, changed_settings
from hpo.boosting.libraries import adapter_for
from hpo.boosting.nesting import core_of
from hpo.boosting.stages import Prediction
from hpo.data.dataset import Rows, count_rows
from hpo.data.frames import as_pandas, collected, is_foreign
from hpo.evaluation.problem import Problem
from hpo.evaluation.scoring import Scoring, stand_in
from hpo.models.prepared import Prepared
from hpo.models.switches import warn_of_switched_off
from hpo_spaces import BuiltIn, Space, as_space, did_you_mean


def check_estimator(estimator: Any) -> None:
    if isinstance(estimator, type):
        raise TypeError(f"Pass an estimator, not its class: write {estimator.__name__}().")
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise TypeError(f"estimator needs fit and get_params methods; got {estimator!r:.80}.")


def check_options(estimator: Any, error_score: Any, refit: Any, patience: Any) -> None:
    check_estimator(estimator)
    if not (isinstance(error_score, Real) or error_score == "raise"):
        raise ValueError(f"error_score must be a number or 'raise'; got {error_score!r}.")
    if not (isinstance(refit, bool | np.bool_ | str) or callable(refit)):
        raise ValueError(
            f"refit must be True, False, a metric's name or a callable; got {refit!r}."
        )
    if patience is not None and not (isinstance(patience, Integral) and int(patience) > 0):
        raise ValueError(f"early_stopping_rounds must be a whole number above 0; got {patience!r}.")


def admit_data(
    estimator: Any, scoring: Scoring, X: Any, y: Any, params: dict[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """The arguments of a search's `fit`, checked, and converted from polars where that is safe.

    A Pipeline's steps, an estimator or a scorer of the user's may be written for polars. They get
    the frame as it is, as from GridSearchCV, and a booster among them gets an encoder.
    """
    X, y = collected(X), collected(y)
    if not is_foreign(X) or (core_of(estimator).direct_adapter and scoring.uses_only_predictions):
        X, y = as_pandas(X), as_pandas(y)
    params = {name: as_pandas(v) if _is_per_row(name) else v for name, v in params.items()}
    check_data(estimator, X, y, params)
    return X, y, params


def _is_per_row(name: str) -> bool:
    return name.endswith(("sample_weight", "groups"))


def check_data(estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    rows, tags = count_rows(X), get_tags(estimator)
    if tags.input_tags.pairwise and np.shape(X)[:2] != (rows, rows):
        raise ValueError(f"X should be a square kernel matrix, but has shape {np.shape(X)}.")
    is_supervised = tags.estimator_type in ("classifier", "regressor") and tags.target_tags.required
    if y is None and (is_supervised or core_of(estimator).ranks):
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    per_row = {name: value for name, value in params.items() if _is_per_row(name)}
    for name, value in {"y": y, **per_row}.items():
        if count_rows(value) not in (None, rows):
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {rows} rows, but {name} has "
                f"{count_rows(value)}. They must match row for row."
            )
        if name.endswith("sample_weight") and (missing := _count_not_finite(value)):
            raise ValueError(f"{name} is NaN or infinite in {missing} rows. Use 0 to ignore a row.")
    if y is not None and not sparse.issparse(y):
        _check_target(np.asarray(y))


def _count_not_finite(weights: Any) -> int:
    return int(np.sum(~np.isfinite(np.asarray(weights, dtype=float)))) if count_rows(weights) else 0


def _check_target(y: np.ndarray) -> None:
    if missing := int(np.sum(pd.isna(y))):
        raise ValueError(f"Input y contains NaN in {missing} places. Drop those rows from X and y.")
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise ValueError("Input y contains infinity. Drop those rows from X and y.")


def check_metric_fits_classes(problem: Problem) -> None:
    """Score made-up predictions for each fold's classes. An error would end every trial."""
    data, scoring = problem.data, problem.scoring
    if not data.classifies:
        return
    if data.classes.dtype.kind == "f" and np.any(data.classes % 1):
        raise ValueError(
            "Unknown label type: y holds continuous numbers, but the estimator is a classifier. "
            "Use a regressor, or turn y into classes."
        )
    is_opaque = data.classes.dtype == object and not isinstance(data.classes[0], str)
    if is_opaque and scoring.uses_only_predictions:
        raise ValueError(
            "Unknown label type: y has the dtype object but holds no text, which scikit-learn's "
            "metrics refuse. Convert it, for example with y.astype(int)."
        )
    name = scoring.followed(scoring.specs)
    if not isinstance(spec := scoring.specs[name], str):
        return
    labels = np.ravel(data.rows.y)
    for known, (_, test) in zip(data.training_classes, data.splits, strict=True):
        present = np.sort(pd.unique(labels[test]))
        guess = Prediction(np.full((len(present), len(known)), 1 / len(known)))
        try:
            with warnings.catch_warnings(action="ignore"):
                scoring.scorers[name](stand_in(guess, known), None, present)
        except ValueError as error:
            odd = np.setxor1d(known, present).tolist()
            remedy = (
                f"A fold has the classes {odd!r:.80} on one side only. Use fewer or stratified "
                "folds, merge or drop rare classes, or choose another metric."
                if odd
                else "Choose a metric that suits them, or set its options with make_scorer."
            )
            raise ValueError(
                f"scoring={spec!r} cannot score these classes. {remedy} It said: {error}"
            ) from error


def check_own_space(estimator: Any, space: Space, where: str = "The search space") -> None:
    check_names(estimator, space.names, where, space)
    warn_of_switched_off(estimator, space, space.names)


def read_entries(estimator: Any, added: BuiltIn, fixed: Collection[str] = ()) -> dict[str, Any]:
    """The entries by their full names. `fixed` has full names too."""
    if not added.entries:
        return {}
    as_space(added.entries)
    names = [full_name(estimator, name) for name in added.entries]
    entries = dict(zip(names, added.entries.values(), strict=True))
    check_names(estimator, names, "BuiltIn", as_space(entries))
    core = core_of(estimator)
    changed = changed_settings(core.model) if core.adapter else ()
    for name in names:
        alike = core.spellings([name])
        if core.is_replaced_by([name]):
            raise ValueError(
                f"BuiltIn has {name!r}, which replaces the model whose space it is. To choose "
                "among models, pass a list of dicts as the space, or use AutoML's families."
            )
        if alike & set(fixed):
            raise ValueError(f"{name!r} is both fixed and in the space. Take it out of one.")
        if sum(other in alike for other in names) > 1:
            raise ValueError(f"BuiltIn has {name!r} under two names. Take one of them out.")
        if others := (alike - {name}) & {core.prefix + other for other in changed}:
            raise ValueError(
                f"BuiltIn has {name!r}, which the estimator sets as {min(others)!r}. Use the same "
                "name in both, or take it off the estimator."
            )
    return entries


def check_column_settings(model: Prepared, space: Space, rows: Rows) -> None:
    """Settings that go by a column's position would reach another column once it has moved."""
    given = [name for name, value in model.estimator.get_params().items() if value is not None]
    endings = (*COLUMN_SETTINGS, "cat_features")
    names = [name for name in (*given, *space.names) if name.endswith(endings)]
    if names and not model.encode(rows.X, rows.y)[0].keeps_columns:
        raise ValueError(
            f"{names[0]} refers to columns, but AutoML moves and adds columns when it encodes "
            f"text, categories or missing values for {type(model.estimator).__name__}. Pass the "
            "estimator in a Pipeline with an encoder of your own, which gets the table as it is."
        )


def check_names(
    estimator: Any, names: Iterable[str], where: str, space: Space | None = None
) -> None:
    known = _names_of(estimator)
    # A step that the space replaces has the parameters of its replacements.
    for step in space.names if space else ():
        for choice in space.choices(step) if space else ():
            known |= {f"{step}__{name}" for name in _names_of(choice)}
    for name in names:
        if name not in known:
            nested = sorted(other for other in known if other.endswith(f"__{name}"))
            hint = did_you_mean(nested[0] if nested else name, known)
            raise ValueError(
                f"{where} has {name!r}, but {type(estimator).__name__} has no such parameter. "
                f"{hint}Use a name from estimator.get_params(); inside a Pipeline, write "
                "'step__parameter'."
            )


def full_name(estimator: Any, name: str) -> str:
    """A short name means the parameter of the innermost model that has one."""
    known, core = _names_of(estimator), core_of(estimator)
    if "__" in name and name in known:
        return name
    path = [step for _, step in core.layers]
    names = ("__".join([*path[:depth], name]) for depth in range(len(path), -1, -1))
    return next((n for n in names if n in known), name if "__" in name else core.prefix + name)


def _names_of(estimator: Any) -> set[str]:
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        return set()
    params = estimator.get_params()
    names = set(params)
    for prefix, part in [("", estimator), *((f"{name}__", v) for name, v in params.items())]:
        if adapter := adapter_for(part):
            names |= {prefix + name for name in adapter.parameter_names()}
    return names
