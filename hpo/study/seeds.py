"""One whole number from anything that `random_state` may be."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np


def as_seed(random_state: Any) -> int:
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
