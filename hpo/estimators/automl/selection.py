"""Greedy ensemble selection (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

from collections.abc import Callable

import numpy as np

ROUNDS = 25
Loss = Callable[[np.ndarray], np.ndarray]


def log_loss(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(probabilities + 1e-15)


def greedy_weights(
    outcomes: np.ndarray, row_weights: np.ndarray, loss: Loss, costs: np.ndarray, allowance: float
) -> np.ndarray:
    """Add the model that lowers the loss most, again and again, and return the best mixture.

    `outcomes` has a row for each model. The first model's cost is not limited, but with it the
    members' `costs` stay within the `allowance`.
    """
    counts, total = np.zeros(len(outcomes)), np.zeros_like(outcomes[0])
    least, best = np.inf, counts
    for size in range(1, ROUNDS + 1):
        losses = loss((total + outcomes) / size) @ row_weights
        if size > 1:
            losses[(counts == 0) & (costs > allowance - costs[counts > 0].sum())] = np.inf
        pick = int(losses.argmin())
        counts[pick] += 1
        total += outcomes[pick]
        # Rounding alone must not add a member.
        if size == 1 or losses[pick] < least * (1 - 1e-5):
            least, best = losses[pick], counts / size
    return best
