"""From losses, failures and constraints to one well-behaved number a trial."""

import numpy as np

from hpo_spaces import Vector


def targets(losses: Vector, violations: Vector, weights: Vector, saturate: bool = True) -> Vector:
    """Standardised, and lower is better. `losses` and `weights` have a column an objective.

    A trial that failed is level with the worst feasible one, and an infeasible one is worse.
    """
    scored = np.isfinite(losses).all(axis=1)
    usable = scored & (violations == 0)
    values = np.zeros(len(losses))
    if usable.any():
        scaled = np.column_stack([_scaled(column, saturate) for column in losses[usable].T])
        # Unlike a weighted sum, the largest term can reach every part of a Pareto front.
        values[usable] = (scaled * weights).max(axis=1) + 0.05 * scaled @ weights
        values[~usable] = values.max() or 1.0
    if (infeasible := scored & ~usable).any():
        excess = np.nan_to_num(violations[infeasible], nan=np.inf)
        values[infeasible] += 0.5 * _scaled(excess, saturate=True)
        values[~scored] = values.max()
    return (values - values.mean()) / (values.std() or 1.0)


def _scaled(losses: Vector, saturate: bool) -> Vector:
    """The best is 0 and the median 0.5. However bad a loss, it stays below 1."""
    # Quartering keeps sums and differences of the largest floats finite.
    gaps = losses / 4 - losses.min() / 4
    if not gaps.any():
        return gaps
    typical = np.median(gaps) or gaps[gaps > 0].min()
    return gaps / (gaps + typical) if saturate else gaps / gaps.max()
