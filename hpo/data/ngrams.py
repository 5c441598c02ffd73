"""Texts as weighted counts of their words, pairs of words and character n-grams."""

import re
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

# Marks count too, and so does each character of a script that is written without spaces.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]{{1,30}}|\S")
# A longer text is judged by its start.
MOST_CHARACTERS = 5000
MOST_TERMS = 50_000


class Grams(NamedTuple):
    """A row for each text. All but `counts` are tf-idf weights, of unit length."""

    #: Of the known words, the most frequent first.
    counts: sparse.csr_matrix
    phrases: sparse.csr_matrix
    characters: sparse.csr_matrix


class _Words:
    """All words of some texts in one run: each one's text, and its place in `distinct`."""

    def __init__(self, texts: np.ndarray) -> None:
        found = [_WORD.findall(text[:MOST_CHARACTERS].lower()) for text in texts]
        self.texts = np.repeat(np.arange(len(texts)), list(map(len, found)))
        self.codes, self.distinct = pd.factorize(np.fromiter(chain.from_iterable(found), object))
        self._count = len(texts)

    def counts(self, terms: np.ndarray, width: int) -> sparse.csr_matrix:
        """`terms` has a column for each word of the run, or -1."""
        known = terms >= 0
        ones = np.ones(np.count_nonzero(known), np.float32)
        return sparse.csr_matrix((ones, (self.texts[known], terms[known])), (self._count, width))

    def pairs(self, terms: np.ndarray) -> np.ndarray:
        """A number for each word together with the next, or -1."""
        following = np.roll(terms, -1)
        is_pair = (terms >= 0) & (following >= 0) & (np.diff(self.texts, append=-1) == 0)
        return np.where(is_pair, terms * MOST_TERMS + following, -1)


class NgramCounter:
    """scikit-learn's vectorisers go through every text in Python, once for each kind of n-gram.

    This splits a text once, and takes apart each distinct word once, which gives the same counts.
    """

    def fit_transform(self, texts: np.ndarray) -> Grams:
        from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

        words = _Words(texts)
        self.words = pd.Index(words.distinct[_frequent(words.codes)], object)
        self._pairs = pd.Index(_frequent(words.pairs(self._terms(words))))
        self._spelling = CountVectorizer(
            analyzer="char_wb", ngram_range=(3, 4), max_features=MOST_TERMS, dtype=np.float32
        )
        # One word more keeps the vocabulary from being empty.
        spelt = self._spelling.fit_transform([*words.distinct, "a"])[:-1]
        counts, *others = self._counts(words, spelt)
        self._weights = [TfidfTransformer(sublinear_tf=True).fit(each) for each in others]
        return self._weighted(counts, *others)

    def transform(self, texts: np.ndarray) -> Grams:
        words = _Words(texts)
        spelt = self._spelling.transform([*words.distinct, "a"])[:-1]
        return self._weighted(*self._counts(words, spelt))

    def _terms(self, words: _Words) -> np.ndarray:
        return self.words.get_indexer(pd.Index(words.distinct, object))[words.codes]

    def _counts(self, words: _Words, spelt: sparse.csr_matrix) -> list[sparse.csr_matrix]:
        terms = self._terms(words)
        counts = words.counts(terms, len(self.words))
        pairs = words.counts(self._pairs.get_indexer(words.pairs(terms)), len(self._pairs) + 1)
        characters = words.counts(words.codes, len(words.distinct)) @ spelt
        return [counts, sparse.hstack([counts, pairs], format="csr"), characters]

    def _weighted(self, counts: sparse.csr_matrix, *others: sparse.csr_matrix) -> Grams:
        pairs = zip(self._weights, others, strict=True)
        return Grams(counts, *(weights.transform(each, copy=False) for weights, each in pairs))


def _frequent(terms: np.ndarray) -> np.ndarray:
    """Those that occur more than once, the most frequent first."""
    found, counts = np.unique(terms[terms >= 0], return_counts=True)
    return found[np.argsort(-counts, kind="stable")[: min(np.sum(counts > 1), MOST_TERMS)]]
