"""Notes on values that read well but may mislead: codes for "missing", and leaks."""

import re

import numpy as np
import pandas as pd

from hpo.data.cells import count, listing, option

# Enough rows to judge a leak by, however long the table.
_SAMPLE = 4000


def sentinel_notes(columns: dict[str, np.ndarray]) -> list[str]:
    """Point out extremes such as -200 or 9999 that stand apart from their column."""
    holders: dict[float, dict[str, int]] = {}
    suspect = set()
    for name, values in columns.items():
        for extreme in {np.fmin.reduce(values), np.fmax.reduce(values)}:
            if re.fullmatch(r"-1|-9|-?9{2,}|-[1-9]0{2,}", f"{extreme:.15g}"):
                holders.setdefault(extreme, {})[name] = int((values == extreme).sum())
                if _stands_apart(values, extreme):
                    suspect.add(extreme)
    return [
        f"{code:.15g} may be a code for a missing value, but is read as a number "
        f"({count(sum(holders[code].values()), 'cell')} in {listing(map(repr, holders[code]))}). "
        f"If it is a code, pass {option('missing', int(code))}."
        for code in sorted(suspect)
    ]


def _stands_apart(values: np.ndarray, extreme: float) -> bool:
    is_extreme = values == extreme
    times = np.count_nonzero(is_extreme)
    if times < 2 or (extreme > 0 and np.count_nonzero(np.abs(values - extreme) <= 2) > times):
        return False
    rest = values[~(is_extreme | np.isnan(values))]
    if len(pd.unique(rest)) < 3:
        return False
    if extreme == -1:
        return bool(rest.min() >= 0 and rest.max() > 10 and times > (rest == rest.min()).sum())
    return bool(np.abs(rest - extreme).min() > max(rest.std(), 2) or extreme < 0 <= rest.min())


def leak_notes(features: pd.DataFrame, y: pd.Series, regression: bool) -> list[str]:
    """Point out columns that alone give the target, as if they were made from it."""
    rows = np.random.default_rng(0).choice(len(y), min(len(y), _SAMPLE), replace=False)
    target = y.iloc[rows].to_numpy(float) if regression else pd.factorize(y.iloc[rows])[0]
    notes = []
    for name, column in features.items():
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        values = (column.array.codes if is_category else column.to_numpy())[rows]
        known = values >= 0 if is_category else ~np.isnan(values)
        if known.sum() < max(20, len(rows) / 2):
            continue
        judge = _rank_agreement if regression and not is_category else _lookup_agreement
        if finding := judge(values[known], target[known]):
            notes.append(
                f"{name!r} all but equals the target ({finding}). If it is not known when you "
                f"predict, leave it out with {option('types', {name: 'ignored'})}."
            )
    return notes


def _rank_agreement(values: np.ndarray, target: np.ndarray) -> str | None:
    if np.ptp(values) == 0 or np.ptp(target) == 0:
        return None
    correlation = np.corrcoef(pd.Series(values).rank(), pd.Series(target).rank())[0, 1]
    return f"rank correlation {correlation:.3f}" if abs(correlation) >= 0.99 else None


def _lookup_agreement(values: np.ndarray, target: np.ndarray) -> str | None:
    """Predict half of the rows from the row with the next value in the other half."""
    order = np.argsort(values[::2], kind="stable")
    nearest = np.searchsorted(values[::2][order], values[1::2]).clip(max=len(order) - 1)
    guess, truth = target[::2][order][nearest], target[1::2]
    if target.dtype.kind == "f":
        error, baseline = np.mean((guess - truth) ** 2), truth.var()
        close = error < 0.02 * baseline
        return f"alone it explains {1 - error / baseline:.1%} of the variance" if close else None
    error, baseline = np.mean(guess != truth), 1 - np.bincount(truth).max() / len(truth)
    close = error < 0.05 * baseline and baseline * len(truth) >= 5
    return f"alone it gets {1 - error:.1%} of rows right" if close else None
