"""Vectors as the inputs of a model."""

import numpy as np

from hpo_spaces import Choice, Space, Vector

MAX_INDICATORS = 32


def features(space: Space, vectors: Vector) -> Vector:
    """Columns in [0, 1], NaN where inactive. An unordered choice has one for each option."""
    if not any(isinstance(values, Choice) for values in space.dimensions):
        return vectors
    columns = zip(space.dimensions, vectors.T[:, :, None], strict=True)
    return np.hstack(
        [_choice(v, column) if isinstance(v, Choice) else column for v, column in columns]
    )


def _choice(values: Choice, column: Vector) -> Vector:
    count = len(values.options)
    if count <= 2:
        return column
    indices = np.fmax(column, 0).astype(int)
    if values.ranks is not None:
        block = values.ranks[indices] / (count - 1)
    elif count <= MAX_INDICATORS:
        # Two options are then a distance of 1 apart, like the ends of a range.
        block = (indices == np.arange(count)) * np.sqrt(0.5)
    else:
        # The binary digits of the index keep the matrix narrow.
        block = (indices >> np.arange(count.bit_length()) & 1) * np.sqrt(0.5)
    return np.where(np.isnan(column), np.nan, block)
