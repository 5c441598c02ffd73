"""Grid search on a budget. The first trials of a fine grid would cover only one corner of it."""

import math
from itertools import product

import numpy as np
from numpy.random import Generator

from hpo_spaces import Space, Vector
from hpo_strategies import History


class CoarseGrid:
    """An even grid over the whole space, as fine as `n_trials` allow."""

    adaptive = False

    def __init__(self, space: Space, n_trials: int) -> None:
        levels = [1] * space.width
        for _ in range(n_trials):
            for column, values in enumerate(space.dimensions):
                finer = math.prod(levels) // levels[column] * (levels[column] + 1)
                levels[column] += levels[column] < values.size and finer <= n_trials
        points = np.array(list(product(*((np.arange(count) + 0.5) / count for count in levels))))
        self._vectors = space.from_unit(points, np.random.default_rng(0))

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        return history.first_unseen(self._vectors)
