"""The surrogate's model of the loss."""

import numpy as np

from hpo_spaces import Space, Vector
from hpo_strategies.features import features
from hpo_strategies.history import History
from hpo_strategies.kernel import Process, fit_kernel


class Model:
    def __init__(self, history: History) -> None:
        self.space = history.space
        known = history.losses[history.scored]
        rows = np.flatnonzero(~history.pending)[-200:]
        losses = np.where(history.scored, history.losses, known.max())[rows]
        y = np.log(losses - known.min() + (0.3 * (np.median(known) - known.min()) or 1.0))
        y = (y - y.mean()) / (y.std() or 1.0)
        x = np.nan_to_num(features(self.space, history.vectors[rows]), nan=0.5)
        self.leaders = history.vectors[rows][np.argsort(y)[:5]]
        self.process = Process(x, y, fit_kernel(x, y))

    def predict(self, vectors: Vector) -> tuple[Vector, Vector]:
        return self.process.predict(np.nan_to_num(features(self.space, vectors), nan=0.5))


def predict_losses(space: Space, history: History, vectors: Vector) -> Vector:
    if not history.scored.any():
        return np.zeros(len(vectors))
    return Model(history).predict(np.asarray(vectors))[0]
