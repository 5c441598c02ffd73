"""Generated classification tables of any size, with interactions, noise, categories and gaps.

Defaults are developed on the "network" tables and reported on the "bumps" tables. Both are made
a block of rows at a time, so that making one takes little more memory than holding it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from experiments.datasets import Table

Signal = Callable[[np.ndarray], np.ndarray]
TERMS, BLOCK_CELLS, VOCABULARY = 30, 100_000, 20_000
# The first columns carry the signal. Each tenth is a category, and each fifth has gaps.
INFORMATIVE, LEVELS, GAPS = 30, (3, 8, 20, 50, 200), 0.1


def network(rng: Generator) -> Signal:
    """Units of a neural network with three inputs each, half of them behind a threshold."""
    weights = np.zeros((INFORMATIVE, TERMS))
    for unit in weights.T:
        unit[rng.choice(INFORMATIVE, 3, replace=False)] = rng.normal(size=3)
    offsets, gates = rng.normal(size=TERMS), rng.choice(INFORMATIVE, TERMS)
    thresholds = np.where(np.arange(TERMS) % 2, rng.normal(size=TERMS), -np.inf)
    return lambda X: np.tanh(X @ weights + offsets) * (X[:, gates] > thresholds)


def bumps(rng: Generator) -> Signal:
    """Gaussian bumps over a few columns each, after Friedman's random function generator."""
    sizes = np.minimum(1.5 + rng.exponential(2, TERMS), 6).astype(int)
    terms = [
        (
            rng.choice(INFORMATIVE, size, replace=False),
            rng.normal(size=size),
            np.linalg.qr(rng.normal(size=(size, size)))[0] * rng.uniform(0.1, 2, size),
        )
        for size in sizes
    ]
    return lambda X: np.column_stack(
        [np.exp(-0.5 * (((X[:, at] - mean) @ axes) ** 2).sum(axis=1)) for at, mean, axes in terms]
    )


KINDS = {"network": network, "bumps": bumps}


@dataclass(frozen=True)
class Source:
    """One population. With `levels`, the first column is a category with so many levels.

    With `words`, the third column is known only through a text of so many words.
    """

    kind: str
    columns: int = 50
    classes: int = 2
    levels: int | None = None
    words: int | None = None
    #: The deviation of a logit. The lower it is, the noisier are the labels.
    strength: float = 2.5

    def table(self, rows: int, seed: int) -> Table:
        world, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
        logits = self._logits(world)
        counts = {at: LEVELS[at // 10 % len(LEVELS)] for at in range(0, self.columns, 10)}
        counts |= {0: self.levels} if self.levels else {}
        effects = {at: world.normal(size=count) for at, count in counts.items()}
        columns = [
            np.empty(rows, np.int32 if at in counts else float) for at in range(self.columns)
        ]
        y = np.empty(rows, int)
        for start in range(0, rows, step := BLOCK_CELLS // self.columns):
            block = slice(start, min(start + step, rows))
            hidden = self._hidden(block.stop - start, rng)
            for at, column in enumerate(columns):
                column[block] = self._observed(hidden[:, at], at, effects.get(at), rng)
            signal = logits(hidden)
            y[block] = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
        named = {f"x{at}": _typed(column, counts.get(at)) for at, column in enumerate(columns)}
        named |= {"x2": _sentences(columns[2], self.words, rng)} if self.words else {}
        task = "binary" if self.classes == 2 else "multiclass"
        return Table(self.kind, task, pd.DataFrame(named, copy=False), y)

    def _logits(self, rng: Generator) -> Signal:
        terms, weights = KINDS[self.kind](rng), rng.uniform(-1, 1, (TERMS, self.classes))
        weights[:, 0] *= self.classes > 2
        sample = terms(self._hidden(2000, rng)[:, :INFORMATIVE]) @ weights
        scale = self.strength / sample.std(axis=0)[1:].mean()
        return lambda X: scale * (terms(X[:, :INFORMATIVE]) @ weights - sample.mean(axis=0))

    def _hidden(self, rows: int, rng: Generator) -> np.ndarray:
        """Neighbouring columns are correlated."""
        values = rng.normal(size=(rows, self.columns))
        return 0.9 * values + 0.44 * np.roll(values, 1, axis=1)

    def _observed(
        self, hidden: np.ndarray, at: int, effects: np.ndarray | None, rng: Generator
    ) -> np.ndarray:
        """For a category, `hidden` is overwritten with the effects of the levels drawn."""
        if effects is not None:
            # Some levels are far more frequent than others.
            codes = (len(effects) * rng.random(len(hidden)) ** 2).astype(int)
            hidden[:] = effects[codes]
            return codes
        values = np.exp(hidden) if at % 3 == 0 else hidden
        return np.where(rng.random(len(values)) < GAPS, np.nan, values) if at % 5 == 1 else values


def _sentences(values: np.ndarray, length: int, rng: Generator) -> pd.Series:
    """Random words of a Zipf distribution, and one of 500 that tells the value."""
    letters = np.random.default_rng(0).choice(list("abcdefghiklmnoprstuw"), (VOCABULARY, 6))
    words = np.array(["".join(word) for word in letters], object)
    blocks = []
    for block in np.array_split(values, len(values) * length // BLOCK_CELLS + 1):
        codes = rng.zipf(1.2, (len(block), length)) % VOCABULARY
        codes[:, 0] = -1 - (np.clip(block / 6 + 0.5, 0, 1) * 499).astype(int)
        blocks.append(pd.Series([" ".join(row) for row in words[rng.permuted(codes, axis=1)]]))
    return pd.concat(blocks, ignore_index=True)


def _typed(column: np.ndarray, levels: int | None) -> np.ndarray | pd.Categorical:
    if levels is None:
        return column
    return pd.Categorical.from_codes(column, [f"level {code}" for code in range(levels)])
