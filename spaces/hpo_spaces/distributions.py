"""From a SciPy distribution, or anything else with `rvs`, to a dimension.

`uniform`, `loguniform` and `randint` become ranges. Other continuous ones are searched by quantile,
discrete ones as weighted choices, and whatever can only be sampled as a choice among fixed draws.
"""

from typing import Any

import numpy as np

from hpo_spaces.choice import Choice
from hpo_spaces.dimensions import Dimension, Distribution, Float, Integer

DRAWS = 1000


def from_distribution(name: str, frozen: Any) -> Dimension:
    from scipy import stats

    if isinstance(frozen, stats.rv_continuous | stats.rv_discrete) and frozen.numargs:
        raise TypeError(f"The distribution for {name!r} lacks its arguments: {frozen.name}(...).")
    if hasattr(frozen, "xk"):
        return _ordered(frozen.xk, frozen.pk)
    if isinstance(frozen, stats.rv_continuous):
        frozen = frozen()
    if not _is_built_in(getattr(frozen, "dist", None)):
        return _drawn(frozen)
    family = frozen.dist
    low, high = frozen.support()
    if np.ndim(low) or not low <= high:
        raise ValueError(
            f"The arguments of the {family.name} distribution for {name!r} are not valid: "
            f"{frozen.args or frozen.kwds}. See scipy.stats.{family.name}."
        )
    if family.name == "randint":
        return Integer(int(low), int(high))
    if isinstance(family, stats.rv_discrete):
        return _discrete(frozen, low, high)
    unshifted = len(frozen.args) < 3 and not frozen.kwds.get("loc")
    if family.name == "uniform" or (family.name in ("loguniform", "reciprocal") and unshifted):
        return Float(float(low), float(high), log=family.name != "uniform")
    return Distribution(frozen)


def _is_built_in(family: Any) -> bool:
    """Only SciPy's own distributions can be rebuilt from a name in a store."""
    from scipy import stats

    known = getattr(stats, str(getattr(family, "name", "")), None)
    return known is not None and type(known) is type(family)


def _ordered(values: np.ndarray, weights: np.ndarray) -> Choice:
    kept = weights > 0
    # Rounding hides the last bits, which differ between machines, from the description.
    rounded = [float(f"{weight:.10g}") for weight in weights[kept]]
    return Choice(values[kept].tolist(), ranks=range(kept.sum()), weights=rounded)


def _discrete(frozen: Any, low: float, high: float) -> Choice:
    if high - low > DRAWS:
        draws = frozen.rvs(size=100 * DRAWS, random_state=np.random.RandomState(0))
        low, high = draws.min(), draws.max()
    if high - low > 10 * DRAWS:
        return _drawn(frozen)
    values = np.arange(int(low), int(high) + 1)
    return _ordered(values, frozen.pmf(values))


def _drawn(source: Any) -> Choice:
    """Fixed draws stand in for a distribution that can only be sampled."""
    state = np.random.RandomState(0)
    draws = [source.rvs(random_state=state) for _ in range(DRAWS)]
    found = Choice.of(draw.item() if isinstance(draw, np.generic) else draw for draw in draws)
    counts = np.bincount(found.listed.astype(int))
    return Choice(found.options, ranks=found.ranks, weights=counts if counts.max() > 1 else None)
