"""Notes on values that read well but may mislead: codes for "missing", and leaks."""

import re

import numpy as np
import pandas as pd

from hpo.data.messages import count, listing, option

# Enough rows to judge a leak by, however long the table.
_SAMPLE = 4000
_MOST_TERMS = 500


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


def leak_notes(
    features: pd.DataFrame, y: pd.Series, regression: bool, cells: pd.DataFrame | None = None
) -> list[str]:
    """Point out columns that give the target, as if they were made from it or it from them.

    Of the columns in `cells` that are no plain `features`, such as dates, only the blanks count.
    """
    # A rare class needs more rows, and to count blanks takes little time.
    many = np.random.default_rng(0).choice(len(y), min(len(y), 10 * _SAMPLE), replace=False)
    rows, (classes, labels) = many[:_SAMPLE], pd.factorize(y.iloc[many])
    target = y.iloc[rows].to_numpy(float) if regression else classes[:_SAMPLE]
    findings = {}
    for name, column in (({} if cells is None else dict(cells)) | dict(features)).items():
        findings[name] = _blank_agreement(pd.isna(column.array[many]), classes, labels)
    for name, column in features.items():
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        values = (column.array.codes if is_category else column.to_numpy())[rows]
        known = values >= 0 if is_category else ~np.isnan(values)
        judge = _rank_agreement if regression and not is_category else _lookup_agreement
        is_filled = known.sum() >= max(20, len(rows) / 2)
        if is_filled and (finding := judge(values[known], target[known])):
            findings[name] = f"all but equals the target ({finding})"
    notes = [
        f"{name!r} {finding}. If it is not known when you predict, leave it out with "
        f"{option('types', {name: 'ignored'})}."
        for name, finding in findings.items()
        if finding
    ]
    is_quantity = y.dtype.kind in "iuf" and len(labels) > 2
    terms = _linear_terms(features.iloc[rows], y.iloc[rows].to_numpy(float)) if is_quantity else []
    if terms and not any(map(findings.get, terms)):
        notes.append(
            f"A linear model of {listing(map(repr, terms), 10)} reproduces the target, which "
            "may have been computed from them. Leave out any that is not known when you "
            f"predict, with {option('types', {terms[0]: 'ignored'})}."
        )
    return notes


def _blank_agreement(blank: np.ndarray, classes: np.ndarray, labels: pd.Index) -> str | None:
    """Whether the filled cells, or the blanks, mark half or more of one class and little else."""
    for state, side in (("filled", ~blank), ("blank", blank)) if blank.any() else ():
        sizes = np.bincount(classes[side], minlength=1)
        top, size = sizes.argmax(), side.sum()
        share = np.mean(classes == top)
        is_pure = size - sizes[top] <= 0.03 * (1 - share) * size and share**size < 1e-6
        if is_pure and size >= max(10, share * len(classes) / 2):
            only = "only" if sizes[top] == size else "almost only"
            return f"is {state} {only} where the target is {labels.tolist()[top]!r}"
    return None


def _linear_terms(features: pd.DataFrame, target: np.ndarray) -> list[str]:
    """Return the columns of a weighted sum that gives the target, up to rounding."""
    # Columns with blanks take part for as long as a quarter of the rows stay complete.
    names = features.isna().sum().sort_values(kind="stable").index
    complete = np.logical_and.accumulate(features[names].notna().to_numpy(), axis=1)
    names = names[complete.mean(axis=0) >= 0.25]
    if not 0 < len(names) <= _MOST_TERMS:
        return []
    rows, terms = complete[:, len(names) - 1], []
    owners: list[str] = []
    for name, column in features.loc[rows, names].items():
        if not isinstance(column.dtype, pd.CategoricalDtype):
            terms.append(column.to_numpy(float))
        elif column.nunique() <= 20:
            terms.extend(pd.get_dummies(column.cat.codes).to_numpy(float).T)
        owners += [str(name)] * (len(terms) - len(owners))
    if not 0 < len(terms) <= min(_MOST_TERMS, rows.sum() / 2 - 5) or not np.ptp(target[rows]):
        return []
    scaled = np.column_stack([*terms, target[rows]])
    scaled -= scaled[0]  # Exactly zero for a constant.
    scaled /= np.abs(scaled).max(axis=0).clip(1e-300)
    scaled -= scaled.mean(axis=0)
    X, y = scaled[:, :-1], scaled[:, -1]
    weights = np.linalg.lstsq(X.T @ X, X.T @ y, rcond=1e-10)[0]
    # Absolute errors, since a few huge rows that are fitted well would hide the others' squares.
    if np.abs(y - X @ weights).mean() > 0.005 * np.abs(y - np.median(y)).mean():
        return []
    sizes = (
        pd.Series(np.abs(weights) * X.std(axis=0) / y.std())
        .groupby(owners)
        .max()
        .sort_values(ascending=False)
    )
    return list(sizes.index[sizes > 0.005])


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
