"""Numbers from free text and names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

COMPONENTS = 16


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


class TextEncoder:
    """The leading components of the texts' character n-grams."""

    def __init__(self, texts: pd.Categorical) -> None:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4))
        grams = self._grams.fit_transform([*texts.categories, "none"])
        self._components = TruncatedSVD(min(COMPONENTS, *grams.shape), random_state=0).fit(grams)

    def transform(self, texts: pd.Categorical) -> dict[str, Any]:
        values = self._components.transform(self._grams.transform([*texts.categories, ""]))
        return {f"topic {n}": column[texts.codes] for n, column in enumerate(np.transpose(values))}


def learn_text(texts: pd.Categorical, lesson: Lesson) -> tuple[TextEncoder, dict[str, Any]]:
    encoder = TextEncoder(texts)
    return encoder, encoder.transform(texts)
