"""The textbook loop."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hpo_spaces import Space, Vector
from hpo_strategies.history import History
from hpo_strategies.model import features
from hpo_strategies.simple import Random, check_count, first_useful
from hpo_strategies.trees import Trees


@dataclass(frozen=True)
class Greedy:
    """Draw random configurations and take the one for which XGBoost predicts the most gain.

    This is `strategy="greedy"`. It has no notion of uncertainty, so it explores less than
    `Surrogate`, and it looks at the first objective only.

    Args:
        n_candidates: How many configurations to draw for each proposal.
        n_initial: How many random trials come before the model is used.

    Example:
        >>> import hpo
        >>> strategy = hpo.Greedy(n_candidates=200, n_initial=4)
        >>> space = {"x": hpo.Float(-1, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] ** 2, space, strategy=strategy, n_trials=12)
        >>> len(study.trials)
        12
    """

    n_candidates: int = 1000
    n_initial: int = 8

    def __post_init__(self) -> None:
        check_count("n_candidates", self.n_candidates)
        check_count("n_initial", self.n_initial)

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        if len(history.vectors) < self.n_initial or not (history.scored.any() and space.width):
            return Random().propose(space, history, rng)
        known, finished = history.losses[history.scored], ~history.pending
        usable = history.scored & (history.violations == 0)
        # Dropping failures would leave their region looking as good as its surroundings.
        losses = np.where(usable, history.losses, known.max())[finished]
        # Ranks keep one diverged trial from taking up the whole model.
        gains = -np.sort(losses).searchsorted(losses) / len(losses)
        inputs = features(space, history.vectors[finished])
        trees = Trees(
            inputs, gains, 30, max_depth=4, eta=0.15, subsample=0.8, colsample_bylevel=0.5
        )
        candidates = space.sample(self.n_candidates, rng)
        predicted = trees.predict(features(space, candidates))
        return first_useful(candidates[np.argsort(-predicted, kind="stable")], history, rng)
