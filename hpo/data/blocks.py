"""How rows are shared out where nothing is known of their order."""

import math

import numpy as np


def dealt(size: int, hands: int, rng: np.random.Generator) -> np.ndarray:
    """The positions up to `size`, cut into blocks that are dealt round, one hand after another.

    Each hand has a share of every stretch of a sorted table, and most rows keep their neighbours.
    """
    rounds = math.ceil(2 * math.sqrt(size) / hands)
    # Blocks shorten towards both ends, so that no hand gets all of a sorted table's extremes.
    along = np.arccos(1 - (2 * np.arange(size) + 1) / size) / np.pi
    hand = rng.permuted(np.tile(np.arange(hands), (rounds, 1)), axis=1).ravel()
    turn = hand + rng.random(len(hand))
    return np.argsort(turn[(along * len(hand)).astype(int)], kind="stable")


def inner_folds(size: int, folds: int = 5) -> np.ndarray:
    """The fold of each position, for features that must not have learnt from their own rows."""
    return np.argsort(dealt(size, folds, np.random.default_rng(0))) * folds // size
