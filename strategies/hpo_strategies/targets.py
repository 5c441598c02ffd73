"""From losses and failures to one well-behaved number a trial."""

import numpy as np

from hpo_spaces import Vector


def targets(losses: Vector, saturate: bool = True) -> Vector:
    """With a deviation of 1, and lower is better. A trial that failed is level with the worst.

    Zero is what a model expects far from any trial. It lies between the average and the worst,
    since trials gather where the loss is low.
    """
    scored = np.isfinite(losses)
    values = np.zeros(len(losses))
    if scored.any():
        values[scored] = _scaled(losses[scored], saturate)
        values[~scored] = values.max() or 1.0
    return (values - 0.4 * values.mean() - 0.6 * values.max()) / (values.std() or 1.0)


def _scaled(losses: Vector, saturate: bool) -> Vector:
    """The best is 0 and the median 0.5. However bad a loss, it stays below 1."""
    # Quartering keeps sums and differences of the largest floats finite.
    gaps = losses / 4 - losses.min() / 4
    if not gaps.any():
        return gaps
    typical = np.median(gaps) or gaps[gaps > 0].min()
    return gaps / (gaps + typical) if saturate else gaps / gaps.max()
