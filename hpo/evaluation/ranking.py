"""A ranker's queries: how the user states them, and how they reach its fits and its scorers.

Each row's query is a number in `Rows.score_params`, so that it follows the row into any fold.
"""

import inspect
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import make_scorer, ndcg_score
from sklearn.metrics._scorer import _Scorer

from hpo.boosting.nesting import Core
from hpo.data.dataset import Rows, count_rows
from hpo.data.frames import as_pandas, column_names

QUERIES = "groups"


def take_queries(X: Any, params: dict[str, Any], core: Core) -> tuple[np.ndarray, dict[str, Any]]:
    """Each row's query, numbered in sorted order, and `params` without the rankers' own names."""
    own = {core.fit_prefix + name: name for name in ("qid", "group")}
    own |= {name: name for name in own.values()}
    given = {own[name]: v for name, v in params.items() if name in own and v is not None}
    if has_query_column(X, core):
        given["the column 'qid'"] = X["qid"]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} both state the queries. Leave one of them out.")
    name, ids = next(iter(given.items()), ("groups", params.get("groups")))
    if ids is None:
        raise ValueError(
            f"{type(core.model).__name__} ranks the rows of each query, so it needs to know them. "
            "Pass groups=, with the query of each row."
        )
    ids = np.ravel(as_pandas(ids))
    if name == "group":
        if ids.dtype.kind not in "iuf" or (ids < 0).any() or ids.sum() != count_rows(X):
            raise ValueError(
                f"group lists the sizes of the queries, which must add up to the {count_rows(X)} "
                "rows of X. To give the query of each row, pass groups=."
            )
        ids = np.repeat(np.arange(len(ids)), ids.astype(int))
    if len(ids) != count_rows(X) or pd.isna(ids).any():
        raise ValueError(
            f"{name} must name a query for each of the {count_rows(X)} rows of X, but names "
            f"{int(pd.notna(ids).sum())}. To give the sizes of the queries, pass group=."
        )
    return pd.factorize(ids, sort=True)[0], {k: v for k, v in params.items() if k not in own}


def groups_for_folds(queries: np.ndarray, groups: Any) -> Any:
    """Beside a ranker's own argument, `groups` may be wider, such as the user who asked."""
    if groups is None:
        return queries
    ids = np.ravel(as_pandas(groups))
    if len(ids) == len(queries) and pd.Series(ids).groupby(queries).nunique().max() > 1:
        raise ValueError("groups would split a query between folds. Leave groups out.")
    return groups


def with_queries(rows: Rows, queries: np.ndarray, core: Core) -> Rows:
    """With metadata routing on, the user names a Pipeline's fit parameters without their step."""
    params = {k if "__" in k else core.fit_prefix + k: v for k, v in rows.fit_params.items()}
    return replace(rows, fit_params=params, score_params=rows.score_params | {QUERIES: queries})


def has_query_column(X: Any, core: Core) -> bool:
    adapter = core.direct_adapter
    return bool(adapter and adapter.library == "xgboost" and "qid" in column_names(X))


def without_query_column(rows: Rows, core: Core) -> Rows:
    has_column = has_query_column(rows.X, core)
    return replace(rows, X=as_pandas(rows.X).drop(columns="qid")) if has_column else rows


def for_training(rows: Rows, core: Core) -> Rows:
    """In the order of their queries, with the arguments that the ranker's `fit` needs."""
    rows = rows.take(np.argsort(rows.score_params[QUERIES], kind="stable"))
    _, queries, sizes = np.unique(
        rows.score_params[QUERIES], return_inverse=True, return_counts=True
    )
    params = rows.fit_params | {f"{core.fit_prefix}group": sizes}
    weights = params.get(name := f"{core.fit_prefix}sample_weight")
    if weights is not None and core.adapter and core.adapter.library == "xgboost":
        # It takes one weight a query.
        params[name] = np.bincount(queries, weights) / sizes
    return without_query_column(replace(rows, fit_params=params), core)


def mean_ndcg(
    y_true: Any, y_score: Any, groups: Any, k: int | None = None, sample_weight: Any = None
) -> float:
    """The mean of scikit-learn's `ndcg_score` over the queries, in one pass through all rows."""
    gains, scores = np.ravel(y_true).astype(float), np.ravel(y_score)
    if gains.min() < 0:
        raise ValueError("NDCG needs relevance of 0 or more. Shift y, or pass another scoring.")
    queries = pd.factorize(np.ravel(groups))[0]
    sizes, in_order = np.bincount(queries), np.sort(queries)
    places = np.arange(len(queries)) - (sizes.cumsum() - sizes)[in_order]
    discounts = (places < (k or np.inf)) / np.log2(places + 2)
    ranked, ideal = np.lexsort((-scores, queries)), np.lexsort((-gains, queries))
    # Rows with equal scores share their gains, so the order of the table cannot help a model.
    ties = np.cumsum(np.r_[False, (np.diff(scores[ranked]) != 0) | (places[1:] == 0)])
    shared = (np.bincount(ties, gains[ranked]) / np.bincount(ties))[ties]
    found, best = (np.bincount(in_order, each * discounts) for each in (shared, gains[ideal]))
    weights = None if sample_weight is None else np.bincount(queries, sample_weight) / sizes
    return float(np.average(found / np.where(best > 0, best, 1), weights=weights))


NDCG = make_scorer(mean_ndcg)


@dataclass(frozen=True)
class QueryScorer:
    """Takes the queries as a search's `fit` does, for a scorer that asks for `groups` or `qid`."""

    scorer: Any
    core: Core

    def __call__(self, model: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        function, asked = self._function, {}
        for name in {"groups", "qid"} & set(inspect.signature(function).parameters):
            # A search's own calls have numbered the queries already, and may have no X.
            is_numbered = X is None
            asked[name] = params[QUERIES] if is_numbered else take_queries(X, params, self.core)[0]
        if sample_weight is not None:
            asked["sample_weight"] = sample_weight
        if type(self.scorer) is not _Scorer:
            return function(model, X, y, **asked)
        return self.scorer._sign * function(as_pandas(y), model.predict(X), **asked)

    @property
    def _function(self) -> Any:
        if type(self.scorer) is not _Scorer:
            return self.scorer
        if self.scorer._score_func is ndcg_score:
            # It takes a row for each query, which only queries of one size could give it.
            return partial(mean_ndcg, k=self.scorer._kwargs.get("k"))
        return partial(self.scorer._score_func, **self.scorer._kwargs)

    def _accept_sample_weight(self) -> bool:
        return "sample_weight" in inspect.signature(self._function).parameters

    def __repr__(self) -> str:
        return repr(self.scorer)
