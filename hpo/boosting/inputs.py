"""From the user's table, labels and units to what a booster takes, and back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier

from hpo.boosting.adapter import Adapter
from hpo.boosting.references import for_features, referred_to
from hpo.boosting.views import PLAIN, Seen, View
from hpo.data.columns import Column
from hpo.data.dataset import Rows
from hpo.data.derived import Training
from hpo.data.encoder import ColumnEncoder
from hpo.data.features import feature_name
from hpo.data.frame_reading import instructions_for
from hpo.data.frames import (
    as_csr,
    as_frame,
    as_matrix,
    as_pandas,
    check_width,
    is_category,
    overflow_as_missing,
)
from hpo.data.text import Lesson


class Input(NamedTuple):
    """What a booster takes for some rows. `start` is their margins before the first tree."""

    X: Any
    start: np.ndarray | None = None


class Encoding:
    """Learnt from training rows. What the library already accepts is passed on unchanged."""

    # For models saved in format 1.
    view: View | None = None

    def __init__(self, adapter: Adapter, y: Any, view: str = PLAIN) -> None:
        self._adapter, self.view = adapter, None if view == PLAIN else View(view)
        self.classes = _classes(as_pandas(y)) if is_classifier(adapter.booster) else None
        self.codes_labels = self.classes is not None and not adapter.accepts_labels(self.classes)
        self._columns: ColumnEncoder | None = None
        #: What the booster needs to take the encoded columns and labels.
        self.settings: dict[str, Any] = {}
        if self.classes is not None and self.codes_labels:
            self.settings |= adapter.settings_for_codes(self.classes)
        self._blanks: dict[str, float] = {}

    def learn(self, rows: Rows, columns: Sequence[Column] | None, params: dict[str, Any]) -> Input:
        """Return the input of the training rows. `params` are the other arguments of `fit`."""
        X, adapter = as_pandas(rows.X), self._adapter
        self._sparse_width = X.shape[1] if sparse.issparse(X) else None
        # Later rows may hold a missing value that these lack, so an array is left alone only
        # where the labels are reason enough for an encoding.
        is_left_alone = sparse.issparse(X) or (self.codes_labels and adapter.accepts_columns(X))
        if is_left_alone and not isinstance(X, pd.DataFrame) and not self.view:
            return self.input(X)
        if self.view and (sparse.issparse(X) or adapter.column_settings(adapter.params | params)):
            raise ValueError(
                "A view needs a dense table, and no setting that refers to its columns, such as a "
                f"monotone constraint. Leave view at {PLAIN!r}."
            )
        names = as_frame(X[:1]).columns
        self._columns = ColumnEncoder(
            instructions_for(X) if columns is None else columns,
            adapter.max_categories,
            adapter.declared_categories(names),
            referred_to(adapter, params, names),
            adapter.accepts_names(names) and not self.view,
        )
        # XGBoost's ranker has a weight for each query, and none for a row.
        weights = None if adapter.ranks else rows.fit_params.get("sample_weight")
        lesson = Lesson(as_pandas(rows.y), self.classes is not None, weights)
        frame = self._columns.fit_transform(X, lesson)
        seen = self.view.fit_transform(_training(frame, lesson)) if self.view else None
        frame = _widened(frame, seen)
        self.settings |= adapter.settings_for(frame) | self.renamed(adapter.params)
        if not adapter.takes_empty_columns:
            is_empty = frame.select_dtypes("floating").isna().all()
            self._blanks = dict.fromkeys(is_empty.index[is_empty], 0.0)
        return self._converted(frame, seen)

    def renamed(self, params: dict[str, Any]) -> dict[str, Any]:
        """Those of `params` that refer to columns, as they must for what `features` gives."""
        return {} if self._columns is None else for_features(self._adapter, params, self._columns)

    def by_column(self, amounts: np.ndarray) -> np.ndarray:
        amounts = self.view.credited(amounts) if self.view else amounts
        return amounts if self._columns is None else self._columns.by_column(amounts)

    def derived_columns(self) -> list[str]:
        """The readable names of those that the view adds."""
        if not (self.view and self._columns):
            return []
        names = self._columns.names or [f"x{index}" for index in range(self._columns.width)]
        features = [feature_name(names[column], part) for column, part in self._columns.sources]
        return self.view.names(features)

    def features(self, X: Any) -> Any:
        return self.input(X).X

    def input(self, X: Any) -> Input:
        table = self._table(X)
        if self._columns is None:
            return Input(table)
        seen = self.view.transform(as_matrix(table)) if self.view else None
        return self._converted(_widened(table, seen), seen)

    def matrix(self, X: Any) -> Any:
        """The features before the view, with codes for categories, as `Adapter.outputs` takes."""
        table = self._table(X)
        return table if sparse.issparse(table) else as_matrix(as_frame(table))

    def _table(self, X: Any) -> Any:
        X = as_pandas(X)
        # XGBoost reads a sparse matrix's zeros as missing, so later rows take the form of these.
        if self._sparse_width is not None:
            check_width(matrix := as_csr(X), self._sparse_width)
            return matrix
        X = X.toarray() if sparse.issparse(X) else X
        return overflow_as_missing(X) if self._columns is None else self._columns.transform(X)

    def _converted(self, frame: pd.DataFrame, seen: Seen | None) -> Input:
        frame = frame.fillna(self._blanks) if self._blanks else frame
        return Input(self._adapter.convert(frame), seen and seen.start)

    def labels(self, y: Any) -> Any:
        """A class that the training rows lack becomes -1."""
        y = as_pandas(y)
        if not self.codes_labels:
            return y
        codes, found = pd.factorize(y if isinstance(y, pd.Series) else np.ravel(y))
        return np.append(pd.Index(self.classes).get_indexer(np.asarray(found)), -1)[codes]


def _widened(frame: pd.DataFrame, seen: Seen | None) -> pd.DataFrame:
    if seen is None:
        return frame
    added = pd.DataFrame(seen.columns, frame.index, copy=False).add_prefix("derived")
    return pd.concat([frame, added], axis=1)


def _training(frame: pd.DataFrame, lesson: Lesson) -> Training:
    categories = [index for index, dtype in enumerate(frame.dtypes) if is_category(dtype)]
    y = lesson.codes if lesson.classifies else np.ravel(lesson.y).astype(float)
    lesson = Lesson(y, lesson.classifies, lesson.relative_weights())
    return Training(as_matrix(frame), categories, lesson)


def outputs(adapter: Adapter, trees: Any, view: View | None, matrix: Any, unit: float) -> Any:
    """Probabilities or numbers, of a library's own model for what `Encoding.matrix` gave."""
    columns, start = view.transform(matrix) if view else (None, None)
    matrix = matrix if columns is None else np.hstack([matrix, columns])
    return from_unit(adapter.outputs(trees, matrix, in_unit(start, unit)), unit)


def units_for(adapter: Adapter, target: float, weight: float) -> tuple[float, float]:
    """What to divide the target and the weights by, given their spread and their mean."""
    if adapter.takes_units(target, weight):
        return 1.0, 1.0
    return 1.0 if adapter.takes_units(target, 1.0) else target, weight


def in_unit(values: Any, unit: float) -> Any:
    return values if values is None or unit == 1 else np.asarray(values, dtype=float) / unit


def from_unit(values: np.ndarray, unit: float) -> np.ndarray:
    return values if unit == 1 else values.astype(float) * unit


def _classes(y: Any) -> np.ndarray:
    """To sort every row's text would take as long as several rounds."""
    return np.unique(y.unique() if isinstance(y, pd.Series) else y)
