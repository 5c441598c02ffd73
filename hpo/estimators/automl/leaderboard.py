"""How each family did."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from hpo.boosting.encoding import EncodedBooster
from hpo.data.dataset import Split
from hpo.estimators.automl.fold_mean import FoldMean
from hpo.models.naming import FAMILY, unqualified
from hpo.study.front import Front
from hpo_strategies import Role, Trial

# By the user's metric, which is not always the trial's own value.
ScoreOf = Callable[[Trial], float]


def members_table(weights: Mapping[Trial, float], score_of: ScoreOf) -> pd.DataFrame:
    rows = [
        {FAMILY: trial.params[FAMILY], "weight": weight} | _facts(trial, score_of)
        for trial, weight in weights.items()
    ]
    return pd.DataFrame(rows)


def derived_columns(members: Sequence[Any]) -> list[str]:
    """Each fold finds its own."""
    found = [m.encoding_.derived_columns() for m in members if isinstance(m, EncodedBooster)]
    found += [f.derived_columns for m in members if isinstance(m, FoldMean) for f in m.models]
    names = Counter(name for each in found for name in dict.fromkeys(each))
    return [name for name, _ in names.most_common()]


def leaderboard(
    names: Sequence[str],
    trials: Sequence[Trial],
    weights: Mapping[Trial, float],
    reasons: Mapping[str, str],
    splits: Sequence[Split],
    scores_of: Callable[[Trial], list[float]],
    score_of: ScoreOf,
) -> pd.DataFrame:
    """A row for each family, best first. `reasons` say why a family was not tried."""
    best = _best(trials)
    assert best is not None, "a search without a result has raised"
    rows, best_scores = [], scores_of(best)
    for name in names:
        own = [trial for trial in trials if trial.params[FAMILY] == name]
        leader = _best(own)
        row = {FAMILY: name, "score": np.nan}
        row["tied"] = leader is not None and (
            leader.values == best.values or _is_tied(scores_of(leader), best_scores, splits)
        )
        row["weight"] = float(sum(weights.get(trial, 0) for trial in own))
        row |= {"trials": len(own), "seconds": float(sum(trial.cost for trial in own))}
        row["note"] = "" if leader else _excuse(own, reasons.get(name))
        rows.append(row | (_facts(leader, score_of) if leader else {"trial": None, "params": None}))
    board = pd.DataFrame(rows).astype({"trial": "Int64"})
    return board.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _best(trials: Sequence[Trial]) -> Trial | None:
    return Front(["maximize"], trials).best


def _facts(trial: Trial, score_of: ScoreOf) -> dict[str, Any]:
    params = unqualified(trial.params[FAMILY], trial.params)
    return {"score": score_of(trial), "trial": trial.number, "params": params}


def _excuse(trials: Sequence[Trial], reason: str | None) -> str:
    if errors := [trial.error for trial in trials if trial.error]:
        return f"Failed: {errors[0].splitlines()[0]}"
    if slow := [trial.details["predict_time"] for trial in trials if not trial.feasible]:
        return f"Its quickest took {min(slow):.2g} s a row, over max_predict_time."
    if probed := [
        trial.details.get("expected_seconds") for trial in trials if trial.role == Role.PROBE
    ]:
        return f"One fit would take about {probed[-1] or 0:.2g} s, too much of the time budget."
    return reason or "The budget left it no full trial."


def _is_tied(ours: list[float], theirs: list[float], splits: Sequence[Split]) -> bool:
    """A paired t-test at 5%, widened as folds share training rows (Nadeau and Bengio, 2003)."""
    gaps = np.subtract(theirs, ours) if len(ours) == len(theirs) else np.empty(0)
    gaps = gaps[np.isfinite(gaps)]
    if len(gaps) < 2:
        return False
    # Parts of one fold are each that much smaller beside its training rows.
    overlap = np.mean([len(test) / len(train) for train, test in splits]) * len(splits) / len(gaps)
    error = gaps.std(ddof=1) * np.sqrt(1 / len(gaps) + overlap)
    return bool(gaps.mean() <= stats.t.ppf(0.95, len(gaps) - 1) * error)
