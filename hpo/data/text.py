"""A few numbers for each text, which trees and linear models can both use.

Thousands of n-grams would be slow to split on, and their leading components lose the rare word
that decides. So a ridge regression on all n-grams is one of the features.
"""

from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from hpo.data.blocks import inner_folds
from hpo.data.cache import shared
from hpo.data.ngrams import MOST_CHARACTERS, Grams, NgramCounter

TOPICS, COUNTED_WORDS, MOST_SCORES = 10, 15, 12
PENALTY = 1.5
# It learns from at most so many rows and characters, and encodes a block at a time.
SAMPLED_ROWS, SAMPLED_CHARACTERS, BLOCK_CHARACTERS = 60_000, 4_000_000, 3_000_000
# The text is also a category if this share of the rows have it in common with another.
REPEATED_SHARE = 0.1
Features = dict[str, Any]


@dataclass(frozen=True)
class Lesson:
    """What the training rows have besides their features."""

    y: Any
    classifies: bool
    weights: Any = None

    @property
    def codes(self) -> np.ndarray:
        """Each row's class, by its place among the sorted classes."""
        return pd.factorize(np.ravel(self.y), sort=True)[0]

    def targets(self) -> np.ndarray:
        """Columns for a regression, in no unit: the frequent classes, or the numbers."""
        if self.classifies and np.size(self.y) == len(self.y):
            codes = self.codes
            frequent = np.argsort(-np.bincount(codes), kind="stable")[:MOST_SCORES]
            return (codes[:, None] == frequent[len(frequent) == 2 :]).astype(np.float32)
        numbers = np.asarray(self.y, dtype=float).reshape(len(self.y), -1)[:, :MOST_SCORES]
        # A few wild values would teach nothing but their own words.
        numbers = numbers.clip(*np.quantile(numbers, [0.002, 0.998], axis=0))
        spread = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(axis=0), 1)
        return ((numbers - numbers.mean(axis=0)) / spread).astype(np.float32)

    def relative_weights(self) -> np.ndarray:
        weights = np.ones(len(self.y)) if self.weights is None else np.asarray(self.weights, float)
        return (weights / weights[weights > 0].mean()).astype(np.float32)


def learn_text(
    texts: pd.Categorical, lesson: Lesson, recurs: bool
) -> "tuple[TextEncoder, Features]":
    """Return the encoder and these rows' features.

    `recurs` says whether new rows will share texts with these, as these do with each other.
    """
    given = lesson.targets(), lesson.relative_weights(), recurs

    def learn() -> tuple[TextEncoder, Features]:
        encoder = TextEncoder()
        return encoder, encoder.fit_transform(texts, *given)

    return shared(lambda: _digest(texts, given), learn, _cells(texts))


class TextEncoder:
    def fit_transform(
        self, texts: pd.Categorical, targets: np.ndarray, weights: np.ndarray, recurs: bool
    ) -> Features:
        """No row's score has learnt from that row, so a model sees it as weak as it will be."""
        distinct, codes = _with_blank(texts)
        sizes = np.bincount(texts.codes[texts.codes >= 0])
        self._is_category = recurs and sizes[sizes > 1].sum() >= REPEATED_SHARE * len(texts)
        rows = _sample(distinct, codes, weights, recurs)
        sampled, places = np.unique(codes[rows], return_inverse=True)
        self._counter = NgramCounter()
        grams = self._counter.fit_transform(distinct[sampled])
        self._topics = _leading_components(grams.characters)
        # As in the search's own folds, a row's neighbours must not speak for it.
        units = np.arange(len(rows)) if recurs else pd.factorize(places)[0]
        folds = inner_folds(units.max() + 1)[units]
        both = grams.phrases, grams.characters
        fits = [_cross_fit(each[places], targets[rows], weights[rows], folds) for each in both]
        self._models = [model for model, _ in fits]

        known = self._numbers(distinct[sampled], grams)
        del grams, both
        numbers = self._in_blocks(distinct, codes, skipped=sampled)
        is_known = np.isin(codes, sampled)
        numbers[is_known] = known[np.searchsorted(sampled, codes[is_known])]
        unseen = np.hstack([scores for _, scores in fits])
        numbers[rows, : unseen.shape[1]] = unseen
        return self._named(texts, numbers)

    def transform(self, texts: pd.Categorical) -> Features:
        def encode() -> Features:
            return self._named(texts, self._in_blocks(*_with_blank(texts)))

        return shared(lambda: (self, _digest(texts)), encode, _cells(texts))

    def _in_blocks(self, distinct: np.ndarray, codes: np.ndarray, skipped: Any = ()) -> np.ndarray:
        """A row for each code. Those of the `skipped` texts are left for the caller to fill."""
        numbers = np.empty((len(codes), len(self._names())), np.float32, order="F")
        wanted = np.setdiff1d(codes, skipped)
        blocks = np.cumsum(_sizes(distinct[wanted])) // BLOCK_CHARACTERS
        for some in (wanted[blocks == block] for block in np.unique(blocks)):
            rows = np.flatnonzero(np.isin(codes, some))
            found = self._numbers(distinct[some], self._counter.transform(distinct[some]))
            numbers[rows] = found[np.searchsorted(some, codes[rows])]
        return numbers

    def _numbers(self, texts: np.ndarray, grams: Grams) -> np.ndarray:
        models = zip((grams.phrases, grams.characters), self._models, strict=True)
        scores = [matrix @ model[1:] + model[0] for matrix, model in models]
        counts = grams.counts[:, :COUNTED_WORDS].toarray()
        return np.hstack([*scores, grams.characters @ self._topics, counts, _style(texts)])

    def _names(self) -> list[str]:
        scores = range(1, self._models[0].shape[1] + 1)
        words = enumerate(self._counter.words[:COUNTED_WORDS], 1)
        return [
            *(f"{kind} score {number}" for kind in ("word", "letter") for number in scores),
            *(f"topic {number + 1}" for number in range(self._topics.shape[1])),
            # The libraries refuse some marks in a name.
            *(f"count of {word if word.isalnum() else f'mark {place}'}" for place, word in words),
            *("length", "spaces", "capitals", "digits"),
        ]

    def _named(self, texts: pd.Categorical, numbers: np.ndarray) -> Features:
        features = dict(zip(self._names(), numbers.T, strict=True))
        return {"": texts} | features if self._is_category else features


def _with_blank(texts: pd.Categorical) -> tuple[np.ndarray, np.ndarray]:
    """The distinct texts, and each row's. A missing one is empty."""
    distinct = np.append(texts.categories.to_numpy(object), "")
    return distinct, texts.codes.astype(int) % len(distinct)


def _sizes(texts: np.ndarray) -> np.ndarray:
    """The work that each text takes, in characters."""
    lengths = np.fromiter(map(len, texts), int, len(texts))
    return lengths.clip(SAMPLED_CHARACTERS // SAMPLED_ROWS, MOST_CHARACTERS)


def _sample(distinct: np.ndarray, codes: np.ndarray, weights: np.ndarray, recurs: bool) -> Any:
    """The rows to learn from. Unless texts recur, each has all of its rows there or none."""
    rng, rows = np.random.default_rng(0), np.flatnonzero(weights > 0)
    order = rng.random(len(rows)) if recurs else rng.random(len(distinct))[codes[rows]]
    rows = rows[np.argsort(order, kind="stable")]
    return np.sort(rows[np.cumsum(_sizes(distinct)[codes[rows]]) <= SAMPLED_CHARACTERS])


def _cross_fit(
    matrix: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the folds' models, intercepts first, and each row's out-of-fold score."""
    from sklearn.linear_model import Ridge

    models, scores = [], np.zeros_like(targets)
    for fold in np.unique(folds) if np.ptp(folds) else ():
        train = folds != fold
        ridge = Ridge(PENALTY, solver="sparse_cg", tol=1e-2)
        ridge.fit(matrix[train], targets[train], weights[train])
        slopes = ridge.coef_.reshape(targets.shape[1], -1).T
        scores[~train] = matrix[~train] @ slopes + ridge.intercept_
        models.append(np.vstack([ridge.intercept_, slopes]))
    nothing = np.zeros((matrix.shape[1] + 1, targets.shape[1]))
    return np.mean(models or [nothing], axis=0).astype(np.float32), scores


def _leading_components(matrix: sparse.csr_matrix) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(matrix, min(TOPICS, *matrix.shape), n_iter=2, random_state=0)[2].T


def _style(texts: np.ndarray) -> np.ndarray:
    """Each text's length and spaces, and its shares of capitals and of digits."""
    starts = [text[:MOST_CHARACTERS] + "." for text in texts]
    letters = np.frombuffer("".join(starts).encode("ascii", "replace"), np.uint8)
    sizes = np.fromiter(map(len, starts), int, len(starts))
    spaces, capitals, digits = (
        np.add.reduceat((letters >= low) & (letters <= high), np.cumsum(sizes) - sizes, dtype=int)
        for low, high in (b"  ", b"AZ", b"09")
    )
    return np.column_stack([sizes - 1, spaces, capitals / sizes, digits / sizes])


def _digest(texts: pd.Categorical, others: Any = None) -> str:
    joined = "\0".join(texts.categories.to_numpy(object)).encode(errors="replace")
    return str(joblib.hash([np.frombuffer(joined, np.uint8), texts.codes, others]))


def _cells(texts: pd.Categorical) -> int:
    return len(texts) * (TOPICS + COUNTED_WORDS + MOST_SCORES)
