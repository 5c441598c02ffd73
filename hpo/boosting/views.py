"""Other ways for a booster to see a table. Models of different views make different errors."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from hpo.boosting.linear_start import LinearStart
from hpo.data.cache import shared
from hpo.data.dataset import LARGE_CELLS
from hpo.data.derived import Arithmetic, Statistics, Training, leading_columns

VIEW, PLAIN = "view", "plain"
# A part keeps about so many numbers for each training row.
USUAL_WIDTH = 20
Maker = Arithmetic | Statistics


class Parts(NamedTuple):
    makers: tuple[type[Maker], ...]
    has_start: bool


VIEWS = {
    "arithmetic": Parts((Arithmetic,), False),
    "statistics": Parts((Statistics,), False),
    "linear": Parts((), True),
    "all": Parts((Arithmetic, Statistics), True),
}


def has_start(view: str) -> bool:
    return view in VIEWS and VIEWS[view].has_start


class Seen(NamedTuple):
    """What a view adds to some rows: columns, and the margins that the first tree starts from."""

    columns: np.ndarray
    start: np.ndarray | None


class View:
    def __init__(self, name: str) -> None:
        if name not in VIEWS:
            raise ValueError(f"view must be one of {[PLAIN, *VIEWS]}; got {name!r}.")
        self.name = name

    def fit_transform(self, training: Training) -> Seen:
        """Inside `sharing`, a small table has each part learnt once for all models."""
        parts, digest = VIEWS[self.name], cache(training.digest)

        def once(part: str, learn: Callable[..., Any], *arguments: Any) -> Any:
            if training.matrix.size >= LARGE_CELLS:
                return learn(*arguments)
            cells = len(training.matrix) * USUAL_WIDTH
            return shared(lambda: (part, digest()), partial(learn, *arguments), cells)

        leading = once("leading", leading_columns, training) if parts.makers else []
        made = [once(kind.__name__, _made, kind, training, leading) for kind in parts.makers]
        self._makers: list[Maker] = [maker for maker, _ in made]
        columns = np.hstack([training.matrix[:, :0], *(columns for _, columns in made)])
        self._start = once(self.name, LinearStart, training, columns) if parts.has_start else None
        return self._seen(training.matrix, columns)

    def transform(self, matrix: np.ndarray) -> Seen:
        parts = (maker.transform(matrix) for maker in self._makers)
        return self._seen(matrix, np.hstack([matrix[:, :0], *parts]))

    def names(self, features: Sequence[str]) -> list[str]:
        """Of the added columns, given those of the others."""
        return [name for maker in self._makers for name in maker.names(features)]

    def credited(self, amounts: np.ndarray) -> np.ndarray:
        """Share an amount of each added column, such as its importance, among its sources."""
        sources = np.array([pair for maker in self._makers for pair in maker.sources], int)
        own, added = np.split(amounts, [len(amounts) - len(sources)])
        return own + np.bincount(sources.ravel(), np.repeat(added / 2, 2), len(own))

    def _seen(self, matrix: np.ndarray, columns: np.ndarray) -> Seen:
        return Seen(columns, self._start.margins(matrix, columns) if self._start else None)


def _made(kind: type[Maker], training: Training, leading: list[int]) -> tuple[Maker, np.ndarray]:
    maker = kind()
    return maker, maker.fit_transform(training, leading)
