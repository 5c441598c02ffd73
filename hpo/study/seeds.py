"""From a `random_state` to the seed of a study."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np


class DrawnSeed(int):
    """A seed that we drew for a user who gave none, and so asked for no repeatable search."""


def is_seed(random_state: Any) -> bool:
    return random_state is not None and not isinstance(random_state, DrawnSeed)


def as_seed(random_state: Any) -> int:
    """One whole number from anything that `random_state` may be."""
    if random_state is None:
        return secrets.randbits(31)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4)) >> 1
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    raise ValueError(
        "random_state must be a whole number from 0 to 2**32 - 1, a NumPy generator or None; "
        f"got {random_state!r}."
    )
